"""The plain call, on what people pass to it."""

import numpy as np
import pytest
from scipy.interpolate import RBFInterpolator
from scipy.stats import qmc

from foamcgm import FoamcgmError
from foamcgm.rom.arrays import fit_arrays
from foamcgm.rom.kernels import Gpr
from foamcgm.rom.regressor import Inputs
from foamcgm.rom.surrogate import fit_surrogate

LINE = np.linspace(0, 1, 400)
UNIT = np.random.default_rng(0).random((120, 2))


def error_of(fitted, x, truth):
    return np.linalg.norm(fitted.predict(x) - truth) / np.linalg.norm(truth - fitted.y.mean(axis=0))


def test_units_precision_and_the_recipe_make_no_difference():
    y = np.sin(3 * UNIT[:, :1] + 3 * LINE[::8]) * (1 + UNIT[:, 1:] ** 2)
    expected, x = fit_arrays(UNIT[:20], y[:20]), UNIT * [1e-6, 10] + [1e-6, 5]
    error = error_of(expected, UNIT[20:], y[20:])
    assert error < 0.02
    for given in (x, x.astype(np.float32), x.tolist(), np.column_stack([x, np.full(120, 1.2)])):
        assert error_of(fit_arrays(given[:20], y[:20]), given[20:], y[20:]) < 1.5 * error
    recipe = fit_surrogate(Inputs.of(x[:20]), y[:20], {"gpr": Gpr})
    np.testing.assert_allclose(recipe.predict(x), fit_arrays(x[:20], y[:20]).predict(x))


@pytest.mark.parametrize("shape", [(), (5,), (5, 3)])
def test_answers_have_the_shape_of_y(shape):
    pattern = 1 + np.arange(np.prod(shape)).reshape(shape)
    fitted = fit_arrays(UNIT[:10], np.multiply.outer(UNIT[:10, 0], pattern))
    np.testing.assert_allclose(fitted.predict([0.4, 0.5]), 0.4 * pattern, rtol=1e-3)
    low, high = fitted.interval(UNIT[10:14])
    assert low.shape == high.shape == (4, *shape) and np.all(low <= high)


def test_a_power_law_in_its_own_units_needs_few_runs():
    x = UNIT * [9, 0.18] + [1, 0.02]
    y = x[:, 0] ** 1.75 / x[:, 1] ** 1.25
    assert error_of(fit_arrays(x[:16], y[:16]), x[16:], y[16:]) < 0.15


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        (UNIT[:9], UNIT[:8], "with as many runs"),
        (UNIT[:4], [1, 2, np.nan, 4], r"y\[2\] is nan"),
        ([[1, 2], [3]], [1, 2], "x is no array"),
        (UNIT[:4], list("abcd"), "y is no array"),
        (UNIT[:2], [1, 2], "3 different designs"),
    ],
)
def test_bad_arrays(x, y, cause):
    with pytest.raises(FoamcgmError, match=cause):
        fit_arrays(x, y)


def test_a_moving_front_is_moved_and_not_faded():
    x = np.linspace(0, 1, 200)[:, None]
    y, known = np.tanh((LINE - 0.1 - 0.8 * x) / 0.01), np.linspace(0, 199, 20).round().astype(int)
    fitted = fit_arrays(x[known], y[known])
    spline = np.linalg.norm(RBFInterpolator(x[known], y[known])(x) - y)
    assert fitted.score.method == "transport"
    assert np.linalg.norm(fitted.predict(x) - y) < 0.1 * spline
    assert (
        np.linalg.norm(fit_arrays(x[known], y[known], method="gpr").predict(x) - y) < 1.1 * spline
    )


def test_a_blob_is_moved_among_scattered_places_and_a_standing_field_is_not():
    places = np.random.default_rng(1).random((2500, 2))
    blobs = np.exp(-np.sum((places - 0.3 - 0.4 * UNIT[:40, None]) ** 2, axis=2) / 0.01)
    fitted = fit_arrays(UNIT[:14], blobs[:14], places=places)
    error = error_of(fitted, UNIT[14:40], blobs[14:])
    assert error < 0.1 < 0.3 < fitted.score.tried["gpr"] and 0.5 < fitted.error / error < 2
    standing = np.sin(9 * UNIT[:14, :1]) * blobs[0] + np.cos(9 * UNIT[:14, 1:]) * blobs[1]
    assert fit_arrays(UNIT[:14], standing, places=places).score.method == "gpr"


def test_a_curve_that_few_runs_just_resolve_is_not_given_up():
    x = qmc.LatinHypercube(1, rng=np.random.default_rng(3)).random(10)[:, 0]
    new = np.linspace(0, 1, 200)
    fitted, truth = fit_arrays(x, x * np.sin(13 * x**2)), new * np.sin(13 * new**2)
    assert fitted.score.is_useless and np.std(fitted.predict(new) - truth) < 0.7 * truth.std()


def test_a_straight_front_is_not_warped_along_itself():
    along = np.cumsum(2 ** np.linspace(0, 1, 80)) / 116
    places = np.column_stack([np.tile(along, 8), np.repeat(np.arange(8) / 40, 80)])
    reach = 0.15 + 0.6 * UNIT[:50, :1]
    y = (1 + UNIT[:50, 1:]) * np.tanh((places[:, 0] - reach) / (0.08 * reach))
    fitted = fit_arrays(UNIT[:12], y[:12], places=places)
    assert fitted.score.method == "transport" and fitted.error < 0.06
    assert error_of(fitted, UNIT[12:50], y[12:]) < 0.06


def test_a_jump_between_two_plateaus_is_learnt():
    y = 1.0 * (np.sin(3 * UNIT[:, 0]) + UNIT[:, 1] > 1.2)
    assert error_of(fit_arrays(UNIT[:40], y[:40]), UNIT[40:], y[40:]) < 0.7


def test_an_overfitted_kernel_does_not_oust_the_logarithm_of_a_product():
    """The flow through a borehole. In this draw a kernel with no bend seems five times as good."""
    low = np.array([0.05, 100, 63070, 990, 63.1, 700, 1120, 9855])
    high = np.array([0.15, 5e4, 115600, 1110, 116, 820, 1680, 12045])
    rng = np.random.default_rng(123)
    x = low + (high - low) * np.vstack(
        [qmc.LatinHypercube(8, rng=rng).random(40), rng.random((99, 8))]
    )
    well, radius, upper, inlet, lower, outlet, length, conductivity = x.T
    resistance = np.log(radius / well) * (1 + upper / lower)
    y = upper * (inlet - outlet) / (resistance + 2 * length * upper / (well**2 * conductivity))
    assert error_of(fit_arrays(x[:40], y[:40]), x[40:], y[40:]) < 0.01


@pytest.mark.parametrize(("levels", "most"), [(4, 0.1), (5, 0.02)])
def test_runs_on_a_grid_give_a_smooth_function_between_its_levels(levels, most):
    def function(x):
        return np.sin(5 * x[:, 0]) + np.cos(4 * x[:, 1])

    grid = np.indices((levels, levels)).reshape(2, -1).T / (levels - 1)
    assert error_of(fit_arrays(grid, function(grid)), UNIT, function(UNIT)) < most


def test_where_the_mean_is_predicted_the_interval_is_the_spread():
    y = np.sin(60 * UNIT[:, 0]) * np.cos(45 * UNIT[:, 1])
    fitted = fit_arrays(UNIT[:20], y[:20])
    assert np.ptp(fitted.predict(UNIT)) == 0 and fitted.error == pytest.approx(1)
    np.testing.assert_allclose(fitted.standard_deviation(UNIT), y[:20].std(), rtol=0.3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rank": -1}, "whole number"),
        ({"method": "transprot"}, "'transport'"),
        ({"method": "transport", "places": np.zeros((400, 2))}, "distinct places"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(FoamcgmError, match=cause):
        fit_arrays(UNIT[:5], UNIT[:5, :1] * LINE, **options)
