"""Centres, areas and volumes of a polyhedral mesh, by the formulas that OpenFOAM uses.

Vectors lie along the first axis here, (3, n), which makes each component contiguous.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foamcgm.geometry.polygons import Polygons
from foamcgm.numerics.arrays import Array, Index
from foamcgm.numerics.blocks import blocks

TINY = 1e-300


@dataclass(frozen=True)
class Cells:
    """Faces point from their owner to their neighbour; boundary faces come last and have none."""

    faces: Polygons
    owner: Index
    neighbour: Index

    @cached_property
    def count(self) -> int:
        return int(max(self.owner.max(initial=-1), self.neighbour.max(initial=-1))) + 1

    @cached_property
    def face_blocks(self) -> list[tuple[Index, Index]]:
        """Faces of equal size in cache-sized blocks: their indices and vertices (size, faces)."""
        return [
            (faces[part], np.ascontiguousarray(vertices[part].T, dtype=np.intp))
            for faces, vertices in self.faces.by_size()
            for part in blocks(len(faces), 12 * vertices.shape[1])
        ]

    def total(self, for_owner: Array, for_neighbour: Array) -> Array:
        """Sum values per face into the cells on either side."""
        owned = np.asarray(np.bincount(self.owner, for_owner, self.count), dtype=float)
        return owned + np.bincount(self.neighbour, for_neighbour, self.count)


@dataclass(frozen=True)
class CellGeometry:
    face_centres: Array  # (3, faces)
    face_areas: Array  # (3, faces)
    centres: Array  # (3, cells)
    volumes: Array  # (cells,)


def dot(a: Array, b: Array) -> Array:
    return np.einsum("i...,i...->...", a, b)


def face_geometry(cells: Cells, points: Array) -> tuple[Array, Array]:
    """Centres and area vectors (3, faces) from points (3, points)."""
    centres, areas = np.empty((2, 3, len(cells.faces)))
    for faces, vertices in cells.face_blocks:
        spokes = points.take(vertices, axis=1)
        hub = spokes.mean(axis=1)
        spokes -= hub[:, None]
        following = np.roll(spokes, -1, axis=1)
        normals = np.empty_like(spokes)
        for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
            np.subtract(spokes[j] * following[k], spokes[k] * following[j], out=normals[i])
        sizes = np.sqrt(dot(normals, normals))
        following += spokes
        shift = np.einsum("ivf,vf->if", following, sizes) / (3 * sizes.sum(axis=0) + TINY)
        centres[:, faces] = hub + shift
        areas[:, faces] = 0.5 * normals.sum(axis=1)
    return centres, areas


def cell_geometry(cells: Cells, points: Array) -> CellGeometry:
    """From points (3, points). A cell is the sum of pyramids on its faces."""
    face_centres, areas = face_geometry(cells, points)
    inner = len(cells.neighbour)
    ones = np.ones(len(cells.owner))
    apex = np.array([cells.total(row, row[:inner]) for row in face_centres])
    apex /= cells.total(ones, ones[:inner])
    from_owner = face_centres - apex.take(cells.owner, axis=1)
    from_neighbour = face_centres[:, :inner] - apex.take(cells.neighbour, axis=1)
    owned, neighbouring = dot(areas, from_owner), -dot(areas[:, :inner], from_neighbour)
    tripled = cells.total(owned, neighbouring)
    moments = map(cells.total, owned * from_owner, neighbouring * from_neighbour, strict=True)
    centres = apex + 0.75 * np.array(list(moments)) / np.where(tripled == 0, 1, tripled)
    return CellGeometry(face_centres, areas, centres, tripled / 3)
