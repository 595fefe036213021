"""A surface file with other positions for its points, and all else in it as it was."""

import io
import re
from collections.abc import Iterator

import meshio
import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.foam.surface_files.polydata import TYPES
from foamcgm.geometry.surface import Surface, area_vectors
from foamcgm.numerics.arrays import Array, Mask, unit_vectors

FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
THREE = rb"(\S+\s+\S+\s+\S+)"


def facets_in(data: bytes) -> np.ndarray | None:
    """Of a binary STL. Its size tells it, as its header may well start with "solid"."""
    count = int.from_bytes(data[80:84], "little")
    is_binary = count and 0 <= len(data) - 84 - count * FACET.itemsize < FACET.itemsize
    return np.frombuffer(data, FACET, count, 84) if is_binary else None


def with_points(data: bytes, suffix: str, surface: Surface, points: Array) -> bytes:
    """`surface` is what `data` holds. Numbers that do not change keep their text."""
    moved = np.any(points != surface.points, axis=1)
    if suffix == ".stl":
        return _stl(data, points[surface.triangles], moved[surface.triangles])
    if suffix == ".obj":
        if re.search(rb"(?m)^\s*vn\s", data):  # they would be those of the old shape
            data = re.sub(rb"(?m)^[ \t]*vn\s.*\n?", b"", data)
            data = re.sub(
                rb"(?m)^\s*f\s.*", lambda f: re.sub(rb"(/[-\d]+)?/+[-\d]+", rb"\1", f[0]), data
            )
        return _replaced(data, rb"(?m)^([ \t]*v[ \t]+)" + THREE, points, moved)
    if suffix == ".vtk":
        return _legacy(data, points)
    if suffix == ".ply":
        mesh, written = meshio.read(io.BytesIO(data), "ply"), io.BytesIO()
        mesh.points = points
        meshio.ply.write(written, mesh, binary=b"format ascii" not in data[:100])
        return written.getvalue()
    array = b'<DataArray type="Float64" NumberOfComponents="3" format="ascii">\n%s</DataArray>'
    inner = b"<Points>" + array % b"".join(line + b"\n" for line in _lines(points)) + b"</Points>"
    data, count = re.subn(rb"(?s)<Points>.*?</Points>", lambda _: inner, data)
    if count != 1:
        raise FoamcgmError("it must hold one piece.")
    return data


def _stl(data: bytes, corners: Array, moved: Mask) -> bytes:
    normals, changed = unit_vectors(area_vectors(corners)), np.asarray(moved.any(axis=1))
    if (facets := facets_in(data)) is not None:
        facets = facets.copy()
        facets["corners"], facets["normal"][changed] = corners, normals[changed]
        return data[:84] + facets.tobytes() + data[84 + facets.nbytes :]
    start = rb"(?im)(?:^|(?<=\r))(?![ \t]*(?:end)?solid)([^\r\n]*?\b%s\s+)"
    data = _replaced(data, start % b"vertex" + THREE, corners.reshape(-1, 3), moved.ravel())
    return _replaced(data, start % rb"facet\s+normal" + THREE, normals.round(8), changed)


def _legacy(data: bytes, points: Array) -> bytes:
    header = re.search(rb"POINTS[ \t]+\d+[ \t]+(\w+)[ \t\r]*\n", data)
    assert header is not None
    if re.search(rb"(?mi)^BINARY\s*$", data[:1000]):
        numbers = points.astype(TYPES[header[1].lower()]).tobytes()
        return data[: header.end()] + numbers + data[header.end() + len(numbers) :]
    rest = data[header.end() :].split(maxsplit=points.size)[-1]
    return data[: header.end()] + b"\n".join([*_lines(points), rest])


def _replaced(data: bytes, pattern: bytes, rows: Array, changed: Mask) -> bytes:
    """Each match is what comes before three numbers, and those numbers."""
    lines, is_changed = _lines(rows[changed]), iter(changed.tolist())
    return re.sub(pattern, lambda old: old[1] + next(lines) if next(is_changed) else old[0], data)


def _lines(rows: Array) -> Iterator[bytes]:
    return (f"{x!r} {y!r} {z!r}".encode() for x, y, z in rows.tolist())
