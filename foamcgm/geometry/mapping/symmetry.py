"""Whether a surface is its own mirror image, however its two sides are meshed."""

from dataclasses import replace

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.geometry.lattice import ALIGNED
from foamcgm.geometry.mapping.deformation import face_sizes
from foamcgm.geometry.restraints import Plane
from foamcgm.geometry.surface import Surface
from foamcgm.numerics.arrays import Array

MOST_SAMPLES = 2000
ALIKE, UNLIKE = 0.002, 0.02  # of the surface's size, for all but a twentieth of its points


def with_symmetry(surface: Surface, plane: Plane) -> Surface:
    """A half model is as symmetric already."""
    for mirror in surface.restraints.mirrors:
        is_parallel = abs(mirror.normal @ plane.normal) > ALIGNED
        if is_parallel and abs(mirror.height(plane.origin)) < 1e-6 * surface.size:
            return surface
    if (gap := _gap(surface, plane)) > UNLIKE * surface.size:
        raise FoamcgmError(
            f"the patches are not symmetric about this plane: their mirror image lies up to "
            f"{gap:.2g} from them. Check its point and normal."
        )
    return replace(surface, restraints=replace(surface.restraints, symmetry=plane))


def planes_of_symmetry(surface: Surface) -> list[Plane]:
    """Those at right angles to an axis, other than one along a slice."""
    low, high = surface.points.min(axis=0), surface.points.max(axis=0)
    thin, found = surface.restraints.slice, []
    tolerance = min(
        max(ALIKE * surface.size, float(np.median(face_sizes(surface))) / 5), surface.size / 100
    )
    for normal, extent in zip(np.eye(3), high - low, strict=True):
        if extent > tolerance and not (thin and abs(thin.normal @ normal) > 0.5):
            origin = _rounded((low + high) @ normal / 2, ALIKE * extent) * normal
            plane = Plane(origin, normal, np.empty(0, dtype=int))
            found += [plane] if _gap(surface, plane) < tolerance else []
    return found


def _rounded(value: float, tolerance: float) -> float:
    """To the fewest digits, as a mesh is never quite where its geometry is."""
    choices = (round(value, digits) for digits in range(-3, 17))
    return next(choice for choice in choices if abs(choice - value) <= tolerance) + 0.0


def _gap(surface: Surface, plane: Plane) -> float:
    some: Array = surface.points[:: len(surface.points) // MOST_SAMPLES + 1]
    return float(np.quantile(surface.nearest(plane.reflect(some))[0], 0.95))
