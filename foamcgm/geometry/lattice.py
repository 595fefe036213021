"""The box and control points of a free-form deformation."""

import itertools
from dataclasses import dataclass, field
from math import comb
from typing import Self

import numpy as np

from foamcgm.geometry.polygons import Polygons
from foamcgm.geometry.restraints import Slice
from foamcgm.geometry.surface import Surface
from foamcgm.numerics.arrays import Array, Index, Mask, unit_vectors

AXES = "xyz"
ALIGNED = 1 - 1e-9  # the cosine above which two directions count as the same
SIDES = np.array(
    [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
)


@dataclass(frozen=True)
class Box:
    origin: Array
    size: Array
    axes: Array = field(default_factory=lambda: np.eye(3))  # orthonormal rows

    @classmethod
    def around(cls, surface: Surface) -> Self:
        """The tightest box along the axes, doubled across each mirror that the surface ends on."""
        points = surface.restraints.on_both_sides(surface.points)
        for plane in surface.restraints.mirrors:
            if len(plane.members) and np.abs(plane.normal).max() > ALIGNED:
                points = np.vstack([points, plane.reflect(points)])
        low, size = points.min(axis=0), np.ptp(points, axis=0)
        # A flat patch needs room to move in.
        padded = np.where(size < 1e-6 * surface.size, 0.1 * surface.size, size)
        return cls(low - (padded - size) / 2, padded)

    def local(self, points: Array) -> Array:
        """Coordinates that run from 0 to 1 across the box."""
        return (points - self.origin) @ (self.axes.T / self.size)

    def world(self, local: Array) -> Array:
        return self.origin + (local * self.size) @ self.axes

    def holds(self, points: Array, thin: Slice | None = None) -> Mask:
        """For points (..., 3). Across a slice, its size does not matter."""
        counted = np.arange(3) != (self.axis_along(thin.normal) if thin else None)
        return np.all(np.abs(self.local(points)[..., counted] - 0.5) <= 0.5 + 1e-9, axis=-1)

    def surface(self) -> Surface:
        corners = np.array(list(itertools.product((0.0, 1.0), repeat=3)))
        return Surface(self.world(corners), Polygons.regular(SIDES))

    def axis_along(self, direction: Array) -> int | None:
        cosines = np.abs(self.axes @ direction)
        return int(cosines.argmax()) if cosines.max() > ALIGNED else None


@dataclass(frozen=True)
class Lattice:
    """reach[i, j, k, axis]: how far a control point may move, as a fraction of the box's side."""

    box: Box
    reach: Array  # (nx, ny, nz, 3); zero pins

    @classmethod
    def uniform(cls, box: Box, counts: tuple[int, ...], amplitude: float) -> Self:
        return cls(box, np.full((*counts, 3), amplitude))

    @property
    def counts(self) -> tuple[int, ...]:
        return self.reach.shape[:3]

    def edges(self) -> Index:
        """(edges, 2): neighbouring control points, numbered as they are when flattened."""
        numbers = np.arange(np.prod(self.counts)).reshape(self.counts)
        rows = (np.moveaxis(numbers, axis, 0) for axis in range(3))
        return np.vstack([np.column_stack([row[:-1].ravel(), row[1:].ravel()]) for row in rows])

    def control_points(self) -> Array:
        """(nx, ny, nz, 3)"""
        steps = [np.linspace(0, 1, n) if n > 1 else np.array([0.5]) for n in self.counts]
        return self.box.world(np.stack(np.meshgrid(*steps, indexing="ij"), axis=-1))


def bernstein(position: Array, count: int) -> Array:
    """The `count` Bernstein polynomials at positions (n,) in [0, 1] -> (n, count). cGM, Eq. 1."""
    index, t = np.arange(count), position[:, None]
    binomials = np.array([comb(count - 1, i) for i in range(count)], dtype=float)
    return binomials * t**index * (1 - t) ** index[::-1]


def frame_about(directions: Array) -> Array:
    """Unit vectors (..., 3) -> orthonormal rows (..., 3, 3), of which each is the last."""
    first = unit_vectors(np.cross(np.eye(3)[np.abs(directions).argmin(axis=-1)], directions))
    return np.stack([first, np.cross(directions, first), directions], axis=-2)
