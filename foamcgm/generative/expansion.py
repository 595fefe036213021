"""The constraints as training sees them, at a cost that does not depend on the surface."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from foamcgm.geometry.projection import Projector
from foamcgm.numerics.arrays import Array

STEP = 1e-3


@dataclass(frozen=True)
class Expansion:
    """Linear constraints exactly, and the others to second order about the mean shape.

    residuals(y) = values + slopes @ y + y @ curvatures @ y / 2, for y = y @ allowed.
    """

    allowed: Array  # (dimensions, dimensions), a projection
    values: Array  # (equations,)
    slopes: Array  # (equations, dimensions)
    curvatures: Array  # (equations, dimensions, dimensions)

    @classmethod
    def of(cls, projector: Projector) -> Self:
        allowed = projector.along(np.eye(projector.space.dimensions))
        values, slopes = projector.curved(np.vstack([0 * allowed[:1], STEP * allowed]))
        curvatures = (slopes[1:] - slopes[0]).swapaxes(0, 1) / STEP
        # Equations of one size suit single precision. Those that say nothing are left out.
        sizes = np.linalg.norm(slopes[0], axis=1) + np.abs(curvatures).max(axis=(1, 2))
        kept = sizes > 1e-10
        return cls(
            allowed,
            values[0, kept] / sizes[kept],
            slopes[0, kept] / sizes[kept, None],
            (curvatures + curvatures.mT)[kept] / (2 * sizes[kept, None, None]),
        )
