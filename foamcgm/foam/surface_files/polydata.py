"""VTK polydata, in which ParaView and OpenFOAM write surfaces, and which meshio does not read."""

import re

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.geometry.polygons import Polygons
from foamcgm.geometry.surface import Surface
from foamcgm.numerics.arrays import Array

TYPES = {b"float": ">f4", b"double": ">f8", b"vtktypeint64": ">i8", b"long": ">i8"}
POLYGON = 7


def read_legacy(data: bytes) -> Surface:
    """ASCII or binary, with faces as counted lists (before version 5) or as offsets."""
    binary = bool(re.search(rb"(?mi)^BINARY\s*$", data[:1000]))

    def numbers(header: re.Match[bytes], count: int, kind: bytes) -> Array:
        if binary:
            return np.frombuffer(data, TYPES.get(kind.lower(), ">i4"), count, header.end())
        return np.array(data[header.end() :].split(maxsplit=count)[:count], float).reshape(count)

    def section(pattern: bytes) -> re.Match[bytes] | None:
        return re.search(pattern.replace(b" ", rb"[ \t]+") + rb"[ \t\r]*\n", data)

    points, faces = section(rb"POINTS (\d+) (\w+)"), section(rb"POLYGONS (\d+) (\d+)")
    starts, joined = section(rb"OFFSETS (\w+)"), section(rb"CONNECTIVITY (\w+)")
    if not (points and faces) or section(rb"(?:VERTICES|LINES|TRIANGLE_STRIPS) [1-9]\d* [1-9]\d*"):
        raise FoamcgmError("it must hold POINTS and POLYGONS, and no lines or strips.")
    try:
        positions = numbers(points, 3 * int(points[1]), points[2]).reshape(-1, 3).astype(float)
        if starts and joined:
            offsets = numbers(starts, int(faces[1]), starts[1]).astype(int)
            vertices = numbers(joined, int(faces[2]), joined[1]).astype(int)
        else:
            lists, heads = numbers(faces, int(faces[2]), b"int").astype(int), [0]
            for _ in range(int(faces[1])):
                heads.append(heads[-1] + lists[heads[-1]] + 1)
            offsets, vertices = heads - np.arange(len(heads)), np.delete(lists, heads[:-1])
        whole = offsets[0] == 0 and offsets[-1] == len(vertices) and np.diff(offsets).min() >= 3
    except ValueError, IndexError:
        whole = False
    if not whole:
        raise FoamcgmError("its points or polygons are cut short, or are not all numbers.")
    return Surface(positions, Polygons(offsets, vertices))


def as_unstructured(data: bytes) -> bytes:
    """A .vtp file's polygons as the cells of a .vtu file."""
    head, mark, appended = data.partition(b"<AppendedData")
    counts = re.findall(rb"""NumberOfPolys=["'](\d+)""", head)
    if len(counts) != 1:
        raise FoamcgmError("it must hold one piece of polydata, with polygons.")
    unused = rb"(?s)<(Verts|Lines|Strips|PointData|CellData|FieldData)\b(?:[^>]*/>|.*?</\1>)"
    kinds = f"{POLYGON} ".encode() * int(counts[0])
    # meshio ignores them here, and needs them all to find its way through raw data.
    kinds += b"".join(found[0] for found in re.finditer(unused, head))
    types = b'<DataArray type="UInt8" Name="types" format="ascii">%s</DataArray>' % kinds
    head = re.sub(unused, b"", head).replace(b"PolyData", b"UnstructuredGrid")
    head = head.replace(b"NumberOfPolys", b"NumberOfCells").replace(b"<Polys>", b"<Cells>")
    return head.replace(b"</Polys>", types + b"</Cells>") + mark + appended
