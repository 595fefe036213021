"""A design's deformation on another mesh of the same walls, or on a surface file."""

import numpy as np

from foamcgm.geometry.polygons import Polygons
from foamcgm.geometry.surface import Surface
from foamcgm.geometry.transfer import extended, grown
from foamcgm.numerics.arrays import Array, Index, Mask

FINEST_EDGE = 0.02  # of the moving part's diagonal
MOST_SPLITS = 12


class Deformation:
    """A displacement of some walls' points, at any other points that lie on those walls.

    Beyond a mirror that the walls end on, it is the mirror image.
    """

    def __init__(self, walls: Surface, displacement: Array) -> None:
        self._restraints, moves = walls.restraints, np.asarray(displacement.any(axis=1))
        known = grown(walls, grown(walls, grown(walls, moves)))
        self._sources = self._restraints.flatten(walls.points[known])
        self._values, self._inside = displacement[known], walls.points[moves].mean(axis=0)
        self._low, self._high = self._sources.min(axis=0), self._sources.max(axis=0)
        self.size = float(np.linalg.norm(self._high - self._low))
        # With other walls nearby, such as the ground, whose own surface must stay put.
        edges = walls.faces.edges()
        is_near = np.logical_or.reduceat(
            self.may_move(*walls.points[edges.T]), walls.faces.offsets[:-1]
        )
        near = walls.faces.take(np.flatnonzero(is_near))
        self._near = Surface(walls.points, near)
        self._moves = near.touching(moves)[self._near.triangle_faces]

    def at(self, points: Array) -> Array:
        folded, flips = self._folded(points)
        wanted = np.flatnonzero(self.may_move(points, points))
        if len(wanted):
            wanted = wanted[np.isfinite(self.gaps(points[wanted]))]
        result = np.zeros(points.shape)
        if len(wanted):
            result[wanted] = extended(self._sources, self._values, folded[wanted], 2 * self.size)
        for normal, beyond in reversed(flips):
            result[beyond] -= 2 * np.outer(result[beyond] @ normal, normal)
        return result

    def gaps(self, points: Array) -> Array:
        """From the walls that move; infinite where another wall is nearer."""
        gaps, triangles = self._near.nearest(self._folded(points)[0])
        return np.where(self._moves[triangles], gaps, np.inf)

    def may_move(self, starts: Array, ends: Array) -> Mask:
        """Which of these lines come near the part that moves."""
        first, second, margin = self._folded(starts)[0], self._folded(ends)[0], self.size / 20
        is_above = np.minimum(first, second) > self._high + margin
        return ~np.any(is_above | (np.maximum(first, second) < self._low - margin), axis=1)

    def resolving(self, surface: Surface) -> tuple[Surface, Index]:
        """With its triangles split until they can follow, and the old triangle of each."""
        points, triangles = surface.to_corners @ surface.points, surface.triangles
        parents = np.arange(len(triangles))
        for _ in range(MOST_SPLITS):
            ends = points[triangles], points[np.roll(triangles, -1, axis=1)]
            lines = [self._restraints.flatten(end.reshape(-1, 3)) for end in ends]
            lengths = np.linalg.norm(lines[1] - lines[0], axis=1)
            long = (lengths > FINEST_EDGE * self.size) & self.may_move(*lines)
            if not long.any():
                break
            points, triangles, old = _split(points, triangles, long.reshape(-1, 3))
            parents = parents[old]
        return Surface(points, Polygons.regular(triangles)), parents

    def _folded(self, points: Array) -> tuple[Array, list[tuple[Array, Mask]]]:
        points, flips = np.array(self._restraints.flatten(points)), []
        for plane in self._restraints.mirrors:
            beyond = plane.height(points) * plane.height(self._inside) < 0
            points[beyond] = plane.reflect(points[beyond])
            flips.append((plane.normal, beyond))
        return points, flips


def _split(points: Array, triangles: Index, marked: Mask) -> tuple[Array, Index, Index]:
    """Halves the marked edges (triangles, 3), of which edge i runs from corner i to the next."""
    edges = np.sort(np.stack([triangles, np.roll(triangles, -1, axis=1)], axis=2))[marked]
    edges, which = np.unique(edges, axis=0, return_inverse=True)
    middles, parents = np.full(triangles.shape, -1), np.arange(len(triangles))
    middles[marked] = len(points) + which.ravel()
    while len(cut := np.flatnonzero(middles.max(axis=1) >= 0)):
        turn = (middles[cut].argmax(axis=1)[:, None] + np.arange(3)) % 3
        (a, b, c), (ab, bc, ca) = (
            np.take_along_axis(v[cut], turn, 1).T for v in (triangles, middles)
        )
        none = np.full(len(cut), -1)
        triangles = np.vstack([triangles, np.column_stack([ab, b, c])])
        middles = np.vstack([middles, np.column_stack([none, bc, none])])
        triangles[cut], middles[cut] = (
            np.column_stack([a, ab, c]),
            np.column_stack([none, none, ca]),
        )
        parents = np.append(parents, parents[cut])
    return np.vstack([points, points[edges].mean(axis=1)]), triangles, parents


def face_sizes(surface: Surface) -> Array:
    """For each point, its longest edge. The thickness of a slice does not count."""
    edges, points = surface.faces.edges(), surface.restraints.flatten(surface.points)
    sizes = np.zeros(len(points))
    lengths = np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1)
    np.maximum.at(sizes, edges.ravel(), np.repeat(lengths, 2))
    return sizes
