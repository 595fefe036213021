"""How far a predicted history lies from the solver's. Every measure is a fraction.

Histories are (times, places, components). No place is weighted by its volume: the far field, which
is large and easy, would hide every error.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from foamcgm.numerics.arrays import Array, Index, Real
from foamcgm.numerics.blocks import blocks
from foamcgm.rom.cycles import find_period
from foamcgm.rom.unsteady.flow import Forecast

PROBES = 15
SHIFTS = 64


@dataclass(frozen=True)
class Discrepancy:
    l2: float  # |error| / |truth|, over all places and times
    fluctuation: float  # |error| / |truth - its time mean|
    average: float  # the mean length of the error, over the mean length of the truth
    point: float  # the same at the probes
    peak_to_peak: float  # at a probe, of each component; the mean over the probes
    frequency: float | None  # of the fundamental at the probes, if both have one


def time_blocks(history: Array) -> list[slice]:
    return blocks(len(history), history[0].size // 32)


def discrepancy(
    times: Array, truth: Array, predict: Callable[[slice], Array], probes: Index
) -> Discrepancy:
    """`predict` gives the prediction at a slice of the times, so neither need fit in memory."""
    mean, sums, probed = truth.mean(axis=0), np.zeros(5), []
    for part in time_blocks(truth):
        predicted = predict(part)
        miss, size = _lengths(predicted - truth[part]), _lengths(truth[part])
        unsteady = np.sum((truth[part] - mean) ** 2)
        sums += np.sum(miss**2), np.sum(size**2), unsteady, miss.sum(), size.sum()
        probed.append(predicted[:, probes])
    theirs, ours = truth[:, probes], np.concatenate(probed)
    swings = np.ptp(theirs, axis=0)
    moving = _lengths(swings) > 0
    peaks = _lengths(np.ptp(ours, axis=0) - swings)[moving] / _lengths(swings)[moving]
    true_period, period = (
        find_period(times, signal.reshape(len(times), -1)) for signal in (theirs, ours)
    )
    return Discrepancy(
        l2=_ratio(sums[0], sums[1]) ** 0.5,
        fluctuation=_ratio(sums[0], sums[2]) ** 0.5,
        average=_ratio(sums[3], sums[4]),
        point=_ratio(_lengths(ours - theirs).sum(), _lengths(theirs).sum()),
        peak_to_peak=float(peaks.mean()) if moving.any() else 0.0,
        frequency=abs(true_period / period - 1) if period and true_period else None,
    )


def most_fluctuating(truth: Array) -> Index:
    """Probes spread evenly through the tenth of the places that fluctuate most."""
    mean = truth.mean(axis=0)
    squares = sum(np.sum((truth[part] - mean) ** 2, axis=(0, 2)) for part in time_blocks(truth))
    ranked = np.argsort(-np.asarray(squares))[: max(PROBES, len(mean) // 10)]
    return ranked[np.unique(np.linspace(0, len(ranked) - 1, PROBES).round().astype(int))]


def best_shift(forecast: Forecast, name: str, times: Array, truth: Array) -> float:
    """The one time shift, within half a period, that brings a forecast nearest to a run."""
    basis, period = forecast.bases[name], forecast.period
    assert period is not None
    modes, flat = basis.modes[: forecast.trajectories[name].shape[1]], truth.reshape(len(times), -1)
    target = np.vstack(
        [(flat[part] - basis.mean).astype(np.float32) @ modes.T for part in time_blocks(flat)]
    )

    def distance(shift: float) -> float:
        return float(np.sum((forecast.coefficients(name, times + shift) - target) ** 2))

    step = period / SHIFTS
    coarse = min(step * np.arange(-SHIFTS // 2, SHIFTS // 2), key=distance)
    around = (coarse - step, coarse + step)
    return float(minimize_scalar(distance, bounds=around, options={"xatol": 1e-4 * step}).x)


def _lengths(vectors: Array) -> Array:
    return np.sqrt(np.einsum("...c,...c->...", vectors, vectors))


def _ratio(over: Real, under: Real) -> float:
    return float(over / under) if under > 0 else 0.0
