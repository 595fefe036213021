import shutil

import pytest
from support.openfoam import channel, contents, edit, foamcgm, openfoam, put

from foamcgm import FoamcgmError, Study
from foamcgm.foam import control, installation

ALLRUN = """#!/bin/sh
cd "${0%/*}" || exit
. ${WM_PROJECT_DIR:?}/bin/tools/RunFunctions
"""


def whole_study(study):
    study.sample(3)
    assert study.run(jobs=2).ok
    study.fit()
    study.sample(1, name="new", seed=1)
    return study.predict("new")


@pytest.mark.parametrize(
    ("tutorial", "patch", "fields"),
    [
        pytest.param("airFoil2D", "walls", "U, nuTilda, nut, p", marks=pytest.mark.slow),
        ("pitzDaily", "lowerWall", "U, epsilon, k, nut, p"),
        pytest.param("squareBend", "walls", "U, epsilon, k, nut, p", marks=pytest.mark.slow),
    ],
)
def test_a_stock_tutorial_needs_no_edit_of_the_settings(tmp_path, tutorial, patch, fields):
    source = installation.require().tutorials / "incompressible/simpleFoam" / tutorial
    study = Study(shutil.copytree(source, tmp_path / "case"))
    if tutorial != "airFoil2D":  # whose forces need all its iterations
        control.override(study.case, {"endTime": 117})
    before = contents(study.case)
    assert study.init(patch).chosen["fields"] == fields
    assert whole_study(study).view.is_file()
    assert contents(study.case) == before | {
        "system/foamcgmDict": (study.case / "system/foamcgmDict").read_bytes()
    }


def test_a_solved_case_is_studied_from_its_initial_fields(tmp_path):
    study = Study(channel(tmp_path, None))
    openfoam(tmp_path, "mv 0.orig 0 && blockMesh && simpleFoam > log.simpleFoam")
    before = contents(tmp_path)
    result = study.init(["floor"])
    assert (
        result.patches["floor"] == "wall, 24 faces" and "forces_force_x" in result.chosen["outputs"]
    )
    assert result.chosen["outputs"] == "loss, forces_force_x, forces_force_y, forces_moment_z"
    assert not study.init(["floor"]).written and study.check().ok
    assert whole_study(study).designs[0].outputs["forces_force_x"] > 0
    assert {k: v for k, v in contents(tmp_path).items() if k != "system/foamcgmDict"} == before


def test_a_parallel_allrun_meshes_once_and_sets_fields_for_each_design(tmp_path):
    study = Study(channel(tmp_path, None))
    put(
        tmp_path,
        "system/setFieldsDict",
        "defaultFieldValues (volScalarFieldValue p 3); regions ();",
    )
    (tmp_path / "Allrun").write_text(
        ALLRUN
        + "runApplication blockMesh\nrunApplication decomposePar\nrunParallel -np 2 renumberMesh -overwrite\n"
        "restore0Dir -processor\nrunParallel -np 2 setFields\nrunParallel -np 2 $(getApplication)\n"
        f"touch {tmp_path}/after\n"
    )
    assert study.init("floor").chosen["solve steps"] == "setFields, simpleFoam"
    assert whole_study(study).ok and not (tmp_path / "after").exists()
    assert "End" in (tmp_path / "foamcgmStudy/reference/log.renumberMesh").read_text()
    run = tmp_path / "foamcgmStudy/runs/train/0000"
    assert sorted(log.name for log in run.glob("log.*")) == ["log.setFields", "log.simpleFoam"]


def test_an_allrun_can_call_foamcgm_without_recursion(tmp_path):
    study = Study(channel(tmp_path))
    (tmp_path / "Allrun").write_text(
        ALLRUN + "runApplication -s sample foamcgm sample -n 3\nrunApplication -s run foamcgm run\n"
        "runApplication blockMesh\nrestore0Dir\nrunApplication -s morph foamcgm morph train/0002\n"
        "runApplication $(getApplication)\n"
    )
    openfoam(tmp_path, "sh ./Allrun")
    log = (tmp_path / "log.foamcgm.run").read_text()
    assert "Running train 3/3" in log and "\x1b" not in log and "\r" not in log
    own = float(
        (tmp_path / "postProcessing/forces/0/force.dat").read_text().splitlines()[-1].split()[1]
    )
    assert own == pytest.approx(study.run().runs[2].outputs["drag"], rel=1e-9)
    assert "Stale" not in foamcgm(tmp_path, "status")


@pytest.mark.parametrize(
    ("file", "text", "reason"),
    [
        ("constant/regionProperties", "regions (fluid (air));", "multi-region"),
        ("constant/dynamicMeshDict", "dynamicFvMesh dynamicOversetFvMesh;", "overset"),
        ("constant/dynamicMeshDict", "dynamicFvMesh dynamicRefineFvMesh;", "changes its topology"),
        ("constant/transportProperties", "transportModel Newtonian;", "does not run.*'nu'"),
        ("system/blockMeshDict", "vertices ();", "meshing failed in blockMesh"),
    ],
)
def test_a_case_that_cannot_be_studied_is_refused_with_the_true_reason(
    tmp_path, file, text, reason
):
    put(channel(tmp_path, None), file, text)
    before = contents(tmp_path)
    with pytest.raises(FoamcgmError, match=reason):
        Study(tmp_path).init("floor")
    assert contents(tmp_path) == before


def test_a_changed_meshing_dictionary_is_meshed_anew_only_while_there_are_no_designs(tmp_path):
    study = Study(channel(tmp_path))
    (tmp_path / "system/size").write_text("along 24;")
    edit(tmp_path / "system/blockMeshDict", "(24 8 1)", "($along 8 1)")
    edit(tmp_path / "system/blockMeshDict", "vertices", '#include "size"\nvertices')
    assert study.check().cells == 192
    (tmp_path / "system/size").write_text("along 30;")
    assert study.check().cells == 240
    study.sample(3)
    (tmp_path / "system/size").write_text("along 20;")
    with pytest.raises(FoamcgmError, match="stale: system/size changed"):
        study.run()
