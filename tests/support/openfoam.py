"""Runs OpenFOAM and the command line, and writes small cases."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from foamcgm.foam import installation


def openfoam(case, command):
    """Fails, and does not skip, where there is no OpenFOAM."""
    environment = installation.require().environment() | {"PWD": str(case)}
    done = subprocess.run(
        command, shell=True, cwd=case, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0 and "FOAM FATAL" not in done.stderr, (
        done.stdout[-1500:] + done.stderr
    )
    return done.stdout


def command_line(*words):
    return [sys.executable, "-m", "foamcgm", *map(str, words)]


def foamcgm(case, *words, status=0, **options):
    done = subprocess.run(command_line(*words), cwd=case, capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout) if "--json" in words else done.stdout + done.stderr


def put(case, name, body, kind="dictionary"):
    path = Path(case, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    header = f"FoamFile\n{{\nversion 2.0;\nformat ascii;\nclass {kind};\nobject {path.name};\n}}\n"
    path.write_text(f"{header}{body}\n")
    return path


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def contents(case, without="foamcgmStudy"):
    files = (path for path in case.rglob("*") if path.is_file() and without not in path.parts)
    return {str(path.relative_to(case)): path.read_bytes() for path in files}


SHAPE = """shape
{
    patches (floor);
    box { origin (0.9 -0.25 0); size (2.2 0.5 0.1); }
    lattice (7 2 1);
    amplitude (0 0.4 0);
    preserve (volume);
}
"""
SPEED = 'parameters { speed { file "0.orig/U"; entry speed; range (0.5 1.5); } }\n'
OUTPUTS = "outputs { drag { function forces; column total_x; } }\n"


def channel(case, settings=SHAPE + OUTPUTS, sides="empty", cells="(24 8 1)", roof="wall"):
    """Laminar flow between a floor and a roof, which solves in a tenth of a second."""
    front, back = f"type {sides};", f"type {sides};"
    if sides == "cyclic":
        front, back = front + " neighbourPatch back;", back + " neighbourPatch front;"
    corners = "(0 0 0) (4 0 0) (4 1 0) (0 1 0) (0 0 .1) (4 0 .1) (4 1 .1) (0 1 .1)"
    if sides == "wedge":  # an annulus about the x axis, whose inner wall is the floor
        corners = "(0 .5 -.02) (4 .5 -.02) (4 1.5 -.06) (0 1.5 -.06) "
        corners += "(0 .5 .02) (4 .5 .02) (4 1.5 .06) (0 1.5 .06)"
    put(
        case,
        "system/blockMeshDict",
        f"""vertices ({corners});
        blocks (hex (0 1 2 3 4 5 6 7) {cells} simpleGrading (1 2 1));
        boundary (
            inlet {{ type patch; faces ((0 4 7 3)); }} outlet {{ type patch; faces ((1 2 6 5)); }}
            floor {{ type wall; faces ((0 1 5 4)); }} roof {{ type {roof}; faces ((3 7 6 2)); }}
            front {{ {front} faces ((0 3 2 1)); }} back {{ {back} faces ((4 5 6 7)); }}
        );""",
    )
    put(
        case,
        "system/controlDict",
        """application simpleFoam;
        startFrom latestTime; stopAt endTime; endTime 400; deltaT 1;
        writeControl timeStep; writeInterval 400;
        writeFormat ascii; writePrecision 17; writeCompression off;
        functions { forces {
            type forces; libs (forces); patches (floor); rho rhoInf; rhoInf 1; CofR (0 0 0); log no;
        } }""",
    )
    put(
        case,
        "system/fvSchemes",
        """ddtSchemes { default steadyState; } gradSchemes { default Gauss linear; }
        divSchemes { default Gauss linear; div(phi,U) bounded Gauss upwind; }
        laplacianSchemes { default Gauss linear corrected; }""",
    )
    put(
        case,
        "system/fvSolution",
        """solvers {
            "(p|pcorr|cellDisplacement).*" { solver PCG; preconditioner DIC; tolerance 1e-12; relTol 0.01; }
            "U.*" { solver PBiCGStab; preconditioner DILU; tolerance 1e-12; relTol 0.01; }
        }
        SIMPLE { consistent yes; residualControl { p 1e-7; } }
        PIMPLE { nCorrectors 2; }
        relaxationFactors { equations { U 0.9; } }""",
    )
    put(case, "constant/transportProperties", "transportModel Newtonian;\nnu 0.1; // viscous")
    put(case, "constant/turbulenceProperties", "simulationType laminar;")
    constraints = '#includeEtc "caseDicts/setConstraintTypes"'
    put(
        case,
        "0.orig/U",
        f"""speed 1;
        dimensions [0 1 -1 0 0 0 0]; internalField uniform ($speed 0 0);
        boundaryField {{ {constraints}
            inlet {{ type fixedValue; value $internalField; }}
            outlet {{ type inletOutlet; inletValue $internalField; value $internalField; }}
            "floor|roof" {{ type noSlip; }} }}""",
        "volVectorField",
    )
    put(
        case,
        "0.orig/p",
        f"""dimensions [0 2 -2 0 0 0 0]; internalField uniform 0;
        boundaryField {{ {constraints}
            ".*" {{ type zeroGradient; }} outlet {{ type fixedValue; value uniform 0; }} }}""",
        "volScalarField",
    )
    if settings is not None:
        put(case, "system/foamcgmDict", settings)
    return Path(case)


def solid_channel(case, settings=None):
    """Three-dimensional and meshed, with polyhedra where some cells are split."""
    channel(case, settings, sides="symmetryPlane", cells="(16 5 3)")
    source = "source boxToCell; box (1.5 0 0) (2.3 0.3 0.04);"
    put(
        case,
        "system/topoSetDict",
        f"actions ({{ name split; type cellSet; action new; {source} }});",
    )
    openfoam(case, "blockMesh && topoSet && refineHexMesh split -overwrite")
    openfoam(case, "rm -rf 0 constant/polyMesh/sets")
    return Path(case)


RUN_FUNCTIONS = '. "$WM_PROJECT_DIR"/bin/tools/RunFunctions\n'
NU = 'parameters { nu { file "constant/transportProperties"; entry nu; range (0.05 0.2); } }\n'


def script(case, body, name="Allrun", shell="sh"):
    path = Path(case, name)
    path.write_text(f'#!/bin/{shell}\ncd "${{0%/*}}" || exit\n{RUN_FUNCTIONS}{body}\n')
    path.chmod(0o755)


def last_drag(case):
    tables = sorted(Path(case).glob("postProcessing/forces/*/force.dat"), key=os.path.getmtime)
    return float(tables[-1].read_text().splitlines()[-1].split()[1])


def drag_by_hand(case, command="./Allrun"):
    """In a copy beside the case."""
    copy = case.with_name("byHand")
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(case, copy, ignore=shutil.ignore_patterns("foamcgmStudy"))
    openfoam(copy, command)
    return last_drag(copy)


def tutorial(name, case):
    shutil.copytree(installation.require().tutorials / name, case)
    openfoam(case, "chmod -R u+w .")
    return case


def filtered_channel(case):
    """The wall `bump`, and behind it a porous zone that makes nearly all the loss."""
    channel(case, None)
    corners = [(x, y, z) for z in (0, 0.1) for y in (0, 1) for x in (0, 2, 2.2, 4)]
    put(
        case,
        "system/blockMeshDict",
        f"""vertices ({" ".join(f"({x} {y} {z})" for x, y, z in corners)});
        blocks (
            hex (0 1 5 4 8 9 13 12) (20 10 1) simpleGrading (1 1 1)
            hex (1 2 6 5 9 10 14 13) filter (4 10 1) simpleGrading (1 1 1)
            hex (2 3 7 6 10 11 15 14) (18 10 1) simpleGrading (1 1 1));
        boundary (
            inlet {{ type patch; faces ((0 4 12 8)); }} outlet {{ type patch; faces ((3 7 15 11)); }}
            bump {{ type wall; faces ((0 1 9 8)); }}
            floor {{ type wall; faces ((1 2 10 9) (2 3 11 10)); }}
            roof {{ type wall; faces ((4 5 13 12) (5 6 14 13) (6 7 15 14)); }});
        defaultPatch {{ name sides; type empty; }}""",
    )
    edit(case / "0.orig/U", "floor|roof", "bump|floor|roof")
    edit(case / "constant/transportProperties", "nu 0.1", "nu 0.02")
    put(
        case,
        "constant/fvOptions",
        """filter { type explicitPorositySource; explicitPorositySourceCoeffs {
            selectionMode cellZone; cellZone filter; type DarcyForchheimer;
            d (2000 2000 2000); f (0 0 0);
            coordinateSystem { origin (0 0 0); e1 (1 0 0); e2 (0 1 0); } } }""",
    )
    control = case / "system/controlDict"
    control.write_text(
        control.read_text().partition("functions")[0]
        + """functions { dp { type surfaceFieldValue; libs (fieldFunctionObjects); log no;
        regionType patch; name inlet; operation areaAverage; fields (p); writeFields no; } }"""
    )
    return case


def draw_independently(case):
    """For shapes that move every control point, in every direction."""
    edit(case / "system/foamcgmDict", "lattice ", "sampling independent; lattice ")
