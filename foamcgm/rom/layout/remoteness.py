"""How far a design is from a factor's levels, measured as an interpolation's error grows."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist, pdist

from foamcgm.numerics.arrays import Array, Mask
from foamcgm.rom.kernel.terms import matern
from foamcgm.rom.kernel.tuning import cholesky

REACH = 1.5  # of the levels' extent


def remoteness(levels: Array, points: Array, kept: Mask | slice = slice(None)) -> Array:
    """The deviation (points,) of one fixed Gaussian process through the levels that are kept."""
    length, known = REACH * pdist(levels).max(), levels[kept]

    def kernel(others: Array) -> Array:
        squares = cdist(known, others, "sqeuclidean") / length**2
        return matern(squares, squares)[0]

    explained = solve_triangular(cholesky(kernel(known)), kernel(points), lower=True)
    return np.sqrt(np.maximum(1 - np.sum(explained**2, axis=0), 0))


def error_off_levels(levels: Array, heights: Array, values: Array) -> Array:
    """Of all factors together, at inputs (designs, columns).

    `levels` (n, columns) are nan outside their factor. `heights` (n,) are errors over remoteness.
    """
    squares = np.zeros(len(values))
    for columns in np.unique(np.isfinite(levels), axis=0):
        rows = (np.isfinite(levels) == columns).all(axis=1)
        own, points = levels[rows][:, columns], values[:, columns]
        nearest = np.argsort(cdist(points, own), axis=1)[:, :2]
        squares += np.mean(heights[rows][nearest] ** 2, axis=1) * remoteness(own, points) ** 2
    return np.sqrt(squares)
