"""The shapes that a search moves among, smoothest first, and the distances between them."""

from functools import cached_property

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.geometry.lattice import Box
from foamcgm.geometry.smoothness import Smoothness
from foamcgm.numerics.arrays import Array
from foamcgm.study.case.morphing import Morpher, morpher_of
from foamcgm.study.designs.sets import Designs
from foamcgm.study.designs.sources import ShapeSource

FIRST_STEP = 0.15  # of the body's width: the unit of distance
RIDGE, BOUNDED_RIDGE = 1e-5, 1e-2
STRANGENESS = 0.1  # of a shape's size: how much of it may lie outside the space
STEP = 1e-4


class Space:
    """A shape's place is its coordinates in the modes, whose distance is the Sobolev metric."""

    def __init__(self, source: ShapeSource) -> None:
        self.source, self.relaxed = source, source.relaxed()
        space, surface = source.projector.space, source.shapes.surface
        self.basis, self._areas = space.basis, surface.point_areas
        self._smoothness, self._metric = (
            Smoothness(surface, space.basis),
            self.basis.metric(self._areas),
        )
        self._unit = FIRST_STEP * self._smoothness.width
        shares, combinations = self._smoothness.modes(space.directions)
        modes = np.tensordot(combinations, space.directions, 1)
        self._modes = self._unit * modes.reshape(len(modes), -1)
        self._to_modes = self._smoothness.weighted(modes).T / self._unit
        self.relevance = (shares / shares[0]) ** 0.5
        self.origin = source.variables_near(np.zeros((self.basis.count, 3)))
        self.directions = self._directions()
        self.obstacle = ""  # of the last design that was refused
        self._farthest = (source.shapes.settings.box or Box.around(surface)).size.max()

    def _directions(self) -> Array:
        """(modes, variables), each a step of length one that the equalities allow."""
        count = len(self.origin)
        around = self.origin + STEP * np.eye(count + 1, count, -1)
        designs = self.relaxed.designs(around, {}, bounded=False)
        variables = np.column_stack(list(designs.variables.values()))
        # Where the equalities take a step back, it is no direction.
        strengths, axes = np.linalg.svd((variables[1:] - variables[0]) / STEP)[1:]
        free = axes[strengths > 0.5]
        moves = np.tensordot(free, designs.coefficients[1:] - designs.coefficients[0], 1) / STEP
        ridge = BOUNDED_RIDGE if self.source.is_bounded else RIDGE
        return self._unit * self._smoothness.modes(moves, ridge)[1] @ free

    @cached_property
    def morpher(self) -> Morpher:
        return morpher_of(self.source.shapes, self.basis)

    def shapes_of(self, designs: Designs) -> Array:
        """The nearest coefficients in its basis."""
        if designs.basis is None:
            return np.zeros((designs.count, self.basis.count, 3))
        return self.basis.express(designs.basis, designs.coefficients, self._areas)[0]

    def places(self, designs: Designs) -> Array:
        """(designs, modes)"""
        return self.shapes_of(designs).reshape(designs.count, -1) @ self._to_modes

    def holds(self, designs: Designs) -> list[bool]:
        """Whether the place of each tells its shape well enough to learn from."""
        if designs.basis is None:
            return [True] * designs.count
        shapes, lost = self.basis.express(designs.basis, designs.coefficients, self._areas)
        nearest = (shapes.reshape(len(shapes), -1) @ self._to_modes @ self._modes).reshape(
            shapes.shape
        )
        sizes, misses = (
            np.linalg.norm(self._metric @ s, axis=(1, 2)) for s in (shapes, shapes - nearest)
        )
        return (np.hypot(lost, misses) <= STRANGENESS * sizes).tolist()

    def gradient(self, derivatives: Array) -> Array:
        """By the mesh's points -> by the place."""
        return self._modes @ self.morpher.linear.pull_back(derivatives).ravel()

    def sound_design(self, variables: Array) -> Designs | None:
        """The nearest on all constraints, unless there is none, or the mesh cannot follow it."""
        if self.source.is_bounded:
            variables = np.clip(variables, *np.sort(self.source.ends, axis=0))
        try:
            design = self.source.designs(variables[None], {}, self.source.is_bounded)
        except FoamcgmError:
            return None
        moves = np.linalg.norm(self.basis.functions @ design.coefficients[0], axis=1)
        if moves.max() > self._farthest:
            self.obstacle = "a point would move by more than the box's longest side"
        elif fault := self.morpher(design.coefficients[0]).quality.fault:
            self.obstacle = f"in the morphed mesh, {fault}"
        else:
            return design
        return None
