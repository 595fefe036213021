import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foamcgm.numerics.pod import leading_pod, pod, root_mean_square


@given(st.integers(2, 12), st.integers(1, 300), st.integers(0, 999))
def test_matches_a_full_svd_in_the_weighted_product(count, length, seed):
    rng = np.random.default_rng(seed)
    snapshots, weights = rng.normal(size=(count, length)), rng.uniform(0.1, 10, length)
    result = pod(snapshots, weights)
    expected = np.linalg.svd((snapshots - snapshots.mean(0)) * np.sqrt(weights), compute_uv=False)
    rank = min(count - 1, length)
    np.testing.assert_allclose(result.singular_values, expected[:rank], rtol=1e-8)
    np.testing.assert_allclose((result.modes * weights) @ result.modes.T, np.eye(rank), atol=1e-8)
    np.testing.assert_allclose(result.expand(result.coefficients), snapshots, atol=1e-8)


def test_small_changes_of_a_large_pressure_survive():
    changes = np.random.default_rng(0).normal(size=(6, 500)) * 1e-3
    expected = np.linalg.svd(changes - changes.mean(0), compute_uv=False)[:5]
    np.testing.assert_allclose(pod(1e5 + changes).singular_values, expected, rtol=1e-7)


def test_modes_of_rounding_noise_are_dropped():
    rng = np.random.default_rng(0)
    assert len(pod(rng.normal(size=(20, 3)) @ rng.normal(size=(3, 400))).modes) == 3


@pytest.mark.parametrize("as_rows", [list, np.asarray])
def test_long_snapshots_are_worked_through_in_blocks(as_rows):
    rng = np.random.default_rng(0)
    snapshots, mixing = rng.normal(size=(10, 150_001)), rng.normal(size=(4, 10))
    centred = snapshots - snapshots.mean(0)
    expected = np.linalg.svd(centred, compute_uv=False)
    result = pod(as_rows(snapshots), rank=3)
    left = np.linalg.norm(snapshots - result.expand(result.coefficients))
    assert left == pytest.approx(np.linalg.norm(expected[3:]))
    sizes = np.sqrt(np.mean((mixing @ centred) ** 2, axis=0))
    np.testing.assert_allclose(root_mean_square(as_rows(snapshots), mixing), sizes)


@given(st.integers(2, 40), st.integers(1, 60), st.integers(0, 999))
def test_leading_modes_of_few_snapshots_are_exact(count, length, seed):
    snapshots = 1e5 + np.random.default_rng(seed).normal(size=(count, length))
    result, outside = leading_pod([snapshots[:1], snapshots[1:]], 40)
    np.testing.assert_allclose(result.expand(result.coefficients), snapshots, atol=1e-4, rtol=0)
    assert outside.max() < 1e-5 * length


@pytest.mark.parametrize("decay", [0.97, 0.7])
def test_leading_modes_of_many_snapshots_leave_what_a_full_svd_leaves(decay):
    rng = np.random.default_rng(0)
    snapshots = rng.normal(size=(700, 300)) * decay ** np.arange(300) @ rng.normal(size=(300, 900))
    result, outside = leading_pod(np.split(snapshots, [600]), 20)
    expected = np.linalg.svd(snapshots - snapshots.mean(0), compute_uv=False)
    left = np.sum((snapshots - result.expand(result.coefficients)) ** 2)
    assert left**0.5 == pytest.approx(np.linalg.norm(expected[20:]), rel=0.02)
    assert outside.sum() == pytest.approx(left, rel=0.1)
    np.testing.assert_allclose(result.modes @ result.modes.T, np.eye(20), atol=1e-5)
