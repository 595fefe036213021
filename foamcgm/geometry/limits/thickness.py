"""`thickness`: the distance from each point in a box to the wall opposite, along a direction."""

from collections.abc import Sequence

import igl
import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.geometry.constraints import as_direction
from foamcgm.geometry.lattice import Box, frame_about
from foamcgm.geometry.limits.inequality import Inequality, Slopes, check_range
from foamcgm.geometry.space import ShapeBasis
from foamcgm.geometry.surface import Surface, area_vectors
from foamcgm.numerics.arrays import Array, Index, Mask

GRAZING = 0.1  # the cosine below which a wall counts as running along the direction
MOST_STEPS = 12
ON_AN_EDGE = 1e-10
# Of the patches' size: a ray starts past its own wall, and beside edges that it may leak through.
HEAD_START, ASIDE = 1e-6, np.array([1.3e-9, 0.7e-9, 0])


class Thickness(Inequality):
    """Through the body, with its mirror image; in a duct, through the fluid.

    A point counts if it lies in the box before the move or after it. Inside, the direction is z.
    """

    def __init__(
        self,
        surface: Surface,
        basis: ShapeBasis,
        direction: Sequence[float],
        box: Box,
        min: float | None = None,
        max: float | None = None,
    ) -> None:
        check_range(min, max)
        if any(bound is not None and bound < 0 for bound in (min, max)):
            raise FoamcgmError("a thickness is a length of zero or more.")
        self._bounds = [(float(b), sign) for b, sign in ((min, 1), (max, -1)) if b is not None]
        self._size, self._box, self._restraints = surface.size, box, surface.restraints
        self._frame = frame_about(as_direction(direction))
        self._own_corners = surface.to_corners @ surface.points
        self._functions = surface.to_corners[:, basis.moving] @ basis.functions
        self._images = surface.restraints.images()
        count = len(self._own_corners)
        self._triangles = np.vstack(
            [surface.triangles.astype(np.int64) + n * count for n in range(len(self._images))]
        )
        self._beside = np.roll(igl.triangle_triangle_adjacency(self._triangles)[0], -1, axis=1)
        self._pair_points(surface)
        self.places = np.tile(surface.points[self._points], (len(self._bounds), 1))

    def _pair_points(self, surface: Surface) -> None:
        """Finds the points that have a wall opposite, their way to it, and its triangle."""
        cosines = surface.point_normals @ self._frame[2]
        points = np.flatnonzero(np.abs(cosines) > GRAZING)
        starts, corners = self._placed(np.zeros((1, self._functions.shape[1], 3)), points)
        in_box = self._in_box(starts[0])
        if not in_box.any():
            raise FoamcgmError("its box holds no point of a wall that faces along the direction.")
        ways = [side * np.sign(cosines[points]) for side in (1, -1)]
        hits = [self._cast(corners[0], starts[0], way) for way in ways]
        side = int(np.sum(hits[1][in_box] >= 0) > np.sum(hits[0][in_box] >= 0))
        has_wall = hits[side] >= 0
        if not has_wall[in_box].any():
            raise FoamcgmError(
                "along the direction, no point in its box has a shaped wall opposite. Name both "
                "walls in `patches`."
            )
        self._points, self._was_in_box = points[has_wall], in_box[has_wall]
        self._ways, self._opposite = ways[side][has_wall], hits[side][has_wall]

    def linearised(self, coefficients: Array, reach: float = 0.0) -> tuple[Array, Slopes]:
        lengths, slopes_of = self.lengths(coefficients)
        signs = np.array([sign for _, sign in self._bounds]) / self._size

        def slopes(shapes: Index, which: Index) -> Array:
            bounds, points = np.divmod(which, len(self._points))
            return signs[bounds, None, None] * slopes_of(shapes, points)

        margins = np.hstack([sign * (lengths - bound) for bound, sign in self._bounds])
        return np.where(np.isnan(margins), np.inf, margins / self._size), slopes

    def miss(self, margin: float) -> str:
        return f"has a thickness that is {-margin * self._size:.3g} out of range"

    def lengths(self, coefficients: Array) -> tuple[Array, Slopes]:
        """(shapes, points); nan where a point does not count."""
        starts, corners = self._placed(coefficients, self._points)
        shapes, points = np.nonzero(self._was_in_box | self._in_box(starts))
        opposite = np.tile(self._opposite, (len(coefficients), 1))
        found, is_met = self._walk(corners, shapes, starts[shapes, points], self._opposite[points])
        for shape in np.unique(shapes[~is_met]):
            lost = ~is_met & (shapes == shape)
            ways = self._ways[points[lost]]
            found[lost] = self._cast(corners[shape], starts[shape, points[lost]], ways)
        shapes, points = shapes[found >= 0], points[found >= 0]
        opposite[shapes, points] = found[found >= 0]

        def meeting(shapes: Index, points: Index) -> tuple[Index, Array, Array]:
            ends = self._triangles[opposite[shapes, points]]
            triangles = corners[shapes[:, None], ends]
            return ends, triangles, _seen_along_z(triangles, starts[shapes, points])

        def slopes(shapes: Index, points: Index) -> Array:
            ends, triangles, weights = meeting(shapes, points)
            normals = area_vectors(triangles)
            normals = (self._ways[points, None] * normals / normals[:, 2:]) @ self._frame
            images, ends = np.divmod(ends, len(self._own_corners))
            turned = np.einsum("ka,kba->kb", normals, self._flips[images[:, 0]])
            far = np.einsum("kv,kvf->kf", weights, self._functions[ends])
            near = self._functions[self._points[points]]
            return far[..., None] * turned[:, None] - near[..., None] * self._flat(normals)[:, None]

        _, triangles, weights = meeting(shapes, points)
        heights = np.sum(weights * triangles[..., 2], axis=1) - starts[shapes, points, 2]
        lengths = np.full(opposite.shape, np.nan)
        lengths[shapes, points] = self._ways[points] * heights
        return lengths, slopes

    @property
    def _flips(self) -> Array:
        return np.array([flip for flip, _ in self._images])

    def _flat(self, vectors: Array) -> Array:
        thin = self._restraints.slice
        return vectors - np.outer(vectors @ thin.normal, thin.normal) if thin else vectors

    def _placed(self, coefficients: Array, points: Index) -> tuple[Array, Array]:
        """The points, and the corners of the whole body: both (shapes, n, 3)."""
        own = self._own_corners + np.tensordot(coefficients, self._functions, axes=(1, 1)).mT
        starts = self._restraints.flatten(own[:, points].reshape(-1, 3)) @ self._frame.T
        whole = [own @ (flip @ self._frame.T) + self._frame @ shift for flip, shift in self._images]
        return starts.reshape(len(own), len(points), 3), np.concatenate(whole, axis=1)

    def _in_box(self, starts: Array) -> Mask:
        return self._box.holds(starts @ self._frame, self._restraints.slice)

    def _cast(self, corners: Array, starts: Array, ways: Array) -> Index:
        """The first triangle that each ray meets, or -1."""
        rays, tree = np.outer(ways, [0.0, 0, 1]), igl.AABB()
        tree.init(corners, self._triangles)
        starts = starts + self._size * (ASIDE + HEAD_START * rays)
        return tree.intersect_ray_first(corners, self._triangles, starts, rays)[0]

    def _walk(
        self, corners: Array, shapes: Index, starts: Array, found: Index
    ) -> tuple[Index, Mask]:
        """From triangle to triangle, to the one opposite each start. Much quicker than a cast."""
        found, is_met, walking = found.copy(), np.zeros(len(found), bool), np.arange(len(found))
        for _ in range(MOST_STEPS):
            triangles = corners[shapes[walking, None], self._triangles[found[walking]]]
            weights = _seen_along_z(triangles, starts[walking])
            is_met[walking] = arrived = weights.min(axis=1) >= -ON_AN_EDGE
            walking, weights = walking[~arrived], weights[~arrived]
            found[walking] = self._beside[found[walking], weights.argmin(axis=1)]
            walking = walking[found[walking] >= 0]
            if not len(walking):
                break
        return found, is_met


def _seen_along_z(triangles: Array, points: Array) -> Array:
    """Barycentric weights (n, 3) of points (n, 3) in triangles (n, 3, 3), both without their z."""
    x, y = (triangles[..., axis] - points[:, axis, None] for axis in (0, 1))
    areas = x[:, [1, 2, 0]] * y[:, [2, 0, 1]] - x[:, [2, 0, 1]] * y[:, [1, 2, 0]]
    with np.errstate(all="ignore"):
        return areas / areas.sum(axis=1, keepdims=True)
