"""Inequalities and the mirror, measured on the deformed points by trimesh and by closed forms."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.optimize import minimize
from support.shapes import area, bulged, constrained, dome, ellipsoid, fans, volume

from foamcgm.errors import FoamcgmError
from foamcgm.generative.family import Family
from foamcgm.geometry.admissible import admit
from foamcgm.geometry.ffd import embed
from foamcgm.geometry.lattice import Box, Lattice
from foamcgm.geometry.limits.quantities import QUANTITIES
from foamcgm.geometry.limits.repair import shortest_step
from foamcgm.geometry.mapping.symmetry import planes_of_symmetry, with_symmetry
from foamcgm.geometry.polygons import Polygons
from foamcgm.geometry.projection import Projector
from foamcgm.geometry.restraints import Plane, Restraints, Slice
from foamcgm.geometry.space import ShapeBasis
from foamcgm.geometry.surface import Surface
from foamcgm.plugins import load
from foamcgm.study.case.binding import bind_constraints
from foamcgm.study.case.bodies import read_preserve

CENTRE, RADII = np.array([3.0, -2, 1]), np.array([1.0, 0.6, 0.4])
EXACT = 1e-9 * 2.4  # of the ellipsoid's size
SPAR = Box(CENTRE - (0.4, 0.25, 1), np.array([0.8, 0.5, 2]))


def around(half, centre=CENTRE):
    return Box(centre - np.asarray(half), 2 * np.asarray(half, float))


def deformed(surface, kinds, **options):
    ffd, _, shapes = constrained(surface, kinds, **options)
    return ffd.space.basis.deform(surface.points, shapes)


def mesh_of(surface, points):
    triangles = fans(surface.faces, points)
    return trimesh.Trimesh(triangles.reshape(-1, 3), np.arange(triangles.size // 3).reshape(-1, 3))


def depth_in(region, points):
    return trimesh.proximity.signed_distance(mesh_of(region, region.points), points)


def chords(mesh, points, up):
    """From each point to the farthest wall along that line."""
    hits, rays, _ = mesh.ray.intersects_location(points - 9 * up, np.tile(up, (len(points), 1)))
    lengths = np.zeros(len(points))
    np.maximum.at(lengths, rays, np.abs((hits - points[rays]) @ up))
    return lengths


def section(count=80):
    """An ellipse one cell thick, as a 2-D mesh has it."""
    turn = 2 * np.pi * np.arange(count) / count
    ring = np.column_stack([np.cos(turn), 0.4 * np.sin(turn), np.zeros(count)])
    own, z = np.arange(count), np.array([0.0, 0, 1])
    ahead = np.roll(own, -1)
    sides = Plane(0 * z, -z, own), Plane(0.1 * z, z, own + count)
    faces = Polygons.regular(np.column_stack([own, own + count, ahead + count, ahead]))
    return Surface(
        np.vstack([ring, ring + 0.1 * z]), faces, Restraints(slice=Slice(sides, z, 0.05 * z))
    )


def test_shapes_stay_in_a_turned_box_and_keep_their_volume():
    surface, turn = ellipsoid(), trimesh.transformations.rotation_matrix(0.1, (0, 0, 1))[:3, :3]
    half = np.array([1.05, 0.66, 0.43])
    box = Box(CENTRE - half @ turn, 2 * half, turn)
    points = deformed(surface, {"volume": {}, "inside": {"box": box, "clearance": 0.02}}, count=20)
    room = (half - np.abs((points - CENTRE) @ turn.T)).min(axis=(1, 2))
    assert room.min() == pytest.approx(0.02, abs=1e-8) and room.min() > 0.02 - EXACT
    volumes = [volume(surface.faces, one) for one in (surface.points, *points)]
    np.testing.assert_allclose(volumes, volumes[0], rtol=1e-11)
    assert np.abs(points - surface.points).max(axis=(1, 2)).min() > 0.02


@pytest.mark.parametrize("flipped", [False, True])
def test_shapes_stay_between_two_surfaces(flipped):
    surface, outer, inner = (
        ellipsoid(200),
        ellipsoid(150, 1.15 * RADII),
        ellipsoid(90, 0.85 * RADII),
    )
    given = [
        replace(one, faces=Polygons.regular(one.triangles[:, :: -1 if flipped else 1]))
        for one in (outer, inner)
    ]
    kinds = {
        "inside": {"surface": given[0], "clearance": 0.01},
        "outside": {"surface": given[1], "clearance": 0.02},
        "volume": {},
    }
    points = deformed(surface, kinds).reshape(-1, 3)
    for room in (depth_in(outer, points) - 0.01, -depth_in(inner, points) - 0.02):
        assert -EXACT < room.min() < 1e-7


def test_no_wall_jumps_over_a_thin_plate():
    surface, plate = ellipsoid(), around((2, 2, 0.001), CENTRE + np.array([0, 0, 0.41]))
    assert deformed(surface, [], count=20)[..., 2].max() > 1.43
    assert deformed(surface, {"outside": {"box": plate}}, count=20)[..., 2].max() < 1.409 + EXACT


def test_the_unmeshed_half_keeps_clear_too():
    surface, below = dome(), around((2, 2, 0.5), np.array([0, 0, 0.8]))
    assert deformed(surface, {"outside": {"box": below}}, count=20)[..., 2].max() < 2.7 + EXACT


def test_the_thickness_is_that_of_rays_through_the_deformed_body():
    surface, up = ellipsoid(), np.array([0.0, 0, 1])
    limits = {"direction": up, "box": SPAR, "min": 0.69, "max": 0.83}
    found = np.concatenate(
        [
            chords(mesh_of(surface, one), one[SPAR.holds(one) | SPAR.holds(surface.points)], up)
            for one in deformed(surface, {"thickness": limits, "volume": {}}, count=8)
        ]
    )
    assert 0.69 - EXACT < found.min() < 0.69 + 1e-7 and 0.83 - 1e-7 < found.max() < 0.83 + EXACT


def test_a_half_model_is_as_thick_as_the_whole():
    box, surface = around((0.3, 0.3, 1), np.array([0, 0, 2])), dome()
    points = deformed(surface, {"thickness": {"direction": (0, 0, 1), "box": box, "min": 1.3}})
    heights = points[..., 2][box.holds(points) | box.holds(surface.points)] - 2
    assert 2 * heights.min() == pytest.approx(1.3, abs=1e-8)


def test_a_section_keeps_its_spar_envelope_and_radius_whatever_the_boxes_span():
    surface, flat = section(), np.array([0.0, 0, 0])
    kinds = {
        "thickness": {"direction": (0, 1, 0), "box": around((0.3, 1, 0.01), flat), "min": 0.75},
        "inside": {"box": around((1.1, 0.5, 0.05), flat), "clearance": 0.06},
        "outside": {"box": around((0.8, 0.1, 0.01), flat), "clearance": 0.08},
        "curvature": {"radius": 0.16},
    }
    radii, gaps = [], []
    for one in deformed(surface, kinds, counts=(4, 3, 1), count=12)[:, :80, :2]:
        a, b, c = (np.linalg.norm(one - np.roll(one, k, 0), axis=1) for k in (1, -1, 2))
        c, s = np.roll(c, -1), (a + b + np.roll(c, -1)) / 2
        radii.append(np.min(a * b * c / (4 * np.sqrt(s * (s - a) * (s - b) * (s - c)))))
        gaps.append(np.linalg.norm(np.maximum(np.abs(one) - (0.8, 0.1), 0), axis=1).min())
        upper, lower = one[1:40][::-1], one[41:]
        upper = upper[np.abs(upper[:, 0]) < 0.3]
        assert np.min(upper[:, 1] - np.interp(upper[:, 0], *lower.T)) > 0.75 - EXACT
        assert np.all(np.abs(one) < (1.04 + EXACT, 0.44 + EXACT))
    assert min(radii) == pytest.approx(0.16, abs=1e-8) and min(gaps) > 0.08 - EXACT


def test_the_radius_of_curvature_is_an_ellipsoids_and_is_kept():
    surface = ellipsoid(3000, (1, 0.8, 0.7))
    ffd, _, shapes = constrained(surface, {"curvature": {"radius": 0.46}})
    radius = QUANTITIES["radius"](surface, ffd.space.basis)
    assert radius(0 * shapes[:1]) == pytest.approx(0.7**2, rel=0.04)
    assert radius(shapes).min() == pytest.approx(0.46, abs=1e-7)
    assert radius(constrained(surface, [])[2]).min() < 0.42


def test_ranges_are_fractions_of_the_original_or_moves():
    surface = ellipsoid()
    space = embed(surface, Lattice.uniform(Box.around(surface), (3, 3, 3), 0.2)).space
    asked = read_preserve(["area min=0.99 max=1.01 volume min=1.02 max=1.02 barycentre max=0.003"])
    projector = Projector(space, bind_constraints(asked, surface, space.basis))
    drawn = np.random.default_rng(0).uniform(-1, 1, (30, space.dimensions))
    points = space.basis.deform(surface.points, space.coefficients(projector.within_bounds(drawn)))
    areas, volumes = (
        np.array([of(surface.faces, one) for one in points]) / of(surface.faces, surface.points)
        for of in (area, volume)
    )
    assert areas.min() > 0.99 - 1e-9 and areas.max() == pytest.approx(1.01, abs=1e-8)
    np.testing.assert_allclose(volumes, 1.02, rtol=1e-11)
    moves = (points - surface.points).mean(axis=1)
    assert moves.max() == pytest.approx(0.003, abs=1e-8) and moves.min() < -0.01


@pytest.mark.parametrize("seed", range(5))
def test_the_step_is_the_shortest(seed):
    rng = np.random.default_rng(seed)
    slopes, margins, row = rng.normal(size=(6, 9)), rng.normal(size=6), rng.normal(size=(1, 9))
    limits = [
        {"type": "ineq", "fun": lambda x: margins + slopes @ x},
        {"type": "eq", "fun": lambda x: 0.3 + row @ x},
    ]
    best = minimize(lambda x: x @ x, np.zeros(9), constraints=limits, tol=1e-13).x
    np.testing.assert_allclose(
        shortest_step(slopes, margins, row, np.array([0.3])), best, atol=1e-5
    )


def test_only_the_constraints_that_clash_are_named():
    kinds = {
        "centroid": {},
        "inside": {"box": around((2, 2, 0.42))},
        "curvature": {"radius": 0.01},
        "thickness": {"direction": (0, 0, 1), "box": SPAR, "min": 0.85},
    }
    with pytest.raises(FoamcgmError, match="constraints 'inside', 'thickness' cannot be met tog"):
        constrained(ellipsoid(), kinds, amplitude=0.5)


def test_a_wall_that_cannot_move_and_misses_is_named_with_its_place():
    nose, kinds = around((0.6, 1, 1), CENTRE + np.array([0.6, 0, 0])), {"box": around((0.9, 1, 1))}
    with pytest.raises(FoamcgmError, match=r"'inside' cannot be met\..* too far at \([23]\.\d+ "):
        constrained(ellipsoid(), {"inside": kinds}, box=nose, counts=(4, 3, 3))


def boxes(*bounds, inverted=()):
    parts = [trimesh.creation.box(bounds=CENTRE + np.array(one)) for one in bounds]
    for number in inverted:
        parts[number].invert()
    whole = trimesh.util.concatenate(parts)
    return Surface(np.array(whole.vertices), Polygons.regular(np.array(whole.faces))).welded()


ROOF = (-0.5, -0.4, 0.405), (0.5, 0.4, 0.8)


@pytest.mark.parametrize("inverted", [(), (0,), (1,)])
@pytest.mark.parametrize(
    "other", [((-0.4, -0.3, 0.41), (0.4, 0.3, 0.7)), ((0, -0.3, 0.407), (0.9, 0.5, 0.9))]
)
def test_shells_that_nest_or_overlap_are_all_solid(other, inverted):
    region = boxes(ROOF, other, inverted=inverted)
    points = deformed(ellipsoid(), {"outside": {"surface": region}}, count=20) - CENTRE
    depths = [
        np.minimum(points - low, high - points).min(axis=2).max() for low, high in (ROOF, other)
    ]
    assert -1e-7 < max(depths) < EXACT


def test_regions_with_no_clear_inside_or_in_other_units_are_refused():
    one = boxes(ROOF)
    crossed = np.vstack([one.points[:1] + np.array([0.3, 0.3, 0.9]), one.points[1:]])
    beside = (0.5, -0.4, 0.405), (0.9, 0.4, 0.8)
    for kind, region, message in (
        ("inside", boxes(ROOF, ((-2, -2, -2), (2, 2, 2))), "has 2 shells"),
        ("outside", boxes(ROOF, beside), "share an edge"),
        ("outside", replace(one, points=crossed), "crosses itself"),
        ("outside", replace(one, points=1000 * one.points), "mesh's units"),
    ):
        with pytest.raises(FoamcgmError, match=message):
            constrained(ellipsoid(), {kind: {"surface": region}})


def test_an_open_region_is_refused():
    with pytest.raises(FoamcgmError, match="not closed"):
        constrained(ellipsoid(), {"outside": {"surface": dome()}})


def test_given_and_generated_shapes_are_mirrored_and_kept_in_too():
    plane = Plane(CENTRE, np.array([0.0, 1, 0]), np.empty(0, int))
    surface, box = with_symmetry(ellipsoid(1500), plane), around(1.03 * RADII)

    def bind(basis):
        return {"inside": load("constraint", "inside")(surface, basis, box=box)}

    given = admit(surface, bulged(surface, 12) - surface.points, bind)
    family = Family.of(given.shapes, given.space, surface.point_areas, given.constraints)
    generated = family.space.coefficients(family.constrain(2 * family.scores[::-1]))
    for points in given.space.basis.deform(surface.points, np.vstack([given.shapes, generated])):
        assert np.all(np.abs(points - CENTRE) < 1.03 * RADII + EXACT)
        assert Surface(points, surface.faces).nearest(plane.reflect(points))[0].mean() < 0.002
    lopsided = bulged(surface, 1)[0]
    assert Surface(lopsided, surface.faces).nearest(plane.reflect(lopsided))[0].mean() > 0.01


def test_a_mirrored_lattice_moves_any_two_images_alike_on_an_unsymmetric_mesh():
    plane, own = Plane(CENTRE, np.array([0.0, 1, 0]), np.empty(0, int)), ellipsoid(1500)
    foot = np.flatnonzero(own.points[:, 2] < 0.62)
    twins = replace(own, points=np.vstack([own.points, plane.reflect(own.points)]))
    surface = with_symmetry(replace(twins, restraints=Restraints(fixed=foot)), plane)
    moves = deformed(surface, [], counts=(3, 4, 3)) - surface.points
    np.testing.assert_allclose(moves[:, :1500] * (1, -1, 1), moves[:, 1500:], atol=1e-12)
    assert np.abs(moves[..., 1]).max() > 0.02
    with pytest.raises(FoamcgmError, match=r"must halve the box.*\(2 -3 0\)"):
        constrained(surface, [], box=around((1, 1, 1), CENTRE + np.array([0, 0.1, 0])))
    with pytest.raises(FoamcgmError, match="not symmetric"):
        with_symmetry(own, replace(plane, origin=CENTRE + 0.1))


def test_planes_of_symmetry_are_found():
    surface = ellipsoid(1500)
    egg = surface.points + np.outer(0.3 * (surface.points[:, 0] - 3), (0, 0, 1))
    found = planes_of_symmetry(replace(surface, points=egg))
    assert [(plane.origin.tolist(), plane.normal.argmax()) for plane in found] == [([0, -2, 0], 1)]


def test_quantities_of_a_box_are_its_closed_forms():
    surface = Box(np.array([1.0, 2, 3]), np.array([2.0, 3, 4])).surface()
    basis, stretch = (
        ShapeBasis(np.arange(8), surface.points - (1, 2, 3)),
        np.diag([0.5, 0, 0])[None],
    )
    asked = {
        "volume": ({}, 36),
        "area": ({}, 66),
        "displacement": ({"waterline": 4}, 9),
        "centroid": ({"component": "x"}, 2.5),
        "barycentre": ({"component": "X"}, 2.5),
        "inertia": ({"component": "zz"}, 36 * 18 / 12),
    }
    for kind, (options, value) in asked.items():
        assert QUANTITIES[kind](surface, basis, **options)(stretch) == pytest.approx(value), kind
