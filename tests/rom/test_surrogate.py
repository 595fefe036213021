import tracemalloc
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal

from foamcgm import FoamcgmError
from foamcgm.numerics.sampling import space_filling
from foamcgm.plugins import load
from foamcgm.rom.active import active_subspace, gradients_of
from foamcgm.rom.arrays import fit_arrays
from foamcgm.rom.kernel.covariance import Kernel
from foamcgm.rom.kernel.tuning import Tuner, likelihood, of_differences
from foamcgm.rom.kernels import Gpr, Rbf
from foamcgm.rom.learning import Solutions, learn
from foamcgm.rom.regressor import Inputs, arrays_of
from foamcgm.rom.selection import most_informative
from foamcgm.rom.surrogate import COVERAGE_WIDTH, fit_surrogate
from foamcgm.rom.validation import best_of
from foamcgm.study.store.array_files import map_array, new_mapped

BOTH = {"rbf": Rbf, "gpr": Gpr}
PLACES = np.linspace(0, 1, 200)


def points(count, dimensions=3, seed=0):
    return 2 * space_filling(count, dimensions, seed) - 1


def bump(x):
    """A field whose height, place and width follow three variables."""
    height, place, width = x.T[:, :, None]
    return 10 + (2 + height) * np.exp(-(((PLACES - 0.5 - 0.1 * place) / (0.2 + 0.05 * width)) ** 2))


def error_of(surrogate, x, truth):
    return np.linalg.norm(surrogate.predict(x) - truth) / np.linalg.norm(truth - surrogate.mean)


@pytest.mark.parametrize("method", ["rbf", "gpr", "active", "nn"])
def test_every_regressor_learns_a_smooth_field_and_survives_saving(method):
    x, new, kind = points(60), points(200, seed=1), load("regressor", method)
    surrogate = fit_surrogate(Inputs.of(x), bump(x), {method: kind})
    assert error_of(surrogate, new, bump(new)) < 0.1
    assert 0.4 < surrogate.score.error / error_of(surrogate, new, bump(new)) < 2.5
    loaded = kind(**arrays_of(surrogate.regressor))
    np.testing.assert_allclose(loaded.predict(new), surrogate.regressor.predict(new), atol=1e-9)


def test_too_few_modes_show_as_truncation():
    x = points(50)
    score = fit_surrogate(Inputs.of(x), bump(x), BOTH, rank=2).score
    energy = np.linalg.svd(bump(x) - bump(x).mean(axis=0), compute_uv=False) ** 2
    assert score.truncation == pytest.approx(np.sqrt(1 - energy[:2].sum() / energy.sum()), rel=0.15)
    assert score.regression < score.truncation / 5
    assert score.error == pytest.approx(np.hypot(score.truncation, score.regression))


def test_noise_is_called_useless_and_a_constant_is_constant():
    x = points(40)
    noise = np.random.default_rng(0).normal(size=(40, 50))
    assert fit_surrogate(Inputs.of(x), noise, BOTH).score.is_useless
    constant = fit_surrogate(Inputs.of(x), np.full((40, 5), 3.0), BOTH)
    assert np.all(constant.predict(x) == 3) and not constant.standard_deviation(x).any()


def test_repeated_designs_do_not_flatter_the_error():
    x = np.tile(points(20), (2, 1))
    noise = np.tile(np.random.default_rng(0).normal(size=(20, 30)), (2, 1))
    assert fit_surrogate(Inputs.of(x), noise, BOTH).score.is_useless
    with pytest.raises(FoamcgmError, match="3 different designs"):
        fit_surrogate(Inputs.of(x[[0, 1, 20, 21]]), noise[:4], BOTH)


def test_fewer_runs_than_variables_are_enough_when_few_matter():
    x, new = points(25, 40), points(100, 40, seed=1)
    surrogate = fit_surrogate(Inputs.of(x), x[:, :1] - 2 * x[:, 1:2], BOTH)
    assert error_of(surrogate, new, new[:, :1] - 2 * new[:, 1:2]) < 0.1


def test_intervals_hold_nine_in_ten_noisy_values():
    covered = []
    for seed in range(16):
        rng, x, new = np.random.default_rng(seed), points(50, seed=seed), points(300, seed=99)
        known, unseen = (bump(v)[:, 80:81] + rng.normal(0, 0.05, (len(v), 1)) for v in (x, new))
        surrogate = fit_surrogate(Inputs.of(x), known, BOTH)
        width = COVERAGE_WIDTH * surrogate.standard_deviation(new)
        covered.append(np.mean(np.abs(surrogate.predict(new) - unseen) <= width))
    assert 0.85 <= np.mean(covered) <= 0.95


def test_a_bounded_field_stays_in_bounds():
    x = points(20, 1)
    fronts = np.clip(30 * (PLACES - 0.5 - 0.3 * x), 0, 1)
    free, bounded = (
        fit_surrogate(Inputs.of(x), fronts, BOTH, rank=4, bounds=bounds).predict(points(50, 1, 1))
        for bounds in ((-np.inf, np.inf), (0, 1))
    )
    assert free.min() < -0.01 and bounded.min() == 0 and bounded.max() == 1


@pytest.mark.parametrize("from_runs", [False, True])
def test_active_subspaces_find_known_directions(from_runs):
    x = points(150, 6)
    axes = np.linalg.qr(np.random.default_rng(1).normal(size=(6, 6))).Q
    ridge, bowl = (
        lambda v: np.exp(v @ axes[:, :1]),
        lambda v: (v @ axes[:, :2]) ** 2 @ [[1.0], [0.7]],
    )
    for function, dimension in ((ridge, 1), (bowl, 2)):
        found = active_subspace(gradients_of(function, x))
        if from_runs:
            found = fit_arrays(x, function(x)).active_subspace()
            assert found.uncertainty < 0.05
        assert found.dimension == dimension
        cosines = np.linalg.svd(found.directions[:, :dimension].T @ axes[:, :dimension]).S
        assert cosines.min() > 0.999


@pytest.mark.parametrize("method", ["gpr", "nn"])
def test_new_runs_go_where_there_are_none_and_lower_the_error(method):
    x = np.linspace(-1, 0, 12)[:, None]
    regressor = load("regressor", method).fit(Inputs.of(x), np.sin(7 * x))
    offered = np.linspace(-1, 1, 81)[:, None]
    chosen = offered[most_informative([(regressor, 1.0)], Inputs.of(x), offered, offered, 3), 0]
    assert chosen.min() > 0.1 and len(set(chosen)) == 3

    def error_with(added):
        known = np.append(x, added)[:, None]
        predicted = Gpr.fit(Inputs.of(known), np.sin(7 * known)).predict(offered)
        return np.linalg.norm(predicted - np.sin(7 * offered))

    assert error_with(chosen) < 0.8 * error_with([-0.5, -0.2, 0.1])


def test_snapshots_on_disk_give_the_same_surrogate_in_a_fraction_of_their_size(tmp_path):
    x = points(40)
    snapshots = np.repeat(bump(x), 2000, axis=1)
    for number, row in enumerate(snapshots):
        np.save(tmp_path / f"{number}.npy", row)
    mapped = [map_array(tmp_path / f"{number}.npy") for number in range(len(x))]
    tracemalloc.start()
    on_disk = partial(new_mapped, tmp_path / "modes.npy")
    surrogate = fit_surrogate(Inputs.of(x), mapped, {"gpr": Gpr}, rank=20, allocate=on_disk)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < snapshots.nbytes / 6
    exact = np.linalg.svd(bump(x) - bump(x).mean(axis=0), compute_uv=False) * 2000**0.5
    np.testing.assert_allclose(surrogate.singular_values[:8], exact[:8], rtol=1e-6)
    np.testing.assert_array_equal(np.load(tmp_path / "modes.npy"), surrogate.modes)
    assert error_of(surrogate, x, snapshots) < 0.01


def test_a_subspace_from_too_few_runs_is_as_unsure_as_it_is_wrong():
    rng = np.random.default_rng(0)
    true, x = rng.normal(size=50), rng.uniform(-1, 1, (30, 50))
    found = fit_arrays(x, x @ true).active_subspace()
    true *= x.std(axis=0)
    sine = np.sqrt(1 - (found.directions[:, 0] @ true) ** 2 / (true @ true))
    assert 0.4 < sine < 1.5 * found.uncertainty


@pytest.mark.parametrize("kind", [Rbf, Gpr])
def test_the_gradient_that_tunes_a_kernel_is_that_of_its_loss(kind):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (15, 6))
    y, frame = np.tanh(x.sum(axis=1, keepdims=True)), np.array([[0.0, 0], [1, 1]])
    kernel = Kernel(list(kind.TERMS), np.array([0, 1, 2, 2, 3, 3]), frame)
    tuner = Tuner(kernel, [*kind.TERMS.values(), -3], kind.loss, kind.RICH)
    settings = np.concatenate(tuner.untuned)
    settings += rng.normal(0, 0.4, len(settings))
    slopes = approx_fprime(settings, lambda at: tuner.misfit(x, y, at, kind.RICH)[0], 1e-6)
    np.testing.assert_allclose(tuner.misfit(x, y, settings, kind.RICH)[1], slopes, atol=1e-4)


def test_the_likelihood_is_that_of_the_differences_between_runs():
    """Centred inputs and targets both add up to zero, which must not favour a straight line."""
    rng = np.random.default_rng(0)
    x, y = (part - part.mean(axis=0) for part in np.hsplit(rng.normal(size=(8, 13)), [12]))
    steps, gaps = np.diff(np.eye(8), axis=0), []
    for weight in (0.1, 1, 1e4):
        matrix = weight * x @ x.T + np.eye(8)
        covariance, differences = steps @ matrix @ steps.T, steps @ y[:, 0]
        scale = differences @ np.linalg.solve(covariance, differences) / 7
        expected = -multivariate_normal(cov=scale * covariance).logpdf(differences)
        gaps.append(likelihood(*of_differences(np.linalg.cholesky(matrix)), y)[0] - expected)
    assert np.ptp(gaps) < 1e-8


def test_a_run_has_no_part_in_its_own_validation():
    x = points(20)
    y = np.sin(2 * x[:, :1]) + x[:, 1:2] ** 2
    spoilt = y + 0.5 * (np.arange(20) == 7)[:, None]
    first, second = (
        learn(Inputs.of(x), Solutions.of(one[:, None]), {"gpr": Gpr}).left_out
        for one in (y, spoilt)
    )
    assert first.coefficients[7] == pytest.approx(second.coefficients[7], abs=1e-6)


def test_each_run_is_scored_by_the_method_that_won_without_it():
    errors = {"a": np.array([0.0, 1, 1]), "b": np.array([9, 0.5, 0.5])}
    best, scored = best_of(errors, [np.array([run]) for run in range(3)], np.ones(3, dtype=bool))
    assert best == "a" and scored.tolist() == [9, 1, 1]


def test_more_inputs_than_runs_do_not_flatter_the_error():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (230, 50))
    y = x @ rng.normal(size=(50, 1))
    surrogate = fit_surrogate(Inputs.of(x[:30]), y[:30], BOTH)
    assert 1 / 1.5 < surrogate.score.error / error_of(surrogate, x[30:], y[30:]) < 1.5
    width = COVERAGE_WIDTH * surrogate.standard_deviation(x[30:])
    assert np.mean(np.abs(surrogate.predict(x[30:]) - y[30:]) <= width) > 0.75


def test_far_runs_that_a_search_chose_do_not_widen_the_spread():
    rng = np.random.default_rng(0)
    x = np.vstack([points(24), 4 * points(4, seed=1)])
    y = x[:, :1] + rng.normal(0, 0.3, (28, 1))
    inputs = replace(Inputs.of(x), typical=np.arange(28) < 24)
    told = fit_surrogate(inputs, y, {"gpr": Gpr}).score.error
    assert told == pytest.approx(0.3 / y[:24].std(), rel=0.35)


def test_a_small_region_gets_its_modes_and_its_own_score():
    x, new = points(30), points(50, seed=1)

    def field(v):
        return np.hstack([1e4 * bump(v), np.sin(3 * v[:, :1]) * v[:, 1:2]])

    wall = np.arange(201) == 200
    surrogate = fit_surrogate(
        Inputs.of(x), field(x), {"gpr": Gpr}, rank=4, regions={"wall": 1.0 * wall}
    )
    missed, spread = (
        (field(new) - one)[:, wall] for one in (surrogate.predict(new), surrogate.mean)
    )
    error = np.linalg.norm(missed) / np.linalg.norm(spread)
    assert error < 0.4 and 0.5 < surrogate.score.regions["wall"] / error < 2


def test_a_noisy_region_does_not_spoil_the_rest():
    x, new = points(30), points(50, seed=1)
    field = np.hstack([bump(x), 1e-3 * np.random.default_rng(0).normal(size=(30, 40))])
    errors = []
    for regions in ({}, {"wall": 1.0 * (np.arange(240) >= 200)}):
        surrogate = fit_surrogate(Inputs.of(x), field, {"gpr": Gpr}, regions=regions)
        errors.append(np.linalg.norm(surrogate.predict(new)[:, :200] - bump(new)))
    assert errors[1] < 1.2 * errors[0] and surrogate.score.regions["wall"] > 0.9


def test_a_far_field_that_sloshes_does_not_spoil_a_region():
    x, new = points(30), points(50, seed=1)
    field = np.hstack([bump(x), 100 * np.random.default_rng(0).normal(size=(30, 2))])
    water = {"water": 1.0 * (np.arange(202) < 200)}
    both = fit_surrogate(Inputs.of(x), field, {"gpr": Gpr}, regions=water)
    alone = fit_surrogate(Inputs.of(x), bump(x), {"gpr": Gpr})
    errors = [np.linalg.norm(one.predict(new)[:, :200] - bump(new)) for one in (both, alone)]
    assert both.score.is_useless and errors[0] < 2 * errors[1]
