"""What a regressor is."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from foamcgm.errors import FoamcgmError, listed
from foamcgm.numerics.arrays import Array, Index, Mask

MOST_FOLDS = 10
FEWEST_DESIGNS = 3


@dataclass(frozen=True)
class Slopes:
    """The gradients of one output, in coordinates of the shape that are linear in the inputs."""

    to_places: Array  # (columns, d)
    parameters: Index  # the columns that are no part of the shape
    values: Array  # (runs,), of the output
    gradients: Array  # (runs, d); nan for a run that has none

    def take(self, runs: Index) -> Self:
        return replace(self, values=self.values[runs], gradients=self.gradients[runs])


@dataclass(frozen=True)
class Inputs:
    """Columns of one group form one distance: a parameter, or one way to compare shapes."""

    values: Array  # (runs, columns); each group is centred, with a mean square length of 1
    groups: Index  # (columns,), counted from 0
    typical: Mask | None = None  # the runs that were drawn over the whole space, if not all were
    raw: bool = False  # whether the values are yet to be centred and scaled
    shapes: Index | None = None  # the number of each run's shape
    slopes: Slopes | None = None

    @classmethod
    def of(cls, values: Array) -> Self:
        """Each column a group of its own, in any units."""
        return cls(np.asarray(values, dtype=float), np.arange(values.shape[1]), raw=True)

    @property
    def drawn(self) -> Mask:
        """The typical runs; all, if those are too few to judge by."""
        if self.typical is not None and self.typical.sum() >= FEWEST_DESIGNS:
            return self.typical
        return np.ones(len(self.values), dtype=bool)

    def take(self, runs: Index) -> Self:
        typical = None if self.typical is None else self.typical[runs]
        shapes = None if self.shapes is None else self.shapes[runs]
        slopes = self.slopes and self.slopes.take(runs)
        return replace(
            self, values=self.values[runs], typical=typical, shapes=shapes, slopes=slopes
        )

    def standardised(self) -> tuple[Self, Array | None]:
        """And the centre and the unit (2, columns) that did it."""
        if not self.raw:
            return self, None
        centre, unit = self.values.mean(axis=0), self.values.std(axis=0)
        unit[unit <= 1e-12 * np.abs(centre)] = np.inf  # a column that never varies tells nothing
        values = (self.values - centre) / unit
        return replace(self, values=values, raw=False), np.array([centre, unit])


@dataclass(frozen=True, kw_only=True)
class Problem:
    """What `auto` is about to fit."""

    runs: int
    columns: int  # of the inputs
    unsteady: bool  # whether the runs have several times
    trajectories: bool  # whether the targets are histories, and not one row for each run
    patterned: bool = False  # whether the runs lie on a grid, in sweeps or in clumps


@dataclass(frozen=True, kw_only=True)
class Traits:
    """All that foamcgm asks of a regressor besides its three methods."""

    # Whether `auto` tries it on a problem. A subclass does not inherit this one.
    auto: Callable[[Problem], bool] = lambda problem: False
    folds: int = MOST_FOLDS  # of cross-validation; fewer for one that is slow to fit
    paper: str | None = None  # the regressor that --preset paper takes in its place
    # The rest concerns unsteady runs.
    trajectories: bool = False  # its targets keep their axes, (runs, times, modes), and their mean
    interpolates_only: bool = False  # it is judged only on runs that others enclose
    # Leaving a run out doubles the gap, so between the runs the error is far smaller than any
    # that validation sees. Truncation may be this share of the least of those.
    truncation: float = 0.1
    stand_in: Callable[[], type[Regressor]] | None = None  # a quicker one, for comparing methods

    def __post_init__(self) -> None:
        if not callable(self.auto):
            raise TypeError("auto is a function of the problem, such as lambda problem: True")


class Regressor(Protocol):
    """A dataclass whose fields are all arrays, which is how it is saved and loaded.

    It may have the class attribute `TRAITS`; without one, it has the default `Traits`.
    """

    @classmethod
    def fit(cls, inputs: Inputs, targets: Array) -> Self:
        """Targets (runs, columns) are centred, and their columns fall in importance."""
        ...

    def predict(self, values: Array) -> Array:
        """(designs, input columns) -> (designs, target columns)"""
        ...

    def spread(self, values: Array) -> Array:
        """The uncertainty (designs,): any multiple of the expected error.

        Cross-validation finds the factor.
        """
        ...


Methods = Mapping[str, type[Regressor]]


def traits_of(kind: type[Regressor]) -> Traits:
    traits: Traits = getattr(kind, "TRAITS", Traits())
    return traits if "TRAITS" in vars(kind) else replace(traits, auto=Traits().auto)


def arrays_of(regressor: Regressor) -> dict[str, NDArray[Any]]:
    return {name: np.ascontiguousarray(array) for name, array in vars(regressor).items()}


@contextmanager
def naming(method: str) -> Iterator[None]:
    """Says which regressor failed: `auto` may have taken a plug-in that nobody named."""
    try:
        yield
    except FoamcgmError, MemoryError:
        raise
    except Exception as error:
        raise FoamcgmError(
            f"the regressor '{method}' failed: {error!r}. Choose another with --method."
        ) from error


def nothing_finite(methods: Methods) -> FoamcgmError:
    return FoamcgmError(
        f"the predictions of {listed(methods)} are not finite. Choose another --method."
    )
