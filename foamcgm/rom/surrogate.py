"""A surrogate of one quantity: POD, a regressor for its coefficients, and a calibrated error."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from foamcgm.errors import FoamcgmError
from foamcgm.numerics.arrays import Array
from foamcgm.numerics.pod import (
    Snapshots,
    centred_gram,
    gram_spectrum,
    mean_and_combinations,
    root_mean_square,
)
from foamcgm.rom.regressor import Inputs, Methods, Regressor, naming, nothing_finite
from foamcgm.rom.score import HeldOutScore, Score
from foamcgm.rom.validation import Validation, cross_validate, folds_of

FEWEST_DESIGNS = 3
COVERAGE, COVERAGE_WIDTH = 0.9, 1.6449  # a normal variable is that often within so many deviations
CALIBRATION_VALUES = 2000
MOST_RUNS_ON_ONE_THREAD = 400  # below it, BLAS threads cost more than they give


@dataclass(frozen=True)
class Surrogate:
    mean: Array  # (values,)
    modes: Array  # (rank, values), in single precision: they carry only the variation
    deviation: Array  # (values,), for a design whose uncertainty is 1
    singular_values: Array
    regressor: Regressor | None  # None for a quantity that never varies
    score: Score
    bounds: tuple[float, float] = (-np.inf, np.inf)
    # (runs, values) for a scalar, as predicted in cross-validation; else empty
    validated: Array = field(default_factory=lambda: np.empty(0))
    noise: float = 0.0  # how unsure the snapshots themselves are, which validation need not show

    def predict(self, values: Array) -> Array:
        """Inputs (designs, columns) -> (designs, values)"""
        if self.regressor is None:
            return np.tile(self.mean, (len(values), 1))
        coefficients = self.regressor.predict(values)[:, : len(self.modes)]
        predicted = self.mean + coefficients.astype(self.modes.dtype) @ self.modes
        if np.isfinite(self.bounds).any():
            np.clip(predicted, *self.bounds, out=predicted)
        return predicted

    def standard_deviation(self, values: Array) -> Array:
        """Of the prediction's error: (designs, values)"""
        uncertainty = self.regressor.spread(values) if self.regressor else np.zeros(len(values))
        deviation = np.outer(uncertainty, self.deviation)
        return np.hypot(deviation, self.noise) if self.noise else deviation


def fit_surrogate(
    inputs: Inputs,
    snapshots: Snapshots,
    methods: Methods,
    weights: Array | None = None,
    rank: int | None = None,
    bounds: tuple[float, float] = (-np.inf, np.inf),
    allocate: Callable[[tuple[int, int], type[np.floating[Any]]], Array] = np.empty,
) -> Surrogate:
    """Snapshots are (runs, values). Validation picks the method, and the rank unless given.

    `allocate` makes the array of the modes, the one thing here that can be as large as they are.
    """
    if len(folds_of(inputs.values)) < FEWEST_DESIGNS:
        raise FoamcgmError(
            f"a surrogate needs runs of at least {FEWEST_DESIGNS} different designs."
        )
    singular_values, vectors = gram_spectrum(centred_gram(snapshots, weights))
    first = np.asarray(snapshots[0], dtype=float)
    size = float(first @ (first if weights is None else weights * first)) * len(snapshots)
    if not len(singular_values) or singular_values[0] ** 2 < 1e-26 * size:
        nothing = np.empty((0, len(first)))
        return Surrogate(
            first, nothing, 0 * first, nothing[:, 0], None, Score("constant", 0, 0, 0, 0, 0)
        )

    coordinates, to_modes = vectors * singular_values, (vectors / singular_values).T
    with threadpool_limits(1 if len(snapshots) <= MOST_RUNS_ON_ONE_THREAD else None):
        fitted, checks = {}, {}
        for name, kind in methods.items():
            with naming(name):
                fitted[name] = kind.fit(inputs, coordinates[:, :rank])
                check = cross_validate(inputs, coordinates, fitted[name], rank)
            if math.isfinite(check.squared_error):
                checks[name] = check
    if not checks:
        raise nothing_finite(methods)
    method = min(checks, key=lambda name: checks[name].squared_error)
    best = checks[method]
    is_scalar = len(first) == 1
    modes = allocate((best.rank, len(first)), np.float64 if is_scalar else np.float32)
    mean = mean_and_combinations(snapshots, to_modes[: best.rank], modes)[0]
    size = len(snapshots) * float(mean @ (mean if weights is None else weights * mean))
    score = Score(
        method,
        best.rank,
        error=math.sqrt(best.squared_error / best.spread),
        truncation=0.0 if is_scalar else math.sqrt(best.truncation / best.spread),
        regression=math.sqrt(best.regression / best.spread),
        relative=math.sqrt(best.squared_error / (size + np.sum(singular_values**2))),
        tried={
            name: math.sqrt(check.squared_error / check.spread) for name, check in checks.items()
        },
    )
    validated = np.asarray(snapshots) - best.residuals @ modes if is_scalar else np.empty(0)
    deviation = _calibrated_deviation(snapshots, best, to_modes)
    return Surrogate(
        mean, modes, deviation, singular_values, fitted[method], score, bounds, validated
    )


def _calibrated_deviation(snapshots: Snapshots, validation: Validation, to_modes: Array) -> Array:
    """The cross-validation errors' size at each value, widened until its 90% interval holds 90%."""
    mixing = (validation.residuals / validation.uncertainties[:, None]) @ to_modes
    deviation = root_mean_square(snapshots, mixing)
    stride = max(1, len(deviation) // CALIBRATION_VALUES)
    errors = mean_and_combinations([row[::stride] for row in snapshots], mixing)[1]
    errors = errors[:, errors.any(axis=0)]
    if not errors.size:
        return deviation
    # Each error is set against the size of the others, as a new run's will be.
    runs, squares = len(errors), errors**2
    others = np.maximum(squares.sum(axis=0) - squares, 1e-300) / (runs - 1)
    measured = np.quantile(np.sqrt(squares / others), COVERAGE) / COVERAGE_WIDTH
    # A quantile of few runs is noisy, so it is drawn towards the normal distribution's. That is
    # widened, as the errors of the method that did best on so few runs understate its next.
    trust = errors.size / (errors.size + 100)
    deviation *= trust * measured + (1 - trust) * (1 + 4 / runs)
    return deviation


def held_out_score(
    surrogate: Surrogate, values: Array, truths: Snapshots, weights: Array
) -> HeldOutScore:
    """From the inputs (runs, columns) and snapshots (runs, values) of runs it has not seen."""
    error = spread = covered = 0.0
    varying = surrogate.deviation > 0
    for row, truth in zip(values[:, None], truths, strict=True):
        miss = np.abs(truth - surrogate.predict(row)[0])
        error += float(weights @ miss**2)
        spread += float(weights @ (truth - surrogate.mean) ** 2)
        covered += np.count_nonzero(
            (miss <= COVERAGE_WIDTH * surrogate.standard_deviation(row)[0])[varying]
        )
    count = len(truths) * int(varying.sum())
    return HeldOutScore.from_sums(error if surrogate.regressor else 0.0, spread, covered, count)
