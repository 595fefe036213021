"""A surrogate of one quantity: POD, a regressor for its coefficients, and a calibrated error."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from foamcgm.numerics.arrays import Array
from foamcgm.numerics.pod import Snapshots, gram_spectrum, mean_and_combinations, root_mean_square
from foamcgm.rom.decomposition import Decomposition
from foamcgm.rom.gaps import squared_error
from foamcgm.rom.learning import Learnt, learn
from foamcgm.rom.regressor import Inputs, Methods, Regressor
from foamcgm.rom.response import Response
from foamcgm.rom.score import HeldOutScore, Score

COVERAGE, COVERAGE_WIDTH = 0.9, 1.6449  # a normal variable is that often within so many deviations
CALIBRATION_VALUES, CALIBRATION_TIMES = 2000, 8
MOST_WIDENING = 10.0
MOST_RUNS_ON_ONE_THREAD = 400  # below it, BLAS threads cost more than they give
UNBOUNDED = (-np.inf, np.inf)

Allocate = Callable[[tuple[int, int], type[np.floating[Any]]], Array]


@dataclass(frozen=True, kw_only=True)
class Basis:
    mean: Array  # (values,)
    modes: Array  # (rank, values), in single precision: they carry only the variation

    def expand(self, coefficients: Array) -> Array:
        """(rows, rank) -> (rows, values). POD-mNVAE, Eq. 15."""
        modes = self.modes[: coefficients.shape[1]]
        return self.mean + coefficients[:, : len(modes)].astype(modes.dtype) @ modes


@dataclass(frozen=True, kw_only=True)
class Surrogate(Basis):
    """Of one snapshot for each run, or of a trajectory of them; see `Forecast` for those."""

    response: Response
    deviation: Array  # (values,), for an error of length 1
    singular_values: Array
    score: Score
    bounds: tuple[float, float] = UNBOUNDED
    # (runs, values) for a scalar, as predicted in cross-validation; else empty
    validated: Array = field(default_factory=lambda: np.empty(0))
    noise: float = 0.0  # how unsure the snapshots themselves are, which validation need not show
    scaling: Array | None = None  # (2, columns): the centre and the unit of raw inputs

    @property
    def regressor(self) -> Regressor | None:
        """None for a quantity that never varies."""
        return self.response.regressor

    @property
    def mean_of_runs(self) -> Array:
        return self.mean

    def predict(self, values: Array) -> Array:
        """Inputs (designs, columns) -> (designs, values)"""
        predicted = self.expand(self.response.predict(self._scaled(values))[:, 0])
        if np.isfinite(self.bounds).any():
            np.clip(predicted, *self.bounds, out=predicted)
        return predicted

    def standard_deviation(self, values: Array) -> Array:
        """Of the prediction's error: (designs, values)"""
        deviation = np.outer(self.response.error(self._scaled(values)), self.deviation)
        return np.hypot(deviation, self.noise) if self.noise else deviation

    def _scaled(self, values: Array) -> Array:
        values = np.asarray(values, dtype=float)
        return values if self.scaling is None else (values - self.scaling[0]) / self.scaling[1]


def fit_surrogate(
    inputs: Inputs,
    snapshots: Snapshots,
    methods: Methods,
    weights: Array | None = None,
    rank: int | None = None,
    bounds: tuple[float, float] = UNBOUNDED,
    allocate: Allocate = np.empty,
    regions: Mapping[str, Array] | None = None,
) -> Surrogate:
    """Snapshots are (runs, values). Validation picks the method.

    `regions` are other weights, each of which shares the basis and gets a score.
    `allocate` makes the array of the modes, the one thing here that can be as large as they are.
    """
    inputs, scaling = inputs.standardised()
    decomposition = Decomposition.of_snapshots(inputs, snapshots, weights, regions or {})
    surrogate, _ = surrogate_of(inputs, decomposition, methods, rank, allocate)
    return replace(surrogate, bounds=bounds, scaling=scaling)


def surrogate_of(
    inputs: Inputs,
    decomposition: Decomposition,
    methods: Methods,
    rank: int | None = None,
    allocate: Allocate = np.empty,
) -> tuple[Surrogate, Learnt]:
    solutions, length = decomposition.solutions, len(decomposition.rows[0])
    with threadpool_limits(1 if len(inputs.values) <= MOST_RUNS_ON_ONE_THREAD else None):
        learnt = learn(inputs, solutions, methods, rank)
    score, is_scalar = learnt.score, length == 1
    if learnt.response.regressor is None and not solutions.coefficients.any():
        score = Score("constant", 0, 0, 0, 0, 0)
    modes = allocate((learnt.score.rank, length), np.float64 if is_scalar else np.float32)
    mean = decomposition.write_modes(modes)
    left_out = learnt.left_out.coefficients[:, 0]
    surrogate = Surrogate(
        mean=mean,
        modes=modes,
        response=learnt.response,
        deviation=_deviation(decomposition, learnt),
        singular_values=decomposition.singular_values,
        score=score,
        validated=mean + left_out @ modes if is_scalar else np.empty(0),
    )
    return surrogate, learnt


def _deviation(decomposition: Decomposition, learnt: Learnt) -> Array:
    """Wide enough at each value for the errors both at the factors' levels and off them."""
    deviation = _calibrated_deviation(decomposition, learnt)
    if not (total := squared_error(learnt.gaps)):
        return deviation
    misses = np.vstack([gap.misses / np.sqrt(total * len(gap.misses)) for gap in learnt.gaps])
    return np.maximum(deviation, _size_at_values(decomposition, misses) * np.sqrt(len(misses)))


def _size_at_values(decomposition: Decomposition, residuals: Array) -> Array:
    """The root mean square (values,) of snapshots given as (runs, times, modes)."""
    flat = residuals.reshape(-1, residuals.shape[2])
    strengths, directions = gram_spectrum(flat.T @ flat)
    same_sizes = (directions * strengths).T * np.sqrt(len(strengths) / len(flat))
    return root_mean_square(decomposition.rows, same_sizes @ decomposition.to_modes)


def _calibrated_deviation(decomposition: Decomposition, learnt: Learnt) -> Array:
    """The cross-validation errors' size at each value, widened until its 90% interval holds 90%."""
    rows, judged = decomposition.rows, learnt.judged & (learnt.expected > 0)
    residuals = (learnt.left_out.coefficients - decomposition.solutions.coefficients)[judged]
    if not residuals.any():
        return np.zeros(len(rows[0]))
    residuals /= learnt.expected[judged, None, None]
    runs, times, modes = residuals.shape
    deviation = _size_at_values(decomposition, residuals)
    stride = max(1, len(deviation) // CALIBRATION_VALUES)
    some = residuals[:, :: max(1, times // CALIBRATION_TIMES)].reshape(-1, modes)
    errors = mean_and_combinations([row[::stride] for row in rows], some @ decomposition.to_modes)[
        1
    ]
    squares = errors[:, errors.any(axis=0)].reshape(runs, len(some) // runs, -1) ** 2
    if not squares.size or runs < 2:
        return deviation
    # Each error is set against the size of the others, as a new run's will be.
    of_runs = squares.mean(axis=1, keepdims=True)
    others = np.maximum(of_runs.sum(axis=0) - of_runs, 1e-300) / (runs - 1)
    measured = np.quantile(np.sqrt(squares / others), COVERAGE) / COVERAGE_WIDTH
    measured = min(measured, MOST_WIDENING)  # one run may be the only one that was missed
    # A quantile of few runs is noisy, so it is drawn towards the normal distribution's, widened.
    trust = squares.size / (squares.size + 100)
    return deviation * (trust * measured + (1 - trust) * (1 + 2 / runs))


def held_out_score(
    surrogate: Surrogate, values: Array, truths: Snapshots, weights: Array
) -> HeldOutScore:
    """From the inputs (runs, columns) and snapshots (runs, values) of runs it has not seen."""
    error = spread = covered = count = 0.0
    for row, truth in zip(values[:, None], truths, strict=True):
        miss = np.abs(truth - surrogate.predict(row)[0])
        deviation = surrogate.standard_deviation(row)[0]
        error += float(weights @ miss**2)
        spread += float(weights @ (truth - surrogate.mean_of_runs) ** 2)
        covered += np.count_nonzero((miss <= COVERAGE_WIDTH * deviation)[deviation > 0])
        count += np.count_nonzero(deviation)
    return HeldOutScore.from_sums(error if surrogate.regressor else 0.0, spread, covered, count)
