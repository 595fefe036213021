"""How a quantity's POD coefficients depend on the design: at one time, or along a trajectory."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from foamcgm.numerics.arrays import Array
from foamcgm.numerics.pod import gram_spectrum
from foamcgm.rom.layout.remoteness import error_off_levels
from foamcgm.rom.layout.repeats import without_copies
from foamcgm.rom.regressor import Inputs, Regressor, traits_of


@dataclass(frozen=True, kw_only=True)
class Response:
    """Errors are root mean square lengths of a snapshot's."""

    mean: Array  # (times, rank)
    # (patterns, times * rank); none if the regressor gives the coefficients themselves
    patterns: Array = field(default_factory=lambda: np.empty(0))
    regressor: Regressor | None = None  # None if all runs are the same
    # The error over the regressor's uncertainty: one level, or one at each of the `judged` inputs.
    levels: Array = field(default_factory=lambda: np.ones(1))
    judged: Array = field(default_factory=lambda: np.empty(0))
    floor: Array = field(default_factory=lambda: np.zeros(1))  # the error at a run that was learnt
    ceiling: Array = field(default_factory=lambda: np.full(1, np.inf))  # of the regressor's part
    # Of the inputs that take only a few values; see `error_off_levels`.
    factor_levels: Array = field(default_factory=lambda: np.empty(0))
    factor_heights: Array = field(default_factory=lambda: np.empty(0))

    @classmethod
    def fit(cls, inputs: Inputs, coefficients: Array, kind: type[Regressor]) -> Self:
        """Coefficients are (runs, times, rank)."""
        runs = without_copies(inputs.values, coefficients.reshape(len(coefficients), -1))
        inputs, coefficients = inputs.take(runs), coefficients[runs]
        mean = coefficients.mean(axis=0)
        flat = (coefficients - mean).reshape(len(coefficients), -1)
        if np.linalg.norm(flat) <= 1e-12 * np.linalg.norm(coefficients):
            return cls(mean=mean)
        if traits_of(kind).trajectories:
            whole = coefficients if len(mean) > 1 else coefficients[:, 0]
            return cls(mean=0 * mean, regressor=kind.fit(inputs, whole))
        # A POD over the runs leaves the regressor a few columns of falling importance.
        sizes, vectors = gram_spectrum(flat @ flat.T)
        patterns = (vectors / sizes).T @ flat
        return cls(mean=mean, patterns=patterns, regressor=kind.fit(inputs, vectors * sizes))

    def predict(self, values: Array) -> Array:
        """Inputs (designs, columns) -> (designs, times, rank)"""
        if self.regressor is None:
            return np.tile(self.mean, (len(values), 1, 1))
        change = self.regressor.predict(values)
        if len(self.patterns):
            change = (change @ self.patterns).reshape(-1, *self.mean.shape)
        change = change.reshape(len(values), len(self.mean), -1)
        return self.mean + change[..., : self.mean.shape[1]]

    def uncertainty(self, values: Array) -> Array:
        """The regressor's own: (designs,)"""
        return self.regressor.spread(values) if self.regressor else np.zeros(len(values))

    def error(self, values: Array) -> Array:
        """What to expect: (designs,)"""
        level = self.levels
        if len(self.levels) > 1:
            nearness = 1 / (np.sum((self.judged - values[:, None]) ** 2, axis=2) + 1e-12) ** 2
            level = nearness @ self.levels / nearness.sum(axis=1)
        error = np.hypot(np.minimum(level * self.uncertainty(values), self.ceiling), self.floor[0])
        if not len(self.factor_levels):
            return error
        return np.hypot(error, error_off_levels(self.factor_levels, self.factor_heights, values))

    def truncated(self, rank: int) -> Self:
        if not len(self.patterns):
            return replace(self, mean=self.mean[:, :rank])
        patterns = self.patterns.reshape(-1, *self.mean.shape)[..., :rank]
        return replace(self, mean=self.mean[:, :rank], patterns=patterns.reshape(len(patterns), -1))
