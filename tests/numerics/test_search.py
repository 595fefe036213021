import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from foamcgm.numerics.search import constrained_minimum, non_dominated


def test_the_lowest_point_of_a_plane_over_a_cut_ball():
    def function(x):
        return np.column_stack([x.sum(axis=1), 1 - np.sum(x**2, axis=1)])

    found = constrained_minimum(function, np.zeros(3), np.array([-0.2, -2, -2]), np.ones(3))
    np.testing.assert_allclose(found, [-0.2, -(0.48**0.5), -(0.48**0.5)], atol=2e-3)


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, max_size=12))
def test_the_front_is_what_nothing_beats(costs):
    beaten = [any(o != c and o[0] <= c[0] and o[1] <= c[1] for o in costs) for c in costs]
    assert (~non_dominated(np.array(costs))).tolist() == beaten
