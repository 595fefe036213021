"""Free-form deformation of a surface, as a shape space that respects the surface's restraints."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from foamcgm.errors import FoamcgmError, as_vector
from foamcgm.geometry.lattice import AXES, Box, Lattice, bernstein
from foamcgm.geometry.restraints import Slice
from foamcgm.geometry.space import ShapeBasis, ShapeSpace
from foamcgm.geometry.surface import Surface
from foamcgm.numerics.arrays import Array, Index, Mask, mask_of
from foamcgm.numerics.rbf import smoothstep

ON_THE_BOX = 1e-9  # points this near a face of the box, in box coordinates, lie on it
FADE_LENGTH = 0.2  # of the moving part's diagonal


@dataclass(frozen=True)
class Ffd:
    """Each variable runs from -1 to 1 and moves one control point along one axis of the box."""

    space: ShapeSpace
    lattice: Lattice  # with the pins that the surface needs
    controls: Index  # (variables, 4): i, j, k, axis

    def names(self) -> list[str]:
        return [f"{AXES[axis]}_{i}_{j}_{k}" for i, j, k, axis in self.controls]


def embed(surface: Surface, lattice: Lattice) -> Ffd:
    """Evaluate the lattice's polynomials at the surface's points, once (cGM, Eq. 2 to 5).

    Two layers of control points are pinned wherever the box cuts the surface, so the join keeps
    its tangent. Control points on either side of a mirror that halves the box move as a pair.
    """
    box, thin = lattice.box, surface.restraints.slice
    local = box.local(surface.restraints.flatten(surface.points))
    reach = lattice.reach.copy()
    if thin:
        axis = _axis_across(thin, box)
        local[:, axis] = 0.5
        reach = reach.min(axis=axis, keepdims=True)
        reach[..., axis] = 0
    inside = np.all((local > -ON_THE_BOX) & (local < 1 + ON_THE_BOX), axis=1)
    if not inside.any():
        low, high = surface.points.min(axis=0), surface.points.max(axis=0)
        raise FoamcgmError(
            f"the box holds no point of the patches, which reach from {as_vector(low)} to "
            f"{as_vector(high)}. Move the box there, or remove it to get one around the patches."
        )
    near = surface.faces.take(np.flatnonzero(surface.faces.touching(inside)))
    _pin_cuts(reach, local, inside, near.edges())
    mirrored = _mirrored_axes(surface, box)
    for axis in mirrored:
        reach = np.minimum(reach, np.flip(reach, axis), dtype=np.float64)
        if reach.shape[axis] % 2:
            np.moveaxis(reach, axis, 0)[reach.shape[axis] // 2, ..., axis] = 0

    moving = np.flatnonzero(inside)
    functions = _polynomials(local[moving], reach, mirrored)
    free = np.argwhere(reach.any(axis=-1))
    functions = _fade_towards_fixed(surface, moving, functions)
    controls, directions = _variables(
        reach, free, np.count_nonzero(functions, axis=0) > 0, mirrored, box
    )
    if np.isin(moving, surface.restraints.fixed).all():
        raise FoamcgmError(
            "every point in the box also lies on another patch, which must stay put. The patches "
            "are one cell wide there; shape their neighbours too."
        )
    if not len(controls):
        raise FoamcgmError(
            "no control point is free to move the patches. Two layers are pinned wherever the box "
            "cuts the surface; use a finer lattice, a larger box or fewer pins."
        )
    used = directions.any(axis=(0, 2))
    functions, directions = functions[:, used], directions[:, used]
    moves = functions.any(axis=1)
    space = along_sheets(
        ShapeSpace(ShapeBasis(moving[moves], functions[moves]), directions), surface
    )
    if thin and thin.radial is not None:
        space = revolve(space, thin, surface.points)
    return Ffd(space, Lattice(box, reach), controls)


def _axis_across(thin: Slice, box: Box) -> int:
    axis = box.axis_along(thin.normal)
    if axis is None:
        raise FoamcgmError(
            f"the mesh is one cell thick along {as_vector(thin.normal)}, so one axis of the box "
            "must point that way. Set e1 and e3 of the box."
        )
    return axis


def _pin_cuts(reach: Array, local: Array, inside: Mask, edges: Index) -> None:
    """Pin two layers at every face of the box through which an edge of the surface leaves."""
    edges = np.vstack([edges, edges[:, ::-1]])
    outside = local[edges[inside[edges[:, 0]] & ~inside[edges[:, 1]], 1]]
    for axis in range(3):
        layers = np.moveaxis(reach, axis, 0)
        if np.any(outside[:, axis] <= -ON_THE_BOX):
            layers[:2] = 0
        if np.any(outside[:, axis] >= 1 + ON_THE_BOX):
            layers[-2:] = 0


def _mirrored_axes(surface: Surface, box: Box) -> list[int]:
    centre, symmetry = box.world(np.full(3, 0.5)), surface.restraints.symmetry
    axes = set()
    for plane in filter(None, [*surface.restraints.mirrors, symmetry]):
        axis = box.axis_along(plane.normal)
        if axis is not None and abs(plane.height(centre)) < ON_THE_BOX * box.size[axis]:
            axes.add(axis)
        elif plane is symmetry:
            halved = as_vector(box.origin - plane.height(centre) * plane.normal)
            way_out = (
                "Set e1 and e3 of the box" if axis is None else f"Its origin could be {halved}"
            )
            raise FoamcgmError(f"the mirror must halve the box along one of its axes. {way_out}.")
    return sorted(axes)


def _polynomials(local: Array, reach: Array, mirrored: list[int]) -> Array:
    """(points, control points that can move)"""
    local = np.where(local < ON_THE_BOX, 0.0, np.where(local > 1 - ON_THE_BOX, 1.0, local))
    for axis in mirrored:
        local[np.abs(local[:, axis] - 0.5) < ON_THE_BOX, axis] = 0.5
    i, j, k = np.nonzero(reach.any(axis=-1))
    x, y, z = (bernstein(local[:, axis], reach.shape[axis]) for axis in range(3))
    return x[:, i] * y[:, j] * z[:, k]


def _fade_towards_fixed(surface: Surface, moving: Index, functions: Array) -> Array:
    """Bring the functions smoothly to zero at points shared with patches that stay put."""
    fixed = mask_of(surface.restraints.fixed, len(surface.points))[moving]
    functions[fixed & (functions.max(axis=1, initial=0) < 1e-6)] = 0  # rounding in the mesh file
    dragged = fixed & functions.any(axis=1)
    if dragged.any():
        points = surface.restraints.flatten(surface.points[moving])
        distance = np.asarray(
            KDTree(surface.restraints.on_both_sides(points[dragged])).query(points)[0]
        )
        length = min(FADE_LENGTH * float(np.linalg.norm(np.ptp(points, axis=0))), distance.max())
        functions *= smoothstep(distance / max(length, np.finfo(float).tiny))[:, None]
        functions[fixed] = 0
    return functions


def _variables(
    reach: Array, free: Index, effective: Mask, mirrored: list[int], box: Box
) -> tuple[Index, Array]:
    """Each variable's control point and axis, and what it does to the coefficients."""
    column = np.zeros(reach.shape[:3], dtype=int)
    column[tuple(free.T)] = np.arange(len(free))
    controls = np.argwhere(reach > 0)
    for axis in mirrored:
        controls = controls[2 * controls[:, axis] < reach.shape[axis]]
    moves = np.zeros((len(controls), len(free), 3))
    rows = np.arange(len(controls))
    moves[rows, column[tuple(controls[:, :3].T)], controls[:, 3]] = reach[tuple(controls.T)]
    for axis in mirrored:
        partner = np.flip(column, axis)[tuple(free.T)]
        image = moves[:, partner] * np.where(np.arange(3) == axis, -1, 1)
        moves = np.where(moves != 0, moves, image)
    moves[:, ~effective] = 0
    acts = moves.any(axis=(1, 2))
    return controls[acts], (moves[acts] * box.size) @ box.axes


def along_sheets(space: ShapeSpace, surface: Surface) -> ShapeSpace:
    """Add functions that fade out the moves across each sheet, where the surface meets it."""
    for sheet in surface.restraints.sheets:
        basis, across = space.basis, space.directions @ sheet.normal
        sizes = np.abs(basis.functions @ across.T).sum(axis=1)
        on = np.isin(basis.moving, sheet.members)
        if not sizes[on].max(initial=0) > 1e-12 * sizes.max():
            continue
        points = surface.restraints.flatten(surface.points[basis.moving])
        distance = np.asarray(KDTree(surface.restraints.on_both_sides(points[on])).query(points)[0])
        # The less the sheet would have moved, the less of the surface needs to give way.
        used = np.abs(basis.functions[:, across.any(axis=0)]).sum(axis=1)
        length = 2 * FADE_LENGTH * np.linalg.norm(np.ptp(points, axis=0))
        length = min(length * used[on].max() / used.max(), distance.max())
        lost = 1 - smoothstep(distance / max(length, np.finfo(float).tiny))
        lost = lost[:, None] * basis.functions * across.any(axis=0)
        strengths, mixing = np.linalg.svd(lost[lost.any(axis=1)], full_matrices=False)[1:]
        mixing = mixing[strengths > 1e-14 * strengths[0]]
        space = ShapeSpace(
            ShapeBasis(basis.moving, np.hstack([basis.functions, lost @ mixing.T])),
            np.concatenate([space.directions, -(across @ mixing.T)[..., None] * sheet.normal], 1),
        )
    return space


def revolve(space: ShapeSpace, wedge: Slice, points: Array) -> ShapeSpace:
    """Add functions that open the wedge as points move outwards."""
    assert wedge.radial is not None
    basis = space.basis
    opening = basis.functions * wedge.slope(points[basis.moving])[:, None]
    across = (space.directions @ wedge.radial)[..., None] * wedge.normal
    return ShapeSpace(
        ShapeBasis(basis.moving, np.hstack([basis.functions, opening])),
        np.concatenate([space.directions, across], axis=1),
    )
