from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.stats import binom
from support.shapes import constrained, dome, ellipsoid

from foamcgm import FoamcgmError
from foamcgm.geometry.ffd import embed
from foamcgm.geometry.lattice import Box, Lattice
from foamcgm.geometry.restraints import Restraints


def test_a_rotated_box_follows_the_textbook_formula():
    surface, axes = ellipsoid(), Rotation.from_rotvec([0.3, -0.5, 0.8]).as_matrix()
    size = np.array([2.4, 2.6, 2.2])
    box = Box(np.array([3.0, -2, 1]) - size / 2 @ axes, size, axes)
    ffd = embed(surface, Lattice.uniform(box, (3, 4, 2), 0.2))
    variables = np.random.default_rng(0).uniform(-1, 1, 72)
    local = (surface.points - box.origin) @ axes.T / size
    expected = surface.points.copy()
    for value, (i, j, k, axis) in zip(variables, ffd.controls, strict=True):
        weight = binom.pmf([i, j, k], [2, 3, 1], local).prod(axis=1)
        expected += np.outer(weight, value * 0.2 * size[axis] * axes[axis])
    deformed = ffd.space.basis.deform(surface.points, ffd.space.coefficients(variables))
    np.testing.assert_allclose(deformed, expected, atol=1e-13)


def test_the_join_keeps_its_tangent_where_the_box_cuts():
    surface = ellipsoid(4000)
    box = Box(np.array([3.2, -3, 0]), np.array([1.0, 2, 2]))
    ffd, _, shapes = constrained(surface, [], box=box, counts=(5, 3, 3))
    moves = np.linalg.norm(
        ffd.space.basis.deform(surface.points, shapes) - surface.points, axis=2
    ).max(0)
    depth = surface.points[:, 0] - 3.2
    assert not moves[depth <= 0].any() and moves.max() > 0.03
    near = (depth > 0) & (depth < 0.05)
    assert np.all(moves[near] < 3 * depth[near] ** 2)


def test_pins_and_weights_limit_the_control_points():
    surface = ellipsoid()
    lattice = Lattice.uniform(Box.around(surface), (3, 3, 3), 0.1)
    lattice.reach[:, 0] = 0
    lattice.reach[2, 2, 2] = [0, 0.05, 0]
    ffd = embed(surface, lattice)
    assert ffd.space.dimensions == 54 - 2
    direction = ffd.space.directions[ffd.names().index("y_2_2_2")]
    assert direction.sum(axis=0) == pytest.approx([0, 0.05 * lattice.box.size[1], 0])


@pytest.mark.parametrize("box", [None, Box(np.array([-1.2, -1.1, 1.7]), np.array([2.5, 2.3, 1.2]))])
def test_a_rim_slides_in_its_mirror_whether_or_not_the_box_is_halved_by_it(box):
    surface = dome()
    ffd, _, shapes = constrained(surface, [], box=box, counts=(3, 3, 4))
    rim = ffd.space.basis.deform(surface.points, shapes)[:, :24]
    assert np.abs(rim[..., 2] - 2).max() < 1e-14
    assert np.abs(rim - surface.points[:24]).max() > 0.02


def test_points_shared_with_other_patches_stay_put():
    surface = replace(dome(), restraints=Restraints(fixed=np.arange(24)))
    ffd, _, shapes = constrained(surface, ["volume"])
    moves = ffd.space.basis.deform(surface.points, shapes) - surface.points
    assert not moves[:, :24].any() and np.abs(moves).max() > 0.05


@pytest.mark.parametrize(
    ("origin", "counts", "message"),
    [
        ([9.0, 9, 9], (5, 5, 5), "holds no point"),
        ([2.8, -2.1, 1.2], (4, 4, 4), "no control point is free"),
    ],
)
def test_a_useless_box_is_explained(origin, counts, message):
    with pytest.raises(FoamcgmError, match=message):
        embed(ellipsoid(), Lattice.uniform(Box(np.array(origin), np.full(3, 0.4)), counts, 0.1))
