"""Carries fields from one mesh to another that fills nearly the same space."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from foamcgm.geometry.cells import TINY, CellGeometry, Cells, dot
from foamcgm.numerics.arrays import Array, Index, ranges
from foamcgm.numerics.blocks import blocks

MOST_STEPS = 200  # of a walk from cell to cell; among warped cells it may go round in a circle


class Remap:
    """A target cell gets the mean of the source's field over the pyramids on its faces.

    The source's field is linear in each cell, with Barth and Jespersen's limit on its slope. So
    a linear field stays exact, no new extreme arises, and a cell at rest keeps its value.
    Where the target reaches past the source's boundary, the nearest cells are extended.
    """

    def __init__(self, cells: Cells, geometry: CellGeometry) -> None:
        self._cells, self._geometry = cells, geometry
        self._outward = outward_faces(cells)[:, : len(cells.neighbour)]

    def onto(
        self, cells: Cells, geometry: CellGeometry, wanted: Index, fields: list[Array]
    ) -> list[Array]:
        """Fields (source cells, components) -> (wanted cells of the target, components)."""
        values = np.hstack(fields)
        slopes = [self._slopes(column) for column in values.T]
        outward, means = outward_faces(cells), np.empty((len(wanted), values.shape[1]))
        for part in blocks(len(wanted), 8):
            sides = outward[wanted[part]]
            own = np.repeat(wanted[part], np.diff(sides.indptr))
            spokes = geometry.face_centres[:, sides.indices] - geometry.centres[:, own]
            places = geometry.centres[:, own] + 0.75 * spokes
            volumes = np.abs(dot(geometry.face_areas[:, sides.indices], spokes)) + TINY
            found = self._containing(places, own if cells is self._cells else None)
            offsets = places - self._geometry.centres[:, found]
            samples = values[found] + np.column_stack([dot(s[:, found], offsets) for s in slopes])
            sums = np.add.reduceat(volumes[:, None] * samples, sides.indptr[:-1])
            means[part] = sums / np.add.reduceat(volumes, sides.indptr[:-1])[:, None]
        np.clip(means, values.min(axis=0), values.max(axis=0), out=means)
        return np.split(means, np.cumsum([field.shape[1] for field in fields])[:-1], axis=1)

    def _containing(self, places: Array, start: Index | None) -> Index:
        """Each place (3, n) walks through the face that it is farthest behind, while any is."""
        cells, geometry, outward = self._cells, self._geometry, self._outward
        found = np.array(self._tree.query(places.T, workers=-1)[1] if start is None else start)
        sizes = np.diff(outward.indptr)
        walking = np.flatnonzero(sizes[found])
        for _ in range(MOST_STEPS):
            if not len(walking):
                break
            counts = sizes[found[walking]]
            entries = ranges(outward.indptr[found[walking]], counts)
            faces, starts = outward.indices[entries], np.cumsum(counts) - counts
            to_place = np.repeat(places[:, walking], counts, 1) - geometry.face_centres[:, faces]
            behind = outward.data[entries] * dot(self._normals[:, faces], to_place)
            most = np.maximum.reduceat(behind, starts)
            is_most = behind == np.repeat(most, counts)
            exits = np.maximum.reduceat(np.where(is_most, faces, -1), starts)[most > 0]
            walking = walking[most > 0]
            found[walking] = cells.owner[exits] + cells.neighbour[exits] - found[walking]
        return found

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._geometry.centres.T)

    @cached_property
    def _normals(self) -> Array:
        areas = self._geometry.face_areas
        return areas / (np.sqrt(dot(areas, areas)) + TINY)

    @cached_property
    def _least_squares(self) -> tuple[Array, Array]:
        """The weighted line across each internal face, and each cell's inverse moments of those."""
        cells, centres = self._cells, self._geometry.centres
        lines = centres[:, cells.neighbour] - centres[:, cells.owner[: len(cells.neighbour)]]
        weighted = lines / (dot(lines, lines) + TINY)
        moments = abs(self._outward) @ (weighted[:, None] * lines).reshape(9, -1).T
        # The small diagonal stands for the direction in which a slice has no neighbours.
        return weighted, np.linalg.inv(moments.reshape(-1, 3, 3) + 1e-9 * np.eye(3))

    def _slopes(self, values: Array) -> Array:
        """(3, cells)"""
        cells, geometry, inner = self._cells, self._geometry, len(self._cells.neighbour)
        (weighted, inverse), owner = self._least_squares, cells.owner[:inner]
        sums = abs(self._outward) @ (weighted * (values[cells.neighbour] - values[owner])).T
        slopes = np.einsum("cij,cj->ic", inverse, sums)
        here, there = np.append(owner, cells.neighbour), np.append(cells.neighbour, owner)
        lowest, highest, limits = values.copy(), values.copy(), np.ones(len(values))
        np.minimum.at(lowest, here, values[there])
        np.maximum.at(highest, here, values[there])
        to_face = np.tile(geometry.face_centres[:, :inner], 2) - geometry.centres[:, here]
        rise = dot(slopes[:, here], to_face)
        room = np.where(rise > 0, highest[here], lowest[here]) - values[here]
        too_steep = np.abs(rise) > np.abs(room) + 1e-9 * (highest - lowest)[here]
        np.minimum.at(limits, here[too_steep], room[too_steep] / rise[too_steep])
        return slopes * limits


def outward_faces(cells: Cells) -> sparse.csr_array:
    """(cells, faces): 1 where a face points out of the cell, and -1 where it points in."""
    faces, inner = np.arange(len(cells.owner)), len(cells.neighbour)
    signs = np.append(np.ones(len(faces)), -np.ones(inner))
    places = np.append(cells.owner, cells.neighbour), np.append(faces, faces[:inner])
    return sparse.csr_array((signs, places), shape=(cells.count, len(faces)))
