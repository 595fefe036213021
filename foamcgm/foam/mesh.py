"""Reads a polyMesh folder, and writes its points."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError, NotFinite, blaming, shown
from foamcgm.foam.expansion import parse_dictionary
from foamcgm.foam.files import DataFile, open_data, write_data
from foamcgm.foam.lists import OPENING, binary_list
from foamcgm.geometry.cells import Cells
from foamcgm.geometry.polygons import Polygons
from foamcgm.numerics.arrays import Array, Index

MESH_FILES = ("points", "faces", "owner", "neighbour", "boundary")


@dataclass(frozen=True)
class Patch:
    name: str
    kind: str
    start: int
    size: int
    groups: tuple[str, ...] = ()

    @property
    def faces(self) -> Index:
        return np.arange(self.start, self.start + self.size)


@dataclass(frozen=True)
class Mesh:
    points: Array  # (points, 3)
    cells: Cells
    patches: tuple[Patch, ...]

    @cached_property
    def valued_patches(self) -> tuple[Patch, ...]:
        """The patches on which fields have values."""
        return tuple(patch for patch in self.patches if patch.kind != "empty")

    def polygons(self, *patches: Patch) -> Polygons:
        faces = [np.empty(0, dtype=int), *(patch.faces for patch in patches)]
        return self.cells.faces.take(np.concatenate(faces))

    def patch_points(self, patch: Patch) -> Index:
        """In OpenFOAM's order, which is that of first appearance."""
        vertices = self.polygons(patch).vertices
        return vertices[np.sort(np.unique(vertices, return_index=True)[1])]

    @cached_property
    def topology(self) -> str:
        """A digest that two meshes share if their cells and faces are numbered alike."""
        digest = hashlib.sha256(repr([(p.name, p.start, p.size) for p in self.patches]).encode())
        for labels in (self.cells.faces.vertices, self.cells.owner, self.cells.neighbour):
            digest.update(labels.astype("<i4").data)
        return digest.hexdigest()[:16]


def read_mesh(folder: Path) -> Mesh:
    return assemble_mesh({name: open_data(folder / name) for name in MESH_FILES})


def assemble_mesh(files: dict[str, DataFile]) -> Mesh:
    points = points_in(files["points"])
    with blaming(shown(files["faces"].path)):
        faces = files["faces"].lists().read_faces(files["faces"].kind == "faceCompactList")
    owner, neighbour = labels_in(files["owner"]), labels_in(files["neighbour"])
    if len(neighbour) == len(owner):  # old meshes give each boundary face the neighbour -1
        neighbour = neighbour[neighbour >= 0]
    patches = patches_in(files["boundary"])
    ends = np.cumsum([len(neighbour), *(patch.size for patch in patches)])
    if not (
        0 < len(faces) == len(owner) == ends[-1]
        and np.array_equal([patch.start for patch in patches], ends[:-1])
        and (faces.offsets[0], faces.offsets[-1]) == (0, len(faces.vertices))
        and faces.sizes.min() >= 3
        and 0 <= faces.vertices.min() <= faces.vertices.max() < len(points)
        and all(0 <= c.min(initial=0) <= c.max(initial=0) < len(faces) for c in (owner, neighbour))
    ):
        raise FoamcgmError(
            f"{shown(files['faces'].path.parent)}: points, faces, owner, neighbour and boundary do "
            "not belong to one mesh. Make the mesh again."
        )
    faces = Polygons(np.array(faces.offsets), np.array(faces.vertices))
    return Mesh(points, Cells(faces, owner, neighbour), patches)


def points_in(file: DataFile) -> Array:
    with blaming(shown(file.path)):
        points = np.array(file.lists().read("vector"))
        if not np.isfinite(points).all():
            raise NotFinite("a point is not finite.")
    return points


def labels_in(file: DataFile) -> Index:
    with blaming(shown(file.path)):
        return file.lists().read("label")[:, 0].astype(np.intp)


def patches_in(file: DataFile) -> tuple[Patch, ...]:
    opening = OPENING.match(file.body)
    assert opening is not None
    text = bytes(file.body[opening.end() :]).decode("utf-8", "surrogateescape")
    text = re.sub(r"//[^\n]*", "", text).rpartition(")")[0]
    entries = parse_dictionary(text, file.path)
    patches = []
    for name in entries:
        entry = entries.section(name)
        if not (entry and entry.text("startFace").isdecimal() and entry.text("nFaces").isdecimal()):
            raise FoamcgmError(f"{shown(file.path)}: patch '{name}' lacks nFaces or startFace.")
        kind, groups = entry.text("type"), entry.text("inGroups").partition("(")[2].rstrip(")")
        start, size = int(entry.text("startFace")), int(entry.text("nFaces"))
        patches.append(Patch(name, kind, start, size, (*groups.split(), kind)))
    return tuple(patches)


def write_points(folder: Path, points: Array) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_data(folder / "points", "vectorField", binary_list(points))


def same_points(points: Array, reference: Array) -> bool:
    """To what an ASCII file with six digits keeps."""
    return points.shape == reference.shape and bool(
        np.all(np.abs(points - reference) <= 1e-5 * np.abs(reference) + 1e-9 * np.ptp(reference))
    )


def same_mesh(mesh: Mesh, other: Mesh) -> bool:
    """Whether designs of one are designs of the other. Zones and groups do not matter to that."""
    kinds, others = ([p.kind.replace("wall", "patch") for p in m.patches] for m in (mesh, other))
    return (mesh.topology, kinds) == (other.topology, others) and same_points(
        mesh.points, other.points
    )
