"""What an inequality on a shape is, and the range of a quantity that could be preserved."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from foamcgm.errors import FoamcgmError, as_vector
from foamcgm.geometry.constraints import Constraint
from foamcgm.numerics.arrays import Array, Index
from foamcgm.numerics.blocks import blocks

TOLERANCE = 1e-12
AT_ONCE = 8  # blocks' worth of margins

# For k pairs of a shape's number and a margin's: the derivatives (k, functions, 3).
Slopes = Callable[[Index, Index], Array]


class Inequality(ABC):
    """Relative margins, none of which may be below zero. Neighbours in space should be in order."""

    places: Array  # (margins, 3), undeformed; empty if they belong to the whole shape

    @abstractmethod
    def linearised(self, coefficients: Array, reach: float = 0.0) -> tuple[Array, Slopes]:
        """(shapes, functions, 3) -> (shapes, margins), which may be capped at the reach."""

    @abstractmethod
    def miss(self, margin: float) -> str:
        """What a margin below zero means, in the user's units."""

    def __call__(self, coefficients: Array) -> tuple[Array, Array]:
        """As a constraint, whose one residual is the worst margin if that is below zero."""
        residuals = np.zeros((len(coefficients), 1))
        jacobian = np.zeros((len(coefficients), 1, *coefficients.shape[1:]))
        for block in blocks(len(coefficients), len(self.places) // AT_ONCE):
            margins, slopes = self.linearised(coefficients[block])
            worst = margins.min(axis=1)
            missed = np.flatnonzero(worst < 0)
            residuals[block, 0] = np.minimum(worst, 0)
            jacobian[block][missed, 0] = slopes(missed, margins[missed].argmin(axis=1))
        return residuals, jacobian

    def shortfall(self, shape: Array) -> str | None:
        """How a shape (functions, 3) misses it, if it does."""
        margins = self.linearised(shape[None])[0][0]
        worst = margins.argmin()
        if margins[worst] >= -TOLERANCE:
            return None
        place = f" at {as_vector(self.places[worst])}" if len(self.places) else ""
        return self.miss(float(margins[worst])) + place


def check_range(low: float | Array | None, high: float | Array | None) -> None:
    if low is None and high is None:
        raise FoamcgmError("it needs `min`, `max` or both.")
    if any(np.isnan(bound).any() for bound in (low, high) if bound is not None):
        raise FoamcgmError("`min` and `max` take numbers.")
    if low is not None and high is not None and np.any(np.greater(low, high)):
        raise FoamcgmError("`min` is above `max`.")


@dataclass(frozen=True)
class Shifted:
    """A constraint whose first residuals are held at other values than zero."""

    constraint: Constraint
    targets: Array

    def __call__(self, coefficients: Array) -> tuple[Array, Array]:
        residuals, jacobian = self.constraint(coefficients)
        return residuals[:, : len(self.targets)] - self.targets, jacobian[:, : len(self.targets)]


class Range(Inequality):
    """The first residuals of a constraint lie between two bounds, which may be infinite."""

    places = np.empty((0, 3))

    def __init__(self, constraint: Constraint, low: Array, high: Array, size: float | None) -> None:
        """The residuals are moves over that size, or without one relative changes."""
        self._constraint, self._low, self._high, self._size = constraint, low, high, size

    def linearised(self, coefficients: Array, reach: float = 0.0) -> tuple[Array, Slopes]:
        count = len(self._low)
        residuals, jacobian = (part[:, :count] for part in self._constraint(coefficients))
        both = np.concatenate([jacobian, -jacobian], axis=1)
        margins = np.hstack([residuals - self._low, self._high - residuals])
        return margins, lambda shapes, which: both[shapes, which]

    def miss(self, margin: float) -> str:
        if self._size is None:
            return f"is {-margin:.3g} out of range, as the bounds are fractions of it"
        each = ", of each component" if len(self._low) > 1 else ""
        return f"is {-margin * self._size:.3g} out of range, as the bounds are moves from it{each}"
