"""OpenFOAM's own optimiser on the same cases, with volumetric B-splines as its variables."""

import shutil
from dataclasses import dataclass

import numpy as np
from harness import reference_of, shell

from foamcgm.foam.adjoint.case import LAMINAR, SOLVER, TURBULENT, write_adjoint
from foamcgm.foam.adjoint.flow import Flow
from foamcgm.foam.adjoint.objectives import Objective
from foamcgm.foam.control import override, write_dictionary
from foamcgm.foam.layout import MESH

TWO = "((true true true) (true true true))"
FLAT = "nCPsW 3; degreeW 2; confineWMovement true;"
LOSS = "type PtLosses; patches (inlet outlet);"


def force(patch, x, y):
    return f"type force; patches ({patch}); direction ({x} {y} 0); Aref 2; rhoInf 1; UInf 1;"


@dataclass(frozen=True)
class SetUp:
    patch: str
    objective: str
    splines: str
    first_steps: tuple[float, ...]
    cycles: int
    held: str | None = None  # an objective that must not fall
    volume: float | None = None  # by how much it may


SIN, COS = np.sin(np.radians(4)), np.cos(np.radians(4))
SET_UPS = {
    "bend": SetUp(
        "bend",
        LOSS,
        f"nCPsU 10; nCPsV 4; {FLAT} lowerCpBounds (-1 -0.21 -0.05); upperCpBounds (1 0.49 0.15); "
        f"confineUMovement true; confineUMinCPs {TWO}; confineUMaxCPs {TWO};",
        (0.02, 0.05, 0.1),
        12,
    ),
    "elbow": SetUp(
        "bend",
        LOSS,
        f"nCPsU 8; nCPsV 8; {FLAT} lowerCpBounds (0 -0.2 -0.05); upperCpBounds (0.2 0 0.15); "
        f"confineUMinCPs {TWO}; confineVMaxCPs {TWO};",
        (0.002, 0.005, 0.01),
        12,
    ),
    "diffuser": SetUp(
        "cone",
        LOSS,
        f"nCPsU 10; nCPsV 4; {FLAT} lowerCpBounds (0 -0.1 -0.05); upperCpBounds (0.45 0.1 0.15); "
        f"confineUMovement true; confineUMinCPs {TWO}; confineUMaxCPs {TWO};",
        (0.002, 0.005, 0.01),
        12,
    ),
    "cylinder": SetUp(
        "body",
        force("body", 1, 0),
        f"nCPsU 10; nCPsV 8; {FLAT} lowerCpBounds (-3 -2 -0.05); upperCpBounds (3 2 0.15); "
        "confineBoundaryControlPoints true;",
        (0.05, 0.1, 0.2),
        12,
        volume=0.0,
    ),
    "airfoil": SetUp(
        "airfoil",
        force("airfoil", COS, SIN),
        # It has no angle to vary, so the nose and the tail may move.
        f"nCPsU 10; nCPsV 4; {FLAT} lowerCpBounds (-0.5 -0.5 -0.05); upperCpBounds (1.5 0.5 0.15); "
        "confineUMovement true; confineBoundaryControlPoints true;",
        (0.001, 0.003, 0.01),
        12,
        held=force("airfoil", -SIN, COS),
        volume=0.0,
    ),
    "ahmed": SetUp(
        "ahmed",
        force("ahmed", 1, 0),
        "nCPsU 7; nCPsV 7; nCPsW 6; degreeW 3; lowerCpBounds (0.5 -0.5 0); "
        "upperCpBounds (1.6 0.5 0.7); confineUMovement true; confineBoundaryControlPoints true; "
        f"confineUMinCPs {TWO};",
        (0.01, 0.02, 0.04),
        10,
        volume=0.05,
    ),
}


def with_openfoam(problem, first_step):
    """The best gain after each solve. The last is checked by a cold solve."""
    set_up, study = SET_UPS[problem.name], problem.study(f"{problem.name}-openfoam")
    solved, case = study.run("reference").folder / "0000", study.case / "peer"
    mesh = reference_of(study).mesh
    flow = Flow(solved, mesh, mesh.points)
    write_adjoint(case, flow, Objective([]), [], 1, damped=False)  # for its fields and schemes
    _write_optimisation(case, solved, flow, set_up, first_step)
    shell(case, f"timeout 600 {SOLVER} > log 2>&1 || true")
    values = _history(case, "aim")
    gains = 1 - values / values[0]
    if set_up.held:
        lifts = _history(case, "held")[: len(gains)]
        gains = gains[: len(lifts)] * (lifts >= 0.999 * lifts[0])
    if set_up.volume is not None:
        changes = _history(case, "volume")[: len(gains)]
        gains = gains[: len(changes)] * (changes >= -set_up.volume - 1e-3)
    cycle = int(gains.argmax())
    if cycle:
        cold = _cold_gain(study, problem, case / str(cycle + 1) / "polyMesh/points")
        gains = np.minimum(gains[: cycle + 1], max(cold, 0))
    # Each cycle solves the adjoints of the last shape, and the flow about the next.
    each = 3 if set_up.held else 2
    return np.repeat(np.maximum.accumulate(gains), each)[1 : 1 + each * cycle].tolist() or [0.0]


def _write_optimisation(case, solved, flow, set_up, first_step):
    transpose = (TURBULENT if flow.model else LAMINAR).transpose
    iterations = max(round(float(flow.time)), 300)

    def controls(fields):
        return (
            f"solutionControls {{ consistent yes; nIters {iterations}; "
            f'residualControl {{ "{fields}" 1e-5; }} }}'
        )

    def adjoint(name, objective, role=""):
        return (
            f"{name} {{ type incompressible; solver adjointSimple; {role} {controls('pa.*|Ua.*')} "
            f"objectives {{ type incompressible; objectiveNames {{ {name} {{ {objective} }} }} }} "
            f"ATCModel {{ ATCModel standard; {transpose} }} }}"
        )

    solvers = adjoint("aim", f"weight 1; normalise true; {set_up.objective}")
    if set_up.held:
        level = _level(solved)
        aim = f"weight {-1 / level}; target {level}; {set_up.held}"
        solvers += adjoint("held", aim, "isConstraint true;")
    if set_up.volume is not None:
        solvers += (
            " volume { type null; isConstraint true; objectives { type geometric; objectiveNames "
            f"{{ volume {{ weight -1; type partialVolume; patches ({set_up.patch}); "
            f"target {-set_up.volume}; }} }} }} }}"
        )
    method = "BFGS; BFGS { etaHessian 0.8; nSteepestDescent 1; scaleFirstHessian true; }"
    if set_up.volume is not None:
        method = "ISQP; ISQP { etaHessian 0.8; nSteepestDescent 1; scaleFirstHessian true; }"
    write_dictionary(
        case / "system/optimisationDict",
        "optimisationManager steadyOptimisation;\n"
        f"primalSolvers {{ flow {{ type incompressible; solver simple; {controls('p|U')} }} }}\n"
        f"adjointManagers {{ all {{ primalSolver flow; adjointSolvers {{ {solvers} }} }} }}\n"
        "optimisation { designVariables { type shape; shapeType volumetricBSplines; "
        f"sensitivityType shapeFI; patches ({set_up.patch}); maxInitChange {first_step}; "
        "adjointEikonalSolver { iters 200; tolerance 1e-4; } } "
        f"updateMethod {{ method {method} }} }}",
    )
    write_dictionary(
        case / "constant/dynamicMeshDict",
        "solver volumetricBSplinesMotionSolver; volumetricBSplinesMotionSolverCoeffs { box { "
        "type cartesian; controlPointsDefinition axisAligned; degreeU 3; degreeV 3; "
        "confineUMovement false; confineVMovement false; confineWMovement false; "
        f"confineBoundaryControlPoints false; {set_up.splines} }} }}",
    )
    own = (case / "system/fvSolution").read_text().partition("\n")[2]
    own = own.replace("pa {", '"pa.*" {').replace("ma {", '"ma.*" {').replace("{ pa ", '{ "pa.*" ')
    own = own.replace("{ Ua ", '{ "Ua.*" ').replace(
        "Ua|nuaTilda|ka|wa|da|", "(Ua|nuaTilda|ka|wa|da).*|"
    )
    own = own.replace('"nuaTilda|ka|wa|da|', '"(nuaTilda|ka|wa|da).*|')
    path = case / "system/fvSolution"
    path.write_text((solved / "system/fvSolution").read_text() + own)
    with (case / "system/fvSchemes").open("a") as schemes:
        schemes.write(
            'divSchemes { "div\\(-phi,Ua.+\\)" bounded Gauss linearUpwind gradUaConv; '
            '"div\\(-phi,nuaTilda.+\\)" bounded Gauss upwind; "div\\(-yPhi,da.+\\)" Gauss upwind; }'
        )
    override(case, {"endTime": set_up.cycles + 1, "writeInterval": 1})


def _level(solved):
    """The airfoil's lift, from its coefficient."""
    table = solved / "postProcessing/coefficients/0/coefficient.dat"
    return float(table.read_text().splitlines()[-1].split()[2]) * 0.5 * 6**2 * 0.1


def _history(case, name):
    (table,) = case.glob(f"optimisation/objective/0/{name}{name}")
    return np.loadtxt(table, ndmin=2, usecols=1)[:, 0]


def _cold_gain(study, problem, points):
    original = study.run("reference").runs[0].outputs[problem.objective]
    own = study.designs("reference").designs.values(0)
    study.sample(1, origin="none", name="cold", values=own)
    folder = study.run("cold", prepare_only=True).folder / "0000"
    for old in (folder / MESH).glob("points*"):
        old.unlink()
    shutil.copy(points, folder / MESH)
    shell(folder, "./Allrun")
    (run,) = study.run("cold", collect_only=True).runs
    return 1 - run.outputs.get(problem.objective, original) / original
