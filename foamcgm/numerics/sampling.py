"""Seeded space-filling samples."""

import numpy as np
from scipy.spatial.distance import pdist

from foamcgm.numerics.arrays import Array

ROUNDS = 6
MOST_CANDIDATES = 40


def space_filling(count: int, dimensions: int, seed: int) -> Array:
    """A Latin hypercube (count, dimensions) in the unit cube, with nearly uncorrelated columns.

    With few runs for many variables, chance correlations cost a surrogate more than gaps do.
    Where it is cheap, the candidate whose nearest two points lie farthest apart is taken.
    """
    if dimensions == 0:
        return np.empty((count, 0))
    rng = np.random.default_rng(seed)
    tries = min(MOST_CANDIDATES, 20_000 // (count * dimensions)) if 2 < count <= 500 else 0
    candidates = [_decorrelated_hypercube(count, dimensions, rng) for _ in range(max(tries, 1))]
    return max(candidates, key=lambda points: pdist(points).min()) if tries else candidates[0]


def _decorrelated_hypercube(count: int, dimensions: int, rng: np.random.Generator) -> Array:
    levels = (np.arange(count)[:, None] + rng.random((count, dimensions))) / count
    points = rng.permuted(levels, axis=0)
    for _ in range(ROUNDS if count > 2 and dimensions > 1 else 0):
        # The nearest matrix with orthogonal columns, or rows, says in which order the levels go.
        left, strengths, right = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
        orthogonal = (left * (strengths > 1e-9 * strengths[0])) @ right
        np.put_along_axis(points, np.argsort(orthogonal, axis=0), levels, axis=0)
    return points
