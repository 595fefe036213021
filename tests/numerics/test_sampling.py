import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import qmc

from foamcgm.numerics.sampling import space_filling


@given(st.integers(1, 60), st.integers(1, 70), st.integers(0, 99))
def test_every_stratum_of_every_variable_has_one_point(count, dimensions, seed):
    points = space_filling(count, dimensions, seed)
    strata = np.sort(np.floor(points * count), axis=0)
    assert np.array_equal(strata, np.tile(np.arange(count)[:, None], dimensions))
    assert np.array_equal(points, space_filling(count, dimensions, seed))
    assert not np.array_equal(points, space_filling(count, dimensions, seed + 1))


def test_is_less_correlated_and_more_even_than_scipys_hypercube():
    ours, theirs = space_filling(80, 54, 0), qmc.LatinHypercube(54, rng=0).random(80)
    assert np.linalg.cond(np.corrcoef(ours.T)) < np.linalg.cond(np.corrcoef(theirs.T)) / 10
    others = [qmc.discrepancy(qmc.LatinHypercube(3, rng=s).random(30)) for s in range(20)]
    assert qmc.discrepancy(space_filling(30, 3, 0)) < np.median(others)
