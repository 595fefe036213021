"""Outputs without function objects, beside function objects written by hand, and linked parameters."""

import re
import shutil

import numpy as np
import pytest
from support.openfoam import SHAPE, channel, edit, filtered_channel, foamcgm, openfoam, put

from foamcgm import FoamcgmError, Study
from foamcgm.foam.fields import read_field
from foamcgm.foam.mesh import read_mesh

BUILT_IN = """
    push   { type force; patches (bump "fl.*"); direction (3 4 0); RHO }
    turn   { type moment; patches (bump floor); axis (0 0 1); point (1 2 0); RHO }
    loss   { type totalPressureLoss; inlet inlet; outlet outlet; RHO }
    flow   { type flowRate; patch outlet; }
    even   { TYPE Uniformity; Patch outlet; }
    wallP  { type mean; field p; patch roof; }
    fast   { type max; field U; }
    sink   { type min; field U; component y; zone filter; }
    zoneP  { type mean; field p; zone filter; }
"""
HEAT = "heat { type heatFlow; patches (bump); } hot { type max; field T; patch outlet; }"
FIELDS = "libs (fieldFunctionObjects); writeFields no;"


def on_patch(patch, operation, field, more=""):
    return f"{{ type surfaceFieldValue; {FIELDS} regionType patch; name {patch}; operation {operation}; fields ({field}); {more} }}"


def by_hand(case, density, pressure, more=""):
    """The same case with an engineer's own function objects, solved by OpenFOAM alone."""
    copy = shutil.copytree(
        case, case.with_name("byHand"), ignore=shutil.ignore_patterns("foamcgmStudy")
    )
    zone = f"type volFieldValue; {FIELDS} regionType cellZone; name filter;"
    with (copy / "system/controlDict").open("a") as stream:
        stream.write(f"""functions {{
            f {{ type forces; libs (forces); patches (bump floor); CofR (1 2 0); {density} }}
            pt {{ type pressure; {FIELDS} mode total; result pt; {density} }}
            ptIn {on_patch("inlet", "weightedAverage", "pt", "weightField phi;")}
            ptOut {on_patch("outlet", "weightedAverage", "pt", "weightField phi;")}
            flow {on_patch("outlet", "sum", "phi")} even {on_patch("outlet", "uniformity", "U")}
            wallP {on_patch("roof", "areaAverage", "p")} zoneP {{ {zone} operation volAverage; fields (p); }}
            sink {{ {zone} operation min; fields (U); }} {more} }}""")
    openfoam(copy, f"cp -r 0.orig 0 && blockMesh && {pressure}")

    def last(function, file="*"):
        text = next(copy.glob(f"postProcessing/{function}/0/{file}")).read_text().splitlines()[-1]
        return [float(word) for word in re.findall(r"(?<![\w.])-?\d[\d.e+-]*", text)][1:]

    mesh, force = read_mesh(copy / "constant/polyMesh"), last("f", "force.dat")
    velocity = read_field(
        max(copy.glob("[1-9]*/U"), key=lambda p: float(p.parent.name)), mesh
    ).internal
    expected = {name: last(name)[0] for name in ("flow", "even", "wallP", "zoneP")}
    return last, expected | {
        "push": 0.6 * force[0] + 0.8 * force[1],
        "turn": last("f", "moment.dat")[2],
        "loss": last("ptIn")[0] - last("ptOut")[0],
        "sink": last("sink")[1],
        "fast": np.linalg.norm(velocity, axis=1).max(),
    }


def outputs_of(case, name="reference"):
    return [run.outputs for run in Study(case).run(name).runs]


def compressible(case):
    edit(case / "system/controlDict", "simpleFoam", "rhoSimpleFoam")
    edit(
        case / "0.orig/p",
        "[0 2 -2 0 0 0 0]; internalField uniform 0",
        "[1 -1 -2 0 0 0 0]; internalField uniform 1e5",
    )
    edit(case / "0.orig/p", "value uniform 0", "value uniform 1e5")
    edit(
        case / "system/fvSchemes",
        "default Gauss linear; div",
        "default Gauss linear; div(phi,h) bounded Gauss upwind; div",
    )
    edit(case / "system/fvSolution", '"U.*"', '"U|h"')
    edit(case / "system/fvSolution", "U 0.9;", "U 0.9; h 0.9;")
    edit(case / "system/fvSolution", "p 1e-7", "p 1e-7; h 1e-8")
    put(
        case,
        "0.orig/T",
        """dimensions [0 0 0 1 0 0 0]; internalField uniform 300;
        boundaryField { ".*" { type zeroGradient; } sides { type empty; }
            inlet { type fixedValue; value uniform 300; } bump { type fixedValue; value uniform 330; } }""",
        "volScalarField",
    )
    put(
        case,
        "constant/thermophysicalProperties",
        """thermoType { type heRhoThermo; mixture pureMixture; transport const; thermo hConst;
            equationOfState perfectGas; specie specie; energy sensibleEnthalpy; }
        mixture { specie { molWeight 29; } thermodynamics { Cp 1000; Hf 0; } transport { mu 0.05; Pr 0.7; } }""",
    )


@pytest.mark.parametrize("solver", ["simpleFoam", "rhoSimpleFoam"])
def test_they_agree_with_function_objects_also_when_added_later(tmp_path, solver):
    case, outputs = filtered_channel(tmp_path / "case"), BUILT_IN.replace("RHO", "rho 1.2;")
    if solver == "simpleFoam":
        expected = by_hand(case, "rho rhoInf; rhoInf 1.2;", solver)[1]
    else:
        compressible(case)
        more = f"heat {{ type wallHeatFlux; {FIELDS} patches (bump); }} hot {on_patch('outlet', 'max', 'T')}"
        last, expected = by_hand(case, "rho rho; rhoInf 1;", solver, more)
        expected |= {"heat": last("heat")[-1], "hot": last("hot")[0]}
        outputs = BUILT_IN.replace("RHO", "") + HEAT
    later = shutil.copytree(case, tmp_path / "later")
    put(case, "system/foamcgmDict", f"outputs {{ {outputs} }}")
    assert outputs_of(case) == [pytest.approx(expected, rel=1e-6)]

    put(later, "system/foamcgmDict", "")
    assert outputs_of(later) == [{}]
    Study(later).clean()
    put(later, "system/foamcgmDict", f"outputs {{ {outputs} }}")
    assert outputs_of(later) == [pytest.approx(expected, rel=1e-6)]
    assert not (later / "foamcgmStudy/runs/reference/0000").exists()
    imported = Study(later).import_runs([tmp_path / "byHand"]).runs[0]
    assert imported.outputs == pytest.approx(expected, rel=1e-6)


def test_expressions_and_geometry_are_added_later_and_never_fitted(tmp_path):
    shape = SHAPE.replace("    preserve (volume);\n", "")
    speed = 'parameters { speed { file "0/U"; entry speed; range (0.5 1.5); } }'
    case = channel(
        tmp_path, shape + speed + "outputs { drag { function forces; column total_x; } }"
    )
    study = Study(case)
    study.sample(6)
    before = outputs_of(case, "train")
    study.clean()
    more = 'cost { expression "drag/speed + 2*area"; } wet { expression "10*area"; }'
    edit(case / "system/foamcgmDict", "total_x; }", f"total_x; }} {more}")
    assert [q.name for q in study.fit().quantities if q.kind == "output"] == ["drag", "cost"]
    study.sample(1, name="new", seed=5)
    study.run("new", prepare_only=True)
    mesh = read_mesh(case / "foamcgmStudy/runs/new/0000/constant/polyMesh")
    floor = mesh.points[mesh.patch_points(mesh.patches[2])]
    floor = floor[floor[:, 2] == 0]
    length = np.linalg.norm(np.diff(floor[floor[:, 0].argsort()], axis=0), axis=1).sum()
    (predicted,) = study.predict("new", outputs_only=True, extrapolate=True).designs
    assert predicted.outputs["wet"] == pytest.approx(length, rel=1e-12) and length > 4.0001
    speeds = study.designs("train").designs.parameters["speed"]
    for old, new, speed in zip(before, outputs_of(case, "train"), speeds, strict=True):
        assert new["cost"] == pytest.approx(old["drag"] / speed + 2 * new["area"], rel=1e-12)


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("type force; patches (flor); direction (1 0 0);", "line 8: output x: no patch 'flor'"),
        ("type mean; field T;", "output x: the solver lacks a field"),
        ("type heatFlow; patch floor;", "cannot work out x|lacks a field or a model"),
        ("type max; field p; zone hot;", "no cell zone 'hot'"),
        ("type totalPressureLoss; inlet inlet; outlet roof;", "'roof' is a wall"),
        ("type forse;", "Did you mean 'force'"),
        ('expression "2*y";', "no output 'y' above"),
        ("type volume;", "`shape`, which is missing"),
    ],
)
def test_mistakes_are_named_before_any_run(tmp_path, output, message):
    case = channel(tmp_path, f"outputs {{ x {{ {output} }} }}")
    with pytest.raises(FoamcgmError, match=message):
        Study(case).run("reference")
    assert not (case / "foamcgmStudy/runs/reference/0000").exists()


@pytest.mark.parametrize(
    "makers",
    [
        "#includeFunc wallShearStress\n#includeFunc components(wallShearStress)\n",
        f"""a {{ type wallShearStress; libs (fieldFunctionObjects); writeControl writeTime; }}
        b {{ type components; {FIELDS} field wallShearStress; executeControl writeTime; writeControl none; }}""",
    ],
)
def test_fields_of_function_objects_are_fresh_and_a_vector_gives_its_magnitude(tmp_path, makers):
    outputs = """outputs { size { type mean; field wallShearStress; patch floor; }
        along { type mean; field wallShearStress; patch floor; component x; }
        signed { type mean; field wallShearStressx; patch floor; average 3; } }"""
    case = channel(tmp_path, outputs)
    edit(case / "system/controlDict", "functions {", f"functions {{\n{makers}")
    (found,) = outputs_of(case)
    openfoam(case, "cp -r 0.orig 0 && blockMesh && simpleFoam")
    mesh = read_mesh(case / "constant/polyMesh")
    stress = read_field(next(case.glob("[1-9]*/wallShearStress")), mesh)
    stress = stress.conditions["floor"]["value"].array
    along, size = stress[:, 0].mean(), np.linalg.norm(stress, axis=1).mean()
    assert along < 0 and found == pytest.approx(
        {"size": size, "along": along, "signed": along}, 1e-5
    )


def test_an_output_may_not_hide_a_parameter(tmp_path):
    speed = 'parameters { speed { file "0/U"; entry speed; range (0.5 1.5); } }'
    with pytest.raises(FoamcgmError, match="'speed' is a parameter too"):
        Study(channel(tmp_path, speed + "outputs { speed { type max; field U; } }")).check()


def with_coefficients(case, settings):
    """As OpenFOAM's cases often are: the inflow in an include, and again in two other places."""
    channel(case, settings)
    (case / "0.orig/include").mkdir()
    (case / "0.orig/include/inflow").write_text("flowVelocity (1 0 0);\n")
    edit(case / "0.orig/U", "speed 1;", '#include "include/inflow"\n')
    edit(case / "0.orig/U", "($speed 0 0)", "$flowVelocity")
    edit(
        case / "0.orig/U",
        "{ type noSlip; }",
        "{ type noSlip; } roof { type fixedValue; value uniform (1 0 0); }",
    )
    edit(
        case / "system/controlDict",
        "type forces;",
        "type forceCoeffs; magUInf 1; lRef 1; Aref 1; dragDir (1 0 0); liftDir (0 1 0);",
    )
    return case


def test_init_links_what_belongs_to_the_inflow(tmp_path):
    case = with_coefficients(tmp_path / "case", None)
    assert "outputs      loss, forces_Cd" in foamcgm(case, "init", "--patch", "floor")
    path = case / "system/foamcgmDict"
    block = re.search(r"(?s)    // speed\n.*?// \}\n", path.read_text())[0]
    edit(path, block, block.replace("// ", ""))
    Study(case).sample(name="fast", origin="none", values={"speed": 1.5})
    (outputs,) = outputs_of(case, "fast")
    edit(case / "0.orig/include/inflow", "(1 0", "(1.5 0")
    edit(case / "0.orig/U", "(1 0 0)", "(1.5 0 0)")
    edit(case / "system/controlDict", "magUInf 1;", "magUInf 1.5;")
    openfoam(case, "cp -r 0.orig 0 && blockMesh && simpleFoam")
    table = (case / "postProcessing/forces/0/coefficient.dat").read_text()
    assert outputs["forces_Cd"] == pytest.approx(float(table.splitlines()[-1].split()[1]), rel=1e-9)


@pytest.mark.parametrize(
    ("also", "message"),
    [
        ("", "magUInf of 'forces' stays 1.*entry functions/forces/magUInf; value \"u\""),
        (
            'also ({ file "system/controlDict"; entry functions/forces/magUInf; value "2*u"; });',
            "gives 2",
        ),
        (
            'also { file "system/controlDict"; entry functions/forces/magUInf; value "v"; }',
            "no parameter 'v'",
        ),
    ],
)
def test_a_reference_speed_that_stays_behind_is_refused(tmp_path, also, message):
    speed = f'file "0/include/inflow"; entry flowVelocity; component x; range (1 2); {also}'
    settings = (
        f"parameters {{ u {{ {speed} }} }} outputs {{ Cd {{ function forces; column Cd; }} }}"
    )
    with pytest.raises(FoamcgmError, match=message):
        Study(with_coefficients(tmp_path, settings)).run("reference")


@pytest.mark.parametrize(
    ("inlet", "varied", "message"),
    [
        (
            "surfaceNormalFixedValue; refValue uniform -1;",
            "boundaryField/inlet/refValue; range (-2 -1);",
            r"inflow from 1\.0\d* to 2\.0",
        ),
        (
            "flowRateInletVelocity; volumetricFlowRate 0.1; value uniform (1 0 0);",
            'boundaryField/inlet/value; component x; range (1 2); also { file "system/controlDict"; entry functions/forces/magUInf; }',
            "from 1 to 2, and the inflow at inlet stays 1",
        ),
    ],
)
def test_the_inflow_is_seen_whatever_sets_it(tmp_path, inlet, varied, message):
    case = with_coefficients(tmp_path, None)
    edit(case / "0.orig/U", "fixedValue; value $internalField;", inlet)
    Study(case).init()
    assert "magUInf" not in (case / "system/foamcgmDict").read_text()
    outputs = "outputs { Cd { function forces; column Cd; } }"
    put(
        case, "system/foamcgmDict", f'parameters {{ u {{ file "0/U"; entry {varied} }} }} {outputs}'
    )
    with pytest.raises(FoamcgmError, match=message):
        Study(case).run("reference")
