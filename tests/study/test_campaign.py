import json
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from support.openfoam import (
    OUTPUTS,
    SHAPE,
    SPEED,
    channel,
    command_line,
    contents,
    edit,
    foamcgm,
    openfoam,
    put,
)

from foamcgm import FoamcgmError, Study


def snapshots(case):
    return {
        k: v for k, v in contents(case / "foamcgmStudy/snapshots", "").items() if k.endswith(".npy")
    }


def working_in(case):
    """The processes whose folder is inside the case."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "cwd").resolve(strict=True).is_relative_to(case / "foamcgmStudy"):
                found.append((process / "comm").read_text().strip())
        except OSError:
            pass
    return found


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def start(case, *words):
    return subprocess.Popen(
        command_line("run", *words),
        cwd=case,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def test_twenty_kills_change_nothing(tmp_path):
    calm, troubled = (channel(tmp_path / name) for name in ("calm", "troubled"))
    for case in (calm, troubled):
        Study(case).sample(40)
    began = time.monotonic()
    assert Study(calm).run(jobs=2).ok
    per_run, rng, finished = (time.monotonic() - began) / 20, random.Random(0), {}
    for kill in range(20):
        with start(troubled, "-j", "2") as process:
            assert "Running" in process.stderr.readline()
            if kill == 0:  # however busy the machine is, one run ends
                assert "done" in process.stderr.readline()
            time.sleep(rng.uniform(0, 1.5 * per_run))
            process.kill()
        for record in troubled.glob("foamcgmStudy/snapshots/train/0*/run.json"):
            assert (
                finished.setdefault(record, record.stat().st_mtime_ns) == record.stat().st_mtime_ns
            )
        wait_for(lambda: not working_in(troubled))
    assert 0 < len(finished) < 40
    assert Study(troubled).run(jobs=2).worked_on == 40 - len(finished)
    assert snapshots(troubled) == snapshots(calm)
    assert not list(troubled.glob("foamcgmStudy/*/train/.*"))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_solver_outlives_the_command(tmp_path, ending):
    case = channel(tmp_path)
    edit(case / "system/controlDict", "400", "40000000")
    edit(case / "system/fvSolution", "p 1e-7;", "")
    Study(case).sample(4)
    with start(case, "-j", "2") as process:
        wait_for(lambda: working_in(case).count("simpleFoam") == 2)
        assert Study(case).status().sets[0].running == 2
        assert Study(case).clean(failed=True).bytes < 1e5 and working_in(case)
        process.send_signal(ending)
        assert "Traceback" not in process.communicate(timeout=30)[1]
    wait_for(lambda: not working_in(case), 5)
    assert process.returncode == (-9 if ending == signal.SIGKILL else 130)
    assert Study(case).status().sets[0].pending == 4


def test_two_commands_share_the_work(tmp_path):
    steps = f'steps {{ solve ("echo $PWD >> {tmp_path}/solved; simpleFoam"); }}'
    case = channel(tmp_path / "case", SHAPE + steps)
    Study(case).sample(16)
    processes = [start(case, "--json"), start(case, "--json")]
    for process in processes:
        assert [run["state"] for run in json.loads(process.communicate()[0])["runs"]] == [
            "done"
        ] * 16
    solved = (tmp_path / "solved").read_text().split()
    assert len(solved) == len(set(solved)) == 16 + 2  # and the trials, without and with averaging


def test_a_detached_run_goes_on_alone(tmp_path):
    study = Study(channel(tmp_path))
    study.sample(3)
    log = Path(foamcgm(tmp_path, "run", "--detach", "--only", "0,2", "--json")["log"])
    wait_for(lambda: "train: 2 done" in log.read_text())
    assert (study.status().sets[0].done, study.status().sets[0].pending) == (2, 1)


# Each script goes wrong for design 0001 alone, and ends with status 0.
FAILURES = {
    "fatal error": ("rm constant/transportProperties; simpleFoam", "crashed", "cannot find file"),
    "killed": ("simpleFoam | head -n 200", "crashed", "breaks off"),
    "huge": (
        "simpleFoam; sed -i '/^internalField/,/^boundaryField/c internalField uniform (1e85 0 0); boundaryField' [1-9]*/U",
        "diverged",
        "U reaches 1e+85",
    ),
    "nan": ("simpleFoam; sed -i '30s/.*/nan/' [1-9]*/p", "diverged", "not finite"),
    "cut short": (
        "echo 'endTime 2; writeInterval 2;' >> system/controlDict; simpleFoam",
        "unconverged",
        "residual",
    ),
    "not written": ("simpleFoam; rm -r [1-9]*", "incomplete", "last wrote"),
    "no output": (
        "sed -i 's/type forces/type force/' system/controlDict; simpleFoam",
        "incomplete",
        "wrote no table",
    ),
    "renumbered": ("renumberMesh -overwrite; simpleFoam", "incomplete", "renumberMesh"),
    "hangs": ("sleep 600", "timeout", "not done after"),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_a_bad_run_is_recognised_whatever_its_status_and_the_rest_go_on(tmp_path, failure):
    script, state, reason = FAILURES[failure]
    study = Study(
        channel(
            tmp_path / "case",
            SHAPE + OUTPUTS + 'steps { solve ("./Allsolve"); } run { timeLimit 5; }',
        )
    )
    (study.case / "Allsolve").write_text(
        "#!/bin/sh\necho 'writeFormat ascii;' >> system/controlDict\n"
        f'if [ "${{PWD##*/}}" = 0001 -a ! -e {tmp_path}/mended ]\nthen {{ {script}; }} > log.simpleFoam 2>&1\n'
        "else simpleFoam > log.simpleFoam\nfi\nexit 0\n"
    )
    study.sample(4)
    result = study.run(jobs=2)
    assert not result.ok and [run.state for run in result.runs] == ["done", state, "done", "done"]
    assert reason in result.runs[1].reason and (study.case / result.runs[1].log).is_file()
    assert study.status().sets[0].failures == [result.runs[1]]
    assert (study.fit().runs, study.run().worked_on) == (3, 0)
    (tmp_path / "mended").touch()
    assert study.run(retry_failed=True).ok


def test_a_full_disk_stops_the_campaign_and_blames_no_run(tmp_path, monkeypatch):
    steps = f'steps {{ solve ("simpleFoam && if [ ! -e {tmp_path}/freed ]; then truncate -s 900 [1-9]*/U; fi"); }}'
    study = Study(channel(tmp_path / "case", SHAPE + steps))
    study.sample(3)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        full = shutil.disk_usage(tmp_path)._replace(free=1 << 20)
        patch.setattr(shutil, "disk_usage", lambda _: full)
        study.run()
    assert study.status().sets[0].pending == 3
    (tmp_path / "freed").touch()
    assert study.run().ok


def test_outputs_are_averaged_and_their_drift_is_judged(tmp_path):
    outputs = "outputs { mean { function forces; column total_x; average 20; scale 2; } }"
    study = Study(channel(tmp_path, SHAPE + outputs))
    edit(tmp_path / "system/controlDict", "endTime 400", "endTime 28")
    run = study.run("reference").runs[0]
    history = (
        2
        * np.loadtxt(
            tmp_path / "foamcgmStudy/runs/reference/0000/postProcessing/forces/0/force.dat"
        )[-20:, 1]
    )
    assert run.outputs["mean"] == pytest.approx(history.mean())
    assert run.drifts["mean"] == pytest.approx(
        abs(19 * np.polyfit(range(20), history, 1)[0] / history.mean())
    )
    edit(tmp_path / "system/foamcgmDict", "scale 2;", f"scale 2; drift {run.drifts['mean'] / 2};")
    assert study.run("reference").runs[0].state == "unconverged"


def test_a_warm_start_reaches_the_same_answer_with_its_own_parameters(tmp_path):
    drags, starts = [], []
    for start_from in ("cold", "warm"):
        study = Study(
            channel(
                tmp_path / start_from, SHAPE + SPEED + OUTPUTS + f"run {{ start {start_from}; }}"
            )
        )
        study.sample(3)
        drags.append([run.outputs["drag"] for run in study.run().runs])
        starts.append(
            b"nonuniform" in (study.case / "foamcgmStudy/runs/train/0000/0/p").read_bytes()
        )
    np.testing.assert_allclose(*drags, rtol=1e-4)
    assert starts == [False, True]


def test_prepared_cases_solved_by_hand_on_two_ranks_are_collected(solved):
    solved.sample(24, name="again")
    solved.run("again", only=[3, 4], prepare_only=True)
    by_hand, parallel = (
        solved.case / "foamcgmStudy/runs/again" / name for name in ("0003", "0004")
    )
    openfoam(by_hand, "./Allrun")
    put(parallel, "system/decomposeParDict", "numberOfSubdomains 2; method scotch;")
    openfoam(parallel, "decomposePar && mpirun -np 2 simpleFoam -parallel > log.simpleFoam")
    assert solved.run("again", only=[3, 4], collect_only=True).ok
    for name in ("0003/U.npy", "0004/U.npy", "0004/p.npy"):
        ours, serial = (
            np.load(solved.case / "foamcgmStudy/snapshots" / s / name) for s in ("again", "train")
        )
        np.testing.assert_allclose(ours, serial, atol=1e-4 * np.abs(serial).max())


def test_a_change_makes_results_stale_and_is_named(solved):
    edit(solved.case / "system/foamcgmDict", "(0 0.4 0)", "( 0  4e-1 0 ) /* the same */")
    assert "Stale" not in foamcgm(solved.case, "status")
    edit(solved.case / "constant/transportProperties", "0.1", "0.2")
    assert "the runs of train, as constant/transportProperties changed" in foamcgm(
        solved.case, "status"
    )
    before = snapshots(solved.case)
    for use in (solved.fit, lambda: solved.predict("test")):
        with pytest.raises(FoamcgmError, match="stale: constant/transportProperties"):
            use()
    assert {run.state for run in solved.run("test").runs} == {"stale"} and snapshots(
        solved.case
    ) == before
    assert solved.predict("test", use_stale=True).ok
    assert solved.run("test", redo_stale=True).ok and snapshots(solved.case) != before

    edit(solved.case / "system/foamcgmDict", "4e-1", "0.3")
    assert solved.status().sets[0].design_changes == []
    edit(solved.case / "system/foamcgmDict", "(volume)", "(barycentre)")
    assert solved.status().sets[0].design_changes == ["shape/preserve"]
    with pytest.raises(FoamcgmError, match="shape/amplitude, shape/preserve changed.*--overwrite"):
        solved.sample(6, name="test", seed=1)
    solved.sample(6, name="test", seed=1, overwrite=True)
    assert solved.status().sets[0].pending == 6


def test_a_new_output_is_collected_without_solving_again(solved):
    log = solved.case / "foamcgmStudy/runs/test/0000/log.simpleFoam"
    written = log.stat().st_mtime_ns
    edit(
        solved.case / "system/foamcgmDict",
        "outputs {",
        "outputs { lift { function forces; column total_y; }",
    )
    assert set(solved.run("test").runs[0].outputs) == {"lift", "drag"}
    assert log.stat().st_mtime_ns == written


def test_clean_keeps_snapshots_and_follows_no_link(solved, tmp_path):
    runs, before = solved.case / "foamcgmStudy/runs", snapshots(solved.case)
    shutil.move(runs / "test", tmp_path / "elsewhere")
    (runs / "test").symlink_to(tmp_path / "elsewhere")
    (runs / "train/0000/link").symlink_to(tmp_path / "elsewhere")
    outside = contents(tmp_path / "elsewhere")
    assert solved.clean().bytes > 1e6 and not list((runs / "train").iterdir())
    assert snapshots(solved.case) == before and solved.run("train").worked_on == 0
    assert solved.fit("train").runs == 24 and solved.predict("test").ok
    solved.clean(everything=True)
    assert contents(tmp_path / "elsewhere") == outside and not runs.parent.exists()


def test_a_probe_outside_the_mesh_is_no_result(tmp_path):
    probe = "spot { type probes; libs (sampling); fields (p); probeLocations ((2 -1 0.05)); }"
    study = Study(channel(tmp_path, SHAPE + 'outputs { p { function spot; column "0"; } }'))
    edit(tmp_path / "system/controlDict", "functions {", "functions { " + probe)
    (run,) = study.run("reference").runs
    assert run.state == "incomplete" and "probe outside the mesh" in run.reason


def test_runs_from_before_and_after_an_output_was_dropped_go_together(tmp_path):
    lift = "outputs { lift { function forces; column total_y; }"
    case = channel(tmp_path, SHAPE + OUTPUTS.replace("outputs {", lift))
    foamcgm(case, "sample", "-n", 6)
    foamcgm(case, "run", "--only", "0,1,2")
    edit(case / "system/foamcgmDict", lift, "outputs {")
    for command in (["run"], ["fit"], ["optimize", "--minimize", "drag", "-n", 1, "--no-confirm"]):
        printed = foamcgm(case, *command)
        assert "drag" in printed and "lift" not in printed
    assert "cannot be shown" not in Study(case).report().page.read_text()
