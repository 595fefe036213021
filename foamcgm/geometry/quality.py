"""Judges a morphed mesh against the mesh it came from."""

from collections.abc import Callable

import numpy as np

from foamcgm.geometry.cells import TINY, CellGeometry, Cells, cell_geometry, dot
from foamcgm.geometry.mesh_quality import MeshQuality
from foamcgm.geometry.polygons import Polygons
from foamcgm.numerics.arrays import Array, Index, Mask, mask_of, renumber

SMALLEST_VOLUME_RATIO = 0.1


class QualityGate:
    """Measures as checkMesh does, but only where points move.

    The default limits are checkMesh's (70 degrees, skewness 4), or a margin above the unmorphed
    mesh where that is already near or past them.
    """

    def __init__(
        self,
        points: Array,
        cells: Cells,
        moved: Index,
        non_orthogonality: float | None = None,
        skewness: float | None = None,
        crossing: Callable[[Array], str | None] = lambda points: None,
    ) -> None:
        """`crossing` says what the walls cross, which the cells on either side may not show."""
        self._crossing = crossing
        self._cells, self._points, self._faces, self._touched = _surroundings(
            cells, mask_of(moved, len(points))
        )
        self._sound, self._volumes, angle, skew = self._measure(points)
        self.reference = MeshQuality(0, angle, skew, 1.0, None)
        self.most_angle = non_orthogonality or max(70.0, min(angle + 10, (angle + 90) / 2), angle)
        self.most_skewness = skewness or max(4.0, 1.5 * skew)

    def judge(self, points: Array) -> MeshQuality:
        """From all the mesh's morphed points (points, 3)."""
        sound, volumes, angle, skew = self._measure(points)
        valid = self._volumes > 0
        ratios = volumes[valid] / self._volumes[valid]
        inverted = int(np.sum(self._sound & ~sound) + np.sum(ratios <= 0))
        ratio = float(ratios.min(initial=1))
        fault = None
        if crossed := self._crossing(points):
            fault = crossed
        elif inverted:
            fault = f"{inverted} faces or cells are turned inside out"
        elif not angle <= self.most_angle + 1e-6:
            fault = f"non-orthogonality reaches {angle:.1f} degrees (limit {self.most_angle:.1f})"
        elif skew > self.most_skewness:
            fault = f"skewness reaches {skew:.2f} (limit {self.most_skewness:.2f})"
        elif ratio < SMALLEST_VOLUME_RATIO:
            fault = f"a cell shrinks to {ratio:.1%} of its volume"
        return MeshQuality(inverted, angle, skew, ratio, fault)

    def _measure(self, all_points: Array) -> tuple[Mask, Array, float, float]:
        cells, inner = self._cells, len(self._cells.neighbour)
        points = np.ascontiguousarray(all_points.take(self._points, axis=0).T)
        geometry = cell_geometry(cells, points)
        areas = geometry.face_areas
        normals = areas / (np.sqrt(dot(areas, areas)) + TINY)
        owners = geometry.centres.take(cells.owner, axis=1)
        to_face = geometry.face_centres - owners
        depth = dot(normals, to_face)
        # A boundary face is judged as if its owner's mirror image lay behind it.
        across = 2 * depth * normals
        across[:, :inner] = geometry.centres.take(cells.neighbour, axis=1) - owners[:, :inner]
        span, length = dot(normals, across), np.sqrt(dot(across, across))
        sound = (depth > 0) & (span > depth)
        cosine = (span / (length + TINY))[:inner][self._faces[:inner]].min(initial=1)
        offset = to_face - across * (depth / np.where(span == 0, 1, span))
        skew = _skewness(cells, points, geometry, offset, length)[self._faces].max(initial=0)
        angle = float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))
        return sound[self._faces], geometry.volumes[self._touched], angle, float(skew)


def _skewness(
    cells: Cells, points: Array, geometry: CellGeometry, offset: Array, length: Array
) -> Array:
    """How far the line between cell centres misses each face's centre, over the face's extent."""
    miss = np.sqrt(dot(offset, offset))
    direction = offset / (miss + TINY)
    middle = dot(direction, geometry.face_centres)
    extent = 0.2 * length + TINY
    for faces, vertices in cells.face_blocks:
        along = np.einsum("ivf,if->vf", points.take(vertices, axis=1), direction.take(faces, 1))
        extent[faces] = np.maximum(extent[faces], np.abs(along - middle[faces]).max(axis=0))
    return miss / extent


def _surroundings(cells: Cells, moved: Mask) -> tuple[Cells, Index, Mask, Mask]:
    """The cells with a moved point and their neighbours, as a mesh of its own.

    Also returns its points, and which of its faces and cells a morph can change.
    """
    inner = len(cells.neighbour)

    def cells_at(faces: Mask) -> Mask:
        sides = np.concatenate([cells.owner[faces], cells.neighbour[faces[:inner]]])
        return mask_of(sides, cells.count)

    def faces_of(cell_mask: Mask) -> Mask:
        faces = cell_mask[cells.owner]
        faces[:inner] |= cell_mask[cells.neighbour]
        return faces

    touched = cells_at(cells.faces.touching(moved))
    changing = faces_of(touched)
    kept = np.flatnonzero(faces_of(cells_at(changing)))
    polygons = cells.faces.take(kept)
    points, vertices = renumber(polygons.vertices, len(moved))
    sides = np.concatenate([cells.owner[kept], cells.neighbour[kept[kept < inner]]])
    used, sides = renumber(sides, cells.count)
    part = Cells(Polygons(polygons.offsets, vertices), sides[: len(kept)], sides[len(kept) :])
    return part, points, changing[kept], touched[used]
