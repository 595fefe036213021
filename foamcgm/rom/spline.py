"""Splines through the runs. They have nothing to tune."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.distance import cdist

from foamcgm.numerics.arrays import Array
from foamcgm.rom.regressor import Inputs, Problem, Traits
from foamcgm.rom.simplex import distinct

MOST_RUNS = 500  # where it only stands by


def _may_rescue(problem: Problem) -> bool:
    """A tuned kernel can swing wildly between runs that lie in a pattern."""
    return problem.patterned and not problem.trajectories and problem.runs <= MOST_RUNS


@dataclass(frozen=True)
class Spline:
    """Not-a-knot along one input; along more, the polyharmonic spline r^3 with a linear trend."""

    TRAITS: ClassVar = Traits(auto=lambda problem: problem.unsteady or _may_rescue(problem))
    POWER: ClassVar = 3

    values: Array  # (designs, columns)
    targets: Array  # (designs, targets)
    inverse: Array  # of the polyharmonic system

    @classmethod
    def fit(cls, inputs: Inputs, targets: Array) -> Self:
        values, targets = distinct(inputs.values, targets)
        rows = cls._basis(values, values)
        trend = np.pad(rows[:, len(values) :].T, ((0, 0), (0, values.shape[1] + 1)))
        # With fewer runs than inputs the trend is not determined, and the least one is taken.
        return cls(values, targets, np.linalg.pinv(np.vstack([rows, trend]), 1e-13, hermitian=True))

    def predict(self, values: Array) -> Array:
        if self.POWER == 3 and self.values.shape[1] == 1 and len(self.values) > 1:
            return CubicSpline(self.values[:, 0], self.targets)(values[:, 0])
        weights = self._basis(values, self.values) @ self.inverse[:, : len(self.values)]
        return weights @ self.targets

    def spread(self, values: Array) -> Array:
        """The power function, which bounds the error of any smooth target up to a factor."""
        rows = self._basis(values, self.values)
        return np.sqrt(np.abs(np.vecdot(rows @ self.inverse, rows)))

    @classmethod
    def _basis(cls, values: Array, centres: Array) -> Array:
        return np.column_stack([cdist(values, centres) ** cls.POWER, np.ones(len(values)), values])


class LinearSpline(Spline):
    """Straight between the runs along one input; along more, r with a linear trend."""

    TRAITS: ClassVar = Traits(auto=_may_rescue)
    POWER: ClassVar = 1
