"""Travelling waves, whose every value is known, in place of solver runs."""

import itertools

import numpy as np
import pytest

from foamcgm.errors import FoamcgmError
from foamcgm.rom.cycles import Periodicity
from foamcgm.rom.regressor import Inputs
from foamcgm.rom.spline import Spline
from foamcgm.rom.unsteady.flow_fitting import FlowFitter
from foamcgm.rom.unsteady.measures import best_shift

PLACES = np.linspace(0, 1, 60)
WINDOW = np.linspace(2, 4, 161)


def wave(times, size=1.0, frequency=2.0, phase=0.0, damping=0.0, steepness=0.3):
    angles = 2 * np.pi * (frequency * times[:, None] + phase - PLACES)
    shape = np.sin(angles) + steepness * np.cos(2 * angles)
    return 3 + size * np.exp(-damping * times[:, None]) * shape


def fitted(solve, points, times=lambda _: WINDOW, align="auto"):
    values = np.array(points, dtype=float).reshape(len(points), -1)
    written = [times(run) for run in range(len(values))]
    runs = [solve(at, *point) for at, point in zip(written, values, strict=True)]
    fitter = FlowFitter(
        Inputs.of(values), written, list(map(Periodicity.of, written, runs, strict=True)), align
    )
    fitter.add("u", written, runs, {"spline": Spline})
    return fitter.flow


def error(flow, solve, point, times):
    truth = solve(times, *point)
    miss = flow.forecast(np.array(point)).values("u", times) - truth
    return np.linalg.norm(miss) / np.linalg.norm(truth - truth.mean(axis=0))


def cycle(times, speed):
    return wave(times, 1 + speed**2, 2 + speed, phase=1.3 * speed)


def test_limit_cycles_of_different_periods_are_predicted_at_any_time():
    def uneven(run):
        return np.linspace(2 + 0.1 * run, 4 + 0.05 * run, 150 + 11 * run)

    flow = fitted(cycle, np.linspace(0, 1, 6), uneven)
    assert flow.forecast(np.array([0.5])).period == pytest.approx(0.4, rel=1e-5)
    assert error(flow, cycle, [0.5], np.linspace(30, 31, 777)) < 2e-3


def test_blending_limit_cycles_at_equal_times_fails():
    assert error(fitted(cycle, np.linspace(0, 1, 6), align="time"), cycle, [0.5], WINDOW) > 0.5


def test_the_shift_that_scoring_fits_is_the_true_one():
    forecast = fitted(cycle, np.linspace(0, 1, 6)).forecast(np.array([0.5]))
    shift = best_shift(forecast, "u", WINDOW, cycle(WINDOW + 0.13, 0.5))
    assert shift == pytest.approx(0.13, abs=1e-4)


def test_forced_runs_keep_their_transient_and_repeat_past_the_window():
    def forced(times, size):
        return wave(times, size, 1.7) + 0.3 * size * np.exp(-6 * np.abs(times[:, None] - 2))

    flow = fitted(forced, [1, 2, 3, 4])
    assert error(flow, forced, [2.5], WINDOW[:20] + 0.004) < 1e-3
    assert error(flow, forced, [2.5], np.linspace(4, 6, 100)) < 0.02


def test_what_does_not_repeat_is_refused_past_the_window():
    def dying(times, size):
        return wave(times, size, damping=0.5)

    flow = fitted(dying, [1, 2, 3])
    assert error(flow, dying, [1.5], WINDOW) < 1e-4
    with pytest.raises(FoamcgmError, match="time 5 lies outside the runs' window, 2 to 4"):
        error(flow, dying, [1.5], np.array([3.0, 5.0]))


def test_three_parameters():
    def solve(times, a, b, c):
        return wave(times, 1 + a + 0.1 * a * b, 2 + 0.5 * b, 0.2 * c, steepness=0.3 * c)

    flow = fitted(solve, list(itertools.product([0, 0.5, 1], repeat=3)))
    assert error(flow, solve, [0.3, 0.7, 0.4], WINDOW) < 0.01


def test_runs_that_decay_are_not_blended_with_those_that_oscillate():
    def solve(times, speed):
        return wave(times, 1 + speed, 2 + 0.1 * speed * (speed > 3.5), damping=0.6 * (speed < 3.5))

    flow = fitted(solve, range(1, 8))
    regimes = [(regime.name, regime.runs.tolist()) for regime in flow.regimes]
    assert regimes == [("periodic", [3, 4, 5, 6]), ("decaying", [0, 1, 2])]
    assert error(flow, solve, [2.8], WINDOW) < 1e-3 and error(flow, solve, [4.2], WINDOW) < 1e-3
    with pytest.raises(FoamcgmError, match="periodic and decaying, and a blend would be neither"):
        flow.forecast(np.array([3.4]))
    with pytest.raises(FoamcgmError, match="among the decaying runs, which are too few"):
        fitted(solve, range(2, 8)).forecast(np.array([2.5]))
    with pytest.raises(FoamcgmError, match="there are 2 decaying and 2 periodic"):
        fitted(solve, range(2, 6))


def test_the_error_estimate_follows_the_true_error():
    def solve(times, x):  # ever harder to interpolate as x grows
        return wave(times) + 0.3 * np.sin(5 * x**2 + 9 * PLACES) * np.cos(
            4 * np.pi * times[:, None]
        )

    flow, estimates = fitted(solve, np.linspace(0, 1.5, 11)), []
    for x in (0.375, 1.275):
        forecast = flow.forecast(np.array([x]))
        miss = np.sqrt(np.mean((forecast.values("u", WINDOW) - solve(WINDOW, x)) ** 2))
        estimates.append(np.sqrt(np.mean(forecast.deviation("u", WINDOW) ** 2)))
        assert miss < estimates[-1] < 30 * miss
    assert estimates[1] > 10 * estimates[0]


def test_the_deviation_grows_with_the_error_of_timing():
    def solve(times, speed):
        return wave(times, 1 + speed, 2 + 0.2 * speed + 0.002 * np.sin(9 * speed), 0.3 * speed)

    forecast, found = fitted(solve, np.linspace(0, 1, 6)).forecast(np.array([0.5])), []
    for start in (3, 20, 5000):
        times = start + np.linspace(0, 0.5, 20)
        miss = np.sqrt(np.mean((forecast.values("u", times) - solve(times, 0.5)) ** 2))
        found.append(np.sqrt(np.mean(forecast.deviation("u", times) ** 2)))
        assert miss < 1.7 * found[-1]
    assert 3 * found[0] < found[1] < found[2] < 2 * solve(WINDOW, 0.5).std()
