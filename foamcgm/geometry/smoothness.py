"""Orders deformations by how smooth they are, and by how much they move the wall."""

import igl
import numpy as np

from foamcgm.geometry.space import ShapeBasis
from foamcgm.geometry.surface import Surface, area_vectors
from foamcgm.numerics.arrays import Array

LENGTH = (
    0.5  # of the moving part's longest side: a wave this long costs as much in slope as in size
)
THINNEST = 0.1  # of that side
STILL = 1e-10  # combinations of directions that are this much weaker move nothing
TRANSLATION = 0.02  # what moving a free body as a whole counts for


class Smoothness:
    """Two means over the moving area: H of |d|^2 + l^2 |grad d|^2, and N of (d . n)^2.

    Within N v = share H v, the leading modes are smooth and move the wall. Those that are rough
    or only slide it come last.
    """

    def __init__(self, surface: Surface, basis: ShapeBasis) -> None:
        corners = surface.to_corners @ surface.points
        functions = surface.to_corners[:, basis.moving] @ basis.functions
        vectors = area_vectors(corners[surface.triangles])
        areas = np.linalg.norm(vectors, axis=1)
        moves = functions.any(axis=1)[surface.triangles].any(axis=1)
        kept = moves & (areas > 1e-12 * areas.max())
        triangles, vectors, areas = surface.triangles[kept], vectors[kept], areas[kept]

        def at_corners(values: Array) -> Array:
            return np.bincount(triangles.ravel(), np.repeat(values / 3, 3), len(corners))

        def product(weights: Array) -> Array:
            return functions.T @ (at_corners(weights)[:, None] * functions) / areas.sum()

        points = surface.restraints.flatten(corners[np.unique(triangles)])
        sides = np.ptp(points, axis=0)
        sides = np.sort(sides)[1 if surface.restraints.slice else 0 :]
        self.width = float(max(sides[0], THINNEST * sides[-1]))  # of the moving part
        stiffness = -igl.cotmatrix(corners, triangles.astype(np.int64)) / areas.sum()
        slopes = functions.T @ (stiffness @ functions)
        self._sobolev = product(areas) + (LENGTH * sides[-1]) ** 2 * slopes
        normals = vectors / areas[:, None]
        across = np.empty((basis.count, 3, basis.count, 3))
        for a, b in zip(*np.triu_indices(3), strict=True):
            across[:, a, :, b] = across[:, b, :, a] = product(areas * normals[:, a] * normals[:, b])
        self._across = across.reshape(3 * basis.count, -1)
        if len(basis.moving) == len(surface.points):
            # Where a body lies as a whole says little about the flow, if nothing is near it.
            dyads = areas[:, None, None] * normals[:, :, None] * normals[:, None] / areas.sum()
            spread = np.column_stack([at_corners(part) for part in dyads.reshape(-1, 9).T])
            mixed = (functions.T @ spread).reshape(-1, 3)
            shift = mixed @ np.linalg.pinv(dyads.sum(axis=0), rtol=1e-6) @ mixed.T
            self._across -= (1 - TRANSLATION) * shift

    def weighted(self, shapes: Array) -> Array:
        """H @ shapes (n, functions, 3), flattened: (n, 3 functions)."""
        return (self._sobolev @ shapes).reshape(len(shapes), -1)

    def modes(self, directions: Array, ridge: float = 0.0) -> tuple[Array, Array]:
        """The shares (modes,), falling, and combinations (modes, n) of length one in H.

        directions: (n, functions, 3). With a ridge, large combinations count as rough too.
        """
        flat = directions.reshape(len(directions), -1)
        sizes, axes = np.linalg.eigh(self.weighted(directions) @ flat.T)
        kept = sizes > STILL * sizes[-1]
        sizes, axes = sizes[kept], axes[:, kept]
        whitened = axes / np.sqrt(sizes + ridge * sizes[-1])
        shares, turns = np.linalg.eigh(whitened.T @ (flat @ self._across @ flat.T) @ whitened)
        combinations = (whitened @ turns).T[::-1]
        combinations /= np.sqrt((combinations @ axes) ** 2 @ sizes)[:, None]
        # A sign that rounding does not decide, so that a seed means the same on any machine.
        signs = np.sign(combinations @ np.sqrt(np.arange(2, len(directions) + 2)))
        return np.maximum(shares[::-1], 0), combinations * np.where(signs < 0, -1, 1)[:, None]
