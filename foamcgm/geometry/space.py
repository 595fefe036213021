"""The linear form that every family of shapes takes."""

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

    def padded(self, points: int) -> Array:
        """The functions at every point of the surface: (points, functions)."""
        functions = np.zeros((points, self.count))
        functions[self.moving] = self.functions
        return functions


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
