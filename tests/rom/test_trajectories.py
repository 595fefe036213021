import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline, LinearNDInterpolator, RBFInterpolator

from foamcgm.rom.kernels import Gpr
from foamcgm.rom.learning import Solutions, learn
from foamcgm.rom.regressor import Inputs
from foamcgm.rom.simplex import simplex_weights
from foamcgm.rom.spline import Spline
from foamcgm.rom.unsteady.measures import discrepancy
from foamcgm.rom.unsteady.phased import PhasedSpline
from foamcgm.rom.validation import CrossValidation


@given(st.integers(2, 3), st.integers(0, 999))
def test_simplex_weights_are_those_of_the_delaunay_triangulation(columns, seed):
    rng = np.random.default_rng(seed)
    values, point = rng.normal(size=(14, columns)), rng.normal(size=columns) / 2
    expected = LinearNDInterpolator(values, np.eye(14))(point)[0]
    weights, inside = simplex_weights(values, point)
    assert inside == np.isfinite(expected).all()
    if inside:
        np.testing.assert_allclose(weights, expected, atol=1e-4)


@given(st.integers(0, 999))
def test_a_spline_along_one_input_is_exact_for_cubics_even_with_repeats(seed):
    rng = np.random.default_rng(seed)
    values = rng.permutation([-2, -1.2, 0, 0, 0.5, 2])[:, None]
    cubic, new = np.polynomial.Polynomial(rng.normal(size=4)), rng.uniform(-2, 2, (5, 1))
    predicted = Spline.fit(Inputs.of(values), cubic(values)).predict(new)
    np.testing.assert_allclose(predicted, cubic(new), atol=1e-10)


def test_a_spline_along_three_inputs_is_scipys_and_is_sure_only_at_its_runs():
    values, targets, new = np.random.default_rng(0).normal(size=(3, 20, 3))
    spline = Spline.fit(Inputs.of(values), targets)
    expected = RBFInterpolator(values, targets, kernel="cubic")(new)
    np.testing.assert_allclose(spline.predict(new), expected, atol=1e-8)
    assert spline.spread(values).max() < 1e-4 * spline.spread(new).min()


@pytest.mark.parametrize("cycles", [1, 3.3])
def test_the_phased_spline_follows_a_pulse_that_comes_later_from_run_to_run(cycles):
    def pulse(x):
        angles = 2 * np.pi * (cycles * np.arange(160)[:, None] / 160 - 0.15 * x) + np.arange(3)
        return (2 + x) * sum(np.cos(k * angles) / k for k in (1, 3, 5))  # 5 turns by 270 degrees

    values = np.array([[0.0], [3], [1], [2]])
    runs, new = np.array([pulse(x) for x in values]), np.array([[1.4]])
    predicted = PhasedSpline.fit(Inputs.of(values), runs).predict(new)[0]
    np.testing.assert_allclose(predicted, pulse(1.4), atol=1e-5)
    assert np.abs(Spline.fit(Inputs.of(values), runs).predict(new)[0] - pulse(1.4)).max() > 0.5


def test_a_run_left_out_is_predicted_and_projected_without_itself():
    values = np.linspace(-1, 1, 7)
    runs = np.random.default_rng(0).normal(size=(7, 4, 30))
    inputs = Inputs.of(values[:, None])
    learnt = learn(inputs, Solutions.of(runs), {"spline": Spline}, 10)
    score, check = learnt.score, learnt.left_out
    others = np.delete(runs, 3, axis=0)
    centre = others.mean(axis=(0, 1))
    modes = np.linalg.svd((others - centre).reshape(-1, 30)).Vh[:10]
    blend = CubicSpline(np.delete(values, 3), others)(0)
    expected = centre + (blend - centre) @ modes.T @ modes
    np.testing.assert_allclose(check.coefficients[3], expected, atol=1e-8)
    outside = (runs[3] - centre) @ (np.eye(30) - modes.T @ modes)
    assert CrossValidation(inputs, runs, np.zeros(7)).floors(10)[3] == pytest.approx(
        np.sum(outside**2) / 4
    )
    assert score.error > 1  # noise cannot be learnt


@pytest.mark.parametrize(("noise", "winner"), [(0, "spline"), (0.3, "gpr")])
def test_the_method_that_predicts_best_is_chosen(noise, winner):
    rng, values = np.random.default_rng(0), np.linspace(-1.5, 1.5, 12)[:, None]
    runs = (values + 0.1 * values**3)[..., None] * rng.normal(size=(20, 5))
    runs += noise * rng.normal(size=runs.shape)
    methods = {"gpr": Gpr, "spline": Spline}
    assert learn(Inputs.of(values), Solutions.of(runs), methods).score.method == winner


def test_measures_have_their_closed_forms():
    times = np.arange(400) / 100

    def wave(size, frequency):
        values = np.zeros((400, 20, 3))
        values[..., 0] = 2 + size * np.sin(2 * np.pi * frequency * times)[:, None]
        return values

    truth, probes = wave(1, 1), np.arange(15)
    larger = discrepancy(times, truth, wave(1.1, 1).__getitem__, probes)
    assert larger.l2 == pytest.approx(0.1 / 3)
    assert (larger.fluctuation, larger.peak_to_peak) == pytest.approx((0.1, 0.1))
    assert (larger.average, larger.point) == pytest.approx((0.1 / np.pi,) * 2, rel=1e-3)
    assert larger.frequency < 1e-7
    faster = discrepancy(times, truth, wave(1, 1.02).__getitem__, probes)
    assert faster.frequency == pytest.approx(0.02, rel=1e-4)


def test_an_oscillation_that_all_runs_share_is_no_spread():
    runs = np.sin(np.linspace(0, 12, 80)[:, None] + np.arange(6))
    runs = runs + 0.05 * np.random.default_rng(0).normal(size=(10, 80, 6))
    inputs = Inputs.of(np.linspace(-1.5, 1.5, 10)[:, None])
    assert 0.9 < learn(inputs, Solutions.of(runs), {"spline": Spline, "gpr": Gpr}).score.error < 1.3
