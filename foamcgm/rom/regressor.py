"""What a regressor is."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from foamcgm.errors import FoamcgmError, listed
from foamcgm.numerics.arrays import Array, Index

MOST_FOLDS = 16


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


@dataclass(frozen=True, kw_only=True)
class Problem:
    """What `auto` is about to fit."""

    runs: int
    columns: int  # of the inputs
    unsteady: bool  # whether the runs have several times
    trajectories: bool  # whether the targets are histories, and not one row for each run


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
    stand_in: Callable[[], type["Regressor"]] | None = None  # a quicker one, for comparing methods

    def __post_init__(self) -> None:
        if not callable(self.auto):
            raise TypeError("auto is a function of the problem, such as lambda problem: True")


class Regressor(Protocol):
    """A dataclass whose fields are all arrays, which is how it is saved and loaded.

    It may have the class attribute `TRAITS`; without one, it has the default `Traits`.
    """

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
    except (FoamcgmError, MemoryError):
        raise
    except Exception as error:
        raise FoamcgmError(
            f"the regressor '{method}' failed: {error!r}. Choose another with --method."
        ) from error


def nothing_finite(methods: Methods) -> FoamcgmError:
    return FoamcgmError(
        f"the predictions of {listed(methods)} are not finite. Choose another --method."
    )
