"""Faces with any number of vertices."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from foamcgm.numerics.arrays import Index, Mask, offsets_of, ranges


@dataclass(frozen=True)
class Polygons:
    """Face i has the points vertices[offsets[i] : offsets[i + 1]], in order."""

    offsets: Index
    vertices: Index

    @classmethod
    def regular(cls, rows: Index) -> Self:
        """From an array (faces, vertices per face)."""
        return cls(np.arange(len(rows) + 1) * rows.shape[1], rows.ravel())

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def sizes(self) -> Index:
        return np.diff(self.offsets)

    def take(self, faces: Index) -> Self:
        sizes = self.sizes[faces]
        return type(self)(offsets_of(sizes), self.vertices[ranges(self.offsets[faces], sizes)])

    def by_size(self) -> list[tuple[Index, Index]]:
        """For each vertex count: the faces that have it, and their vertices (faces, count)."""
        groups: list[tuple[Index, Index]] = []
        for size in np.flatnonzero(np.bincount(self.sizes)):
            faces = np.flatnonzero(self.sizes == size)
            groups.append((faces, self.vertices[self.offsets[faces, None] + np.arange(size)]))
        return groups

    def edges(self) -> Index:
        """Directed edges (len(vertices), 2), face after face."""
        following = np.arange(1, len(self.vertices) + 1)
        following[self.offsets[1:] - 1] = self.offsets[:-1]
        return np.column_stack([self.vertices, self.vertices[following]])

    def touching(self, points: Mask) -> Mask:
        """Which faces have a vertex among the marked points."""
        return np.logical_or.reduceat(points[self.vertices], self.offsets[:-1])
