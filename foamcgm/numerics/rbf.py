"""Interpolation in space with Wendland's compactly supported C2 function.

It is the interpolant of cGM, Eq. 27, without the affine part, which would move the far field.
"""

import numpy as np
from scipy.linalg import solve
from scipy.spatial.distance import cdist

from foamcgm.numerics.arrays import Array, Index
from foamcgm.numerics.blocks import share_out


def wendland(distance: Array) -> Array:
    """(1 - r)^4 (4 r + 1) for r < 1, else 0. Overwrites its argument."""
    rest = np.maximum(np.subtract(1.0, distance, out=distance), 0.0, out=distance)
    linear = 5.0 - 4.0 * rest
    rest *= rest
    rest *= rest
    rest *= linear
    return rest


def smoothstep(position: Array) -> Array:
    """Rises from 0 at 0 to 1 at 1, level at both ends and beyond them."""
    position = np.clip(position, 0.0, 1.0)
    return position * position * (3.0 - 2.0 * position)


def farthest_points(points: Array, most: int, spacing: float) -> tuple[Index, float]:
    """An evenly spread subset of points (n, d), and the largest distance from a point to it.

    Stops at `most` points, or when every point is within `spacing` of a chosen one.
    """
    picks = [0]
    squared = np.full(len(points), np.inf)
    while True:
        np.minimum(squared, cdist(points[picks[-1:]], points, "sqeuclidean")[0], out=squared)
        farthest = int(squared.argmax())
        if len(picks) == most or squared[farthest] <= spacing**2:
            return np.array(picks), float(np.sqrt(squared[farthest]))
        picks.append(farthest)


def interpolate(centres: Array, values: Array, targets: Array, radius: float) -> Array:
    """Values (centres, k) carried to targets (n, d) -> (n, k). Zero beyond radius."""
    centres, targets = centres / radius, targets / radius
    weights = solve(wendland(cdist(centres, centres)), values, assume_a="pos")
    result = np.empty((len(targets), values.shape[1]))

    def fill(parts: list[slice]) -> None:
        for part in parts:
            np.matmul(wendland(cdist(targets[part], centres)), weights, out=result[part])

    share_out(fill, len(targets), 2 * len(centres))
    return result
