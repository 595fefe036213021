"""Reads fields straight from processor folders, plain or collated, in the whole mesh's order."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError, shown
from foamcgm.foam.dictionary import NUMBER
from foamcgm.foam.fields import Condition, Field, Values, field_in, internal_size
from foamcgm.foam.files import DataFile, open_data
from foamcgm.foam.layout import MESH, existing, has_mesh
from foamcgm.foam.mesh import (
    MESH_FILES,
    Mesh,
    Patch,
    assemble_mesh,
    labels_in,
    points_in,
    read_mesh,
    same_points,
)
from foamcgm.numerics.arrays import Array, Index


@dataclass(frozen=True)
class _Piece:
    """One processor's mesh, and the whole mesh's index of each of its cells, faces and points."""

    mesh: Mesh
    cells: Index
    faces: Index
    flipped: Array  # -1 where the face points the other way than in the whole mesh
    points: Index


def processor_folders(case: Path) -> list[Path]:
    """processor0, processor1, ... or the one collated processorsN; none for a serial case."""
    found = [p for p in case.glob("processor*") if re.fullmatch(r"processors?\d+", p.name)]
    collated = [p for p in found if p.name.startswith("processors")]
    return collated[:1] or sorted(found, key=lambda p: int(p.name.removeprefix("processor")))


class Decomposition:
    def __init__(self, case: Path, mesh: Mesh) -> None:
        self.case, self.mesh, self.folders = case, mesh, processor_folders(case)

    def field(self, time: str, name: str) -> Field:
        files = _open_parts(self.folders, f"{time}/{name}")
        fields = [
            field_in(file, piece.mesh) for file, piece in zip(files, self._pieces, strict=True)
        ]
        first = fields[0]
        internal = np.empty((internal_size(self.mesh, first.location), first.internal.shape[1]))
        for piece, field in zip(self._pieces, fields, strict=True):
            if first.location == "surface":
                self._scatter_faces(internal, piece, field)
            else:
                internal[piece.cells if first.location == "vol" else piece.points] = field.internal
        conditions = {patch.name: self._condition(patch, fields) for patch in self.mesh.patches}
        return replace(first, internal=internal, conditions=conditions)

    def points(self, folder: str) -> Array:
        points = np.empty_like(self.mesh.points)
        for piece, file in zip(
            self._pieces, _open_parts(self.folders, f"{folder}/polyMesh/points"), strict=True
        ):
            points[piece.points] = points_in(file)
        return points

    @cached_property
    def _pieces(self) -> list[_Piece]:
        maps = ("cellProcAddressing", "faceProcAddressing", "pointProcAddressing")
        files = {name: _open_parts(self.folders, f"{MESH}/{name}") for name in maps}
        pieces = []
        for rank, mesh in enumerate(_meshes(self.folders)):
            cells, signed, points = (labels_in(files[name][rank]) for name in maps)
            pieces.append(_Piece(mesh, cells, np.abs(signed) - 1, np.sign(signed) * 1.0, points))
        covered = np.sort(np.concatenate([piece.cells for piece in pieces]))
        if not np.array_equal(covered, np.arange(self.mesh.cells.count)) or not all(
            map(self._belongs, pieces)
        ):
            raise FoamcgmError(
                f"{shown(self.case)}: the processor folders are incomplete, renumbered, or from "
                "another mesh. Run reconstructPar, or decompose again."
            )
        return pieces

    def _belongs(self, piece: _Piece) -> bool:
        whole, owner = self.mesh.cells, piece.mesh.cells.owner
        if len(piece.faces) != len(owner) or not 0 <= piece.faces.max() < len(whole.owner):
            return False
        same_way = piece.flipped > 0
        return np.array_equal(whole.owner[piece.faces[same_way]], piece.cells[owner[same_way]])

    def _scatter_faces(self, internal: Array, piece: _Piece, field: Field) -> None:
        """Faces between processors are internal to the whole mesh."""
        oriented = field.preamble.get(
            "oriented", "oriented" if field.value_kind == "scalar" else ""
        )
        sign = piece.flipped if oriented in ("oriented", "1") else np.ones(len(piece.faces))
        parts: list[tuple[Index, Array]] = [(np.arange(len(field.internal)), field.internal)]
        for patch in piece.mesh.patches:
            value = field.conditions[patch.name].get("value")
            if patch.kind == "processor" and isinstance(value, Values):
                parts.append((patch.faces, value.array))
        for faces, values in parts:
            internal[piece.faces[faces]] = values * sign[faces, None]

    def _condition(self, patch: Patch, fields: list[Field]) -> Condition:
        shares = []
        for piece, field in zip(self._pieces, fields, strict=True):
            for local in piece.mesh.patches:
                # The faces of a cyclic that processors share lie in procBoundary...throughNAME.
                if local.size and patch.name in (local.name, local.name.partition("through")[2]):
                    rows = piece.faces[local.faces] - patch.start
                    shares.append((local.name, rows, field.conditions[local.name]))
        own = [condition for name, _, condition in shares if name == patch.name]
        merged = dict(own[0] if own else fields[0].conditions[patch.name])
        if fields[0].location == "point":
            return merged | ({"value": "uniform 0"} if "value" in merged else {})
        for key in merged:
            parts = [(rows, condition[key]) for _, rows, condition in shares if key in condition]
            merged[key] = _joined(parts, patch.size) if parts else merged[key]
        return merged


def _joined(parts: list[tuple[Index, str | Values]], size: int) -> str | Values:
    """An entry for the whole patch, from the processors' own, of which some may be uniform."""
    first = parts[0][1]
    texts = {value for _, value in parts if isinstance(value, str)}
    if isinstance(first, str) and (
        not first.startswith("uniform") or all(value == first for _, value in parts)
    ):
        return first
    uniform = {text: np.array([NUMBER.findall(text)], dtype=float) for text in texts}
    arrays = [uniform[value] if isinstance(value, str) else value.array for _, value in parts]
    whole = np.zeros((size, arrays[0].shape[1]))
    for (rows, _), array in zip(parts, arrays, strict=True):
        whole[rows] = array
    guessed = {1: "scalar", 3: "vector", 6: "symmTensor", 9: "tensor"}[whole.shape[1]]
    return Values(first.kind if isinstance(first, Values) else guessed, whole)


def is_meshed_in_parts(case: Path) -> bool:
    """Whether the processors hold the case's mesh, and the whole one is at most a stage of it."""
    folders = processor_folders(case)
    if not folders or not all(map(has_mesh, folders)):
        return False
    if not has_mesh(case):
        return True
    whole, parts = read_mesh(case / MESH), _meshes(folders)
    patches = {
        p.name for part in parts for p in part.patches if p.size and "processor" not in p.kind
    }
    if patches - {patch.name for patch in whole.patches if patch.size}:
        return True
    if sum(part.cells.count for part in parts) != whole.cells.count:
        # Meshing in parallel leaves no map back to a whole mesh. An old decomposition has one.
        return not _is_mapped(folders, parts)
    points = np.concatenate([part.points for part in parts])
    box, own_box = (np.array([p.min(axis=0), p.max(axis=0)]) for p in (points, whole.points))
    if same_points(box, own_box) and _zones(folders[0]) <= _zones(case):
        return False
    return _changed_at(folders[0]) > _changed_at(case)


def _zones(root: Path) -> set[bytes]:
    files = filter(None, (existing(root / MESH / f"{kind}Zones") for kind in ("cell", "face")))
    named = rb"([\w.-]+)\s*\{\s*type\s+\w+Zone;"
    return {name for path in files for name in re.findall(named, open_data(path).body)}


def _changed_at(root: Path) -> int:
    return max(path.stat().st_mtime_ns for path in (root / MESH).iterdir())


def _is_mapped(folders: list[Path], parts: list[Mesh]) -> bool:
    if not existing(folders[0] / MESH / "cellProcAddressing"):
        return False
    maps = _open_parts(folders, f"{MESH}/cellProcAddressing")
    return [len(labels_in(file)) for file in maps] == [part.cells.count for part in parts]


def _meshes(folders: list[Path]) -> list[Mesh]:
    files = [_open_parts(folders, f"{MESH}/{name}") for name in MESH_FILES]
    return [
        assemble_mesh(dict(zip(MESH_FILES, part, strict=True))) for part in zip(*files, strict=True)
    ]


def _open_parts(folders: list[Path], relative: str) -> list[DataFile]:
    files = [open_data(folder / relative) for folder in folders]
    collated = re.fullmatch(r"processors(\d+)", folders[0].name)
    return files[0].blocks(int(collated[1])) if collated else files
