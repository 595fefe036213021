"""Point correspondence between two versions of one surface."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.geometry.polygons import Polygons
from foamcgm.geometry.surface import Surface
from foamcgm.numerics.arrays import Array

SAME_POINT = 1e-6  # of the surface's size
ROUNDING = 2e-7  # of the largest coordinate: what single precision loses
FARTHEST = 0.5  # of the surface's size, as a root mean square: beyond it, no deformation


def matching_points(reference: Surface, other: Surface, name: str) -> Array:
    """The other surface's points, numbered as those of the reference, which `name` stands for.

    Either the faces come in the same order, or the points do.
    """
    points = _renumbered(reference, other, name)
    distance = np.sqrt(np.mean(np.sum((points - reference.points) ** 2, axis=1)))
    if distance > FARTHEST * reference.size:
        raise FoamcgmError(
            f"its points are {distance:.3g} from those of {name}, which measures "
            f"{reference.size:.3g} across. Bring them to the same units and position."
        )
    return points


def own_displacements(forms: Sequence[Surface], points: Array, faces: Polygons) -> Array | None:
    """How far the first form's points move in surfaces (shapes, points, 3) with these faces.

    The other forms are the same surface with points added. None if the faces are those of none.
    """
    target = forms[0]
    for form in forms:
        with suppress(FoamcgmError):
            found = [matching_points(form, Surface(shape, faces), "") for shape in points]
            own = np.array(found)[:, : len(target.points)]
            # Six digits may be all that files have, so a point that none of them moves stays.
            in_place = np.isclose(own[0], target.points, rtol=1e-5, atol=1e-9 * target.size)
            resting = np.all(own == own[0], axis=(0, 2)) & in_place.all(axis=1)
            return (own - target.points) * ~resting[:, None]
    return None


def without_rounding(points: Array, undeformed: Array) -> Array:
    """Displacements (shapes, points, 3), zero at points that only rounding has moved."""
    moves = points - undeformed
    moves[:, np.abs(moves).max(axis=(0, 2)) <= ROUNDING * np.abs(undeformed).max()] = 0
    return moves


def _renumbered(reference: Surface, other: Surface, name: str) -> Array:
    ours, theirs = reference.faces, other.faces
    advice = "The surfaces must be deformations of one mesh; register them to it first."
    if len(ours) != len(theirs):
        raise FoamcgmError(
            f"it has {len(theirs)} faces and {len(other.points)} points, and {name} has "
            f"{len(ours)} and {len(reference.points)}. {advice}"
        )
    points, wrong = reference.points.copy(), ours.sizes != theirs.sizes
    if not wrong.any():
        corners = other.points[theirs.vertices]
        points[ours.vertices[::-1]] = corners[::-1]
        apart = np.abs(points[ours.vertices] - corners).max(axis=1) > SAME_POINT * other.size
        wrong = np.logical_or.reduceat(apart, ours.offsets[:-1])
    if not wrong.any():
        return points
    edges = [np.sort(np.sort(faces.edges()) @ [len(points), 1]) for faces in (ours, theirs)]
    if len(points) == len(other.points) and np.array_equal(edges[0], edges[1]):
        return other.points
    raise FoamcgmError(f"its face {wrong.argmax()} joins other points than in {name}. {advice}")
