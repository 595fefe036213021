"""What a constraint is, and the linear ones.

A constraint is made by calling its entry point with a surface, a shape basis and the options of
the settings file as keywords.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.geometry.lattice import Box
from foamcgm.geometry.space import ShapeBasis
from foamcgm.geometry.surface import Surface
from foamcgm.numerics.arrays import Array


class Constraint(Protocol):
    def __call__(self, coefficients: Array) -> tuple[Array, Array]:
        """Relative residuals and their derivatives, for a batch of shapes.

        (shapes, functions, 3) -> (shapes, equations), (shapes, equations, functions, 3).
        """
        ...


@dataclass(frozen=True)
class Linear:
    """sum(rows[e] * coefficients) = target[e] for every equation e (cGM, Eq. 6)."""

    rows: Array  # (equations, functions, 3)
    target: Array | float = 0.0

    def __call__(self, coefficients: Array) -> tuple[Array, Array]:
        values = np.tensordot(coefficients, self.rows, axes=((1, 2), (1, 2)))
        jacobian = np.broadcast_to(self.rows, (len(coefficients), *self.rows.shape))
        return values - self.target, jacobian


def as_direction(given: Sequence[float], key: str = "direction") -> Array:
    vector = np.asarray(given, dtype=float)
    if vector.shape != (3,) or not 0 < np.linalg.norm(vector) < np.inf:
        raise FoamcgmError(f"{key} must be a vector that is not zero, such as (0 1 0).")
    return vector / np.linalg.norm(vector)


def on_points(basis: ShapeBasis, weights: Array, change: Array | float = 0.0) -> Linear:
    """sum(weights[e] * displacement) = change[e], with weights (equations, surface points, 3)."""
    return Linear(basis.functions.T @ weights[:, basis.moving], change)


def barycentre(surface: Surface, basis: ShapeBasis) -> Linear:
    """The mean of the vertices stays where it is (cGM, Eq. 35)."""
    mean = basis.functions.sum(axis=0) / len(surface.points) / surface.size
    return Linear(np.eye(3)[:, None, :] * mean[:, None])


def weighted_mean(
    surface: Surface,
    basis: ShapeBasis,
    direction: Sequence[float],
    box: Box | None = None,
    change: float = 0.0,
) -> Linear:
    """The mean of the vertices in the box moves by `change` along the direction."""
    along = as_direction(direction)
    in_box = box.holds(surface.points) if box else np.ones(len(surface.points), dtype=bool)
    if not in_box.any():
        raise FoamcgmError("the constraint's box holds no point of the patches.")
    weights = np.outer(in_box / in_box.sum(), along)
    return on_points(basis, weights[None] / surface.size, change / surface.size)


def sliding(surface: Surface, basis: ShapeBasis) -> Linear:
    """Points on a mirror stay in it."""
    rows = [np.empty((0, basis.count, 3))]
    for plane in surface.restraints.mirrors:
        on_plane = basis.functions[np.isin(basis.moving, plane.members)]
        if len(on_plane):
            independent = np.linalg.qr(on_plane).R
            rows.append(independent[..., None] * plane.normal / surface.size)
    return Linear(np.concatenate(rows))
