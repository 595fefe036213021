"""The geometric quantities that can be outputs: (shapes, functions, 3) -> (shapes,), exactly."""

from collections.abc import Callable, Sequence

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.geometry import integrals
from foamcgm.geometry.integrals import Integrals
from foamcgm.geometry.lattice import AXES, Box
from foamcgm.geometry.limits.curvature import Curvature
from foamcgm.geometry.limits.thickness import Thickness
from foamcgm.geometry.mass import Mass
from foamcgm.geometry.properties import INERTIA, Area, Displacement
from foamcgm.geometry.solid import MovingTriangles
from foamcgm.geometry.space import ShapeBasis
from foamcgm.geometry.surface import Surface
from foamcgm.numerics.arrays import Array

Measure = Callable[[Array], Array]


def volume(surface: Surface, basis: ShapeBasis) -> Measure:
    part = MovingTriangles.of(surface, basis, closed=True)
    sums = Integrals(part, surface.points.mean(axis=0), integrals.moments)
    return lambda shapes: sums.undeformed[0] + sums.changes(shapes)[:, 0]


def area(surface: Surface, basis: ShapeBasis) -> Measure:
    return Area(surface, basis).values


def displacement(
    surface: Surface, basis: ShapeBasis, waterline: float, up: Sequence[float] = (0, 0, 1)
) -> Measure:
    return Displacement(surface, basis, waterline, up).values


def centroid(surface: Surface, basis: ShapeBasis, component: str) -> Measure:
    mass, axis = Mass(surface, basis), _number_of(component, list(AXES))
    return lambda shapes: mass.origin[axis] + mass.centroid(shapes)[0][:, axis]


def barycentre(surface: Surface, basis: ShapeBasis, component: str) -> Measure:
    axis, shares = _number_of(component, list(AXES)), basis.functions.sum(axis=0)
    return lambda shapes: (
        (surface.points[:, axis].sum() + shapes[..., axis] @ shares) / len(surface.points)
    )


def inertia(surface: Surface, basis: ShapeBasis, component: str) -> Measure:
    mass, which = Mass(surface, basis), _number_of(component, [name[2:] for name in INERTIA])
    return lambda shapes: mass.inertia_values(shapes)[:, which]


def thickness(surface: Surface, basis: ShapeBasis, direction: Sequence[float], box: Box) -> Measure:
    """The least in the box."""
    lengths = Thickness(surface, basis, direction, box, min=0).lengths
    return lambda shapes: np.nanmin(lengths(shapes)[0], axis=1)


def radius(surface: Surface, basis: ShapeBasis, box: Box | None = None) -> Measure:
    """The least radius of curvature."""
    curvatures = Curvature(surface, basis, 1.0, box or Box.around(surface)).curvatures
    return lambda shapes: 1 / np.maximum(curvatures(shapes).max(axis=1), 1e-9 / surface.size)


def _number_of(component: str, choices: list[str]) -> int:
    if str(component).lower() not in choices:
        raise FoamcgmError(f"the component is one of {', '.join(choices)}, not '{component}'.")
    return choices.index(component.lower())


QUANTITIES: dict[str, Callable[..., Measure]] = {
    make.__name__: make
    for make in (volume, area, displacement, centroid, barycentre, inertia, thickness, radius)
}
