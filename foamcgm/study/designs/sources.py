"""Where shapes come from: variables in, constrained shapes out."""

import copy
from collections.abc import Mapping
from functools import cached_property
from typing import Protocol, Self

from foamcgm.errors import FoamcgmError, blaming, listed
from foamcgm.geometry.admissible import normal_share
from foamcgm.geometry.projection import Projector
from foamcgm.numerics.arrays import Array
from foamcgm.study.case.bodies import written_residuals
from foamcgm.study.case.reference import Reference
from foamcgm.study.case.shapes import Shapes
from foamcgm.study.designs.generator import in_case
from foamcgm.study.designs.sets import Designs
from foamcgm.study.options import FFD, NO_SHAPE

LEAST_NORMAL_SHARE = 1e-3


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

    def relaxed(self) -> Source:
        """The same, without the inequalities."""
        ...


class FfdSource:
    identity = FFD
    count: int | None = None

    def __init__(self, shapes: Shapes) -> None:
        self.shapes, self.names = shapes, shapes.ffd.names()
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
        return 2 * unit - 1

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
