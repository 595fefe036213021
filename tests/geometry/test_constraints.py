from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from support.shapes import constrained, dome, ellipsoid, volume

from foamcgm import FoamcgmError
from foamcgm.geometry.lattice import Box
from foamcgm.geometry.restraints import Restraints
from foamcgm.plugins import installed, load

CORE = Box(np.array([2.6, -2.2, 0.69]), np.array([0.8, 0.4, 0.62]))
OPTIONS = {
    "linear": {"direction": (0, 1, 1)},
    "displacement": {"waterline": 1.1},
    "inside": {"box": Box.around(ellipsoid(150))},
    "outside": {"box": CORE, "clearance": 0.02},
    "thickness": {
        "direction": (0, 0.2, 1),
        "box": Box(np.array([2.6, -2.2, 0]), np.array([0.8, 0.4, 2])),
        "min": 0.62,
        "max": 0.81,
    },
    "curvature": {"radius": 0.23},
}


@pytest.mark.parametrize("kind", installed("constraint"))
def test_every_constraint_is_met_by_the_unmorphed_shape_and_knows_its_derivative(kind):
    surface = ellipsoid(150)
    ffd, _, shapes = constrained(surface, [], count=3)
    constraint = load("constraint", kind)(surface, ffd.space.basis, **OPTIONS.get(kind, {}))
    assert np.abs(constraint(0 * shapes)[0]).max() < 1e-14
    step = 1e-6 * np.random.default_rng(0).normal(size=shapes.shape)
    differences = (constraint(shapes + step)[0] - constraint(shapes - step)[0]) / 2
    np.testing.assert_allclose(
        np.einsum("nekc,nkc->ne", constraint(shapes)[1], step), differences, atol=1e-13
    )
    assert differences.any()


@settings(max_examples=8)
@given(st.tuples(*[st.integers(2, 4)] * 3), st.floats(0.01, 0.3), st.integers(0, 99))
def test_volume_and_barycentre_hold_together(counts, amplitude, seed):
    surface = ellipsoid(120)
    ffd, _, shapes = constrained(
        surface, ["volume", "barycentre"], 3, None, counts, amplitude, seed
    )
    for points in ffd.space.basis.deform(surface.points, shapes):
        assert volume(surface.faces, points) == pytest.approx(
            volume(surface.faces, surface.points), rel=1e-12
        )
        np.testing.assert_allclose(points.mean(0), surface.points.mean(0), atol=1e-12)
        assert np.abs(points - surface.points).max() > amplitude / 20
    assert np.all(np.abs(shapes) <= amplitude * ffd.lattice.box.size * (1 + 1e-12))


def test_a_surface_open_on_a_mirror_keeps_its_volume():
    surface, on_mirror = dome(), np.array([0.3, 0.1, 2])
    ffd, _, shapes = constrained(surface, ["volume"])
    before = volume(surface.faces, surface.points, on_mirror)
    for points in ffd.space.basis.deform(surface.points, shapes):
        assert volume(surface.faces, points, on_mirror) == pytest.approx(before, rel=1e-12)


def test_a_users_linear_constraint_reaches_its_target():
    surface, box = ellipsoid(), Box(np.array([3.5, -3, 0]), np.array([1.0, 2, 2]))
    kinds = {"volume": {}, "linear": {"direction": (0, 0, 2), "box": box, "change": 0.04}}
    ffd, _, shapes = constrained(surface, kinds)
    moves = ffd.space.basis.deform(surface.points, shapes) - surface.points
    np.testing.assert_allclose(
        moves[:, surface.points[:, 0] >= 3.5, 2].mean(axis=1), 0.04, atol=1e-13
    )


def test_the_correction_is_nearly_the_smallest():
    surface = ellipsoid(60)
    ffd, projector, _ = constrained(surface, ["volume"], counts=(2, 2, 2))
    start, target = (
        np.random.default_rng(0).uniform(-1, 1, 24),
        volume(surface.faces, surface.points),
    )

    def change(variables):
        return (
            volume(
                surface.faces,
                ffd.space.basis.deform(surface.points, ffd.space.coefficients(variables)),
            )
            - target
        )

    best = minimize(
        lambda v: np.sum((v - start) ** 2),
        start,
        constraints={"type": "eq", "fun": change},
        tol=1e-12,
    )
    assert np.sum((projector(start[None])[0] - start) ** 2) == pytest.approx(best.fun, rel=1e-3)


def test_what_cannot_be_met_is_named():
    with pytest.raises(FoamcgmError, match="cannot be met together"):
        constrained(
            ellipsoid(), {"barycentre": {}, "linear": {"direction": (1, 0, 0), "change": 0.01}}
        )
    with pytest.raises(FoamcgmError, match="Raise the amplitude"):
        constrained(ellipsoid(), {"linear": {"direction": (1, 0, 0), "change": 5}})
    with pytest.raises(FoamcgmError, match="rim moves"):
        constrained(replace(dome(), restraints=Restraints()), ["volume"])
