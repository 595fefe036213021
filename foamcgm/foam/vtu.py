"""Writes VTK's XML unstructured grids, with raw appended data, in OpenFOAM's cell order."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from xml.sax.saxutils import quoteattr

import numpy as np
from numpy.typing import NDArray

from foamcgm.geometry.cells import Cells
from foamcgm.geometry.polygons import Polygons
from foamcgm.numerics.arrays import Array, Index, Mask, offsets_of, ranges, renumber

POLYGON, HEXAHEDRON, POLYHEDRON = 7, 12, 42
SYMMETRIC_ORDER = [0, 3, 5, 1, 4, 2]  # VTK has the diagonal first
TYPE_NAMES = {"f": "Float", "i": "Int", "u": "UInt"}


@dataclass(frozen=True)
class Grid:
    """The connectivity, which is worked out once and serves every morph and time."""

    points: Index | slice  # which of the mesh's points it uses
    arrays: dict[str, NDArray[Any]]

    @classmethod
    def of_polygons(cls, polygons: Polygons, point_count: int) -> Self:
        points, vertices = renumber(polygons.vertices, point_count)
        types = np.full(len(polygons), POLYGON, dtype=np.uint8)
        arrays = {"connectivity": vertices, "offsets": polygons.offsets[1:], "types": types}
        return cls(points, _narrowed(arrays))

    @classmethod
    def of_cells(cls, cells: Cells) -> Self:
        faces, first_face = _outward_faces(cells)
        face_counts = np.diff(first_face)
        is_hex = (face_counts == 6) & np.logical_and.reduceat(faces.sizes == 4, first_face[:-1])
        corners, regular = _hexahedra(faces, first_face[:-1][is_hex])
        is_hex[is_hex] = regular
        others = np.flatnonzero(~is_hex)
        shells = faces.take(ranges(first_face[others], face_counts[others]))
        vertices, vertex_counts, stream, ends = _polyhedra(shells, face_counts[others])

        sizes = np.full(cells.count, 8)
        sizes[others] = vertex_counts
        connectivity = np.empty(sizes.sum(), dtype=np.int64)
        in_hex = np.repeat(is_hex, sizes)
        connectivity[in_hex], connectivity[~in_hex] = corners[regular].ravel(), vertices
        types = np.where(is_hex, HEXAHEDRON, POLYHEDRON).astype(np.uint8)
        arrays = {"connectivity": connectivity, "offsets": np.cumsum(sizes), "types": types}
        if len(others):
            stream_ends = np.full(cells.count, -1)
            stream_ends[others] = ends
            arrays |= {"faces": stream, "faceoffsets": stream_ends}
        return cls(slice(None), _narrowed(arrays))

    def write(
        self,
        path: Path,
        points: Array,
        on_cells: Mapping[str, Array],
        on_points: Mapping[str, Array] | None = None,
    ) -> None:
        """Points and point values are the whole mesh's; values are (count, components)."""
        used = points[self.points]
        sections = {
            "Points": {"Points": used},
            "Cells": self.arrays,
            "CellData": on_cells,
            "PointData": {name: values[self.points] for name, values in (on_points or {}).items()},
        }
        xml, offset = "", 0
        data: list[bytes | memoryview] = []
        for section, arrays in sections.items():
            xml += f"<{section}>\n"
            for name, array in arrays.items():
                width = array.shape[1] if array.ndim > 1 else 1
                array = np.ascontiguousarray(array[:, SYMMETRIC_ORDER] if width == 6 else array)
                xml += (
                    f'<DataArray type="{TYPE_NAMES[array.dtype.kind]}{8 * array.itemsize}" '
                    f'Name={quoteattr(name)} NumberOfComponents="{width}" format="appended" '
                    f'offset="{offset}"/>\n'
                )
                data += [array.nbytes.to_bytes(8, "little"), array.ravel().data]
                offset += 8 + array.nbytes
            xml += f"</{section}>\n"
        head = (
            '<?xml version="1.0"?>\n<VTKFile type="UnstructuredGrid" version="1.0" '
            'byte_order="LittleEndian" header_type="UInt64">\n<UnstructuredGrid>\n'
            f'<Piece NumberOfPoints="{len(used)}" NumberOfCells="{len(self.arrays["types"])}">\n'
            f'{xml}</Piece>\n</UnstructuredGrid>\n<AppendedData encoding="raw">\n_'
        )
        with path.open("wb") as stream:
            stream.writelines([head.encode(), *data, b"\n</AppendedData>\n</VTKFile>\n"])


def write_series(path: Path, files: Mapping[float, str]) -> None:
    """A .pvd file, which ParaView plays as an animation."""
    steps = "".join(
        f'<DataSet timestep="{time!r}" file={quoteattr(file)}/>\n' for time, file in files.items()
    )
    path.write_text(
        f'<?xml version="1.0"?>\n<VTKFile type="Collection" version="1.0">\n<Collection>\n{steps}'
        "</Collection>\n</VTKFile>\n"
    )


def _narrowed(arrays: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    return {
        name: array.astype(np.int32) if name != "types" and array.max(initial=0) < 2**31 else array
        for name, array in arrays.items()
    }


def _outward_faces(cells: Cells) -> tuple[Polygons, Index]:
    """Every cell's faces, cell after cell and facing out, and where each cell's begin."""
    sides = np.concatenate([cells.owner, cells.neighbour])
    order = np.argsort(sides, kind="stable")
    turned = order >= len(cells.owner)
    faces = order - turned * len(cells.owner)
    sizes, starts = cells.faces.sizes[faces], cells.faces.offsets[faces]
    positions = ranges(starts, sizes)
    mirror = np.repeat(np.where(turned, 2 * starts + sizes - 1, -1), sizes)
    positions = np.where(mirror < 0, positions, mirror - positions)
    polygons = Polygons(offsets_of(sizes), cells.faces.vertices[positions])
    return polygons, offsets_of(np.bincount(sides, minlength=cells.count))


def _hexahedra(faces: Polygons, first_faces: Index) -> tuple[Index, Mask]:
    """Corners (cells, 8) of cells with six quadrilaterals, and which truly are hexahedra."""
    quads = faces.vertices[faces.offsets[first_faces, None] + np.arange(24)].reshape(-1, 6, 4)
    base = quads[:, 0, ::-1]
    starts = quads[:, 1:].reshape(-1, 20)
    ends = np.roll(quads[:, 1:], -1, axis=2).reshape(-1, 20)
    rising = np.logical_and.reduce([ends != base[:, [corner]] for corner in range(4)])
    top, regular = np.empty_like(base), np.ones(len(base), dtype=bool)
    for corner in range(4):
        edge = rising & (starts == base[:, [corner]])
        regular &= np.count_nonzero(edge, axis=1) == 1
        top[:, corner] = ends[np.arange(len(base)), edge.argmax(axis=1)]
    return np.hstack([base, top]), regular


def _polyhedra(shells: Polygons, face_counts: Index) -> tuple[Index, Index, Index, Index]:
    """The cells' distinct vertices and how many each has; VTK's face stream and its cell ends."""
    first_face = offsets_of(face_counts)
    cell_of_face = np.repeat(np.arange(len(face_counts)), face_counts)
    base = int(shells.vertices.max(initial=0)) + 1
    pairs = np.sort(np.repeat(cell_of_face, shells.sizes) * base + shells.vertices)
    cell, vertices = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], base)
    with_sizes = np.insert(shells.vertices, shells.offsets[:-1], shells.sizes)
    cell_starts = shells.offsets[first_face] + first_face
    stream = np.insert(with_sizes, cell_starts[:-1], face_counts)
    ends = cell_starts[1:] + np.arange(1, len(face_counts) + 1)
    return vertices, np.bincount(cell, minlength=len(face_counts)), stream, ends
