import os
import shutil
import subprocess
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from support.openfoam import OUTPUTS, SHAPE, channel, command_line, edit, foamcgm
from support.slurm import ask, running_slurm, until

from foamcgm import FoamcgmError, Study
from foamcgm.foam.inputs.trees import size_of
from foamcgm.study.case.reference import ensure_reference
from foamcgm.study.runners.disk import bytes_per_run


@pytest.fixture(scope="module")
def slurm():
    if not shutil.which("sbatch") and not os.environ.get("CI"):
        pytest.skip("Slurm is not installed")
    with running_slurm():
        yield


def study_with(case, settings, count, **options):
    study = Study(channel(case, SHAPE + OUTPUTS + settings, **options))
    study.sample(count)
    return study


def snapshots(study, field="U"):
    paths = sorted(study.case.glob(f"foamcgmStudy/snapshots/train/*/{field}.npy"))
    return np.array([np.load(path) for path in paths])


def submitted(study):
    """The first design of every job that Slurm has had from this study."""
    rows = ask("squeue", "-h", "-t", "all", "-o", "%Z,%j")
    return Counter(row.split("-")[-2] for row in rows if row.startswith(f"{study.case}/"))


def start_run(study):
    return subprocess.Popen(command_line("run", "--runner", "slurm"), cwd=study.case)


def test_a_campaign_outlives_its_submitter_and_nothing_is_submitted_twice(slurm, tmp_path):
    cluster = 'cluster { poll 0.2; runsPerJob 2; maxJobs 2; queue short; wallTime "0:05:00"; setup ("sleep 2" "echo set up"); }'
    study, local = study_with(tmp_path / "a", cluster, 5), study_with(tmp_path / "b", "", 5)
    with start_run(study) as submitter:
        until(lambda: submitted(study))
        submitter.kill()
    # R    until(lambda: study.status().sets[0].running == 4)
    until(lambda: study.status().sets[0].done == 4)
    assert study.status().sets[0].pending == 1
    assert study.run(runner="slurm").ok and local.run().ok
    assert submitted(study) == {"0000": 1, "0002": 1, "0004": 1}
    np.testing.assert_array_equal(snapshots(study), snapshots(local))
    assert "set up" in next(study.case.glob("foamcgmStudy/jobs/train/0004*.log")).read_text()


def test_a_search_solves_its_adjoints_as_jobs(slurm, tmp_path):
    settings = "shape { patches (floor); } cluster { poll 0.2; } outputs { loss { type totalPressureLoss; inlet inlet; outlet outlet; } }"
    queued, local = (
        Study(channel(tmp_path / runner, settings)).optimize(
            minimize="loss", n=4, batch=1, runner=runner, no_confirm=True
        )
        for runner in ("slurm", "local")
    )
    assert queued.adjoint_solves == local.adjoint_solves > 0
    assert queued.best[0].outputs == pytest.approx(local.best[0].outputs)
    jobs = submitted(Study(tmp_path / "slurm"))
    assert jobs.total() == 1 + queued.solves


def test_a_cancelled_job_goes_on_from_its_last_written_time(slurm, tmp_path):
    study = study_with(tmp_path, "cluster { poll 0.2; }", 1, cells="(60 20 1)")
    edit(tmp_path / "system/fvSolution", "residualControl { p 1e-7; }", "")
    edit(tmp_path / "system/controlDict", "endTime 400", "endTime 6000")
    run = tmp_path / "foamcgmStudy/runs/train/0000"
    with start_run(study) as submitter:
        until((run / "800").exists)
        ask("scancel", "--me")
        assert submitter.wait(120) == 0
    assert submitted(study) == {"0000": 2}
    first = (run / "log.simpleFoam").read_text().partition("\nTime = ")[2].split()[0]
    assert int(first) > 400 and int(first) % 400 == 1
    assert (run / "6000/U").exists()


def test_jobs_that_get_nowhere_are_given_up_and_refusals_are_passed_on(slurm, tmp_path):
    study = study_with(tmp_path, 'cluster { poll 0.2; setup ("echo no licence; exit 1"); }', 1)
    (run,) = study.run(runner="slurm").runs
    assert "3 jobs" in run.reason and "no licence" in (tmp_path / run.log).read_text()
    edit(tmp_path / "system/foamcgmDict", 'setup ("echo no licence; exit 1");', "queue nowhere;")
    text = foamcgm(tmp_path, "run", "--runner", "slurm", "--retry-failed", status=1)
    assert "did not take the job" in text and "nowhere" in text
    edit(tmp_path / "system/foamcgmDict", "queue nowhere;", "")
    assert study.run(runner="slurm").ok


def test_two_ranks_give_the_serial_snapshots(tmp_path):
    parallel = study_with(tmp_path / "a", "run { ranks 2; }", 1)
    serial = study_with(tmp_path / "b", "", 1)
    assert parallel.run().ok and serial.run().ok
    run = parallel.case / "foamcgmStudy/runs/train/0000"
    assert "nProcs : 2" in (run / "log.simpleFoam").read_text()
    assert [path.name for path in run.glob("[0-9]*")] == ["0"]
    for field in ("U", "p"):
        np.testing.assert_allclose(snapshots(parallel, field), snapshots(serial, field), atol=1e-4)


def test_a_campaign_that_will_not_fit_is_not_begun(tmp_path, monkeypatch):
    study = study_with(tmp_path, "", 10, cells="(120 40 1)")
    edit(tmp_path / "system/fvSolution", "p 1e-7", "p 1e-2")
    estimate = bytes_per_run(ensure_reference(study._workspace()), "train", solving=True)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=int(5.5 * estimate)))
    with pytest.raises(FoamcgmError, match="10 runs need about .* enough for 5"):
        study.run()
    assert not (tmp_path / "foamcgmStudy/runs").exists()
    assert study.run(only=[0]).ok
    used = sum(size_of(tmp_path / "foamcgmStudy" / kind) for kind in ("runs", "snapshots"))
    assert estimate == pytest.approx(used, rel=0.3)
