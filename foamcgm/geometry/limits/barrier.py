"""Signed distances to a region that closed surfaces bound."""

from collections.abc import Sequence

import igl
import numpy as np
from igl.predicates import find_self_intersections

from foamcgm.errors import FoamcgmError, as_vector
from foamcgm.geometry.restraints import Slice
from foamcgm.geometry.solid import enclosed_volume
from foamcgm.geometry.surface import Surface, area_vectors, barycentric
from foamcgm.numerics.arrays import Array, Index, renumber, unit_vectors

FAR = 10  # times the patches' size: where the caps of a region around a slice are put
ON_AN_EDGE = 1e-9
CHECK = "OpenFOAM's surfaceCheck shows where."

Triangles = tuple[Array, Index]


def shells_of(region: Surface) -> list[Triangles]:
    """Its connected parts, each of which has an inside and an outside."""
    if len(region.rim[0]):
        raise FoamcgmError(
            f"the surface is not closed, or its triangles face different ways, at "
            f"{len(region.rim[0])} edges. {CHECK}"
        )
    corners, triangles = region.to_corners @ region.points, region.triangles.astype(np.int64)
    if not igl.is_edge_manifold(triangles)[0]:
        raise FoamcgmError(f"more than two of the surface's triangles share an edge. {CHECK}")
    count, parts = igl.facet_components(triangles)
    shells: list[Triangles] = []
    for part in range(count):
        used, own = renumber(triangles[parts == part], len(corners))
        shells.append((corners[used], own.astype(np.int64)))
        first, second = own[find_self_intersections(*shells[-1])[1].reshape(-1, 2).T]
        if len(apart := first[~(first[:, :, None] == second[:, None]).any(axis=(1, 2))]):
            place = as_vector(corners[used][apart[0]].mean(axis=0))
            raise FoamcgmError(f"the surface crosses itself near {place}.")
    return shells


class Barrier:
    """Shells that may overlap or nest. A point is as far in as it is in any."""

    def __init__(self, shells: Sequence[Triangles], patches: Surface, keeps_in: bool) -> None:
        if thin := patches.restraints.slice:
            shells = [(_drawn_out(c, thin, FAR * patches.size), own) for c, own in shells]
        self._shells = [_Shell(*shell, keeps_in) for shell in shells]

    def distances(self, points: Array) -> tuple[Array, Array]:
        """Signed (n,), and the directions (n, 3) in which they grow."""
        distances, directions = self._shells[0].distances(points)
        for shell in self._shells[1:]:
            own, growing = shell.distances(points)
            less = own < distances
            distances[less], directions[less] = own[less], growing[less]
        return distances, directions

    def depths(self, starts: Array, moves: Array) -> tuple[Array, Array]:
        """How far each move ends beyond a wall that it passes through, and the normal there."""
        depths, normals = np.zeros(len(starts)), np.zeros(starts.shape)
        for shell in self._shells:
            own, facing = shell.depths(starts, moves)
            more = own > depths
            depths[more], normals[more] = own[more], facing[more]
        return depths, normals


class _Shell:
    """A closed surface whose triangles face the side that is allowed.

    The side of a point is that of the nearest feature's pseudonormal, which is exact
    ("Signed distance computation using the angle weighted pseudonormal", Baerentzen and Aanaes).
    """

    def __init__(self, corners: Array, triangles: Index, keeps_in: bool) -> None:
        if (enclosed_volume(corners[triangles]) > 0) == keeps_in:
            triangles = np.ascontiguousarray(triangles[:, ::-1])
        self._mesh, self._tree = (corners, triangles), igl.AABB()
        self._tree.init(*self._mesh)
        self._normals = unit_vectors(area_vectors(corners[triangles]))
        beside = igl.triangle_triangle_adjacency(triangles)[0]
        # Each edge is numbered as the corner opposite.
        self._edge_normals = self._normals[:, None] + self._normals[np.roll(beside, -1, axis=1)]
        by_angle = igl.PER_VERTEX_NORMALS_WEIGHTING_TYPE_ANGLE
        self._corner_normals = igl.per_vertex_normals(*self._mesh, by_angle, self._normals)

    def distances(self, points: Array) -> tuple[Array, Array]:
        corners, triangles = self._mesh
        squared, found, nearest = self._tree.squared_distance(*self._mesh, points)
        weights, away = barycentric(corners[triangles[found]], nearest), points - nearest
        touched = np.sum(weights < ON_AN_EDGE, axis=1)[:, None]
        normals = np.select(
            [touched == 0, touched == 1],
            [self._normals[found], self._edge_normals[found, weights.argmin(axis=1)]],
            self._corner_normals[triangles[found, weights.argmax(axis=1)]],
        )
        distances = np.copysign(np.sqrt(squared), np.sum(away * normals, axis=1))
        is_apart = (touched > 0) & (np.sqrt(squared) > ON_AN_EDGE * np.ptp(corners))[:, None]
        directions = np.where(is_apart, np.sign(distances)[:, None] * away, normals)
        return distances, unit_vectors(directions)

    def depths(self, starts: Array, moves: Array) -> tuple[Array, Array]:
        found, reached, _ = self._tree.intersect_ray_first(*self._mesh, starts, moves)
        normals = self._normals[found]
        depths = (reached - 1) * np.sum(moves * normals, axis=1, where=found[:, None] >= 0)
        return np.where((found >= 0) & (reached < 1), depths, 0), normals


def _drawn_out(corners: Array, thin: Slice, length: float) -> Array:
    """Across a slice, so that only its section counts: in the slice, or else half way along it."""
    heights = (corners - thin.origin) @ thin.normal
    if not heights.min() < 0 < heights.max():
        heights = heights - (heights.min() + heights.max()) / 2
    stretch = max(length / min(-heights.min(), heights.max()), 1)
    return thin.flatten(corners) + np.outer(stretch * heights, thin.normal)
