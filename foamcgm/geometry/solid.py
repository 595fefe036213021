"""The part of a closed surface that a shape basis moves."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from foamcgm.errors import FoamcgmError
from foamcgm.geometry.space import ShapeBasis
from foamcgm.geometry.surface import Surface, area_vectors
from foamcgm.numerics.arrays import Array, Index, mask_of, renumber

MOST_OPEN = 0.25  # of its area: where a body stands on the ground, or on a strut


@dataclass(frozen=True)
class MovingTriangles:
    """Integrals over a surface change only on these, so their cost does not grow with the rest."""

    corners: Array  # (corners, 3), undeformed
    functions: Array  # (corners, functions)
    triangles: Index  # (triangles, 3)
    whole: Array  # (triangles of the whole surface, 3, 3), undeformed

    @classmethod
    def of(cls, surface: Surface, basis: ShapeBasis, closed: bool) -> Self:
        """With `closed`, the surface gets its lids and faces out of the solid."""
        corners = surface.to_corners @ surface.points
        shares = surface.to_corners[:, basis.moving]
        triangles = surface.triangles
        if closed:
            rim, sliding = surface.rim
            if np.isin(rim[~sliding], basis.moving).any():
                raise FoamcgmError(
                    "the surface is open and its rim moves, so it encloses no definite volume. "
                    "Add the patches that close it, or keep the rim outside the box."
                )
            # The lids stay on a copy of the rim that never moves. The ribbon from there to the rim
            # lies in the plane that the rim slides in, so it adds exactly what the sliding does.
            points = np.unique(rim)
            copy = len(corners) + np.searchsorted(points, rim)
            (a, b), (a_copy, b_copy) = rim.T, copy.T
            ribbons = np.column_stack([b, a, a_copy, b, a_copy, b_copy]).reshape(-1, 3)
            lids = len(corners) + np.searchsorted(points, surface.lids)
            triangles = np.vstack([triangles, ribbons, lids])
            corners = np.vstack([corners, corners[points]])
            shares = sparse.vstack([shares, 0 * shares[points]], format="csr")
        # Gathered with the triangles last, so that each coordinate is contiguous.
        whole = corners.T.take(triangles.T, axis=1).T
        if closed and enclosed_volume(whole) < 0:
            triangles, whole = triangles[:, ::-1], whole[:, ::-1]
        moves = shares @ np.count_nonzero(basis.functions, axis=1) > 0
        used, local = renumber(triangles[moves[triangles.T].any(axis=0)], len(corners))
        return cls(corners[used], shares[used] @ basis.functions, local, whole)


def enclosed_volume(triangles: Array) -> float:
    """Signed volume of a closed surface (triangles, 3 corners, 3), by the divergence theorem."""
    return float(np.sum((triangles[:, 0] - triangles[0, 0]) * area_vectors(triangles))) / 3


def is_a_body(surface: Surface) -> bool:
    """Whether the faces, which point out of the fluid, go nearly all the way round a solid."""
    corners = surface.to_corners @ surface.points
    own, lids = corners[surface.triangles], corners[surface.lids]
    openings = area_vectors(lids)
    for plane in surface.restraints.planes():
        in_plane = mask_of(plane.members, len(corners))[surface.lids].all(axis=1)
        openings[in_plane] = 0
    opening, area = (np.linalg.norm(a, axis=1).sum() for a in (openings, area_vectors(own)))
    return bool(opening < MOST_OPEN * area and enclosed_volume(np.vstack([own, lids])) < 0)
