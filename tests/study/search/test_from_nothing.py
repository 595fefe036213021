"""`optimize` with no runs before it."""

import json

import numpy as np
import pytest
from support.openfoam import OUTPUTS, SHAPE, SPEED, channel, edit, foamcgm, openfoam

from foamcgm import FoamcgmError, Study
from foamcgm.foam.mesh import read_mesh
from foamcgm.study.runners import run as running
from foamcgm.study.search import adjoints
from foamcgm.study.search.space import Space

LOSS = "outputs { loss { type totalPressureLoss; inlet inlet; outlet outlet; } }\n"
FREE = SHAPE.replace("    amplitude (0 0.4 0);\n", "").replace("preserve (volume);", "")
QUICK = {"minimize": "loss", "no_confirm": True}


def solver_logs(case):
    study = case / "foamcgmStudy"
    return [*study.glob("runs/optimum-*/*/log.simpleFoam"), *study.glob("gradients/*/*/*/log.*")]


def gain(found):
    return -found.change(found.best[0], "loss")


def test_init_and_one_command_give_a_confirmed_gain_beyond_the_sampling_amplitude(tmp_path):
    case = channel(tmp_path / "case", None)
    foamcgm(case, "init", "--patch", "floor")
    found = foamcgm(case, "optimize", "--minimize", "loss", "-n", 9, "--json")
    assert found["solves"] == len(solver_logs(case)) <= 9 and found["adjoint_solves"] >= 2
    assert found["confirmations"][0]["established"]["loss"] < -0.3
    best = Study(case).designs(found["best"][0]["design"].partition("/")[0]).designs
    assert max(np.abs(column).max() for column in best.variables.values()) > 2
    cold = channel(tmp_path / "cold", LOSS)
    points = case / "foamcgmStudy/optimization/optimum/best/constant/polyMesh/points"
    openfoam(cold, f"blockMesh && cp {points} constant/polyMesh")
    (run,) = Study(cold).run("reference").runs
    assert run.outputs["loss"] == pytest.approx(found["best"][0]["outputs"]["loss"], rel=1e-6)
    assert (
        "optimum: minimize loss"
        in foamcgm(case, "report") + (case / "foamcgmStudy/report.html").read_text()
    )


def test_an_amplitude_bounds_the_search_which_then_says_that_it_is_done(tmp_path):
    study = Study(channel(tmp_path, FREE.replace("lattice", "amplitude (0 0.1 0); lattice") + LOSS))
    found = study.optimize(**QUICK, n=40)
    variables = study.designs(found.best[0].design.partition("/")[0]).designs.variables
    # The wider the channel, the less it loses: the floor sinks as far as it may.
    np.testing.assert_allclose(np.concatenate(list(variables.values())).mean(), -1, atol=0.05)
    assert max(np.abs(v).max() for v in variables.values()) <= 1
    assert found.solves < 15 and "will not pay" in found.remarks[-1]
    assert study.optimize(**QUICK, n=40).history == found.history


@pytest.mark.parametrize("gradients", ["auto", "none"])
def test_a_fine_lattice_costs_no_more_solves(tmp_path, gradients):
    gains = []
    for name, lattice in (("coarse", "(7 2 1)"), ("fine", "(24 6 1)")):
        settings = FREE.replace("(7 2 1)", lattice) + LOSS
        found = Study(channel(tmp_path / name, settings)).optimize(
            **QUICK, n=9, gradients=gradients
        )
        assert bool(found.adjoint_solves) == (gradients == "auto")
        gains.append(gain(found))
    assert gains[1] > 0.9 * gains[0] > 0.1


def test_an_interrupted_search_goes_on_as_if_it_had_not_been(tmp_path, monkeypatch):
    asked = QUICK | {"n": 9, "gradients": "none"}
    whole = Study(channel(tmp_path / "whole", FREE + LOSS)).optimize(**asked)
    study, write = Study(channel(tmp_path / "cut", FREE + LOSS)), running.write_outputs

    def interrupt(workspace, design_set):
        if design_set.name == "optimum-7":
            raise KeyboardInterrupt
        write(workspace, design_set)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(running, "write_outputs", interrupt)
        study.optimize(**asked)
    found = study.optimize(**asked)
    assert len(solver_logs(study.case)) == 9
    losses = ([one.outputs["loss"] for one in each.history] for each in (found, whole))
    np.testing.assert_allclose(*losses, rtol=1e-3)


@pytest.mark.parametrize("finished", [1, 2])
def test_adjoints_before_an_interruption_count(tmp_path, monkeypatch, finished):
    study, solve, calls = Study(channel(tmp_path, FREE + LOSS)), adjoints.solve_adjoints, []

    def interrupt(*given):
        calls.append(solve(*given))
        if len(calls) == finished:
            raise FoamcgmError("interrupted")

    with monkeypatch.context() as patch, pytest.raises(FoamcgmError, match="interrupted"):
        patch.setattr(adjoints, "solve_adjoints", interrupt)
        study.optimize(**QUICK, n=8)
    found = study.optimize(**QUICK, n=8)
    assert found.solves == len(solver_logs(study.case)) <= 8


def test_a_batch_fills_the_jobs_with_different_designs(tmp_path):
    study = Study(channel(tmp_path, FREE + LOSS))
    found = study.optimize(**QUICK, n=8, jobs=3)
    first = study.designs("optimum-1").designs
    assert first.count == 3 and len(np.unique(first.coefficients.round(3), axis=0)) == 3
    assert found.solves == len(solver_logs(study.case)) <= 8


def test_earlier_runs_take_the_place_of_the_start_up(solved):
    found = solved.optimize(maximize="drag", n=2, gradients="none", no_confirm=True)
    assert found.earlier_runs == 30 and solved.designs("optimum-1").request.radius
    assert found.best[0] in found.history and len(solved.model("optimum").manifest.runs) > 24


def test_gradients_that_point_the_wrong_way_are_dropped(tmp_path, monkeypatch):
    right = Space.gradient
    monkeypatch.setattr(Space, "gradient", lambda *given: -right(*given))
    found = Study(channel(tmp_path, FREE + LOSS)).optimize(**QUICK, n=16)
    assert "No gradients of loss: they disagree with the runs" in found.remarks[0]
    assert found.adjoint_solves <= 3 and gain(found) > 0.1


def test_an_output_without_an_adjoint_is_named_and_costs_no_solve(tmp_path):
    outputs = "outputs { even { type uniformity; patch outlet; } }"
    found = Study(channel(tmp_path, FREE + outputs)).optimize(maximize="even", n=3, no_confirm=True)
    assert found.remarks[0] == "No gradients of even: OpenFOAM's adjoint has no such objective."
    assert (found.adjoint_solves, len(found.history)) == (0, 3)


def test_a_failed_run_shrinks_the_region(tmp_path):
    study = Study(channel(tmp_path, FREE + LOSS))
    study.optimize(**QUICK, n=2)
    record = study.case / "foamcgmStudy/snapshots/optimum-1/0000/run.json"
    record.write_text(
        json.dumps(json.loads(record.read_text()) | {"state": "diverged", "reason": "so."})
    )
    found = study.optimize(**QUICK, n=3)
    first, second = (study.designs(f"optimum-{n}") for n in (1, 2))
    assert "optimum-1/0000" in found.failed[0] and second.request.radius == first.request.radius / 2
    assert (
        np.abs(second.designs.coefficients).max() < 0.6 * np.abs(first.designs.coefficients).max()
    )


def test_a_parameter_is_trimmed_from_nothing(tmp_path):
    both = OUTPUTS.replace("} }", "} flow { type flowRate; patch outlet; } }")
    study = Study(channel(tmp_path, SHAPE + SPEED + both))
    found = study.optimize(
        maximize="drag", limits="flow==0.08", vary="speed", n=10, no_confirm=True
    )
    for design in (found.control, found.best[0]):
        assert design.parameters["speed"] == pytest.approx(0.8, rel=2e-3)
    assert found.change(found.best[0], "drag") > 0.002


def test_a_move_that_one_step_cannot_make_goes_in_stages(tmp_path):
    settings = FREE.replace("(7 2 1)", "(5 1 1)").replace("lattice", "amplitude (0 1 0); lattice")
    study = Study(channel(tmp_path, settings + LOSS, cells="(48 8 1)"))
    edit(tmp_path / "system/foamcgmDict", "(2.2 0.5 0.1)", "(2.2 2 0.1)")
    study.sample(values={"y_2_0_0": 0.85})
    (run,) = study.run().runs
    case = tmp_path / "foamcgmStudy/runs/train/0000"
    mesh = read_mesh(case / "constant/polyMesh")
    assert run.state == "done" and "***" not in openfoam(case, "checkMesh -time 0")
    # The middle one of five Bernstein polynomials peaks at 3/8.
    floor = mesh.points[mesh.patch_points(mesh.patches[2])]
    assert floor[:, 1].max() == pytest.approx(0.85 * 2 * 3 / 8, rel=1e-9)


def test_what_the_shape_cannot_change_has_no_better_design(tmp_path):
    outputs = LOSS.replace("} }", "} flow { type flowRate; patch outlet; } }")
    study = Study(channel(tmp_path, FREE + outputs))
    first = study.optimize(**QUICK, n=30)
    assert "will not pay" in first.remarks[-1]
    assert study.optimize(**QUICK, n=30).solves == first.solves == len(solver_logs(study.case))
    found = study.optimize(maximize="flow", n=2, name="flow")
    assert found.best == [found.control]


def test_a_search_that_the_mesh_stops_says_so(tmp_path):
    study = Study(channel(tmp_path, FREE + LOSS + "morph { maxNonOrtho 5; }"))
    found = study.optimize(**QUICK, n=40)
    assert (
        "a longer step is refused, as in the morphed mesh, non-orthogonality" in found.remarks[-1]
    )
