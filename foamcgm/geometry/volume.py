"""The volume constraint, as one small tensor."""

import numpy as np

from foamcgm.geometry.integrals import Integrals, dot, doubled_areas
from foamcgm.geometry.solid import MovingTriangles, enclosed_volume
from foamcgm.geometry.space import ShapeBasis
from foamcgm.geometry.surface import Surface, area_vectors
from foamcgm.numerics.arrays import Array
from foamcgm.numerics.blocks import blocks

MOST_FUNCTIONS = 260  # the tensor then takes 140 MB; past that, triangles are summed shape by shape


class Volume:
    """The enclosed volume stays as it is.

    Volume is linear in each of the three coordinates, so with the undeformed x, y and z appended
    to the basis it is T[i, j, k] x[i] y[j] z[k]. Once T is assembled, a shape costs nothing that
    grows with the surface.
    """

    def __init__(self, surface: Surface, basis: ShapeBasis) -> None:
        solid = MovingTriangles.of(surface, basis, closed=True)
        self._scale, self._sums = volume_scale(solid), None
        if basis.count > MOST_FUNCTIONS:
            self._sums = Integrals(solid, solid.corners.mean(axis=0), _tetrahedra)
            return
        self.tensor = _volume_tensor(solid) / self._scale
        self.tensor[-3:, -3:, -3:] = 0  # leaves the change, free of cancellation

    def __call__(self, coefficients: Array) -> tuple[Array, Array]:
        if sums := self._sums:
            change, gradient = sums.linearised(
                coefficients,
                lambda triangles, _: sums.to_corners(doubled_areas(triangles))[None] / 6,
            )
            return change / self._scale, gradient / self._scale
        shapes, size = len(coefficients), len(self.tensor)
        extended = np.concatenate([coefficients, np.broadcast_to(np.eye(3), (shapes, 3, 3))], 1)
        gradient = np.empty_like(extended)
        for part in blocks(shapes, size * size // 2):
            x, y, z = np.moveaxis(extended[part], 2, 0)
            # T is antisymmetric, so it reads the same after a cyclic shift of its indices.
            with_x, with_y = (np.tensordot(v, self.tensor, axes=1) for v in (x, y))
            gradient[part, :, 0] = (z[:, None] @ with_y)[:, 0]
            gradient[part, :, 1] = (with_x @ z[..., None])[..., 0]
            gradient[part, :, 2] = (y[:, None] @ with_x)[:, 0]
        change = np.einsum("nk,nk->n", gradient[..., 0], extended[..., 0])
        return change[:, None], gradient[:, None, :-3]


def volume_scale(solid: MovingTriangles) -> float:
    """What residuals are relative to: the volume, unless the surface is too flat to have one."""
    area = np.linalg.norm(area_vectors(solid.whole), axis=-1).sum()
    volume = enclosed_volume(solid.whole)
    return volume if volume > 1e-5 * area**1.5 else 1e-3 * area**1.5


def _tetrahedra(triangles: Array) -> Array:
    return dot(triangles[0], doubled_areas(triangles)).sum(axis=0)[None] / 6


def _volume_tensor(solid: MovingTriangles) -> Array:
    functions = np.hstack([solid.functions, solid.corners - solid.corners.mean(axis=0)])
    size = functions.shape[1]
    # Only i < j < k is summed; the other entries follow by antisymmetry.
    upper = np.zeros((size, size, size))
    for part in blocks(len(solid.triangles), size):
        a, b, c = (functions[corner] for corner in solid.triangles[part].T)
        b, c = b - a, c - a
        for i in range(size - 2):
            ai, bi, ci = a[:, i, None], b[:, i, None], c[:, i, None]
            aj, bj, cj = a[:, i + 1 :], b[:, i + 1 :], c[:, i + 1 :]
            minors = (ai * bj - bi * aj).T @ cj + aj.T @ (ci * bj)
            upper[i, i + 1 :, i + 1 :] += minors - minors.T
    return (upper + upper.transpose(1, 2, 0) + upper.transpose(2, 0, 1)) / 6
