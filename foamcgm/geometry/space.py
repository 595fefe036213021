"""The linear form that every family of shapes takes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from foamcgm.numerics.arrays import Array, Index


@dataclass(frozen=True)
class ShapeBasis:
    """A shape is coefficients (functions, 3): points[moving] += functions @ coefficients."""

    moving: Index  # (moving,), indices of surface points, ascending
    functions: Array  # (moving, functions)

    @property
    def count(self) -> int:
        return self.functions.shape[1]

    def deform(self, points: Array, coefficients: Array) -> Array:
        """(points, 3) and (..., functions, 3) -> (..., points, 3)"""
        deformed = np.broadcast_to(points, (*coefficients.shape[:-2], *points.shape)).copy()
        deformed[..., self.moving, :] += self.functions @ coefficients
        return deformed

    def at(self, points: Index) -> Array:
        """The functions at any surface points, zero where none moves: (points, functions)."""
        functions = np.zeros((len(points), self.count))
        _, theirs, ours = np.intersect1d(
            points, self.moving, assume_unique=True, return_indices=True
        )
        functions[theirs] = self.functions[ours]
        return functions

    def metric(self, areas: Array) -> Array:
        """R (rows, functions): |R @ coefficients| is the root mean square move over the area."""
        weights = np.sqrt(areas[self.moving] / areas.sum())
        return np.linalg.qr(weights[:, None] * self.functions).R

    def same_as(self, other: ShapeBasis) -> bool:
        return self is other or (
            np.array_equal(self.moving, other.moving)
            and np.array_equal(self.functions, other.functions)
        )

    def express(self, other: ShapeBasis, coefficients: Array, areas: Array) -> tuple[Array, Array]:
        """Shapes of another basis in this one, by least squares over the area of each point.

        Returns their coefficients, and the root mean square of what this basis cannot hold.
        """
        if self.same_as(other):
            return coefficients, np.zeros(len(coefficients))
        points = np.union1d(self.moving, other.moving)
        weights = np.sqrt(areas[points] / areas.sum())[:, None]
        ours, theirs = weights * self.at(points), weights * other.at(points)
        transfer = np.linalg.lstsq(ours, theirs, rcond=1e-12)[0]
        lost = np.linalg.qr(theirs - ours @ transfer, mode="r")
        return transfer @ coefficients, np.linalg.norm(lost @ coefficients, axis=(1, 2))


@dataclass(frozen=True)
class ShapeSpace:
    """Shapes as a function of design variables: centre + variables @ directions."""

    basis: ShapeBasis
    directions: Array  # (variables, functions, 3)
    centre: Array = field(default_factory=lambda: np.zeros((1, 3)))  # (functions, 3)

    @property
    def dimensions(self) -> int:
        return len(self.directions)

    def coefficients(self, variables: Array) -> Array:
        """(..., variables) -> (..., functions, 3)"""
        return self.centre + np.tensordot(variables, self.directions, axes=1)

    def pull_back(self, gradients: Array) -> Array:
        """Derivatives by coefficients (..., functions, 3) -> by variables (..., variables)."""
        return np.tensordot(gradients, self.directions, axes=((-2, -1), (1, 2)))


def orthonormal(directions: Array, metric: Array, floor: float | None = None) -> Array:
    """Orthonormal combinations of directions (n, functions, 3), the strongest first.

    Leaves out those weaker than the floor: by default, a thousandth of the strongest.
    """
    rows = (metric @ directions).reshape(len(directions), 3 * len(metric))
    left, strengths, _ = np.linalg.svd(rows, full_matrices=False)
    kept = strengths > (floor or 1e-3 * strengths[0])
    return np.tensordot((left[:, kept] / strengths[kept]).T, directions, axes=1)


def spanning(displacements: Array, tolerance: float = 1e-13) -> tuple[ShapeBasis, Array]:
    """A basis for given displacements (shapes, points, 3), and their coefficients in it.

    Leaves out what is below the tolerance, relative to the strongest function.
    """
    moving = np.flatnonzero(displacements.any(axis=(0, 2)))
    columns = displacements[:, moving].transpose(1, 0, 2).reshape(len(moving), -1)
    functions, strengths, mixing = np.linalg.svd(columns, full_matrices=False)
    kept = strengths > tolerance * strengths[0]
    coefficients = (strengths[:, None] * mixing)[kept].reshape(-1, len(displacements), 3)
    return ShapeBasis(moving, functions[:, kept]), coefficients.transpose(1, 0, 2)


def joined(bases: Sequence[ShapeBasis]) -> ShapeBasis:
    """A basis that holds the shapes of all."""
    if all(basis.same_as(bases[0]) for basis in bases):
        return bases[0]
    moving = np.unique(np.concatenate([basis.moving for basis in bases]))
    columns = np.hstack([basis.at(moving) for basis in bases])
    columns /= np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
    functions, strengths, _ = np.linalg.svd(columns, full_matrices=False)
    return ShapeBasis(moving, np.ascontiguousarray(functions[:, strengths > 1e-10 * strengths[0]]))
