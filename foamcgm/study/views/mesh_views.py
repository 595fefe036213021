"""The parts of a mesh worth looking at: the body's surface, and a slice through the flow."""

from functools import cached_property
from typing import Any

import numpy as np

from foamcgm.foam.boundary import can_be_shaped, restraints_of
from foamcgm.foam.fields import Field
from foamcgm.foam.snapshot import patch_slices
from foamcgm.geometry.polygons import Polygons
from foamcgm.geometry.view import View
from foamcgm.numerics.arrays import Index, Mask
from foamcgm.report.content import Layer, Scene
from foamcgm.study.case.reference import Reference
from foamcgm.study.case.shapes import Shapes

SURROUNDINGS = 0.35  # of the moving part's size, on every side
WAKE = 1.2  # the same, in an unsteady flow
UNITS = ("kg", "m", "s", "K", "mol", "A", "cd")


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


def unit_of(layout: Field) -> str:
    """[0 2 -2 0 0 0 0] reads m^2 s^-2."""
    text = layout.preamble.get("dimensions", "").strip("[] ")
    if any(character.isalpha() for character in text):
        return text
    powers = zip(UNITS, text.split(), strict=False)
    return " ".join(
        name if power == "1" else f"{name}^{power}" for name, power in powers if power != "0"
    )
