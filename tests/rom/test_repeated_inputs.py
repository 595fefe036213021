"""Grids, sweeps, clumps and repeats: a run left out has close kin that a new design lacks."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foamcgm.numerics.sampling import space_filling
from foamcgm.rom.arrays import fit_arrays
from foamcgm.rom.kernels import Gpr, Rbf
from foamcgm.rom.layout.repeats import designs_of, factors_of
from foamcgm.rom.layout.scatter import is_patterned
from foamcgm.rom.learning import Solutions, learn
from foamcgm.rom.networks.mnvae import Mnvae
from foamcgm.rom.regressor import Inputs
from foamcgm.rom.spline import Spline
from foamcgm.rom.surrogate import fit_surrogate
from foamcgm.rom.validation import folds_of
from foamcgm.study.surrogates.surrogate_files import load_surrogate, save_surrogate

LINE = np.linspace(0, 1, 60)
NEW = np.random.default_rng(1).random((300, 5))


def grid(*levels):
    return np.indices(levels).reshape(len(levels), -1).T / (np.array(levels) - 1)


def at_speeds(shapes):
    return np.array([[*shape, speed] for shape in shapes for speed in (0, 0.3, 0.7, 1)])


def additive(x):
    return np.exp(3 * x[:, 0]) + 5 * np.sin(3 * x[:, 1])


def decay(x):
    return np.exp(-LINE * (1 + 5 * x[:, :1])) * np.sin(3 * LINE + 2 * x[:, 1:2])


def front(x):
    return (1 + x[:, 1:2]) * np.tanh((LINE - 0.25 - 0.5 * x[:, :1] ** 1.5) / 0.04)


def drag(x):
    return (2 + np.sin(x[:, :4] @ [2, 1, 1.5, -1])) * (1 + x[:, 4]) ** 2


def judged(function, x, new=NEW):
    """The fit, its printed error over the true one, and the share that its interval holds."""
    fitted, new = fit_arrays(x, function(x)), new[:, : x.shape[1]]
    truth, (low, high) = function(new), fitted.interval(new)
    true = np.linalg.norm(fitted.predict(new) - truth) / np.linalg.norm(truth - fitted.y.mean(0))
    return fitted, fitted.error / true, np.mean((low <= truth) & (truth <= high))


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (additive, grid(2, 7)),
        (additive, grid(3, 6)),
        (additive, grid(4, 4)),
        (additive, np.vstack([grid(3, 6), grid(3, 6).round(4)])),
        (additive, np.vstack([grid(2, 7), [0.3, 0.4]])),
        (decay, grid(2, 7)),
        (decay, grid(3, 6)),
        (front, grid(4, 5)),
    ],
)
def test_the_error_off_the_levels_is_printed_and_inside_the_interval(function, x):
    _, ratio, held = judged(function, x)
    assert 1 / 2 < ratio < 4 and held > 0.8


@pytest.mark.parametrize("shapes", [10, 25])
def test_shapes_at_several_speeds_are_judged_on_new_shapes(shapes):
    draws = [judged(drag, at_speeds(space_filling(shapes, 4, seed)))[1:] for seed in range(4)]
    ratios, held = np.transpose(draws)
    assert 1 / 2 < np.median(ratios) < 2 and ratios.min() > 1 / 4 and held.mean() > 0.8


def test_a_few_shapes_at_several_speeds_are_left_out_whole():
    x = np.vstack([space_filling(30, 5, 0), at_speeds(space_filling(4, 4, 1))])
    shapes = np.append(np.arange(30), 30 + np.arange(16) // 4)
    folds = folds_of(replace(Inputs.of(x), shapes=shapes))
    assert len(folds) == 10 and sum(len(set(shapes[fold])) for fold in folds) == 34


def crossed(*levels):
    return np.stack(np.meshgrid(*levels), axis=-1).reshape(-1, len(levels))


@pytest.mark.parametrize(
    ("function", "levels", "most"),
    [
        (lambda x: (2 + x[:, 0]) * x[:, 1] ** 0.9, [1, 5, 25], 0.05),
        (lambda x: np.log(x[:, 0]) + x[:, 1], [1, 2, 5, 10, 100], 0.2),
        (lambda x: x[:, 1:] ** 2 * np.exp(-LINE * x[:, :1]) + np.sin(LINE + x[:, :1]), [1, 2], 0.3),
    ],
)
def test_predictions_do_not_swing_between_far_levels(function, levels, most):
    x = crossed(levels, np.linspace(1, 2, 5))
    fitted, ratio, held = judged(function, x, x.min(axis=0) + np.ptp(x, axis=0) * NEW[:, :2])
    assert fitted.error / ratio < most and ratio > 1 / 2 and held > 0.8


def test_sweeps_at_three_reynolds_numbers_are_judged_between_them():
    def with_viscosity(rows):
        return np.column_stack([rows[:, 0], rows[:, 0] / rows[:, 1]])

    def loss(x):
        return x[:, 0] ** 2 * (10 * x[:, 1] / x[:, 0] + (x[:, 1] / x[:, 0]) ** 0.3)

    x, new = crossed(np.linspace(1, 2, 8), [20, 110, 200]), [1, 20] + [1, 180] * NEW[:, :2]
    _, ratio, held = judged(loss, with_viscosity(x), with_viscosity(new))
    assert 1 / 2 < ratio < 4 and held > 0.8


def test_two_clumps_are_judged_in_the_void_between_them():
    x = space_filling(30, 2, 0)
    x[:, 0] = x[:, 0] / 2 + (x[:, 0] > 0.5) / 2
    _, ratio, held = judged(lambda x: np.tanh(4 * x[:, 0] - 1.6) * (1 + x[:, 1]), x)
    assert ratio > 1 / 2 and held > 0.8


def test_one_spike_leaves_the_deviation_of_its_own_order():
    assert fit_arrays(grid(3, 3), np.eye(9)[0]).standard_deviation(NEW[:, :2]).max() < 20


def test_on_a_grid_rbf_stays_tame_and_the_deviation_is_of_the_order_of_the_error():
    def wave(x):
        return np.sin(3 * LINE + x[:, :1]) * (1 + x[:, 1:2])

    for method in ("rbf", "gpr"):
        fitted = fit_arrays(grid(4, 4), wave(grid(4, 4)), method=method)
        deviation = fitted.standard_deviation(NEW[:, :2])
        assert abs(fitted.predict(NEW[:, :2]) - wave(NEW)).max() < 0.05
        assert np.mean(deviation**2) < (6 * fitted.error) ** 2 * fitted.y.var(axis=0).mean()


def test_histories_on_a_grid_without_a_corner_are_learnt_though_the_levels_enclose_nothing():
    x = grid(2, 4)[:-1]
    runs = (1 + x[:, :1, None] + x[:, 1:, None] ** 2) * np.sin(6 * LINE)[:, None]
    methods = {"spline": Spline, "mnvae": Mnvae}
    learnt = learn(Inputs.of(x).standardised()[0], Solutions.of(runs), methods)
    assert learnt.score.method == "spline" and not learnt.score.is_useless


def test_at_the_levels_the_interval_stays_narrow():
    fitted, on_levels = judged(additive, grid(2, 9))[0], NEW[:, :2].copy()
    on_levels[:, 0] = on_levels[:, 0].round()
    deviation = fitted.standard_deviation(on_levels)
    assert deviation.max() < 0.01 * fitted.standard_deviation([0.5, 0.5])
    assert np.mean(abs(fitted.predict(on_levels) - additive(on_levels)) < 1.645 * deviation) > 0.8


def test_runs_that_refine_added_between_the_levels_tell_the_error():
    x = np.vstack([grid(2, 7), [[0.35, 0.2], [0.7, 0.6]]])
    inputs = Inputs(x, np.arange(2), typical=np.arange(16) < 14, raw=True)
    fitted = fit_surrogate(inputs, additive(x)[:, None], {"gpr": Gpr})
    true = np.std(fitted.predict(NEW[:, :2])[:, 0] - additive(NEW)) / additive(NEW).std()
    assert true / 2 < fitted.score.error < 0.3


@pytest.mark.parametrize("jitter", [0, 1e-6])
def test_a_copy_of_the_runs_changes_nothing(jitter):
    x = space_filling(8, 2, 0)
    twice = np.vstack([x, x + jitter * NEW[:8, :2]])
    once, again = (fit_arrays(part, decay(part)) for part in (x, twice))
    assert again.error == pytest.approx(once.error, rel=0.1)
    np.testing.assert_allclose(again.predict(NEW[:, :2]), once.predict(NEW[:, :2]), atol=1e-3)


def test_trajectories_of_shapes_at_several_speeds_are_judged_on_new_shapes():
    def waves(x):
        return (drag(x)[:, None] * np.sin(6 * LINE + x[:, :1]))[..., None] * [1, 0.5]

    x, methods = at_speeds(space_filling(12, 4, 0)), {"rbf": Rbf, "spline": Spline}
    inputs, (centre, unit) = Inputs(x, np.array([0, 0, 0, 0, 1]), raw=True).standardised()
    learnt = learn(inputs, Solutions.of(waves(x)), methods, 2)
    missed = learnt.response.predict((NEW - centre) / unit) - waves(NEW)
    true = np.linalg.norm(missed) / np.linalg.norm(waves(NEW) - waves(x).mean(axis=0))
    assert true < 0.6 and 1 / 2 < learnt.score.error / true < 2


def test_the_deviation_off_the_levels_is_stored(tmp_path):
    surrogate = judged(decay, grid(3, 6))[0].surrogate
    values = surrogate.response.regressor.values + 0.5
    record = save_surrogate(tmp_path, surrogate)
    stored = load_surrogate(tmp_path, record.score).response
    np.testing.assert_array_equal(stored.error(values), surrogate.response.error(values))


@given(st.integers(6, 40), st.integers(1, 6), st.integers(0, 999), st.sampled_from([0, 1e-5]))
def test_twins_are_one_design_and_a_sample_has_neither_twins_nor_factors(runs, width, seed, jitter):
    x = space_filling(runs, width, seed)
    designs = designs_of(np.vstack([x, x + jitter * np.random.default_rng(seed).random(x.shape)]))
    assert (designs[:runs] == designs[runs:]).all()
    assert width == 1 or len(set(designs_of(x))) == runs
    assert not factors_of(Inputs.of(x).standardised()[0])
    assert runs < 10 or not is_patterned(Inputs.of(x))


def test_inputs_that_change_together_are_one_factor():
    x = at_speeds(np.random.default_rng(0).random((25, 4)))
    shape, speed = factors_of(Inputs.of(x).standardised()[0])
    assert (shape.columns.tolist(), speed.columns.tolist()) == ([0, 1, 2, 3], [4])
    assert (len(set(shape.level_of)), len(set(speed.level_of))) == (25, 4)
