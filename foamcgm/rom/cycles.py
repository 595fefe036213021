"""Whether a signal repeats, with what period and phase; and its statistics over whole cycles.

Times are (samples,), rising but not evenly spaced. Signals are (samples, channels).
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
lazy from scipy.optimize import minimize_scalar

from foamcgm.numerics.arrays import Array
from foamcgm.numerics.pod import gram_spectrum

PERIODIC, DECAYING, IRREGULAR = "periodic", "decaying", "irregular"
MOST_APERIODIC = 0.25  # of the fluctuation: what may fail to repeat in a signal called periodic
STEADY_ENVELOPE = 0.85  # the least ratio of the smaller end's amplitude to the larger end's
FEWEST_CYCLES = 1.8
FEWEST_SAMPLES = 8
MOST_SAMPLES = 2000
MOST_HARMONICS = 12
MOST_CHANNELS = 8
STILL = 1e-7  # of a signal's size: a fluctuation below it is rounding


@dataclass(frozen=True)
class Periodicity:
    regime: str
    period: float | None  # of the strongest oscillation, even where that does not last
    fundamental: NDArray[np.complexfloating[Any]]  # (channels,): its amplitudes at time zero
    size: float  # the root mean square length of the fluctuation

    @property
    def cycle(self) -> float | None:
        """The period, if the signal repeats."""
        return self.period if self.regime == PERIODIC else None

    @classmethod
    def of(cls, times: Array, signal: Array) -> Self:
        centred = signal - signal.mean(axis=0)
        size = float(np.linalg.norm(centred)) / math.sqrt(len(times))
        nothing = np.zeros(signal.shape[1], dtype=complex)
        if size <= STILL * np.linalg.norm(signal[-1]):
            return cls(DECAYING, None, nothing, size)
        period = find_period(times, signal)
        early, middle, late = _envelope(times, centred, period)
        # A run that sinks onto a cycle slows down; one that dies away keeps its pace.
        keeps_falling = 2 * late * early < middle * (early + middle)
        dying = late < 0.1 * early or (late < STEADY_ENVELOPE * early and keeps_falling)
        if period is None:
            return cls(DECAYING if dying else IRREGULAR, None, nothing, size)
        amplitudes, misfit = _fit_harmonics(times, centred, period)
        repeats = misfit < MOST_APERIODIC and STEADY_ENVELOPE * late < early
        regime = DECAYING if dying else PERIODIC if repeats else IRREGULAR
        return cls(regime, period, amplitudes[1] - 1j * amplitudes[2], size)


def find_period(times: Array, signal: Array) -> float | None:
    """Of the strongest oscillation, or of the slower one that it is a harmonic of.

    None if the signal is constant, or if that period does not fit about twice into the times.
    """
    stride = math.ceil(len(times) / MOST_SAMPLES)
    times, signal = times[::stride], _principal(signal[::stride])
    if len(times) < FEWEST_SAMPLES or not signal.size:
        return None
    span = times[-1] - times[0]

    def refined(frequency: float, reach: float, harmonics: int) -> tuple[float, float]:
        def misfit(change: float) -> float:
            return _fit_harmonics(times, signal, 1 / (frequency + change / span), harmonics)[1] ** 2

        best = minimize_scalar(misfit, bounds=(-reach, reach), options={"xatol": 1e-8})
        return frequency + float(best.x) / span, math.sqrt(best.fun)

    peak = _spectral_peak(times, signal)
    if peak * span < FEWEST_CYCLES - 0.3:
        return None
    frequency, misfit = refined(refined(peak, 0.4, 1)[0], 0.15, MOST_HARMONICS)
    for slower in (frequency / 2, frequency / 3):
        if misfit > MOST_APERIODIC / 2 and slower * span >= FEWEST_CYCLES:
            candidate = refined(slower, 0.1, 2 * MOST_HARMONICS)
            if candidate[1] < misfit / 3:
                frequency, misfit = candidate
    return 1 / frequency if frequency * span >= FEWEST_CYCLES else None


def waves_of(times: Array, period: float, harmonics: int) -> Array:
    """(samples, 1 + 2 harmonics): 1, cos, sin, cos 2, sin 2, ..."""
    angles = np.outer(2 * np.pi * times / period, np.arange(1, harmonics + 1))
    waves = np.stack([np.cos(angles), np.sin(angles)], axis=2).reshape(len(times), 2 * harmonics)
    return np.column_stack([np.ones(len(times)), waves])


def mean_weights(times: Array, period: float | None) -> Array:
    """Weights (samples,) of the time mean; given a period, over the last whole cycles only."""
    span = times[-1] - times[0]
    if span <= 0:
        return np.full(len(times), 1 / len(times))
    start = times[-1] - math.floor(span / period + 1e-9) * period if period else times[0]
    steps = np.diff(times)
    inside = np.clip((times[1:] - start) / steps, 0, 1)
    left = steps * inside**2 / 2
    weights = np.append(left, 0) + np.append(0, steps * inside - left)
    return weights / weights.sum()


def statistic_of(name: str, times: Array, values: Array) -> float:
    """Of one channel. A signal that does not oscillate has the frequency zero."""
    if name in ("min", "max", "last"):
        return float({"min": values.min(), "max": values.max(), "last": values[-1]}[name])
    periodicity = Periodicity.of(times, values[:, None])
    if name == "frequency":
        return 1 / periodicity.period if periodicity.period else 0.0
    if name == "amplitude":
        return _amplitude(times, values, periodicity.cycle)
    weights = mean_weights(times, periodicity.cycle)
    mean = float(weights @ values)
    return mean if name == "mean" else math.sqrt(weights @ (values - mean) ** 2)


def _amplitude(times: Array, values: Array, period: float | None) -> float:
    """Half of peak to peak; given a period, the mean of that over the last whole cycles."""
    if period is None:
        return float(np.ptp(values)) / 2
    cycles = np.floor((times[-1] - times) / period)
    return float(np.mean([np.ptp(values[cycles == c]) for c in np.unique(cycles)[:-1]])) / 2


def _principal(signal: Array) -> Array:
    """The centred signal in its few strongest directions."""
    centred = signal - signal.mean(axis=0)
    if np.linalg.norm(centred) <= STILL * np.linalg.norm(signal):
        return centred[:, :0]
    if centred.shape[1] <= MOST_CHANNELS:
        return centred
    sizes, vectors = gram_spectrum(centred @ centred.T)
    return (vectors * sizes)[:, :MOST_CHANNELS]


def _spectral_peak(times: Array, signal: Array) -> float:
    even = np.linspace(times[0], times[-1], len(times))
    samples = np.column_stack([np.interp(even, times, channel) for channel in signal.T])
    taper = np.hanning(len(even))
    samples -= taper @ samples / taper.sum()
    power = np.abs(np.fft.rfft(samples * taper[:, None], 8 * len(even), axis=0)) ** 2
    return float(np.fft.rfftfreq(8 * len(even), even[1] - even[0])[power.sum(axis=1).argmax()])


def _fit_harmonics(
    times: Array, centred: Array, period: float, most: int = MOST_HARMONICS
) -> tuple[Array, float]:
    """The amplitudes of the waves, and the share of the signal that they miss."""
    per_cycle = period * (len(times) - 1) / (times[-1] - times[0])
    count = max(1, min(most, int(0.4 * per_cycle)))
    design = waves_of(times, period, count)
    amplitudes = np.linalg.lstsq(design, centred, rcond=1e-6)[0]
    misfit = np.linalg.norm(centred - design @ amplitudes) / np.linalg.norm(centred)
    return amplitudes, float(misfit)


def _envelope(times: Array, signal: Array, period: float | None) -> list[float]:
    """The size of the fluctuation at the start, in the middle and at the end."""
    span = times[-1] - times[0]
    width = period * max(1, math.floor(span / period / 3)) if period else span / 3
    parts = (
        signal[(times >= first) & (times <= first + width)]
        for first in np.linspace(times[0], times[-1] - width, 3)
    )
    return [math.sqrt(part.var(axis=0).sum()) if len(part) else 0.0 for part in parts]
