"""A surrogate of unsteady runs: for each quantity one POD, and in each regime its trajectories."""

import math
from dataclasses import dataclass

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.numerics.arrays import Array, Index
from foamcgm.rom.unsteady.alignment import Alignment, Clock
from foamcgm.rom.cycles import MOST_APERIODIC
from foamcgm.rom.simplex import simplex_weights
from foamcgm.rom.surrogate import FEWEST_DESIGNS
from foamcgm.rom.trajectories import Trajectories

NO_CLOCK = Clock(0.0, 0.0)


@dataclass(frozen=True)
class Basis:
    mean: Array  # (values,)
    modes: Array  # (rank, values), in single precision

    def expand(self, coefficients: Array) -> Array:
        """(times, rank) -> (times, values). POD-mNVAE, Eq. 15."""
        modes = self.modes[: coefficients.shape[1]]
        return self.mean + coefficients[:, : len(modes)].astype(np.float32) @ modes


@dataclass(frozen=True)
class QuantityModel:
    """One quantity in one regime. Sizes are root mean square lengths of a snapshot."""

    trajectories: Trajectories
    pattern: Array  # (values,), of length 1: where the errors lie
    fluctuation: float
    cycle_to_cycle: float  # how much the last cycle differs from the one before


@dataclass(frozen=True)
class Regime:
    name: str
    runs: Index
    alignment: Alignment | None  # None if it has too few runs to learn from
    clock: tuple[Trajectories, ...]  # the frequency and the phase, if it is aligned by phase
    quantities: dict[str, QuantityModel]
    clock_methods: tuple[str, ...] = ()  # the names of the clock's regressors


@dataclass(frozen=True)
class Forecast:
    """One design's trajectories, which can be played at any times."""

    regime: Regime
    alignment: Alignment
    clock: Clock
    bases: dict[str, Basis]
    trajectories: dict[str, Array]
    errors: dict[str, float]  # the expected length of a snapshot's error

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
        """Outside the window it grows by what fails to repeat. An error of timing is not in it."""
        inside = self.alignment.covers(times).all()
        return math.hypot(
            self.errors[name], 0.0 if inside else self.regime.quantities[name].cycle_to_cycle
        )

    def deviation(self, name: str, times: Array) -> Array:
        """(values,): the standard deviation of the error, over these times."""
        return self.error(name, times) * self.regime.quantities[name].pattern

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
    bases: dict[str, Basis]
    regimes: list[Regime]  # the largest first

    def regime_at(self, point: Array, extrapolate: bool = False) -> Regime:
        """That of the enclosing runs. Where they disagree, `extrapolate` takes the nearer's."""
        weights = simplex_weights(self.values, point)[0]
        around = [regime for regime in self.regimes if weights[regime.runs].any()]
        if len(around) > 1 and not extrapolate:
            raise FoamcgmError(
                f"the runs around this design are {' and '.join(r.name for r in around)}, and a "
                "blend would be neither. Run designs between them to find the boundary, or pass "
                "--extrapolate to continue the nearer regime."
            )
        regime = max(around, key=lambda regime: weights[regime.runs].sum())
        if regime.alignment is None:
            raise FoamcgmError(
                f"this design lies among the {regime.name} runs, which are too few to learn from. "
                f"Run more there: a regime needs {FEWEST_DESIGNS} designs."
            )
        return regime

    def forecast(self, point: Array, extrapolate: bool = False) -> Forecast:
        regime = self.regime_at(point, extrapolate)
        assert regime.alignment is not None
        clock = NO_CLOCK
        if regime.clock:
            clock = Clock(*(part.predict(point).item() for part in regime.clock))
            if clock.frequency <= 0:
                raise FoamcgmError("so far from the runs, the frequency comes out below zero.")
        quantities = {name: quantity.trajectories for name, quantity in regime.quantities.items()}
        return Forecast(
            regime,
            regime.alignment,
            clock,
            self.bases,
            {name: quantity.predict(point) for name, quantity in quantities.items()},
            {name: quantity.error(point) for name, quantity in quantities.items()},
        )
