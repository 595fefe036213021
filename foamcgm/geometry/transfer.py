"""Turns given deformations, of this surface or of one that lies on it, into a space of shapes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from foamcgm.errors import FoamcgmError
from foamcgm.geometry.ffd import FADE_LENGTH, along_sheets, revolve
from foamcgm.geometry.morph import interpolate_exactly
from foamcgm.geometry.restraints import Plane
from foamcgm.geometry.space import ShapeBasis, ShapeSpace
from foamcgm.geometry.surface import Surface, area_vectors
from foamcgm.numerics.arrays import Array, Mask, mask_of

TOLERANCE = 1e-4  # of the strongest function; files round to not much less
MOST_FUNCTIONS = 200
LARGEST_GAP = 0.02  # of the moving part's diagonal


@dataclass(frozen=True)
class Overlay:
    """How the points of a target lie on the moving part of a source surface."""

    covered: Mask  # (target points,)
    gap: float  # the mean distance of those, along the source's normals
    size: float  # the diagonal of the moving part

    @classmethod
    def of(cls, source: Surface, points: Array, moves: Mask, target: Surface, samples: int) -> Self:
        """With the source at `points`. Samples stand for its faces, which may be of any shape."""
        moving_triangles = (source.to_corners @ moves.astype(float) > 0)[source.triangles].any(
            axis=1
        )
        triangles = (source.to_corners @ points)[source.triangles[moving_triangles]]
        normals, flatten = area_vectors(triangles), target.restraints.flatten
        if thin := target.restraints.slice:  # the caps of an extruded section are not part of it
            normals -= np.outer(normals @ thin.normal, thin.normal)
        areas, rng = np.linalg.norm(normals, axis=1), np.random.default_rng(0)
        size = float(np.linalg.norm(np.ptp(flatten(triangles.reshape(-1, 3)), axis=0)))
        if not areas.sum() > 0:
            return cls(np.zeros(len(target.points), dtype=bool), np.inf, size)
        which = np.searchsorted(
            np.cumsum(areas), (np.arange(samples) + 0.5) / samples * areas.sum()
        )
        spots = flatten(
            np.einsum("sv,svi->si", rng.dirichlet(np.ones(3), samples), triangles[which])
        )
        reach = 2 * LARGEST_GAP * size + (0 if thin else 2 * np.sqrt(areas.sum() / samples))
        targets = flatten(target.points)
        distance, nearest = map(
            np.asarray, KDTree(spots).query(targets, distance_upper_bound=reach)
        )
        covered = distance < reach
        nearest, faces = nearest[covered], which[nearest[covered]]
        gaps = (
            np.abs(np.sum((targets[covered] - spots[nearest]) * normals[faces], 1)) / areas[faces]
        )
        return cls(covered, float(gaps.mean()) if covered.any() else np.inf, size)


def compressed(displacements: Array) -> tuple[Array, Array]:
    """(shapes, points, 3) -> functions (points, k) and coefficients (shapes, k, 3).

    The functions are combinations of the displacements, so they are zero wherever those all are.
    """
    columns = displacements.transpose(1, 0, 2).reshape(displacements.shape[1], -1)
    squares, mixing = (a[..., ::-1] for a in np.linalg.eigh(columns.T @ columns))
    if not squares[0] > 0:
        raise FoamcgmError("no point moves: the shapes are all the same as the undeformed one.")
    count = min(int(np.sum(squares > TOLERANCE**2 * squares[0])), MOST_FUNCTIONS)
    functions = columns @ mixing[:, :count]
    peaks = np.abs(functions).max(axis=0)
    coefficients = (mixing[:, :count] * peaks).reshape(len(displacements), 3, count).mT
    return functions / peaks, coefficients


def carried(source: Surface, functions: Array, target: Surface, overlay: Overlay) -> Array:
    """Functions (source points, k) at the target's points, by RBF; zero off the moving part."""
    flatten, moves = target.restraints.flatten, np.asarray(functions.any(axis=1))
    sources, targets = flatten(source.points), flatten(target.points)
    # Neighbours that stay put bring the interpolant down to zero at the seam.
    reach = 6 * LARGEST_GAP * overlay.size
    near = KDTree(sources[moves]).query(sources, distance_upper_bound=reach)[0] < reach
    known, wanted = near | grown(source, moves), grown(target, overlay.covered)
    result = np.zeros((len(targets), functions.shape[1]))
    result[wanted] = extended(sources[known], functions[known], targets[wanted], 2 * overlay.size)
    return _pinned(target, result, ~overlay.covered)


def restrained(
    surface: Surface, displacements: Array, symmetry: Plane | None = None
) -> tuple[ShapeSpace, Array]:
    """A space whose shapes all respect the surface's restraints, and the displacements in it.

    What a displacement (shapes, points, 3) does against a restraint fades out around that place.
    """
    restraints, points = surface.restraints, surface.restraints.flatten(surface.points)
    functions, coefficients = compressed(displacements)
    moves = np.eye(coefficients[0].size).reshape(-1, functions.shape[1], 3)
    if symmetry:  # the mean of a displacement and its mirror image
        functions = np.hstack(
            [functions, surface.interpolation(symmetry.reflect(surface.points)) @ functions]
        )
        functions[np.abs(functions) < 1e-12] = 0
        moves = np.concatenate([moves, moves @ symmetry.flip], axis=1) / 2
    if restraints.slice:  # the two sides move as one
        distance, twins = map(np.asarray, KDTree(points).query(points, [1, 2]))
        functions = functions[np.where(distance < 1e-6 * surface.size, twins, len(points)).min(1)]
    functions = _pinned(surface, functions, mask_of(restraints.fixed, len(points)))
    moving = np.flatnonzero(functions.any(axis=1))
    if not len(moving):
        raise FoamcgmError("only points that also lie on other patches move, and those stay put.")
    functions, points = functions[moving], points[moving]
    if thin := restraints.slice:
        moves = moves - (moves @ thin.normal)[..., None] * thin.normal
    parts, directions = [functions], [moves]
    for plane in restraints.mirrors:
        if (on := np.isin(moving, plane.members)).any():
            parts.append(extended(points[on], functions[on], points, _fade_length(points)))
            parts[-1][on] = functions[on]
            directions.append(-(moves @ plane.normal)[..., None] * plane.normal)
    space = ShapeSpace(ShapeBasis(moving, np.hstack(parts)), np.concatenate(directions, axis=1))
    space = along_sheets(space, surface)
    if thin and thin.radial is not None:
        space = revolve(space, thin, surface.points)
    return space, space.coefficients(coefficients.reshape(len(coefficients), -1))


def _pinned(surface: Surface, functions: Array, still: Mask) -> Array:
    """Zero at the still points, and smoothly less by as much around them."""
    moves, points = functions.any(axis=1), surface.restraints.flatten(surface.points)
    seam, free, result = moves & still, moves & ~still, np.zeros_like(functions)
    result[free] = functions[free]
    if seam.any() and free.any():
        length = _fade_length(points[moves])
        result[free] -= extended(points[seam], functions[seam], points[free], length)
    return result


def extended(sources: Array, values: Array, targets: Array, radius: float) -> Array:
    tree = KDTree(sources)
    return interpolate_exactly(tree, values, targets, np.asarray(tree.query(targets)[0]), radius)


def _fade_length(points: Array) -> float:
    return FADE_LENGTH * float(np.linalg.norm(np.ptp(points, axis=0))) or 1.0


def grown(surface: Surface, points: Mask) -> Mask:
    """With all the points of the faces that they touch."""
    faces = surface.faces.take(np.flatnonzero(surface.faces.touching(points)))
    return points | mask_of(faces.vertices, len(points))
