"""Seeded space-filling samples."""

import numpy as np
from scipy.stats import qmc

from foamcgm.numerics.arrays import Array


def space_filling(count: int, dimensions: int, seed: int) -> Array:
    """The first `count` points of a scrambled Sobol sequence in the unit cube."""
    if dimensions == 0:
        return np.empty((count, 0))
    return qmc.Sobol(dimensions, rng=seed).random_base2((count - 1).bit_length())[:count]
