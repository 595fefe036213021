"""Surface files: STL, OBJ, PLY and VTK, plain or gzipped."""

import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import meshio
import numpy as np

from foamcgm.errors import FoamcgmError, blaming, shown
from foamcgm.foam.files import gunzip
from foamcgm.foam.surface_files import polydata
from foamcgm.foam.surface_files.moving import facets_in
from foamcgm.foam.surface_files.vtu import read_vtu
from foamcgm.geometry.polygons import Polygons
from foamcgm.geometry.surface import Surface, area_vectors
from foamcgm.numerics.arrays import Array, Index, offsets_of

SUFFIXES = (".stl", ".obj", ".ply", ".vtk", ".vtp", ".vtu")
SOLID = re.compile(rb"^[ \t]*solid\b[ \t]*([^\r\n]*)", re.M | re.I)
VERTEX = re.compile(rb"vertex\s+(\S+\s+\S+\s+\S+)", re.I)


@dataclass(frozen=True)
class SurfaceFile:
    surface: Surface
    solids: dict[str, Index]  # the faces of each named solid of an STL


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def contents_of(path: Path) -> bytes:
    return gunzip(path) if path.suffix.lower() == ".gz" else path.read_bytes()


def read_surface(path: Path) -> SurfaceFile:
    """An STL's repeated vertices are merged, and numbered by first appearance."""
    suffix = suffix_of(path)
    if suffix not in SUFFIXES:
        raise FoamcgmError(f"{shown(path)} is not one of {', '.join(SUFFIXES)}.")
    data = contents_of(path)
    with blaming(shown(path)):
        read = _read_stl(data) if suffix == ".stl" else _read_with_meshio(data, suffix)
        points, vertices = read.surface.points, read.surface.faces.vertices
        if not len(vertices) or not 0 <= vertices.min() <= vertices.max() < len(points):
            raise FoamcgmError("it has no faces, or faces with points that it lacks.")
        if not np.isfinite(points).all():
            raise FoamcgmError("a point is not finite.")
    return read


def _read_stl(data: bytes) -> SurfaceFile:
    """meshio would drop the solids' names."""
    solids: dict[str, Index] = {}
    if (facets := facets_in(data)) is not None:
        corners = facets["corners"].reshape(-1, 3).astype(float)
    else:
        pieces = SOLID.split(data.removeprefix(b"\xef\xbb\xbf").replace(b"\r", b"\n"))
        groups = [VERTEX.findall(body) for body in pieces[2::2]]
        if not groups or any(len(g) % 3 for g in groups) or b"endsolid" not in pieces[-1].lower():
            raise FoamcgmError("it is neither a whole ASCII STL nor a whole binary one.")
        try:
            text = b" ".join(vertex for group in groups for vertex in group)
            corners = np.fromstring(text, dtype=float, sep=" ").reshape(-1, 3)
        except ValueError:
            raise FoamcgmError("a vertex is not three numbers.") from None
        ends = offsets_of(np.array([len(group) // 3 for group in groups]))
        for name, start, end in zip(pieces[1::2], ends, ends[1:], strict=False):
            key = name.decode("utf-8", "replace").strip()
            solids[key] = np.concatenate([solids.get(key, ends[:0]), np.arange(start, end)])
    rows = np.ascontiguousarray(corners + 0.0).view("V24")[:, 0]
    _, first, which = np.unique(rows, return_index=True, return_inverse=True)
    order = np.argsort(first)
    triangles = np.argsort(order)[which].reshape(-1, 3)
    return SurfaceFile(Surface(corners[first[order]], Polygons.regular(triangles)), solids)


def _read_with_meshio(data: bytes, suffix: str) -> SurfaceFile:
    if suffix == ".obj":  # meshio insists on one normal and texture coordinate for each vertex
        data = re.sub(rb"(?m)^\s*v[nt]\s.*$", b"", data)
    if suffix == ".vtk" and re.search(rb"DATASET\s+POLYDATA", data[:500]):
        return SurfaceFile(polydata.read_legacy(data), {})
    if suffix == ".vtp":
        data, suffix = polydata.as_unstructured(data), ".vtu"
    with tempfile.NamedTemporaryFile(suffix=suffix) as copy:
        Path(copy.name).write_bytes(data)
        try:
            mesh = (read_vtu if suffix == ".vtu" else getattr(meshio, suffix[1:]).read)(copy.name)
        except Exception as error:  # meshio lets every kind through
            raise FoamcgmError(f"cannot read it as {suffix[1:].upper()} ({error!r}).") from None
    blocks = [b.data for b in mesh.cells if b.type in ("triangle", "quad", "polygon") and len(b)]
    sizes = np.array([block.shape[1] for block in blocks for _ in block], dtype=int)
    vertices = np.concatenate([sizes[:0], *(block.ravel() for block in blocks)]).astype(int)
    points = np.asarray(mesh.points, dtype=float)
    if points.ndim != 2 or points.shape[1] < 3:
        raise FoamcgmError("it has no points with three coordinates.")
    return SurfaceFile(Surface(points[:, :3], Polygons(offsets_of(sizes), vertices)), {})


def as_exported(surface: Surface, solids: Mapping[str, Index]) -> Surface:
    """The triangles of its STL, in their order there. The surface's own points come first."""
    parts = [surface.triangles[np.isin(surface.triangle_faces, faces)] for faces in solids.values()]
    return Surface(surface.to_corners @ surface.points, Polygons.regular(np.vstack(parts)))


def write_surface(
    path: Path, surface: Surface, points: Array, solids: Mapping[str, Index] | None = None
) -> None:
    """STL has the triangles on which constraints hold, OBJ the surface's own polygons."""
    if path.suffix == ".obj":
        faces = np.split(surface.faces.vertices + 1, surface.faces.offsets[1:-1])
        lines = [f"v {x!r} {y!r} {z!r}\n" for x, y, z in points.tolist()]
        lines += [f"f {' '.join(map(str, face.tolist()))}\n" for face in faces]
        path.write_text("".join(lines))
        return
    corners = surface.to_corners @ points
    if not solids:
        meshio.stl.write(path, meshio.Mesh(corners, [("triangle", surface.triangles)]), binary=True)
        return
    # Only an ASCII file can name its solids, and it keeps every digit.
    vertices = [f"vertex {x!r} {y!r} {z!r}\n" for x, y, z in corners.tolist()]
    normals = area_vectors(corners[surface.triangles])
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-300)
    with path.open("w", encoding="utf-8") as stream:
        for name, faces_in in solids.items():
            in_solid = np.isin(surface.triangle_faces, faces_in)
            stream.write(f"solid {name}\n")
            stream.writelines(
                f"facet normal {x:.6g} {y:.6g} {z:.6g}\nouter loop\n"
                f"{vertices[a]}{vertices[b]}{vertices[c]}endloop\nendfacet\n"
                for (a, b, c), (x, y, z) in zip(
                    surface.triangles[in_solid].tolist(), normals[in_solid].tolist(), strict=True
                )
            )
            stream.write(f"endsolid {name}\n")
