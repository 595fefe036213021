from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import shapes as measured
from support.shapes import centroid_and_inertia, constrained, dome, ellipsoid, fans

from foamcgm import FoamcgmError
from foamcgm.geometry import volume
from foamcgm.geometry.lattice import Box
from foamcgm.geometry.polygons import Polygons
from foamcgm.geometry.properties import Centroid, Displacement, Inertia, measures
from foamcgm.geometry.space import ShapeBasis
from foamcgm.geometry.surface import Surface

UP, LEVEL = (0.2, 0, 1), 1.65
MEASURES = {
    "volume": measured.volume,
    "area": measured.area,
    "centroid": lambda faces, points: centroid_and_inertia(fans(faces, points))[0],
    "inertia": lambda faces, points: centroid_and_inertia(fans(faces, points))[1],
    "displacement": lambda faces, points: measured.volume_below(faces, points, LEVEL, UP),
}


def hold(surface, kinds, **options):
    asked = {k: {"waterline": LEVEL, "up": UP} if k == "displacement" else {} for k in kinds}
    ffd, _, shapes = constrained(surface, asked, count=2, **options)
    for points in ffd.space.basis.deform(surface.points, shapes):
        for kind, measure in MEASURES.items():
            before, after = measure(surface.faces, surface.points), measure(surface.faces, points)
            change = np.abs(after - before).max() / np.abs(before).max()
            assert change < 1e-11 if kind in kinds else change > 1e-8, kind


@settings(max_examples=10)
@given(st.sets(st.sampled_from(list(MEASURES)), min_size=1), st.integers(0, 99))
def test_any_combination_holds_and_the_rest_is_free(kinds, seed):
    hold(ellipsoid(70), kinds, seed=seed)


def test_all_hold_on_one_end_of_a_long_body():
    surface = ellipsoid(300, radii=(4, 0.6, 0.4))
    hold(
        surface,
        MEASURES,
        box=Box(np.array([-1.2, -2.7, 0.5]), np.array([2, 1.4, 1])),
        counts=(5, 4, 4),
    )


def test_a_sheared_brick_has_the_textbook_values():
    corners = np.array([[x, y, z] for x in (0, 2.0) for y in (0, 3.0) for z in (0, 5.0)])
    quads = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
    brick, basis = (
        Surface(corners + 100, Polygons.regular(np.array(quads))),
        ShapeBasis(np.arange(8), corners),
    )
    shear = np.zeros((2, 3, 3))
    shear[1, 1, 0] = 4 / 3  # x += 4 y / 3 makes the slanted sides 5 long
    found = measures(brick, basis, shear)
    np.testing.assert_allclose(found["area"], [62, 82])
    np.testing.assert_allclose(found["I_xx"], 30 * (9 + 25) / 12)
    np.testing.assert_allclose(found["I_zz"], [30 * 13 / 12, 30 * (13 + 16) / 12])
    np.testing.assert_allclose(found["I_xy"], [0, -30 * 4 / 3 * 9 / 12], atol=1e-10)


@pytest.mark.parametrize("kind", ["centroid", "inertia"])
def test_a_half_body_counts_with_its_mirror_image(kind):
    surface = dome(5, 8)

    def whole(points):
        half = fans(surface.faces, points)
        both = np.concatenate([half, (half * [1, 1, -1] + [0, 0, 4])[:, ::-1]])
        return centroid_and_inertia(both)[kind == "inertia"]

    ffd, _, shapes = constrained(surface, [kind], count=3)
    for points in ffd.space.basis.deform(surface.points, shapes):
        np.testing.assert_allclose(whole(points), whole(surface.points), atol=1e-11)


def test_a_waterline_over_the_body_is_its_volume_and_may_be_asked_for_twice():
    surface = ellipsoid(70)
    ffd, _, shapes = constrained(surface, {"volume": {}, "displacement": {"waterline": 1e9}})
    free = constrained(surface, [])[2]
    ours = Displacement(surface, ffd.space.basis, 1e9)
    np.testing.assert_allclose(ours(free)[0], volume.Volume(surface, ffd.space.basis)(free)[0])
    assert np.abs(ours(shapes)[0]).max() < 1e-12


def test_a_basis_too_large_for_the_tensor_gives_the_same_volume(monkeypatch):
    ffd, _, shapes = constrained(dome(), [])
    by_tensor = volume.Volume(dome(), ffd.space.basis)(shapes)
    monkeypatch.setattr(volume, "MOST_FUNCTIONS", 0)
    for ours, theirs in zip(volume.Volume(dome(), ffd.space.basis)(shapes), by_tensor, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-13)


def test_what_has_no_meaning_is_refused():
    surface = ellipsoid(70)
    basis = constrained(surface, [])[0].space.basis
    with pytest.raises(FoamcgmError, match="nothing lies below the waterline 0: .* from 0.6"):
        Displacement(surface, basis, 0)
    with pytest.raises(FoamcgmError, match="up must be"):
        Displacement(surface, basis, 1, (0, 0, 0))
    for constraint in (Centroid, Inertia):
        with pytest.raises(FoamcgmError, match="flat"):
            constraint(replace(surface, points=surface.points * [1, 1, 0]), basis)
