"""The constraints on area, centroid, inertia and displacement, and those properties' values."""

from collections.abc import Sequence

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.geometry import integrals
from foamcgm.geometry.constraints import as_direction
from foamcgm.geometry.integrals import PAIRS, Integrals, cross, dot, doubled_areas
from foamcgm.geometry.mass import Mass
from foamcgm.geometry.solid import MovingTriangles
from foamcgm.geometry.space import ShapeBasis
from foamcgm.geometry.surface import Surface
from foamcgm.numerics.arrays import Array

INERTIA = tuple(f"I_{'xyz'[i]}{'xyz'[j]}" for i, j in PAIRS)


class Area:
    """The surface's area stays as it is."""

    def __init__(self, surface: Surface, basis: ShapeBasis) -> None:
        part = MovingTriangles.of(surface, basis, closed=False)
        self._sums = Integrals(part, surface.points.mean(axis=0), integrals.area)

    def __call__(self, coefficients: Array) -> tuple[Array, Array]:
        change, gradient = self._sums.linearised(coefficients, self._derivative)
        return change / self._sums.undeformed[0], gradient / self._sums.undeformed[0]

    def values(self, coefficients: Array) -> Array:
        return self._sums.undeformed[0] + self._sums.changes(coefficients)[:, 0]

    def _derivative(self, triangles: Array, _: Array) -> Array:
        normals = doubled_areas(triangles)
        normals /= 2 * np.maximum(np.sqrt(dot(normals, normals)), 1e-300)
        opposite = (cross(normals, triangles[i - 1] - triangles[i - 2]) for i in range(3))
        return np.sum([self._sums.to_corners(v, i) for i, v in enumerate(opposite)], axis=0)[None]


class Centroid:
    """The solid's centre of mass stays where it is."""

    def __init__(self, surface: Surface, basis: ShapeBasis) -> None:
        self._mass, self._size = Mass(surface, basis), surface.size

    def __call__(self, coefficients: Array) -> tuple[Array, Array]:
        move, gradient = self._mass.centroid(coefficients)
        return move / self._size, gradient / self._size


class Inertia:
    """The solid's inertia tensor about its centroid stays as it is."""

    def __init__(self, surface: Surface, basis: ShapeBasis) -> None:
        self._mass = Mass(surface, basis)
        undeformed = self._mass.undeformed_inertia
        self._scale = np.sqrt([undeformed[i] * undeformed[j] for i, j in PAIRS])

    def __call__(self, coefficients: Array) -> tuple[Array, Array]:
        change, gradient = self._mass.inertia(coefficients)
        return change / self._scale, gradient / self._scale[:, None, None]


class Displacement:
    """The volume below the plane `position . up = waterline` stays as it is."""

    def __init__(
        self, surface: Surface, basis: ShapeBasis, waterline: float, up: Sequence[float] = (0, 0, 1)
    ) -> None:
        self._up = as_direction(up, "up")
        heights, level = surface.points @ self._up, float(waterline)
        if not heights.min() < level < np.inf:
            raise FoamcgmError(
                f"nothing lies below the waterline {level:g}: the surface reaches from "
                f"{heights.min():.6g} to {heights.max():.6g}. Set waterline, or up."
            )
        # Tetrahedra to a point on the water need no lid there. A level far above would cost digits.
        level = min(level, heights.max() + 10 * surface.size)
        origin = surface.points.mean(axis=0) + (level - heights.mean()) * self._up
        part = MovingTriangles.of(surface, basis, closed=True)
        self._sums = Integrals(part, origin, self._volume)
        if not self._sums.undeformed[0] > 1e-12 * surface.size**3:
            raise FoamcgmError("the surface encloses no volume below the waterline.")

    def __call__(self, coefficients: Array) -> tuple[Array, Array]:
        change, gradient = self._sums.linearised(coefficients, self._derivative)
        return change / self._sums.undeformed[0], gradient / self._sums.undeformed[0]

    def values(self, coefficients: Array) -> Array:
        return self._sums.undeformed[0] + self._sums.changes(coefficients)[:, 0]

    def _wet(self, triangles: Array) -> tuple[Array, Array, Array]:
        share, slopes = integrals.share_below(np.einsum("vi...,i->v...", triangles, self._up))
        return dot(triangles[0], doubled_areas(triangles)) / 6, share, slopes

    def _volume(self, triangles: Array) -> Array:
        volumes, share, _ = self._wet(triangles)
        return (volumes * share).sum(axis=0)[None]

    def _derivative(self, triangles: Array, _: Array) -> Array:
        volumes, share, slopes = self._wet(triangles)
        parts = (
            cross(triangles[i - 2], triangles[i - 1]) * (share / 6)
            + self._up[:, None, None] * (volumes * slopes[i])
            for i in range(3)
        )
        return np.sum([self._sums.to_corners(v, i) for i, v in enumerate(parts)], axis=0)[None]


def measures(surface: Surface, basis: ShapeBasis, coefficients: Array) -> dict[str, Array]:
    """Each shape's area and, if the surface encloses a solid, that solid's inertia components."""
    found = {"area": Area(surface, basis).values(coefficients)}
    try:
        mass = Mass(surface, basis, mirrored=False)
    except FoamcgmError:
        return found
    return found | dict(zip(INERTIA, mass.inertia_values(coefficients).T, strict=True))
