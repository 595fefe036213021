"""A surrogate of unsteady runs: for each quantity one POD, and in each regime its trajectories."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.numerics.arrays import Array, Index
from foamcgm.rom.cycles import MOST_APERIODIC
from foamcgm.rom.regressor import FEWEST_DESIGNS
from foamcgm.rom.simplex import simplex_weights
from foamcgm.rom.surrogate import Basis, Surrogate
from foamcgm.rom.unsteady.alignment import Alignment, Clock

NO_CLOCK = Clock(0.0, 0.0)
LOST = 0.25  # cycles: a slip that is as bad as any phase at all
MOST_TIMES = 24


@dataclass(frozen=True)
class History:
    """One quantity in one regime. Sizes are root mean square lengths of a snapshot."""

    surrogate: Surrogate
    fluctuation: float
    cycle_to_cycle: float  # how much the last cycle differs from the one before


@dataclass(frozen=True)
class Regime:
    name: str
    runs: Index
    alignment: Alignment | None  # None if it has too few runs to learn from
    quantities: dict[str, History]
    # If it is aligned by phase: the frequency, and the phase at the time `origin`.
    clock: tuple[Surrogate, ...] = ()
    origin: float = 0.0


@dataclass(frozen=True)
class Forecast:
    """One design's trajectories, which can be played at any times."""

    regime: Regime
    alignment: Alignment
    clock: Clock
    bases: Mapping[str, Basis]
    trajectories: dict[str, Array]
    errors: dict[str, float]  # the expected length of a snapshot's error
    clock_error: Clock = NO_CLOCK  # of the frequency, and of the phase at the regime's origin

    @property
    def period(self) -> float | None:
        return 1 / self.clock.frequency if self.alignment.by_phase else self.alignment.period

    def coefficients(self, name: str, times: Array) -> Array:
        self.refuse_unknown(name, times)
        return self.alignment.play(self.trajectories[name], self.clock, times)

    def values(self, name: str, times: Array) -> Array:
        """(times, values)"""
        return self.bases[name].expand(self.coefficients(name, times))

    def error(self, name: str, times: Array) -> float:
        """The expected length of a snapshot's error, over these times."""
        slips = self._slips(name, times)
        return math.hypot(
            self._error_of_form(name, times), np.linalg.norm(slips) / math.sqrt(max(len(slips), 1))
        )

    def deviation(self, name: str, times: Array) -> Array:
        """(values,): the standard deviation of the error, over these times."""
        pattern, slips = self.regime.quantities[name].surrogate.deviation, self._slips(name, times)
        modes = self.bases[name].modes[: slips.shape[1]]
        of_timing = np.sum((slips.astype(modes.dtype) @ modes) ** 2, axis=0) / max(len(slips), 1)
        return np.sqrt((self._error_of_form(name, times) * pattern) ** 2 + of_timing)

    def timing(self, times: Array) -> Array:
        """By how many cycles the prediction may be early or late."""
        if self.alignment.by_phase:
            frequency, phase = self.clock_error
            return np.hypot(phase, frequency * (times - self.regime.origin))
        beyond = np.abs(times - np.clip(times, self.alignment.start, self.alignment.end))
        return self.alignment.frequency_error * beyond

    def _error_of_form(self, name: str, times: Array) -> float:
        """Outside the window it grows by what fails to repeat."""
        inside = self.alignment.covers(times).all()
        return math.hypot(
            self.errors[name], 0.0 if inside else self.regime.quantities[name].cycle_to_cycle
        )

    def _slips(self, name: str, times: Array) -> Array:
        """(rows, rank): how the coefficients change if some of the times come early or late."""
        times = times[:: math.ceil(len(times) / MOST_TIMES)]
        cycles, trajectory = np.minimum(self.timing(times), LOST), self.trajectories[name]
        if not (self.period and cycles.any()):
            return trajectory[:0]
        now, early, late = (
            self.alignment.play(trajectory, self.clock, times + side * self.period * cycles)
            for side in (0, -1, 1)
        )
        return np.vstack([early - now, late - now])

    def refuse_unknown(self, name: str, times: Array) -> None:
        alignment, quantity = self.alignment, self.regime.quantities[name]
        outside = times[~alignment.covers(times)]
        repeats = self.period and quantity.cycle_to_cycle <= MOST_APERIODIC * quantity.fluctuation
        if len(outside) and not repeats:
            raise FoamcgmError(
                f"time {outside[-1]:g} lies outside the runs' window, {alignment.start:g} to "
                f"{alignment.end:g}, and {name} does not repeat there with one period. Ask for "
                "times inside it, or solve for longer."
            )


@dataclass(frozen=True)
class Flow:
    values: Array  # (runs, columns): the inputs of the runs
    regimes: list[Regime]  # the largest first

    def around(self, point: Array) -> list[Regime]:
        """The regimes of the enclosing runs, the nearest first."""
        if len(self.regimes) == 1:
            return self.regimes
        weights = simplex_weights(self.values, point)[0]
        found = [regime for regime in self.regimes if weights[regime.runs].any()]
        return sorted(found, key=lambda regime: -weights[regime.runs].sum())

    def regime_at(self, point: Array, extrapolate: bool = False) -> Regime:
        """Where the enclosing runs disagree, `extrapolate` takes the nearer's."""
        regime, *others = around = self.around(point)
        if others and not extrapolate:
            names = [one.name for one in self.regimes if any(one is other for other in around)]
            raise FoamcgmError(
                f"the runs around this design are {' and '.join(names)}, and a "
                "blend would be neither. Run designs between them to find the boundary, or pass "
                "--extrapolate to continue the nearer regime."
            )
        if regime.alignment is None:
            raise FoamcgmError(
                f"this design lies among the {regime.name} runs, which are too few to learn from. "
                f"Run more there: a regime needs {FEWEST_DESIGNS} designs."
            )
        return regime

    def forecast(self, point: Array, extrapolate: bool = False) -> Forecast:
        regime, row = self.regime_at(point, extrapolate), point[None]
        assert regime.alignment is not None
        clock = clock_error = NO_CLOCK
        if regime.clock:
            frequency, phase = (part.predict(row).item() for part in regime.clock)
            if frequency <= 0:
                raise FoamcgmError("so far from the runs, the frequency comes out below zero.")
            clock = Clock(frequency, phase - frequency * regime.origin)
            clock_error = Clock(*(part.standard_deviation(row).item() for part in regime.clock))
        surrogates = {name: history.surrogate for name, history in regime.quantities.items()}
        return Forecast(
            regime,
            regime.alignment,
            clock,
            surrogates,
            {name: one.response.predict(row)[0] for name, one in surrogates.items()},
            {name: one.response.error(row).item() for name, one in surrogates.items()},
            clock_error,
        )
