"""Active subspaces: the few directions in which a function changes most."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from foamcgm.numerics.arrays import Array
from foamcgm.numerics.pod import gram_spectrum, pod
from foamcgm.rom.kernels import Gpr
from foamcgm.rom.regressor import Inputs, Traits
from foamcgm.rom.response import Response
from foamcgm.rom.surrogate import Surrogate
from foamcgm.rom.validation import folds_of

STEP = 1e-3
MOST_SAMPLES = 200
KEPT_FOR_FIELDS = 0.999  # of the eigenvalues' sum: a field has no single gap
NEGLIGIBLE = 1e-4  # eigenvalues below this share of the first count as one noise floor


@dataclass(frozen=True)
class ActiveSubspace:
    eigenvalues: Array  # (variables,), of E[gradient gradient^T], largest first
    directions: Array  # (variables, variables), as columns
    dimension: int  # up to the widest spectral gap
    bounds: Array  # (2, variables): the least and the most of each eigenvalue, with runs left out
    uncertainty: float = math.nan  # the sine of the angle by which it may be off, if runs tell


def gradients_of(function: Callable[[Array], Array], points: Array) -> Array:
    """Central differences (n, values, variables) of a function (n, variables) -> (n, values)."""
    steps = STEP * np.eye(points.shape[1])
    return np.stack([function(points + h) - function(points - h) for h in steps], axis=-1) / (
        2 * STEP
    )


def active_subspace(gradients: Array) -> ActiveSubspace:
    """From gradients (samples, variables), or (samples, values, variables) of a vector function.

    cGM, Eq. 30 and 31, with the matrix read as E[gradient gradient^T].
    """
    gradients = gradients.reshape(len(gradients), -1, gradients.shape[-1])
    rows = gradients.reshape(-1, gradients.shape[-1])
    eigenvalues, directions = np.linalg.eigh(rows.T @ rows / len(gradients))
    eigenvalues, directions = np.maximum(eigenvalues[::-1], 0), directions[:, ::-1]
    # Each direction points the way the first value rises.
    directions = directions * np.where(gradients[:, 0].mean(axis=0) @ directions < 0, -1, 1)
    levels = np.maximum(eigenvalues, NEGLIGIBLE * eigenvalues[0]) + np.finfo(float).tiny
    dimension = 1 + int(np.argmax(levels[:-1] / levels[1:])) if len(levels) > 1 else 1
    return ActiveSubspace(eigenvalues, directions, dimension, np.array([eigenvalues] * 2))


def subspace_of_runs(
    surrogate: Surrogate,
    inputs: Inputs,
    solved: Array,
    points: Array,
    encode: Callable[[Array], Array],
) -> ActiveSubspace:
    """Of a surrogate of `solved` (runs, values), at points that `encode` turns into its inputs.

    Its uncertainty is the jackknife's, over fits with runs left out. It is no less than what the
    surrogate's error allows: all those fits are blind to a direction that no run has tried.
    """
    assert surrogate.regressor is not None

    def subspace(response: Response) -> ActiveSubspace:
        at = points[:MOST_SAMPLES]
        return active_subspace(gradients_of(lambda z: response.predict(encode(z))[:, 0], at))

    kind, folds, runs = type(surrogate.regressor), folds_of(inputs), np.arange(len(solved))
    coefficients = pod(solved).coefficients[:, None]
    found, *others = (
        subspace(Response.fit(inputs.take(kept), coefficients[kept], kind))
        for kept in (runs, *(np.setdiff1d(runs, held) for held in folds))
    )
    basis = found.directions[:, : found.dimension]
    overlaps = np.array([basis.T @ other.directions[:, : found.dimension] for other in others])
    cosines = np.minimum(np.linalg.svd(overlaps, compute_uv=False)[:, -1], 1)
    jackknife = math.sqrt((len(folds) - 1) * np.mean(1 - cosines**2))
    hidden = surrogate.score.error * math.sqrt(min((len(basis) - found.dimension) / len(runs), 1))
    values = np.array([one.eigenvalues for one in (found, *others)])
    bounds = np.array([values.min(axis=0), values.max(axis=0)])
    return replace(found, bounds=bounds, uncertainty=min(max(jackknife, hidden), 1.0))


@dataclass(frozen=True, kw_only=True)
class ActiveGpr(Gpr):
    """A response surface (cGM, Eq. 32): a Gaussian process on a full one's active subspace.

    As a regressor, it finds the subspace anew in each fold, so its validation is honest.
    """

    TRAITS: ClassVar = Traits(folds=8)

    reduction: Array  # (input columns, dimension)

    @classmethod
    def fit(cls, inputs: Inputs, targets: Array) -> Self:
        full, centred = Gpr.fit(inputs, targets), inputs.values - inputs.values.mean(axis=0)
        strengths, axes = gram_spectrum(centred.T @ centred / len(centred))
        samples = inputs.values[:MOST_SAMPLES]
        gradients = gradients_of(
            lambda moves: full.predict(samples + moves @ (axes * strengths).T),
            np.zeros((len(samples), len(strengths))),
        )
        found = active_subspace(gradients)
        shares = found.eigenvalues / (found.eigenvalues.sum() or 1)
        most = 1 + int(np.searchsorted(np.cumsum(shares), KEPT_FOR_FIELDS))
        count = found.dimension if targets.shape[1] == 1 else most
        reduction = (axes / strengths) @ (found.directions * np.sqrt(shares))[:, :count]
        reduced = Inputs(inputs.values @ reduction, np.zeros(reduction.shape[1], dtype=np.int64))
        return cls(**vars(Gpr.fit(reduced, targets)), reduction=reduction)

    def predict(self, values: Array) -> Array:
        return super().predict(values @ self.reduction)

    def spread(self, values: Array) -> Array:
        return super().spread(values @ self.reduction)
