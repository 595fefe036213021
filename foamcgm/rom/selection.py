"""Which new runs would teach a surrogate most."""

from collections.abc import Sequence

import numpy as np

from foamcgm.numerics.arrays import Array
from foamcgm.rom.kernels import Gpr, KernelRegressor, Rbf
from foamcgm.rom.regressor import Inputs, Regressor


def as_process(regressor: Regressor, known: Inputs) -> KernelRegressor:
    """Itself if it has a covariance in these inputs; else a Gaussian process that mimics it."""
    if isinstance(regressor, KernelRegressor) and type(regressor) in (Rbf, Gpr):
        return regressor
    return Gpr.fit(known, regressor.predict(known.values))


def most_informative(
    regressors: Sequence[tuple[Regressor, float]],
    known: Inputs,
    candidates: Array,
    wanted: Array,
    count: int,
) -> list[int]:
    """The candidates (n, columns) that most lower the variance at the `wanted` inputs.

    Each regressor comes with its squared error, which is its share of the sum. A Gaussian
    process's variance does not depend on the results, so each pick allows for those before it.
    """
    size, points = len(candidates), np.vstack([candidates, wanted])
    covariances, noises = [], []
    for regressor, weight in regressors:
        bands = as_process(regressor, known).posterior(points)
        total = sum(np.trace(covariance[size:, size:]) for covariance, _ in bands) or 1
        covariances += [covariance[:size] * (weight / total) for covariance, _ in bands]
        noises += [noise * weight / total for _, noise in bands]
    chosen: list[int] = []
    for _ in range(min(count, size)):
        own = [
            np.maximum(np.diagonal(covariance), 0) + noise + np.finfo(float).tiny
            for covariance, noise in zip(covariances, noises, strict=True)
        ]
        gains = np.sum(
            [np.sum(c[:, size:] ** 2, axis=1) / v for c, v in zip(covariances, own, strict=True)],
            axis=0,
        )
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        for covariance, variance in zip(covariances, own, strict=True):
            covariance -= np.outer(covariance[:, best] / variance[best], covariance[best])
    return chosen
