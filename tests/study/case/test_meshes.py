"""Morphed meshes of every kind, as OpenFOAM sees them."""

import re

import numpy as np
import pytest
from scipy.spatial import KDTree
from support.openfoam import SHAPE, channel, edit, foamcgm, openfoam, solid_channel
from support.shapes import volume

from foamcgm import FoamcgmError, Study
from foamcgm.foam.mesh import read_mesh
from foamcgm.foam.surfaces import read_surface

WHOLE_FLOOR = (
    "shape { patches (floor); lattice (5 2 3); amplitude (0.03 0.3 0.1); preserve (volume); }"
)


def boundary_volume(mesh):
    return volume(mesh.polygons(*mesh.patches), mesh.points)


@pytest.mark.parametrize(
    ("sides", "cells", "roof"),
    [
        ("empty", "(24 8 1)", "wall"),
        ("empty", "(24 8 1)", "symmetryPlane"),
        ("wedge", "(24 8 1)", "wall"),
        ("symmetryPlane", "(24 8 4)", "wall"),
        ("symmetry", "(24 8 4)", "wall"),
        ("cyclic", "(24 8 4)", "wall"),
    ],
)
def test_the_volume_holds_and_the_other_patches_keep_their_place(tmp_path, sides, cells, roof):
    settings = WHOLE_FLOOR if sides != "cyclic" else WHOLE_FLOOR.replace("0.03 0.3", "0.003 0.3")
    study = Study(channel(tmp_path, settings, sides, cells, roof))
    study.sample(2)
    assert study.run(prepare_only=True).ok
    reference = read_mesh(tmp_path / "foamcgmStudy/reference/constant/polyMesh")
    for case in (tmp_path / "foamcgmStudy/runs/train").iterdir():
        mesh, report = read_mesh(case / "constant/polyMesh"), openfoam(case, "checkMesh")
        assert "Mesh OK" in report and "Warning" not in report
        assert boundary_volume(mesh) == pytest.approx(boundary_volume(reference), rel=1e-12)
        total = float(re.search(r"Total volume = ([\d.e-]+\d)", report)[1])
        assert total == pytest.approx(boundary_volume(reference), rel=1e-5)
        moves = {
            p.name: (mesh.points - reference.points)[mesh.patch_points(p)] for p in mesh.patches
        }
        assert np.abs(moves["floor"][:, 1]).max() > 1e-3
        assert not moves["inlet"].any() and not moves["outlet"].any()
        assert not moves["roof"][:, slice(None) if roof == "wall" else 1].any()
        front = mesh.points[mesh.patch_points(mesh.patches[4])]
        np.testing.assert_allclose(
            front[:, 2], -0.04 * front[:, 1] * (sides == "wedge"), atol=1e-15
        )


def test_a_wall_that_ends_on_a_mirror_slides_along_it_at_equal_volume(tmp_path):
    study = Study(channel(tmp_path, WHOLE_FLOOR))
    edit(tmp_path / "system/blockMeshDict", "inlet { type patch;", "inlet { type symmetryPlane;")
    study.sample(1)
    study.run(prepare_only=True)
    before, after = (
        read_mesh(tmp_path / "foamcgmStudy" / case / "constant/polyMesh")
        for case in ("reference", "runs/train/0000")
    )
    assert after.points[0, 0] == 0 and abs(after.points[0, 1]) > 1e-3
    assert boundary_volume(after) == pytest.approx(boundary_volume(before), rel=1e-12)


def test_a_spoilt_mesh_is_caught_before_the_solver_and_check_finds_the_limit(tmp_path):
    tall = SHAPE.replace("-0.25 0); size (2.2 0.5", "-3 0); size (2.2 6").replace(
        "0 0.4 0", "0 1 0"
    )
    study = Study(channel(tmp_path, tall.replace("(volume)", "()")))
    study.sample(4)
    rejected = [run for run in study.run().runs if run.state == "rejected"]
    assert rejected and not (tmp_path / "foamcgmStudy/runs/train" / rejected[0].id).exists()
    checked = study.check()
    assert not checked.ok and "Set the amplitude" in checked.problems[0]
    largest = checked.shape.largest_amplitude
    edit(tmp_path / "system/foamcgmDict", "0 1 0", f"0 {largest * 0.99} 0")
    assert study.check().ok
    edit(tmp_path / "system/foamcgmDict", f"{largest * 0.99}", f"{largest * 1.1}")
    assert not study.check().ok


@pytest.mark.parametrize("suffix", ["stl", "obj"])
def test_an_exported_surface_is_the_patch_that_is_solved(tmp_path, suffix):
    study = Study(solid_channel(tmp_path, WHOLE_FLOOR))
    study.sample(2, export=suffix)
    study.run(prepare_only=True)
    mesh = read_mesh(tmp_path / "foamcgmStudy/runs/train/0001/constant/polyMesh")
    path = tmp_path / f"foamcgmStudy/designs/train/0001.{suffix}"
    exported = KDTree(read_surface(path).surface.points)
    assert exported.query(mesh.points[mesh.patch_points(mesh.patches[2])])[0].max() < 1e-15
    assert "Surface has no illegal triangles" in openfoam(tmp_path, f"surfaceCheck {path}")


def test_morph_changes_the_cases_own_points_and_restores_them(tmp_path):
    study, points = Study(channel(tmp_path)), tmp_path / "constant/polyMesh/points"
    openfoam(tmp_path, "blockMesh")
    own = points.read_bytes()
    study.sample(3)
    study.run(prepare_only=True)
    for design in ("0001", "0002", "0002"):
        study.morph(f"train/{design}")
        assert (
            points.read_bytes()
            == (
                tmp_path / f"foamcgmStudy/runs/train/{design}/constant/polyMesh/points"
            ).read_bytes()
        )
    assert not study.status().mesh_changes
    foamcgm(tmp_path, "morph", "--restore")
    assert points.read_bytes() == own

    edit(tmp_path / "system/blockMeshDict", "(24 8 1)", "(20 8 1)")
    openfoam(tmp_path, "blockMesh")
    with pytest.raises(FoamcgmError, match="stale: constant/polyMesh changed"):
        study.morph("train/1")
