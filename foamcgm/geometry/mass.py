"""The centroid and inertia of the solid that a surface encloses, at unit density."""

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.geometry import integrals
from foamcgm.geometry.integrals import PAIRS, Integrals
from foamcgm.geometry.solid import MovingTriangles
from foamcgm.geometry.space import ShapeBasis
from foamcgm.geometry.surface import Surface
from foamcgm.numerics.arrays import Array

ROWS, COLUMNS = np.transpose(PAIRS)
# From second moments to I_xx = yy + zz, ..., I_xy = -xy, ...
TO_INERTIA = np.pad(np.ones((3, 3)), (0, 3)) - np.eye(6)


class Mass:
    """With `mirrored`, a body that a symmetry plane halves counts with its mirror image."""

    def __init__(self, surface: Surface, basis: ShapeBasis, mirrored: bool = True) -> None:
        part = MovingTriangles.of(surface, basis, closed=True)
        origin = surface.points.mean(axis=0)
        first = Integrals(part, origin, integrals.moments).undeformed
        if not first[0] > 1e-12 * surface.size**3:
            raise FoamcgmError("the surface is flat, so it has no solid. Add the patches around.")
        # About the undeformed centroid, the changes below are free of cancellation.
        origin, self._whole = origin + first[1:4] / first[0], np.eye(10)
        for plane in surface.restraints.halving() if mirrored else ():
            origin = origin - plane.height(origin) * plane.normal
            self._whole = self._whole @ _with_image(plane.flip)
        self.origin, self._sums = origin, Integrals(part, origin, integrals.moments)
        undeformed = self._whole @ self._sums.undeformed
        self._volume, self.undeformed_inertia = undeformed[0], TO_INERTIA @ undeformed[4:]

    def centroid(self, coefficients: Array) -> tuple[Array, Array]:
        """Its move (shapes, 3), and the derivatives (shapes, 3, functions, 3)."""
        change, gradient = self._linearised(coefficients, second=False)
        volume = self._volume + change[:, :1]
        move = change[:, 1:4] / volume
        return move, (gradient[:, 1:4] - _wide(move) * gradient[:, :1]) / _wide(volume)

    def inertia(self, coefficients: Array) -> tuple[Array, Array]:
        """Its change (shapes, 6) in the order of PAIRS, and the derivatives."""
        change, gradient = self._linearised(coefficients, second=True)
        move = _wide(change[:, 1:4] / (self._volume + change[:, :1]))
        first = gradient[:, 1:4]
        central = (
            gradient[:, 4:]
            - move[:, ROWS] * first[:, COLUMNS]
            - move[:, COLUMNS] * first[:, ROWS]
            + move[:, ROWS] * move[:, COLUMNS] * gradient[:, :1]
        )
        return self._inertia_change(change), np.einsum("ab,nb...->na...", TO_INERTIA, central)

    def inertia_values(self, coefficients: Array) -> Array:
        change = self._sums.changes(coefficients) @ self._whole.T
        return self.undeformed_inertia + self._inertia_change(change)

    def _inertia_change(self, change: Array) -> Array:
        first, volume = change[:, 1:4], self._volume + change[:, :1]
        return (change[:, 4:] - first[:, ROWS] * first[:, COLUMNS] / volume) @ TO_INERTIA

    def _linearised(self, coefficients: Array, second: bool) -> tuple[Array, Array]:
        def derivative(triangles: Array, at: Array) -> Array:
            # A corner's move changes the integral of f by that of f n times its hat function.
            spread = self._sums.to_corners
            normals, total = integrals.doubled_areas(triangles) / 2, triangles.sum(axis=0)
            plain, linear = spread(normals), [spread(part * normals) for part in total]
            rows = np.zeros((10, *plain.shape))
            rows[0], rows[1:4] = plain / 3, (linear + at[:, None] * plain) / 12
            for row, (i, j) in enumerate(PAIRS if second else (), 4):
                product = total[i] * total[j] + integrals.dot(triangles[:, i], triangles[:, j])
                own = at[i] * linear[j] + at[j] * linear[i] + 2 * at[i] * at[j] * plain
                rows[row] = (spread(product * normals) + own) / 60
            return rows

        change, gradient = self._sums.linearised(coefficients, derivative)
        return change @ self._whole.T, np.einsum("ab,nb...->na...", self._whole, gradient)


def _wide(values: Array) -> Array:
    return values[..., None, None]


def _with_image(flip: Array) -> Array:
    """(10, 10): the moments of a body -> those with its image in a plane through the origin."""
    image = np.eye(10)
    image[1:4, 1:4] = flip
    direct = flip[ROWS][:, ROWS] * flip[COLUMNS][:, COLUMNS]
    image[4:, 4:] = direct + (ROWS != COLUMNS) * flip[ROWS][:, COLUMNS] * flip[COLUMNS][:, ROWS]
    return np.eye(10) + image
