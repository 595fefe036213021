import numpy as np
import pytest
from scipy import sparse
from support.shapes import ellipsoid

from foamcgm.geometry.morph import Morph
from foamcgm.geometry.restraints import Plane, Restraints


def bumps(points):
    return np.column_stack([np.sin(2 * points[:, 0]), points[:, 1] * points[:, 2]])


@pytest.mark.parametrize("count", [300, 6000])  # every point a centre, and only some
def test_thin_cells_follow_the_wall_and_far_points_stay(count):
    surface, coefficients = (
        ellipsoid(count, centre=(0, 0, 0)),
        np.array([[0.1, 0, 0.05], [0, 0.2, 0]]),
    )
    wall = surface.points
    points = np.vstack([wall, wall + 1e-6 * surface.point_normals, wall * 1.2, wall * 12])
    morph = Morph.build(points, np.arange(count), bumps(wall), Restraints())
    moves = (morph.apply(points, coefficients) - points).reshape(4, count, 3)
    np.testing.assert_allclose(moves[0], bumps(wall) @ coefficients, atol=1e-15)
    assert np.abs(moves[1] - moves[0]).max() < 0.5e-6
    assert 0.5 < np.linalg.norm(moves[2]) / np.linalg.norm(moves[0]) < 1.2
    assert not moves[3].any()


def test_fixed_points_stay_and_mirrored_points_slide():
    rng, wall = np.random.default_rng(0), ellipsoid(200, centre=(0, 0, 0)).points
    floor, side = rng.uniform(-1, 1, (2, 100, 3))
    floor[:, 2], side[:, 1] = -0.5, 0.7
    points, coefficients = np.vstack([wall, floor, side]), rng.normal(size=(2, 3)) / 10
    mirror = Plane(side[0], np.array([0.0, 1, 0]), np.arange(300, 400))
    morph = Morph.build(
        points, np.arange(200), bumps(wall), Restraints(np.arange(200, 300), (mirror,))
    )
    moves = morph.apply(points, coefficients) - points
    assert not moves[200:300].any() and not moves[300:, 1].any()
    assert np.abs(moves[300:]).max() > 1e-3
    as_map = morph.averaged(sparse.eye_array(len(morph.moved), format="csr"))
    np.testing.assert_allclose((as_map @ coefficients.ravel()).T, moves[morph.moved], atol=1e-15)
