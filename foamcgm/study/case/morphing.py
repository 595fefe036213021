"""Takes the mesh to a design's shape: in one step, or where that would spoil it, in stages."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from foamcgm.geometry.mesh_quality import MeshQuality
from foamcgm.geometry.space import ShapeBasis
from foamcgm.numerics.arrays import Array
from foamcgm.study.case.shapes import Shapes
from foamcgm.study.workspace import Workspace

REACH = 6  # times the largest move
STAGES = 8
REMEMBERED = 4  # meshes


@dataclass(frozen=True)
class MorphedMesh:
    points: Array
    quality: MeshQuality


class Morpher:
    def __init__(self, shapes: Shapes, basis: ShapeBasis, radius: float | None = None) -> None:
        """Without a radius, with the study's own morph."""
        self._shapes, self._basis, self._radius = shapes, basis, radius or shapes.radius(basis)
        self.linear = shapes.new_morph(basis, radius) if radius else shapes.morph(basis)
        self._gate = shapes.gate(basis, self.linear.moved)
        self._remembered = lru_cache(REMEMBERED)(self._morphed)

    def __call__(self, coefficients: Array) -> MorphedMesh:
        """If neither way is sound, the one step, with its fault."""
        return self._remembered(coefficients.tobytes())

    def _morphed(self, coefficients: bytes) -> MorphedMesh:
        shape = np.frombuffer(coefficients).reshape(-1, 3)
        points = self.linear.apply(self._shapes.mesh.points, shape)
        at_once = MorphedMesh(points, self._gate.judge(points))
        if not at_once.quality.fault:
            return at_once
        moves = self._basis.functions @ shape
        if self._shapes.crossings(self._basis).fault(moves):  # no morph mends that
            return at_once
        points = self._in_stages(moves)
        moved = np.flatnonzero((points != self._shapes.mesh.points).any(axis=1))
        quality = self._shapes.gate(self._basis, moved).judge(points)
        return at_once if quality.fault else MorphedMesh(points, quality)

    def _in_stages(self, moves: Array) -> Array:
        """Each interpolates anew on the mesh that the last has left, so none can fold it."""
        shapes, radius = self._shapes, self._radius
        if not shapes.reference.workspace.settings.radius:
            radius = max(radius, REACH * float(np.linalg.norm(moves, axis=1).max()))
        points, step = shapes.mesh.points, ShapeBasis(self._basis.moving, moves / STAGES)
        for _ in range(STAGES):
            points = shapes.new_morph(step, radius, points).apply(points, np.eye(3))
        return points


def morpher_of(shapes: Shapes, basis: ShapeBasis) -> Morpher:
    """The sets of one command share it."""
    known, key = _morphers(shapes.reference.workspace), shapes.morph_key(basis)
    if key not in known:
        known[key] = Morpher(shapes, basis)
    return known[key]


@lru_cache(1)
def _morphers(workspace: Workspace) -> dict[str, Morpher]:
    return {}
