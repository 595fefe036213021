"""From a mesh's patches to the surface that is shaped and the restraints on the rest."""

import re
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from foamcgm.errors import FoamcgmError, suggest
from foamcgm.foam.mesh import Mesh, Patch
from foamcgm.geometry.cells import Cells, face_geometry
from foamcgm.geometry.polygons import Polygons
from foamcgm.geometry.restraints import Plane, Restraints, Slice
from foamcgm.geometry.surface import Surface
from foamcgm.numerics.arrays import Array, Index, renumber, unit_vectors

MIRRORS = ("symmetry", "symmetryPlane")
SIDES = ("empty", "wedge")
MOST_PLANES = 6  # in one symmetry patch; one with more is curved, and stays put
PARALLEL = 1 - 1e-6
FLAT = 1e-5  # of a patch's size: what six digits in a points file leave of a plane


def named_patches(mesh: Mesh, names: Sequence[str]) -> list[Patch]:
    """By name, group or quoted regular expression, as OpenFOAM's own dictionaries do."""
    selected: set[Patch] = set()
    for name in names:
        matches = [patch for patch in mesh.patches if patch.name == name]
        matches = matches or [patch for patch in mesh.patches if is_named(name, patch)]
        if not matches:
            known = suggest(name, (patch.name for patch in mesh.patches), "The mesh has")
            raise FoamcgmError(f"no patch '{name}' in constant/polyMesh/boundary.\n{known}")
        selected.update(matches)
    return [patch for patch in mesh.patches if patch in selected]


def select_patches(mesh: Mesh, names: Sequence[str]) -> list[Patch]:
    """Those that are to be shaped."""
    selected = named_patches(mesh, names)
    for patch in selected:
        if not can_be_shaped(patch):
            raise FoamcgmError(
                f"patch '{patch.name}' is of type {patch.kind}, which must keep its place. "
                "Choose a wall."
            )
    if not any(patch.size for patch in selected):
        raise FoamcgmError(f"patch '{names[0]}' has no faces.")
    return selected


def can_be_shaped(patch: Patch) -> bool:
    return not re.search("^(empty|wedge|symmetry|processor|overset)|[cC]yclic", patch.kind)


def is_named(name: str, patch: Patch) -> bool:
    try:
        return name in patch.groups or re.fullmatch(name.strip('"'), patch.name) is not None
    except re.error:
        return False


def surface_of(
    mesh: Mesh, patches: Sequence[Patch], restraints: Restraints
) -> tuple[Surface, Index]:
    """The patches as one surface, and the mesh's index for each of its points."""
    polygons = mesh.polygons(*patches)
    points, vertices = renumber(polygons.vertices, len(mesh.points))
    faces = Polygons(polygons.offsets, vertices)
    return Surface(mesh.points[points], faces, restraints.among(points)), points


def restraints_of(mesh: Mesh, shaped: Sequence[Patch]) -> Restraints:
    """Planar symmetry patches and the sides of a slice let points slide. All else stays put."""
    mirrors: list[Plane] = []
    fixed = []
    for patch in mesh.patches:
        if patch.size and patch not in shaped and patch.kind not in SIDES:
            planes = planes_of(mesh.points, mesh.polygons(patch)) if patch.kind in MIRRORS else None
            mirrors += planes or []
            fixed += [] if planes else [patch]
    thin = _slice(mesh)
    if thin and thin.radial is not None:
        axis = np.intersect1d(thin.sides[0].members, thin.sides[1].members)
        mirrors.append(Plane(thin.origin, thin.radial, axis))
    still = [mesh.polygons(*fixed).vertices]
    still.append(_twins(mesh.points, mesh.polygons(*shaped).vertices, still[0]))
    # Sliding in one mirror would take a point out of another that meets it at a slant.
    for i, first in enumerate(mirrors):
        for second in mirrors[:i]:
            if 1e-6 < abs(first.normal @ second.normal) < PARALLEL:
                still.append(np.intersect1d(first.members, second.members))
    return Restraints(np.unique(np.concatenate(still)), tuple(mirrors), thin)


def _twins(points: Array, shaped: Index, fixed: Index) -> Index:
    """The shaped points at the very place of a fixed one, as on one side of a split baffle."""
    shaped = np.setdiff1d(shaped, fixed)
    if not (len(shaped) and len(fixed)):
        return shaped[:0]
    reach = 1e-9 * float(np.ptp(points[shaped]))
    distances = KDTree(points[np.unique(fixed)]).query(points[shaped], distance_upper_bound=reach)[
        0
    ]
    return shaped[distances < reach]


def walls_of(mesh: Mesh, restraints: Restraints) -> tuple[Surface, Index, dict[str, Index]]:
    """All that a shape may not cross, the mesh's index for its points, and its faces by patch."""
    patches = [patch for patch in mesh.patches if patch.kind not in (*SIDES, *MIRRORS)]
    return *surface_of(mesh, patches, restraints), faces_by_patch(patches)


def faces_by_patch(patches: Sequence[Patch]) -> dict[str, Index]:
    """Of the surface that they make together."""
    ends = np.cumsum([patch.size for patch in patches])
    return dict(
        zip((p.name for p in patches), np.split(np.arange(ends[-1]), ends[:-1]), strict=True)
    )


def face_geometry_of(polygons: Polygons, points: Array) -> tuple[Array, Array]:
    """Centres and area vectors (faces, 3)."""
    used, vertices = renumber(polygons.vertices, len(points))
    nobody = np.empty(0, dtype=int)
    faces = Cells(Polygons(polygons.offsets, vertices), nobody, nobody)
    centres, areas = face_geometry(faces, np.ascontiguousarray(points[used].T))
    return centres.T, areas.T


def patch_geometry(mesh: Mesh, patches: Sequence[Patch], points: Array) -> tuple[Array, Array]:
    """Centres and unit normals (faces, 3) of the patches' faces, with the mesh at these points."""
    centres, areas = face_geometry_of(mesh.polygons(*patches), points)
    return centres, unit_vectors(areas)


def planes_of(points: Array, polygons: Polygons) -> list[Plane] | None:
    """The planes that the faces lie in, unless there are too many."""
    centres, areas = face_geometry_of(polygons, points)
    normals = unit_vectors(areas)
    tolerance = FLAT * np.linalg.norm(np.ptp(points[polygons.vertices], axis=0))
    planes: list[Plane] = []
    left = np.arange(len(polygons))
    while len(left):
        if len(planes) == MOST_PLANES:
            return None
        cosines = normals[left] @ normals[left[0]]
        alike = np.abs(cosines) > 1 - 1e-4
        alike[0] = True
        normal = snapped(cosines[alike] @ normals[left[alike]])
        alike &= np.abs((centres[left] - centres[left[0]]) @ normal) <= tolerance
        members = np.unique(polygons.take(left[alike]).vertices)
        planes.append(Plane(points[members[0]], normal, members))
        left = left[~alike]
    return planes


def snapped(direction: Array) -> Array:
    """Of unit length, and exactly along an axis if only rounding says otherwise."""
    direction = np.where(np.abs(direction) < 1e-7 * np.abs(direction).max(), 0.0, direction)
    return direction / np.linalg.norm(direction)


def _slice(mesh: Mesh) -> Slice | None:
    patches = [patch for patch in mesh.patches if patch.kind in SIDES and patch.size]
    if not patches:
        return None
    sides = planes_of(mesh.points, mesh.polygons(*patches))
    if sides is None or len(sides) != 2:
        raise FoamcgmError(
            "the empty or wedge patches do not form two planes, so the mesh is one-dimensional or "
            "bent. It has no shape to vary; parameters still work."
        )
    front, back = sides
    normal = snapped(front.normal - back.normal)
    if patches[0].kind == "empty":
        return Slice((front, back), normal, (front.origin + back.origin) / 2)
    normals = np.array([front.normal, back.normal])
    heights = np.array([front.origin @ front.normal, back.origin @ back.normal])
    shared = np.intersect1d(front.members, back.members)
    on_axis = mesh.points[shared[0]] if len(shared) else np.linalg.lstsq(normals, heights)[0]
    return Slice((front, back), normal, on_axis, snapped(-normals.sum(axis=0)))
