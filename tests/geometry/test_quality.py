import re

import fluidfoam
import numpy as np
import pytest
from support.openfoam import edit, openfoam, solid_channel

from foamcgm.foam.mesh import read_mesh, write_points
from foamcgm.geometry.cells import cell_geometry
from foamcgm.geometry.quality import QualityGate


@pytest.mark.parametrize("jitter", [0.02, 0.1, 0.2, 0.9])
def test_measures_and_verdict_are_checkmeshs(tmp_path, jitter):
    case = solid_channel(tmp_path)
    edit(case / "constant/polyMesh/boundary", "symmetryPlane", "patch")
    mesh = read_mesh(case / "constant/polyMesh")
    moves = np.random.default_rng(0).uniform(-jitter, jitter, mesh.points.shape) * [0.12, 0.07, 0]
    points = mesh.points + moves
    write_points(case / "constant/polyMesh", points)
    report = openfoam(case, "checkMesh")
    quality = QualityGate(mesh.points, mesh.cells, np.arange(len(points))).judge(points)
    assert quality.non_orthogonality == pytest.approx(float(re.search(r"Max: (\S+)", report)[1]))
    assert quality.skewness == pytest.approx(
        float(re.search(r"Max skewness = ([\d.e+]+)", report)[1])
    )
    assert (quality.inverted > 0) == ("incorrectly oriented" in report) == (jitter == 0.9)

    openfoam(case, "mkdir 0 && postProcess -funcs '(writeCellVolumes writeCellCentres)'")
    geometry = cell_geometry(mesh.cells, points.T.copy())
    if jitter < 0.5:
        np.testing.assert_allclose(
            geometry.volumes, fluidfoam.readscalar(str(case), "0", "V", precision=30)
        )
        np.testing.assert_allclose(
            geometry.centres, fluidfoam.readvector(str(case), "0", "C", precision=30)
        )


def test_only_the_moved_part_is_needed_for_the_verdict(tmp_path):
    mesh = read_mesh(solid_channel(tmp_path) / "constant/polyMesh")
    moved = np.flatnonzero(np.linalg.norm(mesh.points[:, :2] - [3, 0.5], axis=1) < 0.2)
    for shift, sound in ((0.05, True), (0.3, False)):
        points = mesh.points.copy()
        points[moved, 0] += shift
        local = QualityGate(mesh.points, mesh.cells, moved, 89).judge(points)
        whole = QualityGate(mesh.points, mesh.cells, np.arange(len(points)), 89).judge(points)
        assert (local.fault is None) == (whole.fault is None) == sound
        assert (local.inverted, local.volume_ratio) == (
            whole.inverted,
            pytest.approx(whole.volume_ratio),
        )
