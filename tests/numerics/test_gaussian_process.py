import numpy as np
import pytest

from foamcgm.numerics.gaussian_process import GaussianProcess, Observations


def learnt(points, values, gradients=None):
    sloped = np.arange(0 if gradients is None else len(gradients))
    gradients = np.empty((0, points.shape[1])) if gradients is None else gradients
    nothing, ones = np.empty((len(points), 0)), np.ones(points.shape[1])
    seen = Observations(points, nothing, values, 0 * values, sloped, gradients, ones)
    process = GaussianProcess.learn(seen, is_local=False)
    return lambda at: process(at, np.empty((len(at), 0)))


@pytest.mark.parametrize("dimensions", [3, 200])
def test_the_mean_has_the_values_and_gradients_that_it_was_given(dimensions):
    rng = np.random.default_rng(dimensions)
    points, a, b = (rng.normal(size=(n, dimensions)) / np.sqrt(dimensions) for n in (8, 1, 1))
    values = (np.sin(points @ a.T) + (points @ b.T) ** 2)[:, 0]
    gradients = np.cos(points @ a.T) * a + 2 * (points @ b.T) * b
    process, step = learnt(points, values, gradients), 1e-5 * np.eye(dimensions)
    np.testing.assert_allclose(process(points)[0], values, atol=0.02 * values.std())
    slopes = (process(points[0] + step)[0] - process(points[0] - step)[0]) / 2e-5
    assert np.linalg.norm(slopes - gradients[0]) < 0.05 * np.linalg.norm(gradients[0])


def test_values_mend_a_bias_in_the_gradients():
    rng = np.random.default_rng(0)
    points, new, slope = rng.normal(size=(12, 4)), rng.normal(size=(50, 4)), np.array([1, 2, 0, -1])
    process = learnt(points, points @ slope, np.tile(slope + np.array([0.5, 0, -0.5, 0]), (6, 1)))
    mean, deviation = process(new)
    assert np.abs(mean - new @ slope).max() < 0.05
    assert np.all(np.abs(mean - new @ slope) < 3 * deviation)
