"""Cross-validation of POD with a regressor, the basis and the tuning redone in every fold."""

from dataclasses import dataclass

import numpy as np

from foamcgm.numerics.arrays import Array, Index
from foamcgm.numerics.pod import gram_spectrum
from foamcgm.rom.regressor import MOST_FOLDS, Inputs, Regressor, traits_of

RANK_SLACK = 1.005  # the smallest rank whose error is within this factor of the best is taken


@dataclass(frozen=True)
class Validation:
    """Sums of squares over the runs, each predicted without its fold."""

    rank: int
    truncation: float  # what the basis cannot hold
    regression: float  # what the regressor gets wrong within it
    spread: float  # what the mean of the other runs misses
    residuals: Array  # (runs, coordinates)
    uncertainties: Array  # (runs,), as the regressor expected them

    @property
    def squared_error(self) -> float:
        return self.truncation + self.regression


def folds_of(values: Array, most: int = MOST_FOLDS) -> list[Index]:
    """Repeats of one design stay together, or each would predict the other."""
    _, first, design = np.unique(values.round(10), axis=0, return_index=True, return_inverse=True)
    fold = np.argsort(np.argsort(first))[design.ravel()] % most
    return [np.flatnonzero(fold == index) for index in range(fold.max() + 1)]


def cross_validate(
    inputs: Inputs, coordinates: Array, fitted: Regressor, rank: int | None = None
) -> Validation:
    """`coordinates` (runs, columns) are the snapshots in any orthonormal basis that holds them.

    `fitted` has seen all runs; it gives the kind of regressor, and where its search may start.
    """
    runs, width = coordinates.shape
    most = min(rank or width, width)
    spread, gains, fits = 0.0, np.zeros((2, most)), []
    uncertainties = np.empty(runs)
    for held in folds_of(inputs.values, traits_of(type(fitted)).folds):
        kept = np.setdiff1d(np.arange(runs), held)
        centred = coordinates - coordinates[kept].mean(axis=0)
        modes = gram_spectrum(centred[kept].T @ centred[kept])[1][:, :most]
        truth = centred[held] @ modes
        predicted: Array = np.zeros_like(truth)
        uncertainties[held] = np.nan
        if modes.size:
            regressor = fitted.fit(inputs.take(kept), centred[kept] @ modes, fitted)
            predicted = regressor.predict(inputs.values[held])
            uncertainties[held] = regressor.spread(inputs.values[held])
        spread += float(np.sum(centred[held] ** 2))
        gains[0, : modes.shape[1]] += np.sum(truth**2, axis=0)
        gains[1, : modes.shape[1]] += np.sum((truth - predicted) ** 2, axis=0)
        fits.append((held, centred[held], predicted, modes))

    captured, missed = np.cumsum(gains, axis=1)
    errors = np.maximum(spread - captured, 0) + missed
    best_rank = most if rank else 1 + int(np.argmax(errors <= RANK_SLACK**2 * errors.min()))
    residuals = np.empty_like(coordinates)
    for held, truth, predicted, modes in fits:
        residuals[held] = truth - predicted[:, :best_rank] @ modes[:, :best_rank].T
    regression = float(missed[best_rank - 1])
    truncation = max(float(np.sum(residuals**2)) - regression, 0.0)
    usual = np.nanmedian(uncertainties) if np.any(uncertainties > 0) else 1.0
    return Validation(
        best_rank,
        truncation,
        regression,
        spread,
        residuals,
        np.where(uncertainties > 0, uncertainties, usual),
    )
