"""Finds the shapes that cross themselves, another wall or a symmetry plane.

Two points of the walls can meet only if the gap between them closes, and how far it closes is
linear in the displacement. So a sample of gaps clears most shapes by one product, and only those
that nearly close one get the exact test of their triangles.
"""

from collections.abc import Mapping
from functools import cached_property

import igl
import numpy as np
from igl.predicates import find_self_intersections
from scipy import sparse

from foamcgm.geometry.surface import Surface, area_vectors
from foamcgm.numerics.arrays import Array, Index, mask_of, renumber
from foamcgm.numerics.blocks import blocks
from foamcgm.numerics.rbf import farthest_points

SAFE_CLOSING = 0.7  # of a sampled gap; the rest is the margin for those not sampled
SPREAD_POINTS = 60
SAME_POINT = 1e-9  # of the moving part's size


class Crossings:
    def __init__(
        self, walls: Surface, moving: Index, others: Mapping[str, Index] = {}, reach: float = 1
    ) -> None:
        """`moving` are points of the walls. `others` has the faces of those that are not shaped.

        Walls beyond `reach` times the moving part's size are left out, until a move needs them.
        """
        self._walls, self._moving, self._others = walls, moving, others
        shares = walls.to_corners[:, moving]
        corners, moves = walls.to_corners @ walls.points, shares.sum(axis=1) > 0
        self._size = float(np.linalg.norm(np.ptp(corners[moves], axis=0)))
        near = _overlapping(corners, walls.triangles, corners[moves], reach * self._size)
        self._reach = reach * self._size if len(near) < len(walls.triangles) else np.inf
        used, triangles = renumber(walls.triangles[near], len(corners))
        # Both sides of a baffle, and the corners of an unmerged file, count as one.
        grid = np.round(corners[used] / (SAME_POINT * (self._size or 1))) + 0.0
        _, first, same = np.unique(grid, axis=0, return_index=True, return_inverse=True)
        self._corners, self._shares = corners[used[first]], shares[used[first]]
        self._triangles, self._faces = same.ravel()[triangles], walls.triangle_faces[near]
        self._moves = moves[used[first]]

        pairs = self._sampled_pairs()
        gaps = pairs @ self._corners
        apart = np.linalg.norm(gaps, axis=1) > 100 * SAME_POINT * self._size
        rows, gaps = [pairs[np.flatnonzero(apart)] @ self._shares], [gaps[apart]]
        self._first_of_planes = int(apart.sum())
        for plane in walls.restraints.mirrors:
            heights = plane.height(walls.points[moving])
            off = np.flatnonzero(np.abs(heights) > 1e-6 * self._size)
            off = off[~np.isin(moving[off], plane.members)]
            if len(off) and np.ptp(np.sign(heights[off])) == 0:
                rows.append(sparse.eye_array(len(moving), format="csr")[off])
                gaps.append(np.outer(heights[off], plane.normal))
        self._rows, across = sparse.vstack(rows, format="csr"), np.vstack(gaps)
        self._towards = -across / np.sum(across**2, axis=1, keepdims=True)

    def fault(self, displacement: Array) -> str | None:
        """What a displacement (moving, 3) crosses, if anything."""
        if np.abs(displacement).max() >= self._reach:
            return self._with_all_walls.fault(displacement)
        closing = np.sum((self._rows @ displacement) * self._towards, axis=1)
        if closing[self._first_of_planes :].max(initial=0) >= 1:
            return "the shape crosses a symmetry plane"
        if closing[: self._first_of_planes].max(initial=0) < SAFE_CLOSING:
            return None
        corners = self._corners + self._shares @ displacement
        pairs = self._intersecting(corners)
        if len(pairs):
            pairs = pairs[~mask_of(self._touching, len(self._triangles))[pairs].all(axis=1)]
        if not len(pairs):
            return None
        faces = self._faces[pairs[0]]
        names = (f"'{name}'" for name, own in self._others.items() if np.isin(faces, own).any())
        place = min(corners[self._triangles[pairs[0]]], key=np.ptp).mean(axis=0)
        return "the shape crosses {} near ({:.4g} {:.4g} {:.4g})".format(
            next(names, "itself"), *place
        )

    def faults(self, functions: Array, coefficients: Array) -> dict[int, str]:
        """Of the shapes functions (moving, k) @ coefficients (shapes, k, 3), by their number."""
        flat = coefficients.reshape(len(coefficients), -1)
        closing, largest = np.zeros(len(flat)), np.abs(flat).max(axis=0, initial=0)
        for part in blocks(len(self._towards), flat.shape[1]):
            slopes = self._slopes(functions, part).reshape(-1, flat.shape[1])
            slopes = slopes[np.abs(slopes) @ largest >= SAFE_CLOSING]
            for shapes in blocks(len(flat), len(slopes)) if len(slopes) else ():
                closing[shapes] = np.maximum(closing[shapes], (flat[shapes] @ slopes.T).max(axis=1))
        farthest = (np.abs(functions).max(axis=0) @ np.abs(coefficients)).max(axis=1)
        doubtful = np.flatnonzero((closing >= SAFE_CLOSING) | (farthest >= self._reach)).tolist()
        found = {number: self.fault(functions @ coefficients[number]) for number in doubtful}
        return {number: fault for number, fault in found.items() if fault}

    def worst_variables(self, functions: Array, directions: Array, count: int) -> Array:
        """(count, variables): the corners of the cube from -1 to 1 that close a gap the most.

        directions: (variables, k, 3), as in a ShapeSpace.
        """
        worst = np.empty((0, len(directions)))
        for part in blocks(len(self._towards), directions[0].size):
            slopes = np.tensordot(self._slopes(functions, part), directions, ((1, 2), (1, 2)))
            worst = np.vstack([worst, slopes])
            worst = worst[np.argsort(-np.abs(worst).sum(axis=1))]
            signs = np.where(np.abs(worst) > 1e-9, np.sign(worst), 0)
            different = np.sort(np.unique(signs, axis=0, return_index=True)[1])[:count]
            worst = worst[different]
        return np.where(np.abs(worst) > 1e-9, np.sign(worst), 0)

    def _slopes(self, functions: Array, part: slice) -> Array:
        """(gaps, k, 3): the share of each gap that a unit of each coefficient closes."""
        return (self._rows[part] @ functions)[:, :, None] * self._towards[part, None]

    @cached_property
    def _with_all_walls(self) -> Crossings:
        return Crossings(self._walls, self._moving, self._others, np.inf)

    @cached_property
    def _touching(self) -> Index:
        """The triangles that touch others before any move, as across a sliding interface."""
        return self._intersecting(self._corners, whole=True).ravel()

    def _intersecting(self, corners: Array, whole: bool = False) -> Index:
        """(pairs, 2): triangles with no corner in common, of which at least one moves."""
        moves = np.asarray(self._moves[self._triangles].any(axis=1))
        around = corners[self._triangles[moves].ravel()]
        near = _overlapping(corners, self._triangles, around, self._size if whole else 0)
        pairs = find_self_intersections(corners, self._triangles[near].astype(np.int64))[1]
        pairs = near[pairs.reshape(-1, 2)]
        first, second = self._triangles[pairs.T]
        are_joined = (first[:, :, None] == second[:, None]).any(axis=(1, 2))
        return pairs[~are_joined & moves[pairs].any(axis=1)]

    def _sampled_pairs(self) -> sparse.csr_array:
        """(gaps, corners): each row takes one point of the walls from another."""
        corners, moves = self._corners, self._moves[self._triangles].any(axis=1)
        moving, still = self._triangles[moves], self._triangles[~moves]
        one = sparse.eye_array(len(corners), format="csr")
        # Along the surface, and between its distant parts.
        edges = np.sort(np.stack([moving, np.roll(moving, 1, axis=1)], axis=2).reshape(-1, 2))
        codes: Index = np.unique(edges @ [len(corners), 1])
        starts, ends = codes // len(corners), codes % len(corners)
        inner = np.flatnonzero(self._moves)
        spread = inner[farthest_points(corners[inner], SPREAD_POINTS, 0)[0]]
        first, second = spread[np.array(np.triu_indices(len(spread), 1))]
        rows = [one[starts] - one[ends], one[first] - one[second]]
        # Through the solid and through the fluid.
        casting = moving[np.unique(self._faces[moves], return_index=True)[1]]
        centres = _on_triangles(casting, np.full(casting.shape, 1 / 3), len(corners))
        normals = area_vectors(corners[casting])
        normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-300)
        tree, all_triangles = _tree(corners, self._triangles)
        for outward in (normals, -normals):
            origins = centres @ corners + 100 * SAME_POINT * self._size * outward
            hit, _, at = tree.intersect_ray_first(corners, all_triangles, origins, outward)
            found = np.flatnonzero(hit >= 0)
            weights = np.column_stack([1 - at[found].sum(axis=1), at[found]])
            rows.append(
                centres[found] - _on_triangles(all_triangles[hit[found]], weights, len(corners))
            )
        # To the nearest wall that stays, and from it.
        for points, triangles in ((inner, still), (np.flatnonzero(~self._moves), moving)):
            if len(points) and len(triangles):
                rows.append(one[points] - _nearest(corners, triangles, corners[points]))
        return sparse.csr_array(sparse.vstack(rows, format="csr"))


def _overlapping(corners: Array, triangles: Index, points: Array, margin: float) -> Index:
    """The triangles that reach into the box around the points."""
    below, above = corners < points.min(axis=0) - margin, corners > points.max(axis=0) + margin
    sides = np.hstack([below, above]) @ (1 << np.arange(6))
    return np.flatnonzero(np.bitwise_and.reduce(sides[triangles], axis=1) == 0)


def _tree(corners: Array, triangles: Index) -> tuple[igl.AABB, Index]:
    tree, triangles = igl.AABB(), np.ascontiguousarray(triangles, dtype=np.int64)
    tree.init(corners, triangles)
    return tree, triangles


def _on_triangles(triangles: Index, weights: Array, corners: int) -> sparse.csr_array:
    starts = 3 * np.arange(len(triangles) + 1)
    return sparse.csr_array((weights.ravel(), triangles.ravel(), starts), (len(triangles), corners))


def _nearest(corners: Array, triangles: Index, points: Array) -> sparse.csr_array:
    """(points, corners): the nearest place on the triangles."""
    tree, triangles = _tree(corners, triangles)
    _, nearest, places = tree.squared_distance(corners, triangles, points)
    a, b, c = (np.ascontiguousarray(corners[column]) for column in triangles[nearest].T)
    weights = np.nan_to_num(igl.barycentric_coordinates(places, a, b, c), nan=1 / 3)
    return _on_triangles(triangles[nearest], weights, len(corners))
