"""A run whose outputs are still on their way is continued, or else it is not done."""

import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from support.openfoam import OUTPUTS, SHAPE, channel, drag_by_hand, edit, foamcgm, openfoam, put

from foamcgm import Study
from foamcgm.foam.fields import read_field
from foamcgm.foam.mesh import read_mesh
from foamcgm.geometry.cells import cell_geometry
from foamcgm.study.manifests import write_manifest
from foamcgm.study.manifests.sets import Tolerances
from foamcgm.study.results import Run
from foamcgm.study.results.settling import Doubts
from foamcgm.study.runs.continuing import tolerances_among, wants_more

SOLVE = "cp -r 0.orig 0 && blockMesh && simpleFoam"


def slow_channel(case, iterations, settings=OUTPUTS):
    """Its residuals are small long before its drag has settled."""
    channel(case, settings)
    edit(case / "system/fvSolution", "U 0.9;", "U 0.1;")
    edit(case / "system/controlDict", "400", str(iterations))
    edit(case / "constant/transportProperties", "nu 0.1", "nu 0.01")
    return case


@pytest.fixture(scope="module")
def settled_drag(tmp_path_factory):
    return drag_by_hand(slow_channel(tmp_path_factory.mktemp("long") / "case", 3000), SOLVE)


def test_a_drifting_run_goes_on_until_it_is_near_the_answer(tmp_path, settled_drag):
    case = slow_channel(tmp_path / "case", 30, OUTPUTS + "run { extend 0; }")
    assert abs(drag_by_hand(case, SOLVE) / settled_drag - 1) > 0.05
    (run,) = Study(case).run("reference").runs
    assert run.state == "unconverged" and "drag has not settled" in run.reason
    edit(case / "system/foamcgmDict", "extend 0", "extend 5")
    (run,) = Study(case).run("reference").runs
    assert run.state == "done" and run.extensions
    assert (
        abs(run.outputs["drag"] - settled_drag)
        < 2 * run.uncertainties["drag"]
        < 0.11 * settled_drag
    )
    assert Study(case).run("reference").worked_on == 0


def test_a_function_that_writes_only_at_the_end_is_judged_too(tmp_path):
    case = slow_channel(tmp_path, 30, OUTPUTS + "run { extend 0; }")
    edit(case / "system/controlDict", "log no;", "log no; writeControl writeTime;")
    assert "drag has not settled" in foamcgm(case, "run", "reference", status=1)


def test_runs_go_on_until_they_are_surer_than_their_designs_differ(tmp_path):
    found = {}
    for iterations in (80, 3000):
        settings = SHAPE.replace("0.4", "0.05") + OUTPUTS + "run { extend 9; }"
        study = Study(slow_channel(tmp_path / str(iterations), iterations, settings))
        study.sample(4)
        runs = study.run(jobs=2).runs
        assert all(bool(run.extensions) == (iterations == 80) for run in runs)
        found[iterations] = np.array([run.outputs["drag"] for run in runs])
    assert np.abs(found[80] - found[3000]).max() < 0.5 * found[3000].std(ddof=1)


def test_an_unsure_run_is_left_out_and_the_rest_widen_the_interval(solved):
    def make_unsure(pattern, uncertainty):
        for path in solved.case.glob(f"foamcgmStudy/snapshots/train/{pattern}/run.json"):
            record = json.loads(path.read_text()) | {"uncertainties": {"drag": uncertainty}}
            path.write_text(json.dumps(record))

    spread = np.std(solved.model().manifest.outputs["drag"].solved)
    make_unsure("*", 0.2 * spread)
    make_unsure("0003", 2 * spread)
    assert (
        "Left out of fits and optimisations, as less sure than the designs differ: train/0003 (drag)"
        in foamcgm(solved.case, "fit", "--on", "train")
    )
    model = solved.model()
    deviations = model.predict(solved.designs("test")).output_deviations["drag"]
    assert len(model.manifest.runs) == 23 and np.allclose(deviations, 0.2 * spread, rtol=0.2)
    make_unsure("*", 2 * spread)
    assert "hardly surer of drag" in foamcgm(solved.case, "fit", "--on", "train")


def test_a_vector_is_judged_by_its_worst_component_that_is_not_zero(tmp_path):
    study = Study(channel(tmp_path, OUTPUTS))
    log = study.run("reference").folder / "0000/log.simpleFoam"
    text = log.read_text().replace("SIMPLE solution converged", "")
    before, _, after = text.rpartition("Solving for Ux")
    for component, state in (("Uz", "done"), ("Uy", "unconverged")):
        line = f"Solving for {component}, Initial residual = 0.3, Final residual = 0.01, No Iterations 1\n"
        log.write_text(f"{before}{line}DILUPBiCGStab:  Solving for Ux{after}")
        shutil.rmtree(tmp_path / "foamcgmStudy/snapshots")
        assert study.run("reference", collect_only=True).runs[0].state == state


def starting_channel(case, end, window="window {}"):
    channel(case, window + OUTPUTS)
    edit(case / "system/fvSchemes", "steadyState", "Euler")
    edit(case / "system/fvSchemes", "bounded ", "")
    times = (
        f"endTime {end}; deltaT 0.02; writeInterval {round(end / 0.04)}; application pimpleFoam;"
    )
    edit(case / "system/controlDict", "functions", f"{times} functions")
    return case


def test_a_transient_mean_leaves_out_the_start_up(tmp_path):
    steady = drag_by_hand(channel(tmp_path / "steady"), SOLVE)
    (run,) = Study(starting_channel(tmp_path / "auto", 4)).run("reference").runs
    assert run.outputs["drag"] == pytest.approx(steady, rel=0.005)
    (run,) = (
        Study(starting_channel(tmp_path / "all", 4, "window { start 0; }")).run("reference").runs
    )
    assert run.state == "done"


def test_a_transient_that_has_not_settled_needs_a_window_of_the_users(tmp_path):
    case = starting_channel(tmp_path, 0.64)
    edit(case / "constant/transportProperties", "nu 0.1", "nu 0.01")
    edit(case / "system/controlDict", "writeInterval 16", "writeInterval 1")
    assert "give the window a `start`" in foamcgm(case, "run", "reference", status=1)
    edit(case / "system/foamcgmDict", "window {}", "window { start 0; }")
    assert Study(case).run("reference", collect_only=True).ok


def test_a_case_whose_source_ends_with_the_run_is_not_continued(tmp_path):
    case = slow_channel(tmp_path, 30)
    put(
        case,
        "constant/fvOptions",
        """push { type vectorSemiImplicitSource; selectionMode all;
        timeStart 0; duration 30; volumeMode specific; injectionRateSuSp { U ((0.1 0 0) 0); } }""",
    )
    (run,) = Study(case).run("reference").runs
    assert run.state == "unconverged" and "by time 30:" in run.reason


def test_a_slight_drift_that_all_runs_share_is_not_pursued():
    runs = [
        Run(
            str(n),
            "done",
            outputs={"drag": n, "swirl": 1e5 + n},
            uncertainties={"drag": 2, "swirl": 70},
        )
        for n in range(3)
    ]
    assert tolerances_among(runs) == {"drag": 0.25}


def symmetric_channel(case, iterations):
    """Its mean vertical velocity is an error that dies away."""
    output = 'outputs { rise { function rise; column "volAverage(Uy)"; } } run { extend 0; }'
    channel(case, SHAPE.replace("preserve (volume);", "") + output)
    edit(case / "system/controlDict", "400", str(iterations))
    edit(case / "system/blockMeshDict", "(1 2 1)", "(1 1 1)")
    with (case / "system/controlDict").open("a") as control:
        control.write("""functions {
            parts { type components; libs (fieldFunctionObjects); field U; }
            rise { type volFieldValue; libs (fieldFunctionObjects); operation volAverage;
                   fields (Uy); writeFields no; regionType all; } }""")
    return Study(case)


def test_an_output_that_has_died_away_has_settled(tmp_path):
    (run,) = symmetric_channel(tmp_path, 60).run("reference").runs
    assert run.state == "done" and abs(run.outputs["rise"]) < 1e-8


def test_an_output_that_symmetry_cancels_is_judged_by_its_size_in_other_runs(tmp_path):
    study = symmetric_channel(tmp_path, 60)
    solved = study.run("reference", prepare_only=True).folder / "0000"
    openfoam(solved, "simpleFoam > log.simpleFoam")
    (table,) = solved.glob("postProcessing/rise/0/*.dat")
    rows = "".join(f"{step}\t{1e-8 * np.exp(-step / 30)}\n" for step in range(1, 61))
    table.write_text(f"# Time\tvolAverage(Uy)\n{rows}")
    assert "rise has not settled" in study.run("reference", collect_only=True).runs[0].reason
    study.sample(3)
    assert study.run("train").ok and study.run("reference", collect_only=True).ok


def test_a_history_that_is_of_no_use_fails_its_run_until_its_output_is_dropped(tmp_path):
    outputs = """outputs { drag { function forces; column total_x; }
        sway { function made; column y; statistic mean; } }"""
    case = starting_channel(tmp_path, 4)
    put(case, "system/foamcgmDict", "window {} run { prove no; }" + outputs)
    edit(case / "system/controlDict", "writeInterval 100", "writeInterval 10")
    solved = Study(case).run("reference", prepare_only=True).folder / "0000"
    openfoam(solved, "pimpleFoam > log.pimpleFoam")
    (solved / "postProcessing/made/0").mkdir(parents=True)
    times = np.linspace(0, 4, 401)

    def collected(values):
        table = solved / "postProcessing/made/0/made.dat"
        np.savetxt(table, np.column_stack([times, values]), header="Time\ty", delimiter="\t")
        return Study(case).run("reference", collect_only=True).runs[0]

    assert "swings more and more" in collected(1 + 1e-3 * np.exp(times) * np.sin(30 * times)).reason
    assert "back and forth" in collected(0.1 + np.sin(290 * times)).reason
    edit(case / "system/foamcgmDict", "mean", "frequency")
    assert "under two cycles" in collected(np.sin(3 * times)).reason
    put(case, "system/foamcgmDict", "window {} run { prove no; }" + OUTPUTS)
    assert Study(case).run("reference").ok


def test_a_swing_is_pursued_only_where_runs_are_few():
    record = SimpleNamespace(unsettled=False, drifting=[], uncertainties={"drag": 0.6, "lift": 9})
    assert not wants_more(record, {"drag": 0.1})
    assert wants_more(record, {"drag": 0.1}, swings_too=True)
    assert not wants_more(record, {"drag": 1}, swings_too=True)


def test_no_change_is_established_in_a_window_that_still_holds_the_start_up(tmp_path):
    case = starting_channel(tmp_path, 2, SHAPE + "window { start 0.04; }")
    edit(case / "system/controlDict", "writeInterval 50;", "writeInterval 2;")
    edit(case / "constant/transportProperties", "nu 0.1", "nu 0.002")
    study = Study(case)
    study.sample(1)
    (found,) = study.confirm("train/0").designs
    assert not found.established and "has not settled in the window" in found.doubts[0]
    edit(case / "system/foamcgmDict", "total_x;", "total_x; drift 9;")
    study.run("train")
    assert study.confirm("train/0").designs[0].established


def test_confirm_compares_runs_of_equal_length(tmp_path):
    study = Study(slow_channel(tmp_path, 300, SHAPE + OUTPUTS))
    edit(tmp_path / "system/fvSolution", "residualControl { p 1e-7; }", "")
    study.sample(1)
    study.run()
    tolerances = tmp_path / "foamcgmStudy/designs/train/tolerances.json"
    write_manifest(tolerances, Tolerances(outputs={}, extensions=2))
    assert study.run().runs[0].extensions == 2
    study.confirm("train/0")
    (control,) = tmp_path.glob("foamcgmStudy/runs/control-*/0000")
    assert (control / "900").is_dir()


def test_the_fields_of_a_run_that_swings_are_averaged_as_its_outputs_are(tmp_path):
    case = channel(tmp_path, OUTPUTS + "fields (U p);")
    swinging = "type uniformFixedValue; uniformValue { type sine; frequency 0.05; amplitude 0.2; "
    swinging += "scale (1 0 0); level (1 0 0); t0 -5; }"
    edit(case / "0.orig/U", "type fixedValue;", swinging)
    edit(case / "system/fvSolution", "residualControl { p 1e-7; }", "")
    edit(case / "system/foamcgmDict", "fields", "run { residual 1; } fields")
    study = Study(case)
    (run,) = study.run("reference").runs
    assert run.state == "done" and not run.extensions
    mesh = read_mesh(case / "foamcgmStudy/reference/constant/polyMesh")
    last = read_field(case / "foamcgmStudy/runs/reference/0000/400/U", mesh).internal
    stored = np.load(case / "foamcgmStudy/snapshots/reference/0000/U.npy")[0, : len(last)]
    volumes = cell_geometry(mesh.cells, mesh.points.T.copy()).volumes
    # By continuity, the mean speed in the channel is that at the inlet.
    assert np.average(last[:, 0], weights=volumes) == pytest.approx(1.2, abs=0.02)
    assert np.average(stored[:, 0], weights=volumes) == pytest.approx(1, abs=0.01)


def test_a_drift_that_only_continued_runs_have_does_not_spoil_a_field(solved):
    before = solved.fit("train", test="test")["p"]
    for id_ in ("0003", "0011"):
        snapshot = solved.case / "foamcgmStudy/snapshots/train" / id_
        edit(snapshot / "run.json", '"extensions": 0', '"extensions": 1')
        pressure = np.load(snapshot / "p.npy")
        np.save(snapshot / "p.npy", pressure + 20 * np.abs(pressure).max())
    fitted = solved.fit("train", test="test")
    assert fitted.apart == {"p": ["train/0003", "train/0011"]}
    assert fitted["p"].test_error < 2 * before.test_error


def test_a_force_that_symmetry_cancels_keeps_no_run_out_of_a_fit(tmp_path):
    outputs = OUTPUTS.replace("}", "} side { function forces; column total_z; }", 1)
    study = Study(channel(tmp_path, SHAPE + outputs))
    study.sample(1)
    (run,) = study.run().runs
    assert run.cancelled == ["side"]
    noisy = {
        str(n): replace(run, outputs={"side": 1e-9 * n}, uncertainties={"side": 1e-6 * (n == 0)})
        for n in range(5)
    }
    assert Doubts.of(noisy) == Doubts({}, ["side"])
    assert Doubts.of({n: replace(one, cancelled=[]) for n, one in noisy.items()}).runs == {
        "0": "side"
    }
