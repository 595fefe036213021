import csv
import json
import re

import numpy as np
import pytest
from support.openfoam import OUTPUTS, SPEED, channel, edit, foamcgm, openfoam
from support.shapes import volume

from foamcgm import FoamcgmError, Study
from foamcgm.foam.surfaces import read_surface
from foamcgm.study import store
from foamcgm.study.runners import run as running

BOTH = OUTPUTS.replace("} }", "} lift { function forces; column total_y; } }")


@pytest.fixture(scope="module")
def airfoil(tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("airfoil"))
    study.init(template="airfoil")
    study.sample(14)
    study.run(jobs=2)
    study.fit()
    return study


def test_the_airfoil_gains_by_the_solvers_own_account_at_equal_area(airfoil):
    result = airfoil.optimize(maximize="liftToDrag", n=3, jobs=2)
    (best,) = result.best
    assert result.change(best, "liftToDrag") > 0.1
    table = result.folder / "best/postProcessing/coefficients/0/coefficient.dat"
    _, drag, lift, _ = map(float, table.read_text().splitlines()[-1].split())
    assert best.outputs["liftToDrag"] == pytest.approx(lift / drag)
    surface = read_surface(result.folder / "best.stl").surface
    # The ends are open; from a point in one of them, the sides enclose two thirds of the prism.
    area = 1.5 * abs(volume(surface.faces, surface.points, np.zeros(3))) / 0.1
    assert area == pytest.approx(0.0817, rel=0.005)
    assert airfoil.optimize(maximize="liftToDrag", n=3).history == result.history


def test_a_limit_holds_in_the_solvers_values(airfoil):
    words = "optimize", "--maximize", "lift", "--limit", "drag <= 0.0108", "--name", "limited"
    result = foamcgm(airfoil.case, *words, "-n", 4, "-j", 2, "--json")
    (best,) = result["best"]
    assert best in result["history"] and 0.0105 < best["outputs"]["drag"] <= 0.0108


def test_a_prediction_halves_the_iterations(airfoil):
    iterations, lifts = [], []
    for name in ("cold", "predicted"):
        airfoil.sample(2, name=name, seed=5)
        runs = airfoil.run(name, jobs=2, from_prediction=name == "predicted")
        logs = "".join(log.read_text() for log in runs.folder.glob("*/log.simpleFoam"))
        iterations.append(len(re.findall("^Time = ", logs, re.M)))
        lifts.append([run.outputs["lift"] for run in runs.runs])
    assert iterations[1] < iterations[0] / 2
    np.testing.assert_allclose(*lifts, rtol=2e-3)


def test_two_objectives_give_a_front(solved):
    edit(solved.case / "system/foamcgmDict", OUTPUTS, BOTH)
    solved.run("train", redo_stale=True)
    solved.fit("train")
    result = solved.optimize(minimize="drag", maximize="lift", n=6, values={"speed": 1.2})
    front = np.array([[one.outputs["drag"], one.outputs["lift"]] for one in result.best])
    assert len(front) >= 3 and np.all(np.diff(front, axis=0) > 0)
    assert {one.parameters["speed"] for one in result.best} == {1.2}
    assert len(list(result.folder.glob("*.stl"))) == len(front)
    with (result.folder / "best.csv").open() as stream:
        assert [float(row["drag"]) for row in csv.DictReader(stream)] == front[:, 0].tolist()


def test_without_a_shape_the_parameters_are_searched(tmp_path):
    study = Study(channel(tmp_path, SPEED + OUTPUTS))
    study.sample(6)
    study.run()
    study.fit()
    level = study.run("reference").runs[0].outputs["drag"]  # at a speed of 1
    (best,) = study.optimize(maximize="drag", limits="drag<=reference", n=1, name="same").best
    assert best.outputs["drag"] == level
    (best,) = study.optimize(maximize="drag", limits=f"drag<={level * 1.2}", n=3).best
    assert best.outputs["drag"] == pytest.approx(1.2 * level, rel=0.005)
    hopeless = study.optimize(minimize="drag", limits="drag>=1e6", n=1, name="hopeless")
    assert not hopeless.ok and not hopeless.best


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "name one output"),
        ({"minimize": "darg"}, "Did you mean 'drag'"),
        ({"minimize": "drag", "limits": "drag 1"}, "is no limit"),
        ({"minimize": "drag", "values": {"speed": 9}}, "outside its range, 0.5 to 1.5"),
        ({"minimize": "drag", "name": "../x"}, "cannot name"),
        ({"minimize": "drag", "n": 0}, "-n is 1 to"),
    ],
)
def test_bad_goals_are_refused_before_any_run(solved, given, message):
    with pytest.raises(FoamcgmError, match=message):
        solved.optimize(**given)
    assert store.names_in(solved.case / "foamcgmStudy/designs") == ["test", "train"]


def test_a_useless_surrogate_is_said_to_be(solved):
    rng = np.random.default_rng(0)
    for path in solved.case.glob("foamcgmStudy/snapshots/train/*/run.json"):
        path.write_text(
            json.dumps(json.loads(path.read_text()) | {"outputs": {"drag": rng.normal()}})
        )
    assert "No better than the mean: drag" in foamcgm(solved.case, "fit", "--on", "train")


@pytest.mark.parametrize(
    ("work", "file"),
    [
        ("touch -d '-1 year' best/mine", "best/mine"),
        ("echo // >> best/system/fvSchemes", "best/system/fvSchemes"),
        ("ln -s ../best/system best/mine", "best/mine"),
        ("rm digests.json; touch -d '+1 hour' best/mine", "best/mine"),
    ],
)
def test_work_in_the_best_case_is_not_overwritten(solved, work, file):
    folder = solved.optimize(minimize="drag", n=1).folder
    openfoam(folder, work)
    mine = (folder / file).lstat()
    with pytest.raises(FoamcgmError, match=f"files of yours .*{file}"):
        solved.optimize(minimize="drag", n=2)
    assert (folder / file).lstat().st_mtime_ns == mine.st_mtime_ns


def test_refine_lowers_the_error_on_unseen_runs_and_stops_at_its_target(solved):
    before = solved.model().fitted["U"].test_error
    result = solved.refine(12, batch=6, jobs=2)
    assert [one.runs for one in result.rounds] == [24, 30, 36] and result.ok
    assert solved.model().fitted["U"].test_error < 0.8 * before
    assert len(solved.refine(12, target=0.9).rounds) == 1
    assert "not reached" in foamcgm(solved.case, "refine", "-n", 1, "--target", 1e-9, status=1)


def test_an_interrupted_round_is_finished_first(solved, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(running, "write_outputs", interrupt)
        solved.refine(2)
    assert [one.set for one in solved.refine(2).rounds] == [None, "refine-1"]
