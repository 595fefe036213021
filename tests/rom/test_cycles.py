import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foamcgm.rom.cycles import Periodicity, find_period, statistic_of

TIMES = np.linspace(3, 5, 401)


@given(st.floats(1.3, 9), st.integers(0, 999))
def test_the_period_is_found_from_uneven_samples_of_any_waveform(frequency, seed):
    rng = np.random.default_rng(seed)
    times = TIMES + rng.uniform(-0.002, 0.002, len(TIMES))
    angles = 2 * np.pi * frequency * times[:, None]
    signal = 50 + sum(np.sin(k * angles + rng.uniform(0, 7, 3)) / k**2 for k in (1, 2, 3))
    assert find_period(times, signal) == pytest.approx(1 / frequency, rel=1e-6)


def test_a_harmonic_stronger_than_the_fundamental_does_not_halve_the_period():
    signal = 0.4 * np.sin(4 * np.pi * TIMES) + np.sin(8 * np.pi * TIMES + 1)
    assert find_period(TIMES, signal[:, None]) == pytest.approx(0.5, rel=1e-6)


@pytest.mark.parametrize(
    ("signal", "regime"),
    [
        (np.sin(20 * TIMES), "periodic"),
        ((1 + 0.3 * np.exp(-6 * (TIMES - 3))) * np.sin(20 * TIMES), "periodic"),
        (np.exp(-0.2 * TIMES) * np.sin(20 * TIMES), "decaying"),
        (1 + np.exp(-3 * TIMES), "decaying"),
        (np.full(len(TIMES), 7.0), "decaying"),
        (np.exp(0.5 * TIMES) * np.sin(20 * TIMES), "irregular"),
        (TIMES, "irregular"),
        (np.random.default_rng(0).normal(size=len(TIMES)), "irregular"),
    ],
)
def test_regimes(signal, regime):
    assert Periodicity.of(TIMES, signal[:, None]).regime == regime


@pytest.mark.parametrize(
    ("name", "expected"),
    [("mean", 2), ("amplitude", 3), ("rms", 3 / 2**0.5), ("frequency", 1.7), ("min", -1)],
)
def test_statistics_do_not_depend_on_a_part_cycle(name, expected):
    signal = 2 + 3 * np.sin(2 * np.pi * 1.7 * TIMES)
    assert statistic_of(name, TIMES, signal) == pytest.approx(expected, rel=1e-3)
