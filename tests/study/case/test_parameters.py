import shutil

import numpy as np
import pytest
from support.openfoam import OUTPUTS, SHAPE, SPEED, channel, contents, edit, foamcgm, openfoam

from foamcgm import FoamcgmError, Study
from foamcgm.study.store.spreadsheet import read_table, write_table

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


def test_a_sets_own_table_gives_the_same_designs(tmp_path):
    study = Study(channel(tmp_path, SHAPE + BOTH))
    study.sample(5, name="first")
    study.sample(name="second", table=tmp_path / "foamcgmStudy/designs/first/designs.csv")
    first, second = (study.designs(name).designs for name in ("first", "second"))
    np.testing.assert_allclose(second.coefficients, first.coefficients, atol=1e-14)
    assert second.values(4) == first.values(4)


@pytest.mark.parametrize(
    "text",
    [
        "nu,speed\n0.25,1.5\n1e-3,2\n",
        "\ufeffnu;speed\r\n0,25;1,5\r\n;\r\n1,00E-03;2\r\n\r\n",
        "sep=;\nnu;speed\n0.25;1.5\n0.001;2",
        'Runs of speed and nu, May\n\n"NU", "Speed" ,\n"0,25","1,5",\n"0,001",2,\n',
        "id\tspeed\tnu\r0\t1.5\t0.25\r1\t2\t.001\r",
        "# nu  speed\n 0.25   1.5\n# skipped\n 0.001  2\n",
        "id,nu,speed,Remarks\n0,0.25,1.5,first try\n1,0.001,2,\nTotal,0.251,3.5,\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    table = read_table(tmp_path / "t.csv", ["nu", "speed"])
    assert {name: column.tolist() for name, column in table.items()} == {
        "nu": [0.25, 0.001],
        "speed": [1.5, 2],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nu,speed\n0,25,1,5\n", "line 2: more values than columns"),
        ("nu,sped\n1,2\n", "line 1: no parameter 'sped'. Did you mean 'speed'"),
        ("nu,speed\n1,\n", "line 2, column speed: no value"),
        ('nu,speed\n0.5,"1,500"\n', "decimals or thousands"),
        ("nu,speed\n1,2 m/s\n", "'2 m/s' is not a number"),
        ("nu,nu\n1,2\n", "two columns"),
        ("1,2\n3,4\n", "no header"),
        ("nu,speed\n", "no rows"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_place(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(FoamcgmError, match=message):
        read_table(tmp_path / "t.csv", ["nu", "speed"])


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    write_table(tmp_path / "t.csv", ["0000"], {"=1+1": np.array([-2.5])})
    assert (tmp_path / "t.csv").read_text().split() == ["id,'=1+1", "0000,-2.5"]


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
