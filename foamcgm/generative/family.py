"""A family of shapes in few coordinates, and the layer that puts any point on its constraints."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from foamcgm.errors import FoamcgmError
from foamcgm.geometry.constraints import Constraint
from foamcgm.geometry.projection import Projector
from foamcgm.geometry.space import ShapeSpace, orthonormal
from foamcgm.numerics.arrays import Array

TOLERANCE = 1e-3  # of the root mean square that the principal modes may leave out
MOST_MODES = 140
REACH = 3.0  # no shape lies farther from the mean than this many times the farthest training shape
RETREATS = 12


@dataclass(frozen=True)
class Family:
    """The distance between two rows of scores, times `scale`, is that between their surfaces.

    Distances between surfaces are root mean squares over the area.
    """

    space: ShapeSpace  # the principal modes, then directions that only the constraints need
    scores: Array  # (training shapes, dimensions)
    scale: float
    constraints: Mapping[str, Constraint]

    @classmethod
    def of(
        cls, shapes: Array, allowed: ShapeSpace, areas: Array, constraints: Mapping[str, Constraint]
    ) -> Self:
        """From shapes (n, functions, 3) that lie in the allowed space and meet the constraints.

        The modes are those of cGM, Eq. 24 and 25, centred and weighted by area.
        """
        metric, centre = allowed.basis.metric(areas), shapes.mean(axis=0)
        rows = (metric @ (shapes - centre)).reshape(len(shapes), -1)
        left, strengths, _ = np.linalg.svd(rows, full_matrices=False)
        if not strengths[0] > 1e-9 * np.linalg.norm(metric @ shapes):
            raise FoamcgmError("the shapes are all the same, so there is nothing to learn.")
        left_out = np.sqrt(np.cumsum(strengths[::-1] ** 2)[::-1])
        count = min(int(np.sum(left_out > TOLERANCE * left_out[0])), MOST_MODES)
        modes = np.tensordot((left[:, :count] / strengths[:count]).T, shapes - centre, axes=1)
        directions = np.concatenate([modes, _normals(allowed, metric, constraints, shapes, modes)])
        scale = float(left_out[0] / np.sqrt(len(shapes)))
        scores = rows @ (metric @ directions).reshape(len(directions), -1).T / scale
        return cls(
            ShapeSpace(allowed.basis, scale * directions, centre), scores, scale, constraints
        )

    @cached_property
    def projector(self) -> Projector:
        return Projector(self.space, self.constraints)

    @property
    def modes(self) -> int:
        """In how many ways the training shapes differ."""
        return int(np.sum(self.scores.std(axis=0) > TOLERANCE))

    def constrain(self, scores: Array) -> Array:
        """The nearest scores that meet the constraints, in double precision."""
        reach = REACH * np.linalg.norm(self.scores, axis=1).max()
        start = scores / np.maximum(np.linalg.norm(scores, axis=1, keepdims=True) / reach, 1)
        result, met = self.projector.attempt(start)
        for _ in range(RETREATS):
            if met.all():
                return result
            # Gauss-Newton may stray from afar, but not from beside a shape that it knows.
            lost = ~met
            nearest = self.scores[cdist(start[lost], self.scores).argmin(axis=1)]
            start[lost] = (start[lost] + nearest) / 2
            result[lost], met[lost] = self.projector.attempt(start[lost])
        return self.projector(result)

    def scores_of(self, displacements: Array, areas: Array) -> Array:
        """The nearest scores to any displacements of the surface: (n, points, 3) -> (n, scores)."""
        basis = self.space.basis
        moves = displacements[:, basis.moving] - basis.functions @ self.space.centre
        weighted = basis.functions * (areas[basis.moving] / areas.sum())[:, None]
        return self.space.pull_back(weighted.T @ moves) / self.scale**2


def _normals(
    allowed: ShapeSpace,
    metric: Array,
    constraints: Mapping[str, Constraint],
    shapes: Array,
    modes: Array,
) -> Array:
    """The steepest directions of the constraints, less what the modes hold of them.

    With these, the constraints leave every mode free, however few shapes there are.
    """
    if not constraints:
        return modes[:0]
    wide = ShapeSpace(allowed.basis, orthonormal(allowed.directions, metric))
    some = shapes[:: max(len(shapes) // 8, 1)]
    slopes = np.concatenate([wide.pull_back(c(some)[1]) for c in constraints.values()], axis=1)
    lengths = np.linalg.norm(slopes, axis=2, keepdims=True)
    # A slope times a typical move is a relative change; below this it is rounding.
    acting = lengths[..., 0].min(axis=0) * np.linalg.norm(metric @ some) > 1e-11
    normals = wide.coefficients(slopes[:, acting] / lengths[:, acting]).reshape(
        -1, *modes.shape[1:]
    )
    overlap = np.tensordot(metric @ normals, metric @ modes, axes=((1, 2), (1, 2)))
    rest = normals - np.tensordot(overlap, modes, axes=1)
    return orthonormal(rest, metric, floor=1e-2)[: 2 * acting.sum()]
