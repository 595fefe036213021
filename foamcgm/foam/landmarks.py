"""Landmarks: surfaces inside the mesh that mean something to the case, and so keep their place."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from foamcgm.errors import blaming, shown
from foamcgm.foam.boundary import PARALLEL, face_geometry_of, planes_of, snapped
from foamcgm.foam.files import open_data
from foamcgm.foam.layout import existing
from foamcgm.foam.lists import ListFormat, ListReader
from foamcgm.foam.mesh import Mesh, Patch
from foamcgm.geometry.restraints import Plane, Restraints
from foamcgm.numerics.arrays import Array, Index, Mask, mask_of

ZONE, SET, SELECTION, FIELD = "zone", "set", "selection", "field"
ROTATING = "rotating wall"
LABELS = re.compile(rb"\b(?:cell|face)Labels\s+(?:List<label>)?")
ZONE_NAME = re.compile(rb'([^\s{}();"]+)"?\s*\{')
LEVEL_FACES = 0.75  # a field that is equal on both sides of so many has plateaus
MOST_LEVELS = 16  # with more, only a large step is an interface
LARGE_STEP = 0.3  # of the field's range
MOSTLY_FLAT = 0.8  # of an interface's area


@dataclass(frozen=True)
class Landmark:
    kind: str
    name: str
    faces: Index  # internal ones, but for a rotating wall
    # What is chosen by position is chosen by cells' centres, so these cells are held too.
    cells: Index = field(default_factory=lambda: np.empty(0, dtype=int))

    def __str__(self) -> str:
        return surface_label(self.name) if self.kind == FIELD else f"{self.kind} {self.name}"


def surface_label(field_name: str) -> str:
    return f"the surface of {field_name}"


def around(mesh: Mesh, levels: Array | Mask | Index) -> Index:
    """The internal faces with another value on either side."""
    cells = mesh.cells
    return np.flatnonzero(levels[cells.owner[: len(cells.neighbour)]] != levels[cells.neighbour])


def beside(mesh: Mesh, faces: Index) -> Index:
    return np.union1d(mesh.cells.owner[faces], mesh.cells.neighbour[faces])


@dataclass(frozen=True)
class Labels:
    """A zone or a set."""

    name: str
    of: str  # cell, face or point
    labels: Index

    def landmark(self, kind: str, mesh: Mesh) -> Landmark:
        if self.of != "cell":
            faces = self.labels[(self.labels < len(mesh.cells.neighbour)) & (self.of == "face")]
            cells = beside(mesh, faces)
        else:
            cells = self.labels[self.labels < mesh.cells.count]
            faces = around(mesh, mask_of(cells, mesh.cells.count))
            cells = np.union1d(cells, beside(mesh, faces))
        return Landmark(kind, self.name, faces, cells if kind == SELECTION else cells[:0])


def zones_in(folder: Path) -> Iterator[Labels]:
    for kind in ("cell", "face"):
        if not existing(folder / f"{kind}Zones"):
            continue
        file = open_data(folder / f"{kind}Zones")
        reader = file.lists()
        while found := LABELS.search(file.body, reader.at):
            name = ZONE_NAME.findall(bytes(file.body[reader.at : found.start()]))[-1]
            reader.at = found.end()
            with blaming(shown(file.path)):
                labels = reader.read("label")[:, 0]
            yield Labels(name.decode(errors="replace"), kind, labels)


def set_in(path: Path, name: str) -> Labels:
    file = open_data(path)
    with blaming(shown(path)):  # a set is text, whatever its header says
        labels = ListReader(file.body, 0, ListFormat()).read("label")[:, 0]
    return Labels(name, file.kind.removesuffix("Set"), labels)


def plateaus(mesh: Mesh, values: Array) -> Index | None:
    """For a field (cells, components) that is constant in parts: a number for each cell's part."""
    if values.shape[1] > 1:  # any mixture that tells the vectors apart
        values = values @ np.sqrt(np.arange(2, values.shape[1] + 2))[:, None]
    levels, numbers = np.unique(values[:, 0], return_inverse=True)
    if len(levels) < 2 or len(around(mesh, numbers)) > (1 - LEVEL_FACES) * len(
        mesh.cells.neighbour
    ):
        return None
    if len(levels) <= MOST_LEVELS:
        return numbers
    halves = (values[:, 0] > (levels[0] + levels[-1]) / 2).astype(int)
    faces = around(mesh, halves)
    steps = np.abs(values[mesh.cells.owner[faces], 0] - values[mesh.cells.neighbour[faces], 0])
    return halves if np.median(steps) > LARGE_STEP * np.ptp(levels) else None


def has_strayed(surface: Landmark, mesh: Mesh, values: Array) -> bool:
    """Whether a field (cells, components) has a step outside the cells that are held for it."""
    levels = plateaus(mesh, values)
    if levels is None:
        return False
    return not np.isin(beside(mesh, around(mesh, levels)), surface.cells).all()


def holding(
    mesh: Mesh, restraints: Restraints, shaped: Sequence[Patch], landmarks: Sequence[Landmark]
) -> tuple[Restraints, dict[str, Index]]:
    """The restraints with the landmarks held, and the points that each holds.

    One that meets a shaped patch slides in itself if it is flat, and else pins the patch there.
    A field's surface pins nothing: where it cannot be held, the field is carried back instead.
    A selection pins all of the patch that it touches, which would take cells out of it.
    """
    on_wall = mask_of(mesh.polygons(*shaped).vertices, len(mesh.points))
    on_wall[restraints.fixed] = False
    fixed = [restraints.fixed]
    held: dict[str, Index] = {}
    is_wedge = restraints.slice is not None and restraints.slice.radial is not None
    for landmark in landmarks:
        points = np.unique(mesh.cells.faces.take(landmark.faces).vertices)
        if landmark.kind == ROTATING and (is_wedge or not on_wall[points].any()):
            continue  # it stays round as it is
        guard = _points_of(mesh, landmark.cells)
        may_slide = landmark.kind not in (SELECTION, ROTATING)
        guard = guard[~on_wall[guard]] if may_slide else guard
        sheets = (
            _sheets(mesh, landmark, restraints) if may_slide and on_wall[points].any() else None
        )
        if sheets:
            sheets = [replace(s, members=np.union1d(s.members, guard)) for s in sheets]
            restraints = replace(restraints, sheets=(*restraints.sheets, *sheets))
            fixed.append(_free_rim(mesh, landmark.faces) if landmark.kind != FIELD else points[:0])
        elif landmark.kind != FIELD or not on_wall[points].any():
            fixed += [points, guard]
        else:
            continue
        held[str(landmark)] = np.union1d(points, held.get(str(landmark), points))
    return replace(restraints, fixed=np.unique(np.concatenate(fixed))), held


def sealed_off(mesh: Mesh, fixed: Index, driven: Index) -> Index:
    """The points that fixed faces part from all driven ones, such as those inside a held zone."""
    cells, inner = mesh.cells, len(mesh.cells.neighbour)
    is_open = cells.faces.touching(~mask_of(fixed, len(mesh.points)))[:inner]
    links = np.ones(is_open.sum()), (cells.owner[:inner][is_open], cells.neighbour[is_open])
    parts = connected_components(sparse.coo_array(links, shape=(cells.count,) * 2), directed=False)[
        1
    ]
    reached = parts[cells.owner[cells.faces.touching(mask_of(driven, len(mesh.points)))]]
    free = _points_of(mesh, np.flatnonzero(np.isin(parts, reached)))
    return np.flatnonzero(~mask_of(free, len(mesh.points)))


def _points_of(mesh: Mesh, cells: Index) -> Index:
    chosen = mask_of(cells, mesh.cells.count)
    faces = chosen[mesh.cells.owner]
    faces[: len(mesh.cells.neighbour)] |= chosen[mesh.cells.neighbour]
    return np.unique(mesh.cells.faces.take(np.flatnonzero(faces)).vertices)


def _sheets(mesh: Mesh, landmark: Landmark, restraints: Restraints) -> list[Plane] | None:
    """One for each direction. None if sliding in one plane would take a point out of another."""
    polygons = mesh.cells.faces.take(landmark.faces)
    planes = planes_of(mesh.points, polygons)
    if planes is None and landmark.kind == FIELD:  # snapping has bent the faces at the wall
        areas = face_geometry_of(polygons, mesh.points)[1]
        sizes = np.linalg.norm(areas, axis=1)
        mean = np.sign(areas @ areas[sizes.argmax()]) @ areas
        normal = snapped(np.where(np.abs(mean) < 0.02 * np.abs(mean).max(), 0, mean))
        if sizes[np.abs(areas @ normal) > 0.99 * sizes].sum() > MOSTLY_FLAT * sizes.sum():
            planes = [Plane(np.zeros(3), normal, np.unique(polygons.vertices))]
    known = [plane.normal for plane in (*restraints.mirrors, *restraints.sheets)]
    known += [restraints.slice.normal] if restraints.slice else []
    members: dict[tuple[float, ...], list[Index]] = {}
    for plane in planes or ():
        cosines = [abs(plane.normal @ normal) for normal in known]
        if any(1e-6 < cosine < PARALLEL for cosine in cosines):
            return None
        alike = (n for n, cosine in zip(known, cosines, strict=True) if cosine >= PARALLEL)
        known.append(next(alike, plane.normal))
        members.setdefault(tuple(known[-1]), []).append(plane.members)
    return [
        Plane(np.zeros(3), np.array(normal), np.unique(np.concatenate(parts)))
        for normal, parts in members.items()
    ]


def _free_rim(mesh: Mesh, faces: Index) -> Index:
    """Where the faces end inside the fluid, as those of a fan's disc do."""
    edges, uses = np.unique(
        np.sort(mesh.cells.faces.take(faces).edges()), axis=0, return_counts=True
    )
    count = len(mesh.points)
    on_boundary = np.sort(mesh.polygons(*mesh.patches).edges()).astype(np.int64) @ [count, 1]
    rim = edges[uses == 1].astype(np.int64)
    return np.unique(rim[~np.isin(rim @ [count, 1], on_boundary)])
