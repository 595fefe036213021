"""Carries a surface's deformation into the volume mesh, as a linear operator."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from foamcgm.geometry.restraints import Restraints
from foamcgm.numerics.arrays import Array, Index, mask_of
from foamcgm.numerics.blocks import blocks
from foamcgm.numerics.rbf import farthest_points, interpolate, smoothstep, wendland

MOST_CENTRES = 800
CLOSEST_CENTRES = 1 / 300  # of the radius; keeps the kernel matrix well conditioned
NEIGHBOURS = 8


@dataclass(frozen=True)
class Morph:
    """Displacement of the points that move: functions @ coefficients, then turned into planes.

    Turn t adds shares[t] * (displacement @ sources[t]) * targets[t].
    """

    moved: Index  # (moved,), indices of mesh points
    functions: Array  # (moved, functions)
    shares: Array  # (turns, moved)
    sources: Array  # (turns, 3)
    targets: Array  # (turns, 3)

    @classmethod
    def build(
        cls,
        points: Array,
        driven: Index,
        functions: Array,
        restraints: Restraints,
        radius: float | None = None,
    ) -> Self:
        """Push basis functions (driven, k), given at points[driven], through an RBF interpolant.

        The interpolant fades to nothing at fixed points, and its normal part does at mirrors and
        sheets. No point moves beyond the radius from the driven ones, by default their extent.
        """
        flat = restraints.flatten(points)
        sources = flat[driven]
        radius = radius or float(np.ptp(sources, axis=0).max()) or 1.0
        tree = _tree(sources)
        near, distance = _within(flat, tree, radius)
        is_fixed = mask_of(restraints.fixed, len(points))[near]
        is_driven = mask_of(driven, len(points))[near]
        anchors = flat[near[is_fixed & ~is_driven]]
        free = ~is_fixed & ~is_driven
        near, distance = near[free], distance[free]

        inner = interpolate_exactly(tree, functions, flat[near], distance, radius)
        if len(anchors):
            gap = _tree(anchors).query(flat[near], workers=-1)[0]
            inner *= _blend(np.asarray(gap), distance)[:, None]
        moved = np.concatenate([driven, near])
        distance = np.concatenate([np.zeros(len(driven)), distance])
        turns = _turns(points, moved, distance, restraints)
        shares, normals, targets = (np.array([turn[i] for turn in turns]) for i in range(3))
        return cls(moved, np.vstack([functions, inner]), shares, normals, targets)

    def displacement(self, coefficients: Array) -> Array:
        """(functions, 3) -> (moved, 3)"""
        displacement, by_axis = np.empty((3, len(self.moved))), coefficients.T.copy()
        # Three products with a vector, on a block in the cache, beat one with so thin a matrix.
        for part in blocks(len(self.moved), len(coefficients) // 8):
            for row, vector in zip(displacement, by_axis, strict=True):
                np.matmul(self.functions[part], vector, out=row[part])
        for share, source, target in zip(self.shares, self.sources, self.targets, strict=True):
            amount = share * (source @ displacement)
            for axis in np.flatnonzero(target):
                displacement[axis] += target[axis] * amount
        return displacement.T

    def pull_back(self, derivatives: Array) -> Array:
        """By the mesh's points (points, 3) -> by the coefficients (functions, 3)."""
        moved = derivatives[self.moved].astype(float)
        turns = zip(self.shares[::-1], self.sources[::-1], self.targets[::-1], strict=True)
        for share, source, target in turns:
            moved += np.outer(share * (moved @ target), source)
        return self.functions.T @ moved

    def averaged(self, weights: sparse.csr_array) -> Array:
        """weights (rows, moved) @ displacement, as a linear map: (3, rows, 3 functions)."""
        plain = weights @ self.functions
        result = np.einsum("ab,rk->arkb", np.eye(3), plain)
        # Turns along different normals do not act on each other, but for the slope of a wedge,
        # which is too slight to matter to a distance.
        for share, source, target in zip(self.shares, self.sources, self.targets, strict=True):
            result += np.einsum("a,rk,b->arkb", target, (weights * share) @ self.functions, source)
        return result.reshape(3, len(plain), -1)

    def apply(self, points: Array, coefficients: Array) -> Array:
        """All the mesh's points, morphed."""
        morphed = points.copy()
        morphed[self.moved] = points.take(self.moved, axis=0) + self.displacement(coefficients)
        return morphed


def _tree(points: Array) -> KDTree:
    """For points on a surface and queries far from it, where tight boxes prune badly."""
    return KDTree(points, leafsize=48, compact_nodes=False, balanced_tree=False)


def _within(points: Array, tree: KDTree, radius: float) -> tuple[Index, Array]:
    """The points within radius of the tree's, and their distances."""
    candidates = np.arange(len(points))
    for axis in range(3):
        along = points[candidates, axis]
        reached = (along > tree.mins[axis] - radius) & (along < tree.maxes[axis] + radius)
        candidates = candidates[reached]
    distance = np.asarray(
        tree.query(points[candidates], distance_upper_bound=radius, workers=-1)[0]
    )
    return candidates[distance < radius], distance[distance < radius]


def interpolate_exactly(
    tree: KDTree, values: Array, targets: Array, distance: Array, radius: float
) -> Array:
    """Interpolate from a spread subset of the tree's points, then add what that misses at the rest.

    The misfit is small, and matters only to the thin cells at the wall. Shepard's method with
    Franke and Little's weights spreads it to them, so the cost stays linear in the surface.
    """
    sources = tree.data
    centres, spacing = farthest_points(sources, MOST_CENTRES, CLOSEST_CENTRES * radius)
    both = interpolate(sources[centres], values[centres], np.vstack([sources, targets]), radius)
    misfit, result = values - both[: len(sources)], both[len(sources) :]
    reach = min(6 * spacing, radius)
    close = np.flatnonzero(distance < reach)
    if len(close):
        ranks = np.arange(1, min(NEIGHBOURS, len(sources)) + 1)
        gaps, nearest = tree.query(targets[close], ranks, workers=-1)
        gaps = np.maximum(gaps, 1e-30 * radius) / radius
        weights = (1 / gaps - 1 / (gaps[:, -1:] * (1 + 1e-6))) ** 2
        weights *= (wendland(distance[close] / reach) / weights.sum(axis=1))[:, None]
        starts = np.arange(len(close) + 1) * len(ranks)
        spread = sparse.csr_array(
            (weights.ravel(), np.ravel(nearest), starts), shape=(len(close), len(sources))
        )
        for part in blocks(len(close), values.shape[1] // 8):
            result[close[part]] += spread[part] @ misfit
    return result


def _blend(to_obstacle: Array, to_driven: Array) -> Array:
    """1 on the driven surface and 0 on the obstacle, level at both to spare their thin cells."""
    return smoothstep(to_obstacle / np.maximum(to_obstacle + to_driven, np.finfo(float).tiny))


def _turns(
    points: Array, moved: Index, distance: Array, restraints: Restraints
) -> list[tuple[Array, Array, Array]]:
    turns = []
    for plane in restraints.mirrors:
        height = np.abs(plane.height(points[moved]))
        kept = np.where(distance == 0, 1.0, _blend(height, distance))
        kept[mask_of(plane.members, len(points))[moved]] = 0
        turns.append((kept - 1, plane.normal, plane.normal))
    for sheet in restraints.sheets:
        members, flat = (restraints.flatten(points[some]) for some in (sheet.members, moved))
        gap = np.asarray(_tree(members).query(flat, workers=-1)[0])
        kept = np.where(distance == 0, 1.0, _blend(gap, distance))
        turns.append((kept - 1, sheet.normal, sheet.normal))
    if thin := restraints.slice:
        turns.append((np.full(len(moved), -1.0), thin.normal, thin.normal))
        if thin.radial is not None:
            turns.append((thin.slope(points[moved]), thin.radial, thin.normal))
    return turns
