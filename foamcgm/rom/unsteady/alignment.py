"""Puts runs on one axis, so that like is blended with like: their common times, or one cycle."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.spatial.distance import cdist

from foamcgm.errors import FoamcgmError
from foamcgm.numerics.arrays import Array, Index, Mask
from foamcgm.rom.cycles import DECAYING, IRREGULAR, PERIODIC, Periodicity

IN_STEP = 0.02  # cycles that runs may drift apart over the window and still share a period
IN_PHASE = 0.25  # cycles
FAINT = 1e-3  # of the largest fluctuation of a run
MOST_PHASES = 256


class Clock(NamedTuple):
    """At the time t, a run has been through frequency * t + phase cycles."""

    frequency: float
    phase: float


def regimes_of(periodicities: Sequence[Periodicity], align: str) -> dict[str, Index]:
    """The runs of each regime, the largest first. Only runs of one regime may be blended."""
    largest = max(periodicity.size for periodicity in periodicities)
    kinds = np.array([r.regime if r.size > FAINT * largest else DECAYING for r in periodicities])
    periods = [
        r.period or 0 for r, kind in zip(periodicities, kinds, strict=True) if kind == PERIODIC
    ]
    for run, periodicity in enumerate(periodicities):
        # A forced flow may repeat less well in one run than in the next, at the same period.
        alike = periods and np.allclose(periods, periodicity.period or 0, rtol=0.01)
        if kinds[run] == IRREGULAR and (alike or (align == "phase" and periodicity.period)):
            kinds[run] = PERIODIC
    if len(set(kinds)) > 1 and (align == "time" or PERIODIC not in kinds):
        return {IRREGULAR: np.arange(len(periodicities))}
    groups = {str(kind): np.flatnonzero(kinds == kind) for kind in np.unique(kinds)}
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def clocks_of(periodicities: Sequence[Periodicity], values: Array) -> list[Clock]:
    """Of periodic runs with inputs `values`. Each phase is within half a cycle of a neighbour's."""
    distances = cdist(values, values) + 1e-6  # a zero would be no edge at all
    order, parents = breadth_first_order(minimum_spanning_tree(distances), 0, directed=False)
    fundamentals = np.array([r.fundamental / np.linalg.norm(r.fundamental) for r in periodicities])
    common = np.linalg.svd(fundamentals, full_matrices=False).Vh[0]
    phases = np.angle(fundamentals @ common.conj()) / (2 * np.pi)
    for run in order[1:]:
        phases[run] -= round(phases[run] - phases[parents[run]])
    return [
        Clock(1 / (r.period or math.nan), p)
        for r, p in zip(periodicities, phases.tolist(), strict=True)
    ]


@dataclass(frozen=True)
class Alignment:
    """A trajectory is (samples, modes), evenly spaced from `start` to `end`, or over one cycle."""

    by_phase: bool
    start: float
    end: float
    step: float  # between the runs' snapshots
    period: float | None  # that all runs share, if they are aligned by time
    frequency_error: float = 0.0  # of that period: how much the runs' own frequencies differ

    @classmethod
    def of(cls, times: Sequence[Array], clocks: Sequence[Clock] | None, align: str) -> Self:
        start, end = max(float(t[0]) for t in times), min(float(t[-1]) for t in times)
        step = float(np.median([(t[-1] - t[0]) / (len(t) - 1) for t in times]))
        period, error = None, 0.0
        if clocks:
            frequencies, phases = np.array(clocks).T
            in_step = np.ptp(frequencies) * max(t[-1] - t[0] for t in times) < IN_STEP
            in_phase = in_step and np.ptp(frequencies * end + phases) < IN_PHASE
            if align == "phase" or (align == "auto" and not (in_phase and start < end)):
                first, last = np.median([t[[0, -1]] for t in times], axis=0).tolist()
                return cls(True, first, last, step, None)
            period = 1 / float(np.median(frequencies)) if in_step else None
            error = float(np.sqrt(np.mean((frequencies - np.median(frequencies)) ** 2)))
        elif align == "phase":
            raise FoamcgmError(
                "`align phase` needs runs that oscillate, for about two periods of the window. "
                "Widen the window, or leave the key out."
            )
        if end <= start:
            raise FoamcgmError(
                f"the runs share no span of time: one ends at {end:g}, and another starts at "
                f"{start:g}. Solve them all through the same window."
            )
        return cls(
            False, start, end, step, period if period and period < end - start else None, error
        )

    def samples(self, times: Sequence[Array], clocks: Sequence[Clock]) -> int:
        """How many a trajectory needs to hold runs that were written at these times."""
        rates = np.array([(len(t) - 1) / (t[-1] - t[0]) for t in times])
        if not self.by_phase:
            return max(2, round(np.median(rates) * (self.end - self.start)) + 1)
        # Snapshots of several cycles fall between one another, and resolve more than one cycle's.
        per_cycle = np.max(rates / [clock.frequency for clock in clocks])
        return min(MOST_PHASES, 8 * math.ceil(per_cycle / 4))

    def resample(self, times: Array, signal: Array, clock: Clock, samples: int) -> Array:
        """A run's trajectory. By phase, it is the mean of the run's last whole cycles."""
        curve = CubicSpline(times, signal)
        if not self.by_phase:
            return curve(np.linspace(self.start, self.end, samples))
        last = clock.frequency * times[-1] + clock.phase
        cycles = max(1, math.floor(clock.frequency * (times[-1] - times[0])))
        behind = (last - np.arange(samples) / samples) % 1
        passes = (curve(times[-1] - (behind + cycle) / clock.frequency) for cycle in range(cycles))
        return np.asarray(sum(passes)) / cycles

    def play(self, trajectory: Array, clock: Clock, times: Array) -> Array:
        """The trajectory at any times. Outside the window, its nearest cycle repeats."""
        if self.by_phase:
            closed = np.vstack([trajectory, trajectory[:1]])
            curve = CubicSpline(np.linspace(0, 1, len(closed)), closed, bc_type="periodic")
            return curve((clock.frequency * times + clock.phase) % 1)
        if self.period:
            late = self.end - (self.end - times) % self.period
            early = self.start + (times - self.start) % self.period
            times = np.where(self.covers(times), times, np.where(times > self.end, late, early))
        return CubicSpline(np.linspace(self.start, self.end, len(trajectory)), trajectory)(times)

    def covers(self, times: Array) -> Mask:
        return (times >= self.start - self.step / 2) & (times <= self.end + self.step / 2)

    def cycle_to_cycle(self, trajectory: Array) -> float:
        """The mean squared difference between the last two cycles of a trajectory in time."""
        if not self.period:
            return 0.0
        times = np.linspace(max(self.end - self.period, self.start + self.period), self.end, 64)
        curve = CubicSpline(np.linspace(self.start, self.end, len(trajectory)), trajectory)
        return float(np.sum((curve(times) - curve(times - self.period)) ** 2)) / len(times)
