"""`fit_arrays`: a surrogate from inputs and results as people have them."""

import math
from dataclasses import dataclass
from numbers import Integral
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from foamcgm.errors import FoamcgmError
from foamcgm.numerics.arrays import Array
from foamcgm.rom.active import ActiveSubspace, subspace_of_runs
from foamcgm.rom.fitting import FieldFit, fit_field
from foamcgm.rom.layout.scatter import is_patterned
from foamcgm.rom.methods import AUTO, methods_for
from foamcgm.rom.regressor import Inputs, Problem
from foamcgm.rom.score import Score
from foamcgm.rom.surrogate import Surrogate
from foamcgm.rom.transport.fitting import TRANSPORT, cloud_of

MOST_COMPONENTS = 9  # a last axis up to this long is a vector's or a tensor's
LARGEST = 1e30  # fields are put together in single precision
MOST_RUNS = 5000  # the time grows with the cube


@dataclass(frozen=True)
class ArraySurrogate:
    surrogate: Surrogate
    x: Array  # (runs, inputs)
    y: Array  # (runs, ...)

    @property
    def error(self) -> float:
        """To expect of new runs, over their spread: 0 is perfect, and 1 is the mean's."""
        return self.surrogate.score.error

    @property
    def score(self) -> Score:
        return self.surrogate.score

    def predict(self, x: ArrayLike) -> Array:
        """(designs, inputs) -> (designs, ...); for one design's inputs alone, without that axis."""
        values, shape = self._designs(x)
        return self.surrogate.predict(values).reshape(shape)

    def standard_deviation(self, x: ArrayLike) -> Array:
        values, shape = self._designs(x)
        return self.surrogate.standard_deviation(values).reshape(shape)

    def interval(self, x: ArrayLike, coverage: float = 0.9) -> tuple[Array, Array]:
        """The lower and the upper ends. It is calibrated at 0.9."""
        if not 0 < coverage < 1:
            raise FoamcgmError(f"the coverage lies between 0 and 1, such as 0.9, not {coverage}.")
        width = NormalDist().inv_cdf((1 + coverage) / 2) * self.standard_deviation(x)
        middle = self.predict(x)
        return middle - width, middle + width

    def active_subspace(self) -> ActiveSubspace:
        """In the inputs, each divided by its standard deviation."""
        if self.surrogate.regressor is None:
            raise FoamcgmError("y is the same in every run, so no direction changes it.")
        inputs, solved = Inputs.of(self.x).standardised()[0], self.y.reshape(len(self.y), -1)
        return subspace_of_runs(self.surrogate, inputs, solved, inputs.values, lambda z: z)

    def _designs(self, x: ArrayLike) -> tuple[Array, tuple[int, ...]]:
        values, count = _numbers("x", x), self.x.shape[1]
        is_one = values.ndim == 0 or (values.ndim == 1 and count > 1)
        rows = values.reshape(1, -1) if is_one else _rows(values)
        if rows.ndim != 2 or rows.shape[1] != count or not len(rows):
            raise FoamcgmError(f"x has the shape {values.shape}, and must be (designs, {count}).")
        return rows, self.y.shape[1:] if is_one else (len(rows), *self.y.shape[1:])


def fit_arrays(
    x: ArrayLike,
    y: ArrayLike,
    *,
    places: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    method: str = AUTO,
    rank: int | None = None,
) -> ArraySurrogate:
    """From x (runs, inputs) in any units, and y (runs,), (runs, cells) or (runs, cells, 3).

    `places` (cells, dimensions) let features move; by default the cells are taken to lie on a grid
    of y's shape. `weights` (cells,) are their volumes, say.
    """
    inputs, results = _rows(_numbers("x", x)), _numbers("y", y)
    if inputs.ndim != 2 or results.ndim == 0 or len(inputs) != len(results) or not results.size:
        raise FoamcgmError(
            f"x has the shape {np.shape(x)} and y {results.shape}. They must be (runs, inputs) and "
            "(runs, ...), with as many runs."
        )
    if len(inputs) > MOST_RUNS:
        raise FoamcgmError(f"there are {len(inputs):,} runs, and at most {MOST_RUNS:,} are fitted.")
    if rank is not None and not (isinstance(rank, Integral) and rank > 0):
        raise FoamcgmError(f"the rank is a whole number of at least 1, not {rank}.")
    if (size := np.abs(results).max()) and not 1 / LARGEST <= size <= LARGEST:
        raise FoamcgmError(
            f"y reaches {size:.3g}. Give it in units that bring it between {1 / LARGEST:g} and "
            f"{LARGEST:g}."
        )
    grid = (
        results.shape[1:-1]
        if results.ndim > 2 and results.shape[-1] <= MOST_COMPONENTS
        else results.shape[1:]
    )
    cells, flat = math.prod(grid), results.reshape(len(results), -1)
    where = _of_cells("places", places, cells)
    if where is None and 0 < len(grid) <= 3:
        where = np.indices(grid, dtype=float).reshape(len(grid), cells).T
    if (volumes := _of_cells("weights", weights, cells)) is not None:
        if volumes.shape[1] > 1 or volumes.min() < 0 or not volumes.any():
            raise FoamcgmError("give one weight for each cell: none negative, and not all zero.")
        volumes = np.repeat(volumes, flat.shape[1] // cells)
    is_spread = where is not None and where.shape[1] <= 3 < cells and np.ptp(where, axis=0).any()
    may_move = method in (AUTO, TRANSPORT) and is_spread
    if method == TRANSPORT and not may_move:
        raise FoamcgmError("transport needs a field, at distinct places in 1 to 3 dimensions.")
    how = FieldFit(
        weights=volumes,
        rank=rank,
        cloud=(lambda: cloud_of(np.asarray(where))) if may_move else None,
        insists=method == TRANSPORT,
    )
    problem = Problem(
        runs=len(inputs),
        columns=inputs.shape[1],
        unsteady=False,
        trajectories=False,
        patterned=is_patterned(Inputs.of(inputs)),
    )
    methods = methods_for(method, problem)
    return ArraySurrogate(fit_field(Inputs.of(inputs), flat, methods, how), inputs, results)


def _numbers(name: str, given: ArrayLike) -> Array:
    try:
        if np.iscomplexobj(given) or np.ma.is_masked(given):
            raise ValueError("it is complex or masked")
        values = np.asarray(given, dtype=float)
    except (TypeError, ValueError) as error:
        raise FoamcgmError(f"{name} is no array of real numbers: {error}") from None
    if not np.isfinite(values).all():
        place = tuple(np.argwhere(~np.isfinite(values))[0].tolist())
        raise FoamcgmError(
            f"{name}{list(place)} is {values[place]}. Leave out the runs that failed."
        )
    return values


def _rows(values: Array) -> Array:
    return values[:, None] if values.ndim == 1 else values


def _of_cells(name: str, given: ArrayLike | None, cells: int) -> Array | None:
    if given is None:
        return None
    values = _numbers(name, given)
    if (
        not values.size
        or values.size % cells
        or (values.ndim < 3 and len(values) != cells and values.size != cells)
    ):
        raise FoamcgmError(f"{name} has the shape {values.shape}, and y has {cells} cells.")
    return values.reshape(cells, -1)
