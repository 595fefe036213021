"""`curvature`: a least radius of curvature at the points that move."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from foamcgm.errors import FoamcgmError
from foamcgm.geometry.integrals import cross, dot
from foamcgm.geometry.lattice import Box, frame_about
from foamcgm.geometry.limits.inequality import Inequality, Slopes
from foamcgm.geometry.space import ShapeBasis
from foamcgm.geometry.surface import Surface, area_vectors
from foamcgm.numerics.arrays import Array, Index, mask_of, unit_vectors

SHARP = np.cos(np.radians(22.5))  # between a face and its point: half of an edge's angle
FEWEST_NEIGHBOURS = 6
STEP = 1e-6

# Linear maps (places, points) from the surface's points to the vectors that a curvature is of.
Stencils = list[sparse.csr_array]


class Curvature(Inequality):
    """Edges that are sharp in the undeformed shape are left out."""

    def __init__(
        self, surface: Surface, basis: ShapeBasis, radius: float, box: Box | None = None
    ) -> None:
        if not 0 < radius < np.inf:
            raise FoamcgmError("the radius is a length above zero.")
        self._radius, thin = radius, surface.restraints.slice
        centres, stencils = _on_a_section(surface) if thin else _on_a_surface(surface)
        self._formula: Callable[[Array], Array] = _of_circle if thin else _largest_principal
        counted = np.ones(len(centres), bool)
        if box:
            counted = box.holds(surface.points[centres], thin)
        elif len(basis.moving):
            counted = abs(stencils[-1])[:, basis.moving].sum(axis=1) > 0
        if box and not box.holds(surface.points, thin).any():
            raise FoamcgmError("its box holds no point of the patches.")
        if not counted.any():
            raise FoamcgmError(
                "it applies to no point of the patches, as sharp edges do not count."
            )
        self.places = surface.points[centres[counted]]
        self._at_rest = np.array([(stencil @ surface.points)[counted].T for stencil in stencils])
        self._functions = np.array(
            [stencil[counted][:, basis.moving] @ basis.functions for stencil in stencils]
        )

    def curvatures(self, coefficients: Array) -> Array:
        """(shapes, places)"""
        return self._formula(self._vectors(coefficients))

    def linearised(self, coefficients: Array, reach: float = 0.0) -> tuple[Array, Slopes]:
        vectors = self._vectors(coefficients)

        def slopes(shapes: Index, which: Index) -> Array:
            own = vectors[:, :, shapes, which]
            sizes = np.sqrt(np.sum(own**2, axis=1, keepdims=True))
            sizes[2:] += 1 / self._radius  # a second derivative may be zero
            # Central differences, in each of a few local numbers at once.
            steps = STEP * sizes[:, :, None] * np.eye(3 * len(own)).reshape(len(own), 3, -1, 1)
            ahead, behind = (self._formula(own[:, :, None] + sign * steps) for sign in (1, -1))
            local = (ahead - behind).reshape(own.shape) / (2 * STEP * sizes)
            return -self._radius * np.einsum("vak,vkf->kfa", local, self._functions[:, which])

        return 1 - self._radius * self._formula(vectors), slopes

    def miss(self, margin: float) -> str:
        return f"has a radius of {self._radius / (1 - margin):.3g}"

    def _vectors(self, coefficients: Array) -> Array:
        """(vectors, 3, shapes, places)"""
        by_axis = np.ascontiguousarray(coefficients.transpose(2, 0, 1))
        return self._at_rest[:, :, None] + by_axis @ self._functions.mT[:, None]


def _of_circle(edges: Array) -> Array:
    """Through three points, from the two edges between them."""
    first, second = edges
    across, chord = cross(first, second), first + second
    lengths = dot(first, first) * dot(second, second) * dot(chord, chord)
    return 2 * np.sqrt(dot(across, across) / lengths)


def _largest_principal(derivatives: Array) -> Array:
    """In size, from the position's derivatives by u, v, uu, uv and vv."""
    u, v, *second = derivatives
    normal, e, f, g = cross(u, v), dot(u, u), dot(u, v), dot(v, v)
    area = e * g - f * f
    uu, uv, vv = (dot(part, normal) / np.sqrt(area) for part in second)
    mean, gauss = (e * vv - 2 * f * uv + g * uu) / (2 * area), (uu * vv - uv * uv) / area
    return np.abs(mean) + np.sqrt(np.maximum(mean * mean - gauss, 0))


def _on_a_section(surface: Surface) -> tuple[Index, Stencils]:
    """The points on one side of a slice, with the edges before and after each."""
    assert surface.restraints.slice is not None
    count, edges = len(surface.points), surface.faces.edges()
    edges = edges[mask_of(surface.restraints.slice.sides[0].members, count)[edges].all(axis=1)]
    centres, before, after = np.intersect1d(edges[:, 1], edges[:, 0], return_indices=True)
    each = sparse.eye_array(count, format="csr")
    stencils = [each[own[:, 1]] - each[own[:, 0]] for own in (edges[before], edges[after])]
    first, second = (unit_vectors(stencil @ surface.points) for stencil in stencils)
    smooth = np.sum(first * second, axis=1) > 2 * SHARP**2 - 1
    return centres[smooth], [stencil[smooth] for stencil in stencils]


def _on_a_surface(surface: Surface) -> tuple[Index, Stencils]:
    """Derivatives of the quadratic through a point that best fits two rings of faces about it."""
    points, faces, triangles = surface.points, surface.faces, surface.triangles
    normals = unit_vectors(area_vectors((surface.to_corners @ points)[triangles]))
    cosines = np.einsum(
        "tva,ta->tv", (surface.to_corners @ surface.point_normals)[triangles], normals
    )
    is_sharp = mask_of(triangles[cosines < SHARP], surface.to_corners.shape[0])[: len(points)]
    members = sparse.csr_array(
        (np.ones(len(faces.vertices)), faces.vertices, faces.offsets),
        shape=(len(faces), len(points)),
    )
    ring = members.T @ members
    rings = sparse.csr_array(ring @ ring)
    is_smooth = rings @ is_sharp.astype(float) == 0
    centres = np.flatnonzero(is_smooth & (np.diff(rings.indptr) > FEWEST_NEIGHBOURS))
    rings = rings[centres]
    rows = np.repeat(np.arange(len(centres)), np.diff(rings.indptr))
    tangents = frame_about(surface.point_normals[centres])[:, :2]
    u, v = np.einsum("kta,ka->tk", tangents[rows], points[rings.indices] - points[centres[rows]])
    # Each point's own extents keep the equations well scaled on stretched faces.
    spans = np.array([np.sqrt(np.bincount(rows, part**2, len(centres))) for part in (u, v)])
    terms = np.column_stack([u, v, u * u / 2, u * v, v * v / 2])
    scales = np.column_stack([*spans, spans[0] ** 2, spans[0] * spans[1], spans[1] ** 2])
    terms /= scales[rows]
    normal_equations = np.zeros((len(centres), 5, 5))
    np.add.at(normal_equations, rows, terms[:, :, None] * terms[:, None])
    weights = (
        np.einsum("kij,kj->ik", np.linalg.pinv(normal_equations)[rows], terms) / scales[rows].T
    )
    each = sparse.eye_array(len(points), format="csr")[centres]
    stencils = [
        sparse.csr_array((own, rings.indices, rings.indptr), rings.shape) for own in weights
    ]
    return centres, [sparse.csr_array(s - each * s.sum(axis=1)[:, None]) for s in stencils]
