from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import geometric_slerp

from foamcgm.errors import FoamcgmError
from foamcgm.rom.networks import ladder
from foamcgm.rom.networks.hyperparameters import PAPER, TUNED
from foamcgm.rom.networks.mnvae import Mnvae, slerp
from foamcgm.rom.regressor import Inputs


def trajectories(values):
    """Two groups of coefficients, of falling size, which simplex weights would blend exactly."""
    times, modes = np.linspace(0, 6, 31)[:, None], np.arange(1, 24)
    waves = [(2 + a) * np.sin(times + modes) + b * np.cos(2 * times - modes) for a, b in values]
    return np.array(waves) / modes


def test_it_predicts_between_its_runs_and_refuses_to_extrapolate():
    values, new = np.array([[a, b] for a in (-1, 0, 1) for b in (-1, 1)]), np.array([[0.4, 0.2]])
    model = Mnvae.fit(Inputs.of(values), trajectories(values))
    spread = np.linalg.norm(trajectories(values).std(axis=0))
    assert np.linalg.norm(model.predict(values[:1]) - trajectories(values[:1])) < 0.05 * spread
    assert np.linalg.norm(model.predict(new) - trajectories(new)) < 0.1 * spread
    with pytest.raises(FoamcgmError, match="does not extrapolate"):
        model.predict(np.array([[1.2, 0]]))


@pytest.mark.parametrize("recipe", [TUNED, PAPER], ids=["tuned", "paper"])
def test_prediction_without_torch_is_torchs_own(recipe):
    torch.manual_seed(0)
    network = ladder.Ladder(12, recipe)
    with torch.no_grad():
        for weights in network.parameters():
            weights += 0.05 * torch.randn_like(weights)
        codes = torch.randn(100, recipe.latent)
        network.whiten(codes)
        network.decode(codes[:3])  # in training, this finds the spectral norms anew
        expected = network.eval().decode(codes[:3])[0].numpy().transpose(0, 2, 1)
    arrays = [array[None] for array in network.decoder_arrays()]
    shapes, flat = np.array([a.shape for a in arrays]), np.concatenate([a.ravel() for a in arrays])
    kind = type("Kind", (Mnvae,), {"HYPERPARAMETERS": recipe})
    model = kind(np.empty(0), np.empty(0), np.zeros((12, 20)), np.ones(20), shapes, flat)
    np.testing.assert_allclose(model.decode(codes[:3, None].numpy()), expected, atol=1e-4)


def test_a_narrow_network_of_the_papers_depth_learns_any_number_of_times():
    recipe = replace(PAPER, filters=(40, 20, 20, 20, 10), epochs=100, rate=1e-2, searches=2)
    kind = type("Kind", (Mnvae,), {"HYPERPARAMETERS": recipe})
    values = np.array([[-1, 0], [1, 0]])
    runs = trajectories(values)[:, :7, :3]
    missed = kind.fit(Inputs.of(values), runs).predict(values) - runs
    assert np.linalg.norm(missed) < 0.5 * np.linalg.norm(runs - runs.mean(axis=0))


def test_the_divergence_is_that_of_two_normal_distributions():
    mean, log_deviation = torch.randn(2, 4, 5, generator=torch.manual_seed(0)) / 2
    normal = torch.distributions.Normal
    expected = torch.distributions.kl_divergence(normal(mean, log_deviation.exp()), normal(0, 1))
    torch.testing.assert_close(ladder._divergence(mean, log_deviation), expected.sum(dim=1))


@given(st.floats(0.01, 0.99), st.integers(0, 999))
def test_slerp_is_scipys_on_the_sphere_and_linear_along_a_ray(share, seed):
    codes = np.random.default_rng(seed).normal(size=(2, 6))
    codes /= np.linalg.norm(codes, axis=1, keepdims=True)
    weights = np.array([1 - share, share])
    np.testing.assert_allclose(slerp(codes, weights), geometric_slerp(*codes, share), atol=1e-9)
    on_a_ray = np.outer([1, 3], codes[0])
    np.testing.assert_allclose(slerp(on_a_ray, weights), weights @ on_a_ray, atol=1e-6)


def test_steady_runs_are_refused():
    with pytest.raises(FoamcgmError, match="mnvae learns time histories"):
        Mnvae.fit(Inputs.of(np.eye(3)), np.eye(3))
