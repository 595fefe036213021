"""Puts given deformations onto a surface's restraints and constraints."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from foamcgm.errors import FoamcgmError, listed
from foamcgm.geometry.constraints import Constraint
from foamcgm.geometry.projection import Projector
from foamcgm.geometry.space import ShapeBasis, ShapeSpace, orthonormal
from foamcgm.geometry.surface import Surface
from foamcgm.geometry.transfer import restrained
from foamcgm.numerics.arrays import Array


@dataclass(frozen=True)
class Admissible:
    """Sizes are root mean squares over the area."""

    space: ShapeSpace  # of shapes that respect the pins, seams and mirrors
    shapes: Array  # (shapes, functions, 3)
    constraints: Mapping[str, Constraint]
    scale: float  # of the deformations
    changes: Array  # (shapes,): of each from the one given
    sizes: Array  # (shapes,): of each given deformation


def admit(
    surface: Surface, moves: Array, bind: Callable[[ShapeBasis], Mapping[str, Constraint]]
) -> Admissible:
    """The shapes nearest to displacements (shapes, points, 3). `bind` gives the constraints."""
    areas = surface.point_areas
    space, shapes = restrained(surface, moves, surface.restraints.symmetry)
    metric, constraints = space.basis.metric(areas), bind(space.basis)
    scale = float(np.linalg.norm(metric @ shapes) / np.sqrt(len(shapes)))
    if not scale > 1e-12 * surface.size:
        raise FoamcgmError("the shapes move only in directions that the mesh does not allow.")
    allowed = ShapeSpace(space.basis, scale * orthonormal(space.directions, metric))
    variables = allowed.pull_back(metric.T @ metric @ shapes) / scale**2
    projector = Projector(allowed, constraints)
    variables, met = projector.attempt(variables)
    if not met.all():
        projector.refuse_a_clash(np.inf, "Add more varied surfaces, or loosen one.")
        raise FoamcgmError(
            f"shape {listed(map(str, np.flatnonzero(~met)))} (counted from 0) cannot meet "
            f"{listed(constraints)} together. Add more varied surfaces, or drop a constraint."
        )
    shapes, still = allowed.coefficients(variables), 0 * moves[0]
    errors = (space.basis.deform(still, s) - move for s, move in zip(shapes, moves, strict=True))
    changes, sizes = (
        np.sqrt([areas @ np.sum(one**2, axis=1) / areas.sum() for one in every])
        for every in (errors, moves)
    )
    return Admissible(allowed, shapes, constraints, scale, changes, sizes)


def normal_share(surface: Surface, projector: Projector) -> float:
    """How far constrained shapes move along the surface's normal, over how far free ones move."""
    space = projector.space
    free = np.random.default_rng(0).uniform(-0.3, 0.3, (4, space.dimensions))
    held, met = projector.attempt(free)
    if not met.any():
        return np.inf  # the projection has its own message for that
    points, weights = space.basis.moving, np.sqrt(surface.point_areas[space.basis.moving])
    before, after = (space.basis.functions @ space.coefficients(v[met]) for v in (free, held))
    across = np.sum(after * surface.point_normals[points], axis=2)
    return float(np.linalg.norm(weights * across) / np.linalg.norm(weights[:, None] * before))
