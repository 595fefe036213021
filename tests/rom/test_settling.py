import numpy as np
import pytest
from scipy.signal import lfilter

from foamcgm.rom.settling import chatter, is_growing, settle, settle_swing

TIMES = np.arange(2000.0)


@pytest.mark.parametrize("rows", [100, 300, 1000])
def test_an_approach_knows_how_far_it_has_to_go(rows):
    values = 5 + np.exp(-TIMES[:rows] / 200)
    settled = settle(TIMES[:rows], values)
    assert settled.value == values[-1] and settled.drifts
    assert settled.uncertainty == pytest.approx(values[-1] - 5, rel=0.15)


def test_an_oscillation_is_averaged_after_its_start_up_on_uneven_times():
    times = np.cumsum(np.random.default_rng(0).uniform(0.3, 1.7, 1200))
    values = 1 + 3 * np.exp(-times / 60) + 0.3 * np.sin(times / 12) + 0.1 * np.sin(times / 6 + 1)
    settled = settle(times, values)
    assert abs(values.mean() - 1) > 0.1 and abs(values[-1] - 1) > 0.05
    assert settled.value == pytest.approx(1, abs=1e-3) and settled.uncertainty < 1e-3
    assert settled.start > 300


def test_a_drift_below_an_oscillation_is_seen():
    settled = settle(TIMES, 1 + TIMES / 5000 + 0.3 * np.sin(TIMES / 12))
    assert settled.drifts and settled.uncertainty > 0.02


@pytest.mark.parametrize("memory", [0, 0.9])
def test_the_uncertainty_of_a_noisy_mean_is_its_standard_error(memory):
    misses = []
    for seed in range(20):
        noise = lfilter([1], [1, -memory], np.random.default_rng(seed).normal(size=len(TIMES)))
        settled = settle(TIMES, 1 + 3 * np.exp(-TIMES / 60) + 0.05 * noise)
        misses.append((settled.value - 1) / settled.uncertainty)
    assert 0.4 < np.sqrt(np.mean(np.square(misses))) < 1.6


def shedding(end):
    """Stuart and Landau's oscillator, which saturates at the amplitude 1 by about time 130."""
    times = np.linspace(0, end, 10 * end)
    return times, np.sin(times) / np.sqrt(1 + 1e4 * np.exp(-0.1 * times))


@pytest.mark.parametrize("end", [40, 60, 80, 100, 120, 150, 200, 300])
def test_the_uncertainty_of_a_growing_oscillation_is_large_until_it_is_near_its_end(end):
    swing = settle_swing(*shedding(end))
    is_near = swing.value > 0.98 / np.sqrt(2)
    assert is_near == (end >= 150) == (swing.uncertainty < 0.05 * swing.value)
    assert end == 120 or is_growing(*shedding(end), least=1e-3) == (end <= 100)


@pytest.mark.parametrize("end", [20, 25, 30])
def test_an_instability_shows_within_a_few_cycles(end):
    times, lift = shedding(end)
    assert is_growing(times, lift, least=1e-3)
    for harmless in (lift[::-1], np.sin(times), np.sin(times) * np.exp(-times / 20)):
        assert not is_growing(times, harmless, least=1e-3)


def test_a_slow_instability_is_told_from_a_cycle_that_is_nearly_reached():
    times = np.linspace(0, 120, 1200)
    assert is_growing(times, np.sin(times) * np.exp(times / 1000), least=1e-3)
    assert not is_growing(times, np.sin(times) * (1 - np.exp(-times / 30)), least=1e-3)


def test_neither_noise_nor_beats_are_taken_for_an_instability():
    for seed in range(100):
        rng = np.random.default_rng(seed)
        noise = lfilter([1], [1, -rng.uniform(0, 0.98)], rng.normal(size=len(TIMES)))
        beats = np.sin(TIMES / 10) + rng.uniform(0, 1) * np.sin(TIMES / rng.uniform(5, 9))
        for values in (noise, beats):
            assert not is_growing(TIMES, values, least=1e-3) and not chatter(values)
    assert chatter(1 + np.sin(2.7 * TIMES)) > 1
