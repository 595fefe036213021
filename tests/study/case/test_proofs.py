"""Each parameter changes what the solver reads and only that, from a cold start or a warm one."""

import numpy as np
import pytest
from support.openfoam import OUTPUTS, channel, drag_by_hand, edit, foamcgm, openfoam, put

from foamcgm import FoamcgmError, Study

BY_HAND = "blockMesh && cp -r 0.orig 0 && simpleFoam"
WARM = "run { start warm; }"
INLET = "inlet { type fixedValue; value $internalField; }"


def parameter(file, entry, more=""):
    return f'parameters {{ x {{ file "{file}"; entry {entry}; range (0.5 2); {more} }} }}'


@pytest.mark.parametrize(
    ("file", "entry", "reason"),
    [
        ("system/size", "size", "changes the mesh"),
        ("constant/notes", "size", "no step of a run reads constant/notes"),
        ("constant/transportProperties", "Nu", "has no effect"),
        ("0/U", "unused", "has no effect"),
        ("0/U", "rpm", "has no effect"),
        ("0/p", "boundaryField/inlet/value", "has no effect"),
    ],
)
def test_a_parameter_without_effect_is_refused(tmp_path, file, entry, reason):
    case = channel(tmp_path, parameter(file, entry))
    (case / "system/size").write_text("size 1;")
    put(case, "constant/notes", "size 1;")
    edit(case / "system/blockMeshDict", "vertices", '#include "size"\nscale $size; vertices')
    edit(case / "constant/transportProperties", "nu 0.1;", "nu 0.1; Nu 1;")
    edit(case / "0.orig/U", "speed 1;", "speed 1; unused 1; rpm 1; omega #eval{ $rpm/60 };")
    edit(case / "0.orig/p", "outlet {", "inlet { type zeroGradient; value uniform 1; } outlet {")
    said = foamcgm(case, "check", status=1)
    assert reason in said and "Nothing would fail" not in said
    Study(case).sample(2)
    with pytest.raises(FoamcgmError, match=reason):
        Study(case).run()


def test_a_parameter_that_acts_after_the_first_steps_is_accepted(tmp_path):
    case = channel(tmp_path, parameter("0/U", "late") + OUTPUTS)
    ramp = "uniformValue table ((0 (1 0 0)) (5 (1 0 0)) (6 ($late 0 0)));"
    edit(case / "0.orig/U", INLET, f"inlet {{ type uniformFixedValue; {ramp} }}")
    edit(case / "0.orig/U", "speed 1;", "speed 1; late 1;")
    assert Study(case).check().ok


def test_an_entry_of_a_shared_include_changes_in_one_file_only(tmp_path):
    case = channel(tmp_path, parameter("0/U", "level") + OUTPUTS)
    (case / "0.orig/shared").write_text("level 1;")
    edit(case / "0.orig/U", "speed 1;", '#include "shared"\nspeed $level;')
    edit(case / "0.orig/p", "dimensions", '#include "shared"\ndimensions')
    edit(case / "0.orig/p", "value uniform 0", "value uniform $level")
    study = Study(case)
    study.sample(values={"x": 2})
    assert study.run().ok
    values = "for f in U p; do foamDictionary 0/$f -entry level -value; done"
    assert openfoam(case / "foamcgmStudy/runs/train/0000", values).split() == ["2", "1"]


@pytest.mark.parametrize(
    "inlet",
    [
        "type fixedValue; value uniform (#eval{ 2*$x } 0 0);",
        "type uniformFixedValue; uniformValue { type constant; value ($x 0 0); }",
        "type flowRateInletVelocity; volumetricFlowRate #eval{ $x/10 }; value $internalField;",
    ],
)
def test_a_warm_start_solves_the_designs_own_conditions(tmp_path, inlet):
    case = channel(tmp_path / "case", parameter("0/U", "x") + OUTPUTS + WARM)
    edit(case / "0.orig/U", INLET, f"inlet {{ {inlet} }}")
    edit(case / "0.orig/U", "speed 1;", "speed 1; x 1;")
    study = Study(case)
    study.sample(values={"x": 1.7})
    (run,) = study.run().runs
    assert b"nonuniform" in (case / "foamcgmStudy/runs/train/0000/0/p").read_bytes()
    edit(case / "0.orig/U", "x 1;", "x 1.7;")
    assert run.outputs["drag"] == pytest.approx(drag_by_hand(case, BY_HAND), rel=1e-4)


def test_a_warm_start_has_the_steps_after_the_solver(tmp_path):
    average = "patchAverage(name=inlet,p)"
    outputs = f'outputs {{ p {{ function "{average}"; column "areaAverage(p)"; }} }}'
    steps = f"steps {{ solve (simpleFoam \"postProcess -latestTime -func '{average}'\"); }}"
    study = Study(channel(tmp_path, parameter("0/U", "speed") + outputs + steps + WARM))
    study.sample(values={"x": 1})
    warm, cold = (study.run(name).runs[0].outputs["p"] for name in ("train", "reference"))
    assert warm == pytest.approx(cold, rel=1e-4)
    edit(tmp_path / "system/foamcgmDict", "steps {", "steps { warm (simpleFoam);")
    assert "a warm start writes no table" in foamcgm(tmp_path, "check", status=1)


def test_a_field_that_is_only_read_is_not_started_warm(tmp_path):
    case = channel(tmp_path, parameter("0/U", "speed") + WARM + "fields (T); run { residual 1; }")
    edit(case / "system/controlDict", "simpleFoam", "scalarTransportFoam")
    edit(case / "system/controlDict", "400", "30")
    edit(case / "system/controlDict", "log no;", "enabled no;")
    edit(case / "system/fvSolution", '"U.*"', '"T"')
    edit(case / "system/fvSchemes", "div(phi,U)", "div(phi,T)")
    put(case, "constant/transportProperties", "DT 0.1;")
    conditions = """#includeEtc "caseDicts/setConstraintTypes"
        inlet { type fixedValue; value uniform 1; } outlet { type zeroGradient; }
        "floor|roof" { type fixedValue; value uniform 0; }"""
    body = f"dimensions [0 0 0 1 0 0 0]; internalField uniform 0; boundaryField {{ {conditions} }}"
    put(case, "0.orig/T", body, "volScalarField")
    study, fields = Study(case), []
    for name in ("warm", "cold"):
        study.sample(values={"x": 2}, name=name)
        assert study.run(name).ok
        fields.append(np.load(case / f"foamcgmStudy/snapshots/{name}/0000/T.npy"))
        (case / "system/foamcgmDict").write_text(
            (case / "system/foamcgmDict").read_text().replace("warm", "cold")
        )
    np.testing.assert_allclose(*fields, atol=1e-5)


def test_an_output_is_of_the_last_step_whatever_its_write_interval(tmp_path):
    case = channel(tmp_path / "case", OUTPUTS)
    edit(case / "system/fvSolution", "p 1e-7", "p 1e-3")
    own = drag_by_hand(case, BY_HAND)
    edit(case / "system/controlDict", "log no;", "writeControl timeStep; writeInterval 7;")
    assert drag_by_hand(case, BY_HAND) != own
    assert Study(case).run("reference").runs[0].outputs["drag"] == pytest.approx(own, rel=1e-9)
    edit(case / "system/controlDict", "writeInterval 7;", "timeEnd 9;")
    (run,) = Study(case).run("reference", redo_stale=True).runs
    assert run.state == "incomplete" and "last row of 'forces' is of time 9" in run.reason
