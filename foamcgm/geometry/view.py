"""Faces as triangles to draw, thinned where there are too many."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from foamcgm.geometry.polygons import Polygons
from foamcgm.numerics.arrays import Array, Index, ranges, renumber

MOST_TRIANGLES = 24_000


@dataclass(frozen=True)
class View:
    points: Index  # of the mesh
    triangles: Index  # (triangles, 3), into those
    values: Index  # (triangles,), into a flattened field on cells
    flat: int | None = None

    @classmethod
    def of(cls, points: Array, faces: Polygons, values: Index, flat: int | None = None) -> Self:
        """With too many triangles, points that share a box of a grid become one."""
        first = np.repeat(faces.offsets[:-1], faces.sizes - 2)
        second = ranges(faces.offsets[:-1] + 1, faces.sizes - 2)
        used, triangles = renumber(
            faces.vertices[np.array([first, second, second + 1]).T], len(points)
        )
        values, kept = np.repeat(values, faces.sizes - 2), np.arange(len(triangles))
        shown, spacing = triangles, np.ptp(points[used]) / 1500
        while len(kept) > MOST_TRIANGLES:
            boxes = (points[used] - points[used].min(axis=0)) // spacing @ [1, 2048, 2048**2]
            _, representatives, box = np.unique(boxes, return_index=True, return_inverse=True)
            shown = representatives[box][triangles]
            kept = np.flatnonzero(np.all(shown != np.roll(shown, 1, axis=1), axis=1))
            spacing *= max(1.15, (len(kept) / MOST_TRIANGLES) ** 0.5)
        left, triangles = renumber(shown[kept], len(used))
        return cls(used[left], triangles, values[kept], flat)

    def at_points(self, values: Array) -> Array:
        """From one value for each point of the mesh to one for each triangle."""
        return values[self.points][self.triangles].mean(axis=1)

    def positions(self, points: Array) -> Array:
        """A slice is pressed into one plane, so that its steps cast no shade."""
        shown = points[self.points]
        if self.flat is not None:
            shown[:, self.flat] = 0
        return shown

    def colours(self, values: Array) -> Array:
        """From a flattened field (values, components): the value, or a vector's length."""
        shown = values[self.values]
        return shown[:, 0] if shown.shape[1] == 1 else np.linalg.norm(shown, axis=1)
