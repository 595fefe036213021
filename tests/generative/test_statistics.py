import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import jensenshannon
from scipy.stats import gaussian_kde

from foamcgm.generative.metrics import SampleMetrics
from foamcgm.numerics.divergence import js_distance, noise_floor
from foamcgm.numerics.mixture import Mixture


@given(st.integers(0, 99), st.floats(0, 4), st.floats(0.3, 3), st.sampled_from([1e-9, 1, 1e9]))
def test_the_distance_is_that_of_scipys_kernel_estimates(seed, shift, spread, unit):
    rng, grid = np.random.default_rng(seed), np.linspace(-20, 20, 2000)
    one, other = rng.normal(size=60), rng.normal(shift, spread, 200)
    expected = jensenshannon(gaussian_kde(one)(grid) + 1e-99, gaussian_kde(other)(grid) + 1e-99, 2)
    assert js_distance(unit * (one + 1e3), unit * (other + 1e3)) == pytest.approx(
        expected, abs=3e-3
    )


def test_constants_are_the_same_or_wholly_apart():
    assert js_distance(np.ones(5), np.ones(9)) == 0
    assert js_distance(np.ones(5), np.zeros(9)) == pytest.approx(1)


@pytest.mark.parametrize("sizes", [(200, 200), (400, 1000)])
def test_the_floor_is_what_independent_samples_give(sizes):
    rng = np.random.default_rng(0)
    truth = np.median([js_distance(*(rng.normal(size=n) for n in sizes)) for _ in range(200)])
    floors = [noise_floor(rng.normal(size=sizes[0]), sizes[1]) for _ in range(4)]
    assert np.mean(floors) == pytest.approx(truth, rel=0.15)


def test_a_mixture_finds_as_many_components_as_there_are():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(600, 4)) * [1, 2, 0.5, 1]
    assert len(Mixture.fit(noise, noise, rng).shares) == 1
    points = noise + np.repeat([[0, 0, 0, 0], [12, 0, 0, 0], [0, 0, 9, 0]], [300, 200, 100], axis=0)
    mixture = Mixture.fit(points, points, rng)
    np.testing.assert_allclose(sorted(mixture.shares), [1 / 6, 1 / 3, 1 / 2], atol=0.01)
    drawn = mixture.from_unit(rng.random((40_000, 4)))
    np.testing.assert_allclose(np.cov(drawn.T), np.cov(points.T), atol=0.4)
    assert np.abs(mixture.from_unit(np.array([[0.0] * 4, [1.0] * 4]))).max() < 25


def test_collapse_and_copying_are_told_from_a_sound_sample():
    rng = np.random.default_rng(0)
    training, fresh = rng.normal(size=(300, 5)), rng.normal(size=(1000, 5))
    sound = SampleMetrics.of(training, fresh)
    assert sound.collapse is None and sound.novelty == pytest.approx(1, abs=0.1)
    assert "variance" in SampleMetrics.of(training, 0.3 * fresh).collapse
    assert "come near only" in SampleMetrics.of(training, fresh[:12].repeat(80, axis=0)).collapse
    assert SampleMetrics.of(training, training.repeat(3, axis=0)).novelty == 0
