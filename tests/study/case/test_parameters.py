import shutil

import numpy as np
import pytest
from support.openfoam import OUTPUTS, SHAPE, SPEED, channel, contents, edit, foamcgm, openfoam

from foamcgm import FoamcgmError, Study

BOTH = """parameters {
    nu { file "constant/transportProperties"; entry nu; range (0.05 0.5); scale log; }
    speed { file "0/U"; entry boundaryField/inlet/value; component x; range (0.5 1.5); }
}
"""


def test_the_wall_shear_follows_poiseuille_for_any_parameters(tmp_path):
    study = Study(channel(tmp_path, BOTH + OUTPUTS, cells="(16 24 1)"))
    before = contents(tmp_path)
    foamcgm(tmp_path, "sample", "--set", "nu=0.2", "--set", "nu=0.4", "--set", "speed=0.7")
    assert study.run().ok and contents(tmp_path) == before
    for number, nu in enumerate((0.2, 0.4)):
        pressure = np.load(tmp_path / f"foamcgmStudy/snapshots/train/000{number}/p.npy")[0, :, 0]
        assert (pressure[9] - pressure[13]) / 1.0 == pytest.approx(12 * nu * 0.7, rel=0.01)


def test_what_is_not_given_is_sampled_only_if_a_count_is(tmp_path):
    study = Study(channel(tmp_path, SHAPE + BOTH))
    study.sample(name="one", values={"nu": 0.3})
    one = study.designs("one").designs
    assert (one.count, one.basis, one.values(0)) == (1, None, {"nu": 0.3, "speed": 1})
    study.sample(10, name="ten", values={"speed": 0.6})
    ten = study.designs("ten").designs
    assert set(ten.parameters["speed"]) == {0.6} and ten.coefficients.any()
    assert np.sort(np.floor(10 * np.log10(ten.parameters["nu"] / 0.05))).tolist() == list(range(10))


def test_runs_made_elsewhere_are_imported_with_their_parameters_and_shapes(solved, tmp_path):
    cases = [
        shutil.copytree(solved.case / f"foamcgmStudy/runs/test/000{i}", tmp_path / f"run{i}")
        for i in range(3)
    ]
    before = contents(cases[0])
    assert solved.import_runs(cases, name="earlier").ok and contents(cases[0]) == before
    imported, sampled = (
        solved.model().predict(solved.designs(name)) for name in ("earlier", "test")
    )
    np.testing.assert_allclose(imported.fields["U"], sampled.fields["U"][:3], atol=1e-6)
    assert solved.fit(["train", "earlier"]).runs == 27 and solved.run("earlier").worked_on == 0

    other = channel(tmp_path / "other", SHAPE + SPEED)
    edit(other / "system/blockMeshDict", "(24 8 1)", "(8 24 1)")
    openfoam(other, "blockMesh")
    with pytest.raises(FoamcgmError, match="other has another mesh"):
        solved.import_runs([other])
