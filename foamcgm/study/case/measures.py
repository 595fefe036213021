"""The outputs that need no solver: geometric quantities, and expressions of them."""

from collections.abc import Collection, Mapping
from functools import cached_property

import numpy as np

from foamcgm.errors import blaming
from foamcgm.foam.boundary import restraints_of, select_patches, surface_of
from foamcgm.geometry.limits.quantities import QUANTITIES, Measure
from foamcgm.geometry.space import ShapeBasis
from foamcgm.geometry.surface import Surface
from foamcgm.numerics.arrays import Array, Index
from foamcgm.study.case.binding import made
from foamcgm.study.case.reference import Reference
from foamcgm.study.settings.outputs import Derived, Geometric

STILL = ShapeBasis(np.empty(0, dtype=int), np.empty((0, 3)))


class Measures:
    def __init__(self, reference: Reference) -> None:
        self._reference, self._settings = reference, reference.workspace.settings
        self._bound: tuple[ShapeBasis, dict[str, Measure]] = STILL, {}

    @cached_property
    def _patches(self) -> tuple[Surface, Index]:
        assert self._settings.shape is not None
        mesh = self._reference.mesh
        patches = select_patches(mesh, self._settings.shape.patches)
        return surface_of(mesh, patches, restraints_of(mesh, patches))

    def of(
        self,
        basis: ShapeBasis | None,
        shapes: Array,
        parameters: Mapping[str, Array],
        count: int,
        only: Collection[str] | None = None,
    ) -> dict[str, Array]:
        """Each (count,). Without a basis, the shapes are the undeformed one."""
        if basis is None:
            basis, shapes = STILL, np.zeros((1, 3, 3))
        found: dict[str, Array] = {}

        def value(name: str) -> Array:
            if name not in self._settings.outputs:
                return parameters[name]
            output = self._settings.outputs[name]
            if name not in found and isinstance(output, Derived):
                parts = output.expression.names
                found[name] = output.expression({part: value(part) for part in parts})
            elif name not in found:
                found[name] = self._measure(name, basis)(shapes)
            return found[name]

        names = (name for name in self._settings.exact if only is None or name in only)
        return {name: np.broadcast_to(value(name), count) for name in names}

    def at(self, points: Array, values: Mapping[str, float]) -> dict[str, float]:
        """For the mesh's points, and the parameters' values."""
        basis = None
        if any(isinstance(output, Geometric) for output in self._settings.outputs.values()):
            surface, numbers = self._patches
            moves = points[numbers] - surface.points
            moves[surface.restraints.fixed] = 0  # a file may have rounded them
            moving = np.flatnonzero(moves.any(axis=1))
            basis = ShapeBasis(moving, moves[moving])
        columns = {name: np.array([value]) for name, value in values.items()}
        return {n: float(v[0]) for n, v in self.of(basis, np.eye(3)[None], columns, 1).items()}

    def _measure(self, name: str, basis: ShapeBasis) -> Measure:
        if not basis.same_as(self._bound[0]):
            self._bound = basis, {}
        output, known = self._settings.outputs[name], self._bound[1]
        assert isinstance(output, Geometric)
        if name not in known:
            with blaming(f"{output.wanted.place}: output {name}"):
                make = QUANTITIES[output.wanted.kind]
                known[name] = made(make, output.wanted, self._patches[0], basis)
        return known[name]
