"""A channel whose floor heaves, solved by pimpleFoam, with a shape and a parameter."""

import shutil
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.heaving import CELLS, HEIGHT, SETTINGS, heaving
from support.openfoam import edit, foamcgm, openfoam
from support.readers import on_cells, read_case_with_vtk, read_vtu
from vtkmodules.util.numpy_support import vtk_to_numpy

from foamcgm import Study
from foamcgm.errors import FoamcgmError
from foamcgm.report.terminal import as_text
from foamcgm.rom.networks.mnvae import Mnvae, PaperMnvae
from foamcgm.study.settings.window import times_of


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    study = Study(heaving(tmp_path_factory.mktemp("heaving")))
    study.sample(8, name="train")
    study.sample(1, name="test", seed=1)
    assert study.run("train").ok and study.run("test").ok
    return study, study.fit("train", test="test", method="spline")


@pytest.fixture
def study(original, tmp_path):
    ignored = shutil.ignore_patterns("runs")
    return Study(shutil.copytree(original[0].case, tmp_path / "case", ignore=ignored))


def points_of(grid):
    return np.array(vtk_to_numpy(grid.GetPoints().GetData()))


def test_snapshots_hold_what_vtk_reads_from_the_run(original):
    folder = original[0].case / "foamcgmStudy"
    run, snapshot = folder / "runs/test/0000", folder / "snapshots/test/0000"
    times = sorted(float(path.name) for path in run.glob("[0-9]*") if float(path.name) > 0.99)
    velocity, moves = (np.load(snapshot / f"{name}.npy") for name in ("U", "meshDisplacement"))
    assert len(times) == len(velocity) > 35
    solved, rest = read_case_with_vtk(run, times[7]), read_case_with_vtk(run, 0)
    np.testing.assert_allclose(velocity[7, :CELLS], on_cells(solved, "U"), atol=1e-6)
    np.testing.assert_allclose(moves[7], points_of(solved) - points_of(rest), atol=1e-6)


def test_shape_and_parameter_are_learnt_together_from_runs_written_at_different_times(original):
    study, fitted = original
    assert [(r.name, r.aligned_by) for r in fitted.regimes] == [("periodic", "time")]
    assert fitted.regimes[0].period == pytest.approx(np.pi / 5, rel=1e-3)
    assert fitted.scores[-1].role == "test" and fitted.scores[-1].fields["U"]["fluctuation"] < 0.1
    beat = study.model().predict(study.designs("test"), fields=[]).outputs["beat"]
    assert beat == pytest.approx(5 / np.pi, rel=2e-3)


def test_the_predicted_case_plays_in_vtk_and_openfoam_past_the_window(original, study):
    run = original[0].case / "foamcgmStudy/runs/test/0000"
    solved_at = max(float(path.name) for path in run.glob("[0-9]*"))
    later = round(solved_at + 2 * np.pi, 6)  # ten periods on
    result = foamcgm(study.case, "predict", "test", "--times", f"1:1.2:0.1,{later}", "--json")
    assert result["designs"][0]["times"] == [1, 1.1, 1.2, later]
    case = study.case / "foamcgmStudy/predictions/test/0000"
    series = {
        float(step.get("timestep")): case / "VTK" / step.get("file")
        for step in ElementTree.parse(case / "VTK/internal.pvd").iter("DataSet")
    }
    solved = read_case_with_vtk(run, solved_at)
    for predicted in (read_vtu(series[later]), read_case_with_vtk(case, later)):
        np.testing.assert_allclose(on_cells(predicted, "U"), on_cells(solved, "U"), atol=0.03)
        np.testing.assert_allclose(points_of(predicted), points_of(solved), atol=2e-3)
    floor = points_of(read_vtu(series[1.1]))[:, 1].min()
    assert floor == pytest.approx(HEIGHT * np.sin(11), abs=1e-4)
    assert openfoam(case, "checkMesh -time 1:").count("Mesh OK") == 4
    assert openfoam(case, "postProcess -func 'mag(U)' -time 1:").count("writing field: mag(U)") == 4
    speed = study.designs("test").designs.parameters["speed"][0]
    assert f"( {speed:.6f}"[:-1].encode() in (case / "1.1/U").read_bytes().replace(b"(", b"( ")


def test_histories_follow_the_solvers_table(original):
    study = original[0]
    run = study.case / "foamcgmStudy/runs/test/0000"
    times, lift = np.loadtxt(run / "postProcessing/forces/0/force.dat", usecols=(0, 2))[100:-9].T
    playback = study.model().play(study.designs("test").designs, times=times, fields=["p"])
    assert list(playback.fields) == ["p"] and playback.displacement is None
    assert np.linalg.norm(playback.histories["lift"] - lift) < 0.03 * np.linalg.norm(lift)


def test_auto_compares_mnvae_which_then_predicts_without_torch(tmp_path, monkeypatch):
    for kind in (Mnvae, Mnvae.TRAITS.stand_in()):
        monkeypatch.setattr(
            kind,
            "HYPERPARAMETERS",
            replace(kind.HYPERPARAMETERS, epochs=kind.HYPERPARAMETERS.epochs // 8),
        )
    settings = SETTINGS[SETTINGS.index("parameters") : SETTINGS.index("fields")] + "fields (U);"
    study = Study(heaving(tmp_path, settings))
    study.sample(values={"speed": [0.8, 1, 1.2]})
    study.run()
    text = as_text(study.fit(rank=12).blocks())
    assert all(word in text for word in ("floor", "spline", "rbf", "gpr", "mnvae", "V_pp"))
    expected = study.model().play(parameters={"speed": 0.9}, times=[2]).fields["U"]
    assert study.fit(method="mnvae", rank=12)["U"].method == "mnvae"
    code = (
        "import sys, foamcgm, numpy; model = foamcgm.Study().model();"
        "numpy.save('U', model.play(parameters={'speed': 0.9}, times=[2]).fields['U']);"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    np.testing.assert_allclose(
        np.load(tmp_path / "U.npy")[0, :CELLS], expected[0, :CELLS], atol=0.05
    )


def test_the_paper_preset_keeps_its_share_of_the_energy(tmp_path, monkeypatch):
    study = Study(heaving(tmp_path, SETTINGS[SETTINGS.index("parameters") :]))
    folder = tmp_path / "foamcgmStudy"
    study.sample(values={"speed": [0.8, 1, 1.2]})
    study.run()
    narrow = replace(PaperMnvae.HYPERPARAMETERS, filters=(4,) * 5, epochs=2, searches=1)
    monkeypatch.setattr(PaperMnvae, "HYPERPARAMETERS", narrow)
    fitted = study.fit(preset="paper")["U"]
    rows = np.concatenate([np.load(path) for path in folder.glob("snapshots/train/*/U.npy")])
    energies = np.linalg.svdvals((rows - rows.mean(axis=0)).reshape(len(rows), -1)) ** 2
    rank = np.searchsorted(np.cumsum(energies), 0.999 * energies.sum()) + 1
    assert (fitted.method, fitted.rank) == ("mnvae-paper", rank)


def test_a_run_at_rest_is_kept_apart_from_those_that_oscillate(tmp_path):
    height = """parameters { height { file "0/pointDisplacement"; range (0 0.05);
        entry boundaryField/floor/amplitude; component y; } }"""
    study = Study(heaving(tmp_path, height + SETTINGS[SETTINGS.index("window") :]))
    study.sample(values={"height": [0, 0.03, 0.04, 0.05]})
    study.run()
    assert "different regimes" in as_text(study.fit(method="spline").blocks())
    # The run at rest has the frequency zero, which would pull a blend far off.
    beat = study.predict(values={"height": 0.033}, times=[2]).designs[0].outputs["beat"]
    assert beat == pytest.approx(5 / np.pi, rel=1e-3)
    model = study.model()  # `optimize`, `sensitivity` and `--test` ask it in this way
    inputs = model.encoding(np.array([[0.033]])).values
    assert model.output("beat").predict(inputs).item() == beat
    with pytest.raises(FoamcgmError, match="periodic and decaying"):
        study.predict(values={"height": 0.02})
    with pytest.raises(FoamcgmError, match="too few to learn from"):
        study.model().predict(parameters={"height": 0})


def test_a_changed_window_is_collected_again_without_solving(original, tmp_path):
    study = Study(shutil.copytree(original[0].case, tmp_path / "case"))
    log = study.case / "foamcgmStudy/runs/test/0000/log.pimpleFoam"
    written = log.stat().st_mtime_ns
    edit(study.case / "system/foamcgmDict", "start 1;", "start 1; end 2; every 5;")
    with pytest.raises(FoamcgmError, match="stale: window/end, window/every"):
        study.model()
    assert study.run("test").ok and log.stat().st_mtime_ns == written
    assert len(np.load(study.case / "foamcgmStudy/snapshots/test/0000/p.npy")) == 6
    edit(study.case / "system/foamcgmDict", "end 2;", "end 9;")
    assert "does not cover the window" in study.run("test").runs[0].reason


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("start 1;", "start 2; end 1;", "'end' takes a time after the start"),
        ("start 1;", "begin 1;", "unknown key 'begin'"),
        ("window { start 1; }", "", "a statistic is taken over the time window"),
        ("fields", "probes (1 2 3); fields", "'probes' takes a list of points"),
    ],
)
def test_bad_settings(tmp_path, old, new, message):
    with pytest.raises(FoamcgmError, match=message):
        Study(heaving(tmp_path, SETTINGS.replace(old, new))).sample(3)


def test_a_time_before_the_window_may_be_in_the_start_up(original):
    with pytest.raises(FoamcgmError, match="before the runs' window"):
        original[0].predict("test", times=[0.1])


@pytest.mark.parametrize("times", ["2:1:0.1", "1:2", "1:2:0", "soon", "nan", "0:1e9:1", "", [0, 1]])
def test_bad_times(original, times):
    with pytest.raises(FoamcgmError, match="gives no usable times|is not after the start"):
        original[0].predict("test", times=times, extrapolate=True)


@given(st.integers(0, 999), st.integers(0, 300), st.sampled_from([0.1, 0.01, 0.0025, 1e-6]))
def test_a_range_of_times_includes_its_end(first, steps, step):
    times = times_of(f"{first * step:.12g}:{(first + steps) * step:.12g}:{step}")
    assert times.tolist() == [float(f"{(first + n) * step:.12g}") for n in range(steps + 1)]


def test_init_gives_a_transient_case_a_window(tmp_path):
    Study(heaving(tmp_path, None)).init()
    assert "\nwindow\n" in (tmp_path / "system/foamcgmDict").read_text()
