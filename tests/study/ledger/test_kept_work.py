"""Nothing finished is deleted until its replacement is finished, or the user asks."""

import shutil
import subprocess

import pytest
from support.heaving import heaving
from support.openfoam import (
    NU,
    OUTPUTS,
    SHAPE,
    channel,
    command_line,
    contents,
    edit,
    foamcgm,
    openfoam,
    put,
)

from foamcgm import FoamcgmError, Study


@pytest.fixture
def study(tmp_path):
    study = Study(channel(tmp_path / "case", NU + OUTPUTS))
    study.sample(3)
    assert study.run().ok
    return study


def results(study):
    folder = study.case / "foamcgmStudy"
    outputs = (folder / "designs/train/outputs.csv").read_bytes()
    return contents(folder / "snapshots", ""), contents(folder / "runs", ""), outputs


@pytest.mark.parametrize(
    ("file", "old", "new", "state"),
    [
        ("0.orig/U", "speed 1;", "speed 2;", "done"),
        ("system/controlDict", "400", "005", "unconverged"),
        ("system/fvSolution", "PCG", "PGC", None),
    ],
)
def test_undoing_an_edit_brings_the_runs_back(study, file, old, new, state):
    before = results(study)
    edit(study.case / file, old, new)
    if state:
        assert {run.state for run in study.run(redo_stale=True).runs} == {state}
    else:
        with pytest.raises(FoamcgmError, match="does not run.*PGC"):
            study.run(redo_stale=True)
    redone = results(study)
    path = study.case / file
    edit(path, new, old)
    assert study.status().sets[0].done == 3 and results(study) == before
    if state == "done":
        edit(path, old, new)
        assert study.run().worked_on == 0 and results(study) == redone
        study.clean(earlier=True)
        edit(path, new, old)
        assert study.status().sets[0].stale == 3


def test_cases_that_are_solved_by_hand_are_never_wiped(tmp_path):
    study = Study(channel(tmp_path, NU + OUTPUTS))
    study.sample(2)
    study.run(prepare_only=True)
    whole, half = sorted((tmp_path / "foamcgmStudy/runs/train").iterdir())
    openfoam(whole, "./Allrun")
    openfoam(half, "simpleFoam | head -n 200 > log.simpleFoam; mkdir 7; cp 0/U 7")
    solved = contents(whole, ""), contents(half, "")
    edit(tmp_path / "0.orig/U", "speed 1;", "speed 2;")
    assert "--use-stale" in study.run(collect_only=True).runs[0].reason
    study.run(prepare_only=True)
    study.clean()
    edit(tmp_path / "0.orig/U", "speed 2;", "speed 1;")
    assert [run.state for run in study.run(prepare_only=True).runs] == ["done", "prepared"]
    assert (contents(whole, ""), contents(half, "")) == solved


def test_the_advice_on_a_damaged_set_keeps_its_runs(study):
    before = results(study)[:2]
    (study.case / "foamcgmStudy/designs/train/set.json").write_text("{")
    assert "repeat the command that made the set" in foamcgm(study.case, "fit", status=1)
    shutil.rmtree(study.case / "foamcgmStudy/designs/train")
    with pytest.raises(FoamcgmError, match="has runs of a set made with other options"):
        study.sample(4)
    study.sample(3)
    assert study.run().worked_on == 0
    assert contents(study.case / "foamcgmStudy/snapshots", "") == before[0]


def test_an_import_never_replaces_its_own_cases_or_the_reference(study):
    cases, before = list(study.case.glob("foamcgmStudy/runs/train/*")), results(study)
    with pytest.raises(FoamcgmError, match="belongs to the set"):
        study.import_runs(cases, name="train", overwrite=True)
    with pytest.raises(FoamcgmError, match="is the case as it is"):
        study.import_runs(cases, name="reference")
    assert results(study) == before


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("sed -i 's/speed 1/speed 3/' 0/U", "0/U"),
        ("foamDictionary 0/U -entry boundaryField/inlet/value -set 'uniform (2 0 0)'", "0/U inlet"),
        ("sed -i 's/upwind/linear/' system/fvSchemes", "system/fvSchemes divSchemes"),
        ("sed -i 's/rhoInf 1/rhoInf 2/' system/controlDict", "functions/forces/rhoInf"),
        (
            "cp system/fvSchemes system/fvOptions; sed -i '/Schemes {/d; /Gauss/d' system/fvOptions",
            "fvOptions",
        ),
        ("sed -i 's/0.1/0.15/' constant/transportProperties; echo '// x' >> 0/p", None),
        ("sed -i 's/400/500/' system/controlDict; foamDictionary 0/U -entry note -add 1", None),
    ],
)
def test_a_run_with_other_physics_is_not_imported_as_fresh(study, tmp_path, change, named):
    other = channel(tmp_path / "other", None)
    openfoam(other, f"blockMesh && cp -r 0.orig 0 && {change} && simpleFoam > log.simpleFoam")
    if named:
        with pytest.raises(FoamcgmError, match=f"other differs from the study's case in .*{named}"):
            study.import_runs([other])
    study.import_runs([other], use_stale=bool(named))
    imported = study.status().sets[0]
    assert (imported.done, imported.stale) == ((0, 1) if named else (1, 0))


def test_the_cases_own_points_survive_whatever_is_done_to_a_morphed_mesh(tmp_path):
    study, points = Study(channel(tmp_path, SHAPE)), tmp_path / "constant/polyMesh/points"
    openfoam(tmp_path, "blockMesh")
    own = points.read_bytes()
    study.sample(1)
    study.morph("train/0000")
    openfoam(tmp_path, "foamFormatConvert -constant -noZero")
    study.morph(restore=True)
    assert points.read_bytes() == own
    study.morph("train/0000")
    openfoam(tmp_path, "transformPoints -scale 2")
    for losing in (lambda: study.morph(restore=True), lambda: study.clean(everything=True)):
        with pytest.raises(FoamcgmError, match="morphed"):
            losing()
    assert (tmp_path / "foamcgmStudy/morphed/points").read_bytes() == own


def test_status_writes_nothing_and_minds_no_stray_file(study):
    study.sample(2, name="prepared")
    study.run(prepare_only=True)
    folder = study.case / "foamcgmStudy"
    shutil.rmtree(folder / "locks")
    for place in ("designs", "models", "snapshots/train", "runs/train", "runs"):
        put(folder, f"{place}/{'0009' if '/' in place else 'notes.txt'}", "")
    before = contents(folder, "")
    assert [(tally.done, tally.pending) for tally in study.status().sets] == [(0, 2), (3, 0)]
    assert contents(folder, "") == before


def test_clean_removes_what_killed_commands_left(study):
    folder = study.case / "foamcgmStudy"
    for place in (".scratch.ab.partial", "models/.x.ab.partial", "runs/train/.0001.ab.partial"):
        put(folder, f"{place}/file", "")
    study.clean()
    assert not list(folder.rglob("*.partial"))


def test_a_set_made_for_a_prediction_is_not_run_unasked(study):
    study.fit()
    study.predict(values={"nu": 0.12}, outputs_only=True)
    assert study.run().name == "train"


def test_a_failed_write_is_one_line(tmp_path):
    Study(channel(tmp_path, SHAPE)).sample(2)
    command = ["sh", "-c", 'ulimit -f 2; exec "$@"', "sh", *command_line("sample", "--name", "big")]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.count("\n") == 1


def test_a_prepared_case_that_was_edited_is_no_run_of_its_design(tmp_path):
    study = Study(channel(tmp_path, NU + OUTPUTS))
    study.sample(values={"nu": 0.15})
    study.run(prepare_only=True)
    case = tmp_path / "foamcgmStudy/runs/train/0000"
    openfoam(case, "sed -i 's/nu 0.15/nu 0.03/' constant/transportProperties && ./Allrun")
    (run,) = study.run(collect_only=True).runs
    assert run.state == "stale" and "constant/transportProperties nu" in run.reason
    assert study.status().sets[0].stale == 1
    assert study.run(redo_stale=True).ok and study.status().sets[0].done == 1


def test_a_damaged_snapshot_is_collected_again_and_keeps_its_case(study):
    array = study.case / "foamcgmStudy/snapshots/train/0001/p.npy"
    whole = array.read_bytes()
    array.write_bytes(whole[:500])
    study.clean()
    assert [path.name for path in study.case.glob("foamcgmStudy/runs/train/*")] == ["0001"]
    assert study.run().worked_on == 1 and array.read_bytes() == whole


def test_an_import_is_judged_by_what_the_solver_wrote(study, tmp_path):
    other = channel(tmp_path / "other", None)
    faster = "sed -i 's/speed 1/speed 2/' 0/U && simpleFoam > log.simpleFoam && cp 0.orig/U 0"
    openfoam(other, f"blockMesh && cp -r 0.orig 0 && {faster}")
    with pytest.raises(FoamcgmError, match="0/U inlet/value"):
        study.import_runs([other])


@pytest.mark.parametrize("prove", ["yes", "no"])
def test_what_the_steps_set_in_a_prepared_case_is_no_edit(tmp_path, prove):
    case = heaving(
        tmp_path, SHAPE.replace("(volume)", "()") + f"window {{ }} run {{ prove {prove}; }}"
    )
    regions = (
        "regions (boxToCell { box (0 0 0) (2 0.13 1); fieldValues (volScalarFieldValue p 1); });"
    )
    put(case, "system/setFieldsDict", f"defaultFieldValues (); {regions}")
    study = Study(case)
    study.sample(2)
    study.run(prepare_only=True)
    for run in case.glob("foamcgmStudy/runs/train/*"):
        openfoam(run, "./Allrun")
    assert study.run(collect_only=True).ok and study.status().sets[0].done == 2
