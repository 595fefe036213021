"""Which new runs would teach a surrogate most."""

from collections.abc import Callable, Sequence

import numpy as np

from foamcgm.numerics.arrays import Array
from foamcgm.numerics.sampling import space_filling
from foamcgm.rom.kernels import Gpr, KernelRegressor, Rbf
from foamcgm.rom.regressor import Inputs, Regressor

CANDIDATES = 150
GENERATIONS = 20
MUTATION = 0.15  # the share of a pick's coordinates that is drawn anew
WANTED = 250  # space-filling designs, at which the variance is summed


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
    picks: list[int] = []
    for _ in range(min(count, size)):
        own = [
            np.maximum(np.diagonal(covariance), 0) + noise + np.finfo(float).tiny
            for covariance, noise in zip(covariances, noises, strict=True)
        ]
        gains = np.sum(
            [np.sum(c[:, size:] ** 2, axis=1) / v for c, v in zip(covariances, own, strict=True)],
            axis=0,
        )
        gains[picks] = -1
        picks.append(best := int(gains.argmax()))
        for covariance, variance in zip(covariances, own, strict=True):
            covariance -= np.outer(covariance[:, best] / variance[best], covariance[best])
    return picks


def evolve_designs(
    regressors: Sequence[tuple[Regressor, float]],
    known: Inputs,
    inputs_at: Callable[[Array], Array],
    shape: tuple[int, int],
    rng: np.random.Generator,
    progress: Callable[[int, int], None],
) -> Array:
    """The most informative points of the unit cube, `shape` being (designs, dimensions).

    In many dimensions no random design is a good one, so each generation's picks and their
    mutations are the next one's candidates. `inputs_at` maps points to the regressors' inputs.
    """
    count, width = shape
    processes = [(as_process(regressor, known), weight) for regressor, weight in regressors]
    wanted = inputs_at(space_filling(WANTED, width, int(rng.integers(1 << 30))))
    offered = rng.random((CANDIDATES + count, width))
    for generation in range(GENERATIONS):
        progress(generation, GENERATIONS)
        picks = offered[most_informative(processes, known, inputs_at(offered), wanted, count)]
        children = picks[np.arange(CANDIDATES) % count]
        mutated = rng.random(children.shape) < max(MUTATION, 1 / width)
        offered = np.vstack([picks, np.where(mutated, rng.random(children.shape), children)])
    progress(GENERATIONS, GENERATIONS)
    return picks
