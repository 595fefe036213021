"""A polygonal surface, and the solid it encloses."""

from dataclasses import dataclass, field
from functools import cached_property

import igl
import numpy as np
from scipy import sparse

from foamcgm.geometry.polygons import Polygons
from foamcgm.geometry.restraints import Restraints
from foamcgm.numerics.arrays import Array, Index, Mask, mask_of, unit_vectors


@dataclass(frozen=True)
class Surface:
    """A polygon counts as the fan of triangles about the mean of its vertices."""

    points: Array  # (points, 3)
    faces: Polygons
    restraints: Restraints = field(default_factory=Restraints)

    @cached_property
    def size(self) -> float:
        """The diagonal of the bounding box."""
        return float(np.linalg.norm(np.ptp(self.points, axis=0)))

    @cached_property
    def to_corners(self) -> sparse.csr_array:
        """Maps values at the points to the triangles' corners: the points, then the fans' hubs."""
        fans = self.faces.take(np.flatnonzero(self.faces.sizes > 3))
        hubs = sparse.csr_array(
            (np.repeat(1 / fans.sizes, fans.sizes), fans.vertices, fans.offsets),
            shape=(len(fans), len(self.points)),
        )
        return sparse.csr_array(sparse.vstack([sparse.eye_array(len(self.points)), hubs]))

    @cached_property
    def triangles(self) -> Index:
        """(triangles, 3), indices of corners."""
        plain = self.faces.take(np.flatnonzero(self.faces.sizes == 3))
        fans = self.faces.take(np.flatnonzero(self.faces.sizes > 3))
        hubs = len(self.points) + np.repeat(np.arange(len(fans)), fans.sizes)
        return np.vstack([plain.vertices.reshape(-1, 3), np.column_stack([hubs, fans.edges()])])

    @cached_property
    def triangle_faces(self) -> Index:
        """The face that each triangle is part of."""
        sizes = self.faces.sizes
        fans = np.flatnonzero(sizes > 3)
        return np.concatenate([np.flatnonzero(sizes == 3), np.repeat(fans, sizes[fans])])

    @cached_property
    def rim(self) -> tuple[Index, Mask]:
        """The edges (n, 2) where the surface is open, and which lie in a restraining plane."""
        edges = _unmatched(self.faces.edges())
        sliding = np.zeros(len(edges), dtype=bool)
        for plane in self.restraints.planes():
            sliding |= mask_of(plane.members, len(self.points))[edges].all(axis=1)
        return edges, sliding

    @cached_property
    def lids(self) -> Index:
        """Triangles (n, 3) that close the surface, within a plane where the rim lies in one."""
        lids: list[Index] = [np.empty((0, 3), dtype=np.int64)]
        rim = self.rim[0]
        for plane in self.restraints.planes():
            in_plane = mask_of(plane.members, len(self.points))[rim].all(axis=1)
            if in_plane.any():
                lids.append(_lid(rim[in_plane]))
                rim = _unmatched(np.vstack([rim, Polygons.regular(lids[-1]).edges()]))
        return np.vstack([*lids, _lid(rim)] if len(rim) else lids)

    @cached_property
    def point_areas(self) -> Array:
        """Each point's share of the surface's area."""
        return self._shared_out(np.linalg.norm(self._area_vectors, axis=-1))

    @cached_property
    def point_normals(self) -> Array:
        normals = np.column_stack([self._shared_out(part) for part in self._area_vectors.T])
        return unit_vectors(normals)

    def nearest(self, places: Array) -> tuple[Array, Index]:
        """For places (n, 3): the distance to the surface, and its nearest triangle."""
        corners, triangles = self.to_corners @ self.points, self.triangles.astype(np.int64)
        squared, found, _ = igl.point_mesh_squared_distance(np.array(places), corners, triangles)
        return np.sqrt(squared), found

    def welded(self) -> Surface:
        """With one point for all that lie in one place, as where two named solids meet."""
        points, merged = np.unique(self.points + 0.0, axis=0, return_inverse=True)
        return Surface(points, Polygons(self.faces.offsets, merged.ravel()[self.faces.vertices]))

    def interpolation(self, places: Array) -> sparse.csr_array:
        """Maps values at the points to the surface's nearest spot to each place (n, 3)."""
        corners, triangles = self.to_corners @ self.points, self.triangles.astype(np.int64)
        _, found, spots = igl.point_mesh_squared_distance(np.array(places), corners, triangles)
        weights = barycentric(corners[triangles[found]], spots)
        entries = weights.ravel(), triangles[found].ravel(), 3 * np.arange(len(places) + 1)
        return sparse.csr_array(entries, shape=(len(places), len(corners))) @ self.to_corners

    @cached_property
    def _area_vectors(self) -> Array:
        return area_vectors((self.to_corners @ self.points)[self.triangles])

    def _shared_out(self, per_triangle: Array) -> Array:
        corners = self.to_corners.shape[0]
        shares = np.bincount(self.triangles.ravel(), np.repeat(per_triangle / 3, 3), corners)
        return self.to_corners.T @ shares


def area_vectors(triangles: Array) -> Array:
    """Normals as long as the areas: (..., 3 corners, 3) -> (..., 3)."""
    first, second, third = np.moveaxis(triangles, (-2, -1), (0, 1))
    (x, y, z), (u, v, w) = second - first, third - first
    return np.moveaxis(0.5 * np.array([y * w - z * v, z * u - x * w, x * v - y * u]), 0, -1)


def barycentric(triangles: Array, spots: Array) -> Array:
    """Weights (n, 3) of spots (n, 3) in triangles (n, 3, 3). One with no area gives thirds."""
    a, b, c = (np.ascontiguousarray(corner) for corner in triangles.swapaxes(0, 1))
    weights = igl.barycentric_coordinates(spots, a, b, c)
    return np.where(np.isfinite(weights).all(axis=1, keepdims=True), weights, 1 / 3)


def _unmatched(edges: Index) -> Index:
    """The directed edges that no opposite edge cancels."""
    edges = edges.astype(np.int64)
    base = int(edges.max()) + 1
    start, end = edges.T
    # Sorting values is much faster than sorting indices, so the direction rides in the low bits.
    keys = np.minimum(start, end) * base + np.maximum(start, end)
    keys = np.sort(keys << 2 | (np.sign(end - start) + 1))
    first = np.flatnonzero(np.diff(keys >> 2, prepend=-1))
    net = np.add.reduceat((keys & 3) - 1, first)
    first, net = first[net != 0], net[net != 0]
    pairs = np.column_stack(np.divmod(keys[first] >> 2, base))
    return np.repeat(np.where(net[:, None] > 0, pairs, pairs[:, ::-1]), np.abs(net), axis=0)


def _lid(edges: Index) -> Index:
    """A fan that cancels the edges. Its apex ends a chain, so the gap left joins chain ends."""
    chain_starts = np.setdiff1d(edges[:, 0], edges[:, 1])
    apex = chain_starts[0] if len(chain_starts) else edges[0, 0]
    return np.column_stack([np.full(len(edges), apex), edges[:, ::-1]])
