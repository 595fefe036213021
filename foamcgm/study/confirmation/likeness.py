"""Whether a second mesh is one of the same domain as the study's own."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from foamcgm.foam.boundary import restraints_of, surface_of
from foamcgm.foam.landmarks import SET, ZONE, zones_in
from foamcgm.foam.layout import MESH, existing
from foamcgm.foam.mesh import Patch
from foamcgm.geometry.mapping.deformation import face_sizes
from foamcgm.geometry.mapping.following import ON_A_SURFACE
from foamcgm.geometry.restraints import Restraints
from foamcgm.geometry.surface import Surface
from foamcgm.study.case.other_mesh import OtherMesh
from foamcgm.study.case.reference import Reference
from foamcgm.study.case.survey import landmarks_of

MOST_POINTS = 2000  # of a patch, that are looked at
MOSTLY = 0.8  # of those


def differences(first: Reference, second: OtherMesh) -> Iterator[str]:
    ours, theirs = ({p.name: p for p in one.mesh.patches if p.size} for one in (first, second))
    thin = restraints_of(first.mesh, []).slice

    def surface(one: Reference, patch: Patch) -> Surface:
        return surface_of(one.mesh, [patch], Restraints(slice=thin))[0]

    if thin and thin.radial is None:  # forces are in proportion to it
        own, other = (np.ptp(one.mesh.points @ thin.normal) for one in (first, second))
        if not math.isclose(own, other, rel_tol=1e-3):
            yield f"it is {other:.4g} thick, and the study's mesh {own:.4g}"
    for name, patch in ours.items():
        if name not in theirs or theirs[name].kind != patch.kind:
            yield f"it has no patch '{name}' of type {patch.kind}"
        elif not _coincide(surface(first, patch), surface(second, theirs[name])):
            yield f"its patch '{name}' lies elsewhere"
    known = {patch.name for patch in first.mesh.patches}
    yield from (f"the study's mesh has no patch '{name}'" for name in sorted(theirs.keys() - known))
    zones = {zone.name for zone in zones_in(second.folder / MESH)}
    for landmark in landmarks_of(first):
        is_set = landmark.kind == SET and existing(second.folder / MESH / "sets" / landmark.name)
        if landmark.kind in (ZONE, SET) and not (is_set or landmark.name in zones):
            yield f"it has no {landmark}"
    if second.geometry.volumes.min() <= 0 < first.geometry.volumes.min():
        yield "some of its cells are inside out"


def _coincide(own: Surface, other: Surface) -> bool:
    """To within the study's own faces, which are taken to be the coarser."""
    sizes = face_sizes(own)
    mine, theirs = (slice(None, None, 1 + len(s.points) // MOST_POINTS) for s in (own, other))
    nearest = KDTree(own.points).query(other.points[theirs])[1]
    return bool(
        (other.nearest(own.points[mine])[0] <= ON_A_SURFACE * sizes[mine]).mean() >= MOSTLY
        and (own.nearest(other.points[theirs])[0] <= ON_A_SURFACE * sizes[nearest]).mean() >= MOSTLY
    )
