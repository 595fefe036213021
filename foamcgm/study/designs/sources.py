"""Where shapes come from: variables in, constrained shapes out."""

import copy
from collections.abc import Mapping
from functools import cached_property
from typing import Protocol, Self

import numpy as np
from scipy.linalg import null_space

from foamcgm.errors import FoamcgmError, blaming, listed
from foamcgm.geometry.admissible import normal_share
from foamcgm.geometry.projection import Projector
from foamcgm.geometry.smoothness import Smoothness
from foamcgm.numerics.arrays import Array
from foamcgm.study.case.bodies import written_residuals
from foamcgm.study.case.reference import Reference
from foamcgm.study.case.shapes import Shapes
from foamcgm.study.designs.generator import in_case
from foamcgm.study.designs.sets import Designs
from foamcgm.study.options import FFD, NO_SHAPE

LEAST_NORMAL_SHARE = 1e-3
RIDGE = 0.03  # keeps the control moves of drawn shapes alike in size


class Source(Protocol):
    @property
    def names(self) -> list[str]:
        """Of the variables."""
        ...

    @property
    def identity(self) -> str: ...

    @property
    def count(self) -> int | None:
        """If it has only so many shapes."""
        ...

    def from_unit(self, unit: Array) -> Array:
        """Points of the unit cube -> variables, as they are distributed."""
        ...

    def designs(
        self, variables: Array, parameters: Mapping[str, Array], bounded: bool
    ) -> Designs: ...

    def residuals(self, designs: Designs) -> dict[str, float]: ...


class ShapeSource(Source, Protocol):
    """A source of shapes for the patches of a case."""

    @property
    def shapes(self) -> Shapes: ...

    @property
    def projector(self) -> Projector: ...

    @property
    def ends(self) -> Array:
        """(2, variables): the usual range of each."""
        ...

    @property
    def is_bounded(self) -> bool:
        """Whether a search must stay within those."""
        ...

    def relaxed(self) -> Source:
        """The same, without the inequalities."""
        ...

    def variables_near(self, shape: Array) -> Array:
        """Those of the nearest shape to coefficients (functions, 3) in the projector's basis."""
        ...


class FfdSource:
    identity = FFD
    count: int | None = None

    def __init__(self, shapes: Shapes) -> None:
        self.shapes, self.names = shapes, shapes.ffd.names()
        self.ends = np.outer([-1.0, 1.0], np.ones(len(self.names)))
        self.is_bounded, self.is_smooth = shapes.settings.is_bounded, shapes.settings.is_smooth
        places = [wanted.place for wanted in shapes.settings.constraints.values()]
        self._place = places[0] if places else shapes.settings.places["preserve"]

    @cached_property
    def projector(self) -> Projector:
        projector = self.shapes.projector(self.shapes.ffd.space)
        with blaming(self._place):
            if projector.freedom < 1:
                raise FoamcgmError(
                    f"the constraints leave none of the {len(self.names)} variables free. Use a "
                    "finer lattice, fewer pins or fewer constraints."
                )
            if normal_share(self.shapes.surface, projector) < LEAST_NORMAL_SHARE:
                raise FoamcgmError(
                    f"the shapes only slide {listed(self.shapes.names)} in itself, so every design "
                    "would be the same. Two layers of control points are pinned wherever the box "
                    "cuts the patches: use a finer lattice, drop a constraint, or give the "
                    "amplitude a part across the wall."
                )
        return projector

    def relaxed(self) -> Self:
        relaxed = copy.copy(self)
        relaxed.projector = self.projector.without(self.projector.inequalities)
        return relaxed

    def from_unit(self, unit: Array) -> Array:
        """Smooth shapes are sums of the modes, each weighted by how much it moves the wall."""
        if not self.is_smooth:
            return 2 * unit - 1
        variables = (2 * unit[:, : len(self._modes)] - 1) @ self._modes
        return variables / np.maximum(np.abs(variables).max(axis=1, keepdims=True), 1)

    @cached_property
    def _modes(self) -> Array:
        """The control point that moves most has the deviation of a uniform draw."""
        space = self.shapes.ffd.space
        normals = self.projector.normals(np.zeros((1, space.dimensions)))[0]
        free = null_space(normals, rcond=1e-9).T
        directions = np.tensordot(free, space.directions, 1)
        shares, modes = Smoothness(self.shapes.surface, space.basis).modes(directions, RIDGE)
        modes = np.sqrt(shares)[:, None] * modes @ free
        return modes / np.linalg.norm(modes, axis=0).max()

    def variables_near(self, shape: Array) -> Array:
        directions = self.shapes.ffd.space.directions
        return np.linalg.lstsq(directions.reshape(len(directions), -1).T, shape.ravel())[0]

    def designs(self, variables: Array, parameters: Mapping[str, Array], bounded: bool) -> Designs:
        projector, space = self.projector, self.shapes.ffd.space
        with blaming(self._place):
            variables = projector.within_bounds(variables) if bounded else projector(variables)
        named = dict(zip(self.names, variables.T, strict=True))
        coefficients = space.coefficients(variables)
        return Designs(len(variables), dict(parameters), space.basis, coefficients, named)

    def residuals(self, designs: Designs) -> dict[str, float]:
        if designs.basis is None:
            return {}
        constraints = self.projector.constraints
        return written_residuals(self.shapes, designs.basis, designs.coefficients, constraints)


def shape_source(reference: Reference, origin: str) -> ShapeSource | None:
    if origin == NO_SHAPE or (origin == FFD and reference.workspace.settings.shape is None):
        return None
    if origin == FFD:
        return FfdSource(Shapes(reference))
    return in_case(reference, origin)
