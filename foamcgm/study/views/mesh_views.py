"""The parts of a mesh worth looking at: the body's surface, and a slice through the flow."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from foamcgm.foam.boundary import can_be_shaped, restraints_of
from foamcgm.foam.fields import Field
from foamcgm.foam.snapshot import patch_slices
from foamcgm.geometry.polygons import Polygons
from foamcgm.numerics.arrays import Array, Index, Mask, ranges, renumber
from foamcgm.report.content import Layer, Scene
from foamcgm.study.case.reference import Reference
from foamcgm.study.case.shapes import Shapes

MOST_TRIANGLES = 24_000
SURROUNDINGS = 0.35  # of the moving part's size, on every side
WAKE = 1.2  # the same, in an unsteady flow
UNITS = ("kg", "m", "s", "K", "mol", "A", "cd")


@dataclass(frozen=True)
class View:
    points: Index  # of the mesh
    triangles: Index  # (triangles, 3), into those
    values: Index  # (triangles,), into a flattened field on cells
    flat: int | None = None

    @classmethod
    def of(cls, points: Array, faces: Polygons, values: Index, flat: int | None = None) -> Self:
        """With too many triangles, points that share a box of a grid become one."""
        first = np.repeat(faces.offsets[:-1], faces.sizes - 2)
        second = ranges(faces.offsets[:-1] + 1, faces.sizes - 2)
        used, triangles = renumber(
            faces.vertices[np.array([first, second, second + 1]).T], len(points)
        )
        values, kept = np.repeat(values, faces.sizes - 2), np.arange(len(triangles))
        shown, spacing = triangles, np.ptp(points[used]) / 1500
        while len(kept) > MOST_TRIANGLES:
            boxes = (points[used] - points[used].min(axis=0)) // spacing @ [1, 2048, 2048**2]
            _, chosen, box = np.unique(boxes, return_index=True, return_inverse=True)
            shown = chosen[box][triangles]
            kept = np.flatnonzero(np.all(shown != np.roll(shown, 1, axis=1), axis=1))
            spacing *= max(1.15, (len(kept) / MOST_TRIANGLES) ** 0.5)
        left, triangles = renumber(shown[kept], len(used))
        return cls(used[left], triangles, values[kept], flat)

    def at_points(self, values: Array) -> Array:
        """From one value for each point of the mesh to one for each triangle."""
        return values[self.points][self.triangles].mean(axis=1)


class Views:
    def __init__(self, reference: Reference) -> None:
        self.reference, self.mesh = reference, reference.mesh
        self.shapes = Shapes(reference) if reference.workspace.settings.shape else None
        walls = [patch for patch in self.mesh.patches if patch.kind == "wall" and patch.size]
        others = [patch for patch in self.mesh.patches if can_be_shaped(patch) and patch.size]
        self.patches = self.shapes.patches if self.shapes else walls or others
        self.restraints = self.shapes.restraints if self.shapes else restraints_of(self.mesh, [])
        body = self.mesh.points[self.mesh.polygons(*self.patches).vertices]
        if self.shapes:
            body = self.shapes.surface.points[self.shapes.ffd.space.basis.moving]
        body = body if len(body) else self.mesh.points
        self.low, self.high = body.min(axis=0), body.max(axis=0)
        reach = WAKE if reference.workspace.settings.window else SURROUNDINGS
        self.margin = reach * (self.high - self.low).max()
        thin = self.restraints.slice
        self.across = int(np.abs(thin.normal).argmax()) if thin else None

    @property
    def places(self) -> dict[str, View]:
        if self.across is not None or not self.patches:
            return {"slice": self.slice}
        return {"surface": self.surface, "slice": self.slice}

    @cached_property
    def surface(self) -> View:
        slices = patch_slices(self.mesh, "vol")
        values = np.concatenate([np.r_[slices[patch]] for patch in self.patches])
        return self._cropped(self.mesh.polygons(*self.patches), values, None)

    @cached_property
    def slice(self) -> View:
        """A side of a thin mesh, or a mirror that the body stands on, or a cut through it."""
        cells, thin = self.mesh.cells, self.restraints.slice
        middle, extent = (self.low + self.high) / 2, np.linalg.norm(self.high - self.low)
        mirrors = [p for p in self.restraints.mirrors if abs(p.height(middle)) < extent / 2]
        if plane := next(iter(thin.sides if thin else mirrors), None):
            off_plane = np.ones(len(self.mesh.points), dtype=bool)
            off_plane[plane.members] = False
            faces = np.flatnonzero(~cells.faces.touching(off_plane))
            axis = int(np.abs(plane.normal).argmax())
        else:
            axis = int((self.high - self.low).argmin())
            centres = self.reference.geometry.centres[axis]
            beyond = centres > np.clip(
                middle[axis], centres.min(), np.nextafter(centres.max(), -np.inf)
            )
            faces = np.flatnonzero(
                beyond[cells.owner[: len(cells.neighbour)]] != beyond[cells.neighbour]
            )
        return self._cropped(cells.faces.take(faces), cells.owner[faces], axis)

    def scene(self, title: str, view: View, layers: list[Layer], **extras: Any) -> Scene:
        """Seen from the open side of a half body, with its longest direction level."""
        sides = self.high - self.low
        mirrors = [int(np.abs(plane.normal).argmax()) for plane in self.restraints.mirrors]
        up = 1 if sides[1] > sides[2] and 1 not in mirrors else 2
        eye = (1.0, -1.4, 0.6) if up == 2 else (0.5, 0.5, 1.7)
        window = (
            None
            if view.flat is None
            else np.array([self.low - self.margin, self.high + self.margin])
        )
        return Scene(title, view.triangles, layers, view.flat, window, eye=eye, up=up, **extras)

    def _cropped(self, faces: Polygons, values: Index, flat: int | None) -> View:
        margin = 2.5 * self.margin  # a slice's ragged edge lies outside its window
        points = self.mesh.points
        near: Mask = np.all((points >= self.low - margin) & (points <= self.high + margin), axis=1)
        kept = np.flatnonzero(faces.touching(near))
        kept = kept if len(kept) else np.arange(len(faces))
        return View.of(points, faces.take(kept), values[kept], flat)


def positions(view: View, points: Array) -> Array:
    """A slice is pressed into one plane, so that its steps cast no shade."""
    shown = points[view.points]
    if view.flat is not None:
        shown[:, view.flat] = 0
    return shown


def colours(view: View, values: Array) -> Array:
    """From a flattened field (values, components): the value, or a vector's length."""
    chosen = values[view.values]
    return chosen[:, 0] if chosen.shape[1] == 1 else np.linalg.norm(chosen, axis=1)


def unit_of(layout: Field) -> str:
    """[0 2 -2 0 0 0 0] reads m^2 s^-2."""
    text = layout.preamble.get("dimensions", "").strip("[] ")
    if any(character.isalpha() for character in text):
        return text
    powers = zip(UNITS, text.split(), strict=False)
    return " ".join(name + f"^{power}" * (power != "1") for name, power in powers if power != "0")


def with_one_range(layers: list[Layer]) -> list[Layer]:
    limits = min(one.range[0] for one in layers), max(one.range[1] for one in layers)
    return [replace(layer, limits=limits) for layer in layers]
