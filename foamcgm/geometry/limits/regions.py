"""`inside` and `outside`: the patches' points keep to one side of a box or a closed surface."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from foamcgm.errors import FoamcgmError
from foamcgm.geometry.lattice import Box
from foamcgm.geometry.limits.barrier import FAR, Barrier, shells_of
from foamcgm.geometry.limits.inequality import TOLERANCE, Inequality, Slopes
from foamcgm.geometry.space import ShapeBasis
from foamcgm.geometry.surface import Surface
from foamcgm.numerics.arrays import Array, Index, mask_of

NEAR = 0.001  # of the patches' size: the least reach of a search for the nearest wall


def inside(
    patches: Surface,
    basis: ShapeBasis,
    /,
    box: Box | None = None,
    surface: Surface | None = None,
    clearance: float = 0.0,
) -> Inequality:
    region = _region(box, surface, clearance)
    if box:
        return WithinBox(patches, basis, box, clearance)
    if len(shells := shells_of(region)) > 1:
        raise FoamcgmError(
            f"the surface has {len(shells)} shells, and an envelope is one. Unite them in CAD, and "
            "give a cavity to an `outside`."
        )
    return ClearOf(patches, basis, [Barrier(shells, patches, keeps_in=True)], clearance)


def outside(
    patches: Surface,
    basis: ShapeBasis,
    /,
    box: Box | None = None,
    surface: Surface | None = None,
    clearance: float = 0.0,
) -> Inequality:
    """The half of a body that is not meshed keeps out too."""
    regions = [_region(box, surface, clearance)]
    for plane in patches.restraints.halving():
        regions += [replace(region, points=plane.reflect(region.points)) for region in regions]
    barriers = [Barrier(shells_of(region), patches, keeps_in=False) for region in regions]
    return ClearOf(patches, basis, barriers, clearance)


def _region(box: Box | None, surface: Surface | None, clearance: float) -> Surface:
    if not 0 <= clearance < np.inf:
        raise FoamcgmError("the clearance is a length of zero or more.")
    if box and not surface:
        return box.surface()
    if surface and not box:
        return surface
    raise FoamcgmError("it takes either a `box` or a `surface`.")


class OnPoints(Inequality):
    """Margins of the points that move, and of others only if they miss it already."""

    def __init__(self, patches: Surface, basis: ShapeBasis, at_rest: Array) -> None:
        """`at_rest`: the least margin of each point of the patches, in metres."""
        self._size, self._restraints = patches.size, patches.restraints
        if at_rest.min() > FAR * self._size:
            raise FoamcgmError(
                f"its boundary lies {at_rest.min():.3g} from the patches, so it cannot matter. It "
                "must be in the mesh's units."
            )
        moves = mask_of(basis.moving, len(patches.points))
        self._chosen = np.flatnonzero(moves | (at_rest < -TOLERANCE * self._size))
        self._points = self._restraints.flatten(patches.points[self._chosen])
        self._functions = basis.at(self._chosen)

    def _moves(self, coefficients: Array) -> Array:
        """(shapes, points, 3)"""
        if thin := self._restraints.slice:
            coefficients = coefficients - (coefficients @ thin.normal)[..., None] * thin.normal
        return np.tensordot(coefficients, self._functions, axes=(1, 1)).mT

    def _slopes(self, points: Index, directions: Array) -> Array:
        return self._functions[points][..., None] * directions[:, None] / self._size

    def miss(self, margin: float) -> str:
        return f"is {-margin * self._size:.3g} too far"


class WithinBox(OnPoints):
    """One margin for each axis and point."""

    def __init__(self, patches: Surface, basis: ShapeBasis, box: Box, clearance: float) -> None:
        thin = patches.restraints.slice
        counted = np.arange(3) != (box.axis_along(thin.normal) if thin else None)
        self._axes, self._half = box.axes[counted], box.size[counted] / 2 - clearance
        self._centre = box.world(np.full(3, 0.5))
        offsets = (patches.restraints.flatten(patches.points) - self._centre) @ self._axes.T
        super().__init__(patches, basis, (self._half - np.abs(offsets)).min(axis=1))
        self.places = np.tile(self._points, (len(self._axes), 1))

    def linearised(self, coefficients: Array, reach: float = 0.0) -> tuple[Array, Slopes]:
        offsets = self._axes @ (self._moves(coefficients) + (self._points - self._centre)).mT

        def slopes(shapes: Index, which: Index) -> Array:
            axes, points = np.divmod(which, len(self._points))
            inward = np.where(offsets[shapes, axes, points] > 0, -1, 1)
            return self._slopes(points, inward[:, None] * self._axes[axes])

        margins = (self._half[:, None] - np.abs(offsets)) / self._size
        return margins.reshape(len(coefficients), len(self.places)), slopes


class ClearOf(OnPoints):
    """One margin for each barrier and point. No point may jump through to an allowed place."""

    def __init__(
        self, patches: Surface, basis: ShapeBasis, barriers: Sequence[Barrier], clearance: float
    ) -> None:
        self._barriers, self._clearance = barriers, clearance
        points = np.ascontiguousarray(patches.restraints.flatten(patches.points))
        at_rest = np.array([barrier.distances(points)[0] for barrier in barriers])
        super().__init__(patches, basis, at_rest.min(axis=0) - clearance)
        self._at_rest = at_rest[:, self._chosen]
        self.places = np.tile(self._points, (len(barriers), 1))
        # Shapes and their least distances: the undeformed one, then those of the last call.
        self._known = [np.zeros((1, basis.count, 3)), self._at_rest[None]]

    def linearised(self, coefficients: Array, reach: float = 0.0) -> tuple[Array, Slopes]:
        moves = self._moves(coefficients)
        distances, cap = self._least_distances(coefficients), max(reach, NEAR)
        directions = np.zeros((*distances.shape, 3))
        for number, barrier in enumerate(self._barriers):
            shapes, points = np.nonzero(distances[:, number] < self._clearance + cap * self._size)
            if len(points):
                at = shapes, number, points
                distances[at], directions[at] = self._measured(
                    barrier,
                    self._points[points],
                    moves[shapes, points],
                    self._at_rest[number, points],
                )
        self._known = [
            np.concatenate([known[:1], new])
            for known, new in zip(self._known, (coefficients, distances), strict=True)
        ]

        def slopes(shapes: Index, which: Index) -> Array:
            barriers, points = np.divmod(which, len(self._points))
            return self._slopes(points, directions[shapes, barriers, points])

        margins = np.minimum((distances - self._clearance) / self._size, cap)
        return margins.reshape(len(coefficients), len(self.places)), slopes

    def _least_distances(self, coefficients: Array) -> Array:
        """None shrinks by more than the move from a known shape, so most need no search."""
        shapes, distances = self._known
        width = shapes[0].size
        nearest = cdist(coefficients.reshape(-1, width), shapes.reshape(-1, width)).argmin(axis=1)
        moves = self._moves(coefficients - shapes[nearest])
        return distances[nearest] - np.sqrt(np.einsum("spa,spa->sp", moves, moves))[:, None]

    def _measured(
        self, barrier: Barrier, starts: Array, moves: Array, at_rest: Array
    ) -> tuple[Array, Array]:
        distances, directions = barrier.distances(starts + moves)
        is_long = np.linalg.norm(moves, axis=1) > at_rest + distances
        far = np.flatnonzero(is_long & (at_rest >= 0))
        if len(far):
            depths, normals = barrier.depths(starts[far], moves[far])
            through = depths > 0
            distances[far[through]], directions[far[through]] = -depths[through], normals[through]
        return distances, directions
