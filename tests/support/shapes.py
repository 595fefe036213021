"""Surfaces with known measures, and measures worked out by other libraries."""

from itertools import pairwise

import numpy as np
from scipy.spatial import ConvexHull

from foamcgm.geometry.constraints import sliding
from foamcgm.geometry.ffd import embed
from foamcgm.geometry.lattice import Box, Lattice
from foamcgm.geometry.polygons import Polygons
from foamcgm.geometry.projection import Projector
from foamcgm.geometry.restraints import Plane, Restraints
from foamcgm.geometry.surface import Surface
from foamcgm.numerics.sampling import space_filling
from foamcgm.plugins import load


def ellipsoid(points=400, radii=(1.0, 0.6, 0.4), centre=(3.0, -2.0, 1.0)):
    height = 1 - (2 * np.arange(points) + 1) / points
    angle, ring = np.pi * (3 - 5**0.5) * np.arange(points), np.sqrt(1 - height**2)
    unit = np.column_stack([ring * np.cos(angle), ring * np.sin(angle), height])
    triangles = ConvexHull(unit).simplices
    inward = np.linalg.det(unit[triangles]) < 0
    triangles[inward] = triangles[inward, ::-1]
    return Surface(unit * radii + centre, Polygons.regular(triangles))


def dome(rings=12, around=24, height=0.7):
    """Quadrilaterals under a polygonal lid, open where it stands on the mirror z = 2."""
    up, turn = np.meshgrid(
        np.linspace(0, 1.4, rings), np.arange(around) * 2 * np.pi / around, indexing="ij"
    )
    points = np.stack(
        [np.cos(up) * np.cos(turn), np.cos(up) * np.sin(turn), 2 + height * np.sin(up)], -1
    )
    index = np.arange(rings * around).reshape(rings, around)
    ahead = np.roll(index, -1, axis=1)
    quads = np.stack([index[:-1], ahead[:-1], ahead[1:], index[1:]], axis=-1).ravel()
    faces = Polygons(
        np.append(np.arange(0, len(quads) + 1, 4), len(quads) + around), np.append(quads, index[-1])
    )
    mirror = Plane(np.array([0.0, 0, 2]), np.array([0.0, 0, -1]), index[0])
    return Surface(points.reshape(-1, 3), faces, Restraints(mirrors=(mirror,)))


def fans(faces, points):
    """Each polygon's triangles about the mean of its vertices: (triangles, 3, 3)."""
    triangles = []
    for vertices in np.split(faces.vertices, faces.offsets[1:-1]):
        ring = points[vertices]
        triangles += [
            (ring.mean(axis=0), a, b) for a, b in zip(ring, np.roll(ring, -1, 0), strict=True)
        ]
    return np.array(triangles)


def volume(faces, points, origin=None):
    """As tetrahedra from the origin, which for an open surface must lie in the plane of its rim."""
    return np.linalg.det(fans(faces, points) - (points[0] if origin is None else origin)).sum() / 6


def constrained(surface, kinds, count=6, box=None, counts=(3, 3, 3), amplitude=0.15, seed=0):
    """Constrained FFD shapes: the FFD, its projector and their coefficients."""
    ffd = embed(surface, Lattice.uniform(box or Box.around(surface), counts, amplitude))
    basis = ffd.space.basis
    kinds = kinds if isinstance(kinds, dict) else {kind: {} for kind in kinds}
    constraints = {
        kind: load("constraint", kind)(surface, basis, **given) for kind, given in kinds.items()
    }
    projector = Projector(ffd.space, constraints | {"symmetry": sliding(surface, basis)})
    variables = projector.within_bounds(2 * space_filling(count, ffd.space.dimensions, seed) - 1)
    return ffd, projector, ffd.space.coefficients(variables)


def area(faces, points):
    """By Heron's formula."""
    triangles = fans(faces, points)
    sides = np.linalg.norm(triangles - np.roll(triangles, 1, axis=1), axis=2)
    half = sides.sum(axis=1) / 2
    return np.sqrt(half * np.prod(half[:, None] - sides, axis=1)).sum()


def centroid_and_inertia(triangles):
    """Of a closed surface, by a four-point Gauss rule on tetrahedra to its first point."""
    apex = triangles[0, 0]
    tetrahedra = np.concatenate([triangles, np.broadcast_to(apex, (len(triangles), 1, 3))], axis=1)
    rule = (5 - 5**0.5) / 20 + np.eye(4) * 5**0.5 / 5
    nodes, weights = (rule @ tetrahedra).reshape(-1, 3), np.linalg.det(triangles - apex).repeat(4)
    centroid = weights @ nodes / weights.sum()
    second = ((nodes - centroid).T * weights / 24) @ (nodes - centroid)
    return centroid, np.trace(second) * np.eye(3) - second


def volume_below(faces, points, level, up=(0, 0, 1)):
    """Each triangle is cut at the level; what is left bounds prisms that reach up to it."""
    up, total = np.divide(up, np.linalg.norm(up)), 0.0
    for triangle in fans(faces, points):
        ring = []
        for a, b in zip(triangle, np.roll(triangle, -1, axis=0), strict=True):
            here, there = a @ up - level, b @ up - level
            ring += [a] * int(here < 0)
            if (here < 0) != (there < 0):
                ring.append(a + (b - a) * here / (here - there))
        for b, c in pairwise(ring[1:]):
            total += (
                np.cross(b - ring[0], c - ring[0]) @ up / 2 * ((ring[0] + b + c) @ up / 3 - level)
            )
    return total


def bulged(surface, count, seed=0, size=0.08):
    """Points (count, points, 3) of smooth deformations that no lattice made."""
    rng = np.random.default_rng(seed)
    local = (surface.points - surface.points.mean(axis=0)) / surface.size
    waves = np.sin(local @ np.array([[4.0, 0, 2, 3], [0, 5, -3, 2], [1, 0, 4, -5]]) + np.arange(4))
    return surface.points + waves @ rng.uniform(-size, size, (count, 4, 3))
