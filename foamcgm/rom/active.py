"""Active subspaces: the few directions in which a function changes most."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from foamcgm.numerics.arrays import Array
from foamcgm.numerics.pod import gram_spectrum
from foamcgm.rom.kernels import Gpr
from foamcgm.rom.regressor import Inputs, Traits

REPLICATES = 100
STEP = 1e-3
MOST_SAMPLES = 200
KEPT_FOR_FIELDS = 0.999  # of the eigenvalues' sum: a field has no single gap
NEGLIGIBLE = 1e-4  # eigenvalues below this share of the first count as one noise floor


@dataclass(frozen=True)
class ActiveSubspace:
    eigenvalues: Array  # (variables,), of E[gradient gradient^T], largest first
    bounds: Array  # (2, variables): the least and the most over the bootstrap replicates
    directions: Array  # (variables, variables), as columns
    dimension: int  # up to the widest spectral gap
    uncertainty: float  # the replicates' mean distance from this subspace: the sine of their angle


def gradients_of(function: Callable[[Array], Array], points: Array) -> Array:
    """Central differences (n, values, variables) of a function (n, variables) -> (n, values)."""
    steps = STEP * np.eye(points.shape[1])
    return np.stack([function(points + h) - function(points - h) for h in steps], axis=-1) / (
        2 * STEP
    )


def active_subspace(
    gradients: Array, replicates: int = REPLICATES, seed: int = 0
) -> ActiveSubspace:
    """From gradients (samples, variables), or (samples, values, variables) of a vector function.

    cGM, Eq. 30 and 31, with the matrix read as E[gradient gradient^T].
    """
    gradients = gradients.reshape(len(gradients), -1, gradients.shape[-1])
    products = gradients.mT @ gradients

    def spectrum(matrix: Array) -> tuple[Array, Array]:
        values, vectors = np.linalg.eigh(matrix)
        return np.maximum(values[::-1], 0), vectors[:, ::-1]

    eigenvalues, directions = spectrum(products.mean(axis=0))
    # Each direction points the way the first value rises.
    directions = directions * np.where(gradients[:, 0].mean(axis=0) @ directions < 0, -1, 1)
    levels = np.maximum(eigenvalues, NEGLIGIBLE * eigenvalues[0]) + np.finfo(float).tiny
    dimension = 1 + int(np.argmax(levels[:-1] / levels[1:])) if len(levels) > 1 else 1
    draws = np.random.default_rng(seed).multinomial(
        len(products), [1 / len(products)] * len(products), replicates
    )
    spectra = [spectrum(np.tensordot(draw / len(products), products, axes=1)) for draw in draws]
    values = np.array([values for values, _ in spectra])
    overlaps = [directions[:, :dimension].T @ vectors[:, :dimension] for _, vectors in spectra]
    cosines = np.minimum(np.linalg.svd(np.array(overlaps), compute_uv=False)[:, -1], 1)
    bounds = np.array([values.min(axis=0), values.max(axis=0)])
    return ActiveSubspace(
        eigenvalues, bounds, directions, dimension, float(np.sqrt(1 - cosines**2).mean())
    )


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
        found = active_subspace(gradients, replicates=1)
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
