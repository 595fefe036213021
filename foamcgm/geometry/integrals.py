"""Integrals over a surface and its solid, with their derivatives, for batches of shapes.

Inside, an array is (components, triangles or corners, shapes).
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from foamcgm.geometry.solid import MovingTriangles
from foamcgm.numerics.arrays import Array
from foamcgm.numerics.blocks import blocks

PAIRS = ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))

# From the triangles' three corners (3, 3, triangles, shapes) to the sums (integrals, shapes).
Integrand = Callable[[Array], Array]
# From the same, and the corners (3, corners, shapes), to (integrals, 3, corners, shapes).
Derivative = Callable[[Array, Array], Array]


class Integrals:
    """Sums over the triangles that move; those that do not are summed once."""

    def __init__(self, part: MovingTriangles, origin: Array, integrand: Integrand) -> None:
        self._part, self._integrand = part, integrand
        self._corners = (part.corners - origin).T[..., None]
        self.undeformed = integrand((part.whole - origin).transpose(1, 2, 0)[..., None])[:, 0]
        self._moving = integrand(self._triangles(self._corners))[:, 0]
        count = len(part.triangles)
        shape, ones, columns = (len(part.corners), count), np.ones(count), np.arange(count)
        self._slots = [sparse.csr_array((ones, (i, columns)), shape) for i in part.triangles.T]
        self._around = self._slots[0] + self._slots[1] + self._slots[2]

    def changes(self, coefficients: Array) -> Array:
        """(shapes, functions, 3) -> (shapes, integrals)"""
        changes = np.empty((len(coefficients), len(self.undeformed)))
        for block in self._blocks(coefficients):
            triangles = self._triangles(self._deformed(coefficients[block]))
            changes[block] = self._integrand(triangles).T - self._moving
        return changes

    def linearised(self, coefficients: Array, derivative: Derivative) -> tuple[Array, Array]:
        """The changes, and their derivatives (shapes, integrals, functions, 3)."""
        changes = np.empty((len(coefficients), len(self.undeformed)))
        gradients = np.empty((*changes.shape, *coefficients.shape[1:]))
        for block in self._blocks(coefficients):
            corners = self._deformed(coefficients[block])
            triangles = self._triangles(corners)
            changes[block] = self._integrand(triangles).T - self._moving
            by_function = self._part.functions.T @ derivative(triangles, corners)
            gradients[block] = by_function.transpose(3, 0, 2, 1)
        return changes, gradients

    def to_corners(self, values: Array, slot: int | None = None) -> Array:
        """Add each triangle's vector to its three corners, or to the one in a slot."""
        matrix = self._around if slot is None else self._slots[slot]
        return np.stack([matrix @ component for component in values])

    def _blocks(self, coefficients: Array) -> list[slice]:
        return blocks(len(coefficients), 4 * len(self._part.triangles))

    def _deformed(self, coefficients: Array) -> Array:
        return self._corners + self._part.functions @ np.ascontiguousarray(coefficients.T)

    def _triangles(self, corners: Array) -> Array:
        return corners.take(self._part.triangles.T, axis=1).swapaxes(0, 1)


def cross(u: Array, v: Array) -> Array:
    """Along the first axis, where it is several times quicker than NumPy's."""
    return np.stack([u[i - 2] * v[i - 1] - u[i - 1] * v[i - 2] for i in range(3)])


def dot(u: Array, v: Array) -> Array:
    return np.einsum("i...,i...->...", u, v)


def doubled_areas(triangles: Array) -> Array:
    """Normals twice as long as the areas."""
    a, b, c = triangles
    return cross(b - a, c - a)


def area(triangles: Array) -> Array:
    normals = doubled_areas(triangles)
    return np.sqrt(dot(normals, normals)).sum(axis=0)[None] / 2


def moments(triangles: Array) -> Array:
    """The solid's integrals of 1, of x, y and z, and of their PAIRS: tetrahedra to the origin."""
    a, b, c = triangles
    volumes, total = dot(a, doubled_areas(triangles)) / 6, a + b + c
    second = np.zeros((len(PAIRS), volumes.shape[1]))
    for point in (a, b, c, total):
        weighted = volumes * point
        second += [np.einsum("ts,ts->s", weighted[i], point[j]) for i, j in PAIRS]
    return np.vstack([volumes.sum(axis=0), weighted.sum(axis=1) / 4, second / 20])


def share_below(heights: Array) -> tuple[Array, Array]:
    """The share of each triangle below height zero, and its derivatives by the heights (3, ...)."""
    below = heights < 0
    count = below.sum(axis=0)
    share, slopes = (count >= 2).astype(float), np.zeros_like(heights)
    for lone, sign, cut in [
        (i, sign, (count == many) & (below[i] == (sign > 0)))
        for i in range(3)
        for sign, many in ((1, 1), (-1, 2))
    ]:
        # The corner that is alone on its side has a small triangle to itself.
        tip, first, second = (heights[lone - step][cut] for step in range(3))
        first, second = tip - first, tip - second
        small = tip**2 / (first * second)
        share[cut] += sign * small
        slopes[lone][cut] = sign * (2 * tip / (first * second) - small / first - small / second)
        slopes[lone - 1][cut], slopes[lone - 2][cut] = sign * small / first, sign * small / second
    return share, slopes
