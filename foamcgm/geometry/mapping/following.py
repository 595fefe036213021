"""A design's deformation on the user's own surface, and how well its triangles follow."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from foamcgm.geometry.lattice import Box
from foamcgm.geometry.mapping.deformation import Deformation
from foamcgm.geometry.restraints import Restraints
from foamcgm.geometry.surface import Surface
from foamcgm.geometry.transfer import grown
from foamcgm.numerics.arrays import Array, Mask

ON_A_SURFACE = 0.25  # of a face's size


@dataclass(frozen=True)
class MovingWall:
    """The points of the shaped patches that a design moves."""

    points: Array
    normals: Array
    areas: Array
    sizes: Array  # of their faces
    moves: Array
    deformation: Deformation
    restraints: Restraints  # with a symmetry only if the design has it
    box: Box | None  # beyond which nothing moves

    @property
    def reach(self) -> Array:
        """How near a surface must come to each point, for that to lie on it."""
        return ON_A_SURFACE * self.sizes

    def distances(self, surface: Surface) -> Array:
        return surface.nearest(self._places)[0]

    def offset(self, surface: Surface) -> tuple[float, float, float]:
        """Medians by the move, where the wall lies on it: gap, face size and move."""
        gaps, moves = self.distances(surface), np.abs(np.sum(self.moves * self.normals, axis=1))
        own = gaps <= self.reach
        weights = (self.areas * moves)[own] + np.finfo(float).tiny
        gap, size, move = (
            float(np.quantile(values[own], 0.5, weights=weights, method="inverted_cdf"))
            for values in (gaps, self.sizes, moves)
        )
        return gap, size, move

    def displacement(self, surface: Surface) -> Array:
        """Of its points. Parts that do not touch the wall, such as an engine inside, stay put."""
        points, symmetry = surface.points, self.restraints.symmetry
        moves = self.deformation.at(points)
        if symmetry:
            moves = (moves + self.deformation.at(symmetry.reflect(points)) @ symmetry.flip) / 2
        if box := self.box:
            images = [box.holds(image, self.restraints.slice) for image in self._images(points)]
            moves[~np.any(images, axis=0)] = 0
        return moves * self._touches(surface)[:, None]

    def miss(self, surface: Surface, displacement: Array) -> float:
        """The share of the wall's move that the surface does not make: root mean squares."""
        own = self.distances(surface) <= self.reach
        made = surface.interpolation(self._places[own]) @ displacement
        wanted, missed = (
            self.areas[own] @ np.sum(one * self.normals[own], axis=1) ** 2
            for one in (self.moves[own], self.moves[own] - made)
        )
        return float(np.sqrt(missed / wanted)) if wanted > 0 else 0.0

    @property
    def _places(self) -> Array:
        return self.restraints.flatten(self.points)

    def _images(self, points: Array) -> list[Array]:
        return [points @ flip + shift for flip, shift in self.restraints.images()]

    def _touches(self, surface: Surface) -> Mask:
        """The points of the connected parts that lie on the wall, or on its mirror image."""
        _, merged = np.unique(surface.points, axis=0, return_inverse=True)
        edges = merged.ravel()[surface.faces.edges()]
        links = sparse.coo_array((np.ones(len(edges)), edges.T), shape=(len(surface.points),) * 2)
        parts = connected_components(links, directed=False)[1][merged.ravel()]
        touching = [parts[self.deformation.gaps(surface.points) <= np.median(self.reach)]]
        for image in self._images(self._places):
            gaps, triangles = surface.nearest(image)
            corners = surface.triangles[triangles[gaps <= self.reach], 1]
            touching.append(parts[corners])
        return np.isin(parts, np.concatenate(touching))


def widened(box: Box, surface: Surface, margin: float) -> Box:
    """On each side but those where it cuts the surface, at which a deformation fades out."""
    near = box.local(
        surface.points[grown(surface, box.holds(surface.points, surface.restraints.slice))]
    )
    below, above = (margin * ~beyond.any(axis=0) for beyond in (near < -1e-9, near > 1 + 1e-9))
    return Box(box.origin - below @ box.axes, box.size + below + above, box.axes)
