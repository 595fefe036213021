"""What a regressor is."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from foamcgm.numerics.arrays import Array, Index


@dataclass(frozen=True)
class Inputs:
    """Columns of one group form one distance: a parameter, or one way to compare shapes."""

    values: Array  # (runs, columns); each group is centred, with a mean square length of 1
    groups: Index  # (columns,), counted from 0

    @classmethod
    def of(cls, values: Array) -> Self:
        """Each column a group of its own, as it is."""
        return cls(values, np.arange(values.shape[1]))

    def take(self, runs: Index) -> Self:
        return type(self)(self.values[runs], self.groups)


class Regressor(Protocol):
    """A dataclass whose fields are all arrays, which is how it is saved and loaded."""

    @classmethod
    def fit(cls, inputs: Inputs, targets: Array, start: Self | None = None) -> Self:
        """Targets (runs, columns) are centred, and their columns fall in importance.

        `start` was fitted to nearly the same runs, and may shorten the search.
        """
        ...

    def predict(self, values: Array) -> Array:
        """(designs, input columns) -> (designs, target columns)"""
        ...

    def spread(self, values: Array) -> Array:
        """(designs,): proportional to the expected error. Cross-validation finds the factor."""
        ...


def arrays_of(regressor: Regressor) -> dict[str, NDArray[Any]]:
    return {name: np.ascontiguousarray(array) for name, array in vars(regressor).items()}
