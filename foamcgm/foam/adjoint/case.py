"""Writes the adjoint case of a solved flow."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from foamcgm.foam.adjoint.flow import Flow, Role
from foamcgm.foam.adjoint.objectives import Objective
from foamcgm.foam.control import as_openfoam_reads, write_dictionary
from foamcgm.foam.dictionary import Dictionary
from foamcgm.foam.fields import Condition, Field, Values, write_field
from foamcgm.foam.layout import CONTROL, MESH
from foamcgm.foam.mesh import Patch

SOLVER = "adjointOptimisationFoam"
CONVERGED = 1e-4
DIMENSIONS = {"Ua": "0 1 -1", "pa": "0 2 -2", "nuaTilda": "0 0 -1", "ka": "0 0 0", "wa": "0 2 -1"}
TURBULENT_FIELDS = {"SpalartAllmaras": ["nuaTilda"], "kOmegaSST": ["ka", "wa"]}
CONDITIONS = {
    Role.WALL: {
        "Ua": "adjointWallVelocity",
        "pa": "zeroGradient",
        "nuaTilda": "fixedValue",
        "ka": "kaqRWallFunction",
        "wa": "waWallFunction",
    },
    Role.SLIP: dict.fromkeys(DIMENSIONS, "slip"),
    Role.INLET: {
        "Ua": "adjointInletVelocity",
        "pa": "zeroGradient",
        "nuaTilda": "adjointInletNuaTilda",
        "ka": "adjointZeroInlet",
        "wa": "adjointZeroInlet",
    },
    Role.OUTLET: {
        "Ua": "adjointOutletVelocity",
        "pa": "adjointFarFieldPressure",
        "nuaTilda": "adjointOutletNuaTildaFlux",
        "ka": "adjointOutletFlux",
        "wa": "adjointOutletFlux",
    },
    Role.FAR_FIELD: {
        "Ua": "adjointFarFieldVelocity",
        "pa": "adjointFarFieldPressure",
        "nuaTilda": "adjointFarFieldNuaTilda",
        "ka": "adjointFarFieldTMVar1",
        "wa": "adjointFarFieldTMVar2",
    },
}
USUAL_SCHEMES = {
    "gradSchemes": "Gauss linear",
    "laplacianSchemes": "Gauss linear limited 0.5",
    "snGradSchemes": "limited 0.5",
    "interpolationSchemes": "linear",
}


@dataclass(frozen=True)
class Numerics:
    convection: str
    transpose: str  # where the adjoint transpose convection, which is what diverges, is left out
    velocity_relaxation: float
    pressure_relaxation: float
    is_frozen: bool  # whether the eddy viscosity is


SECOND_ORDER = "bounded Gauss linearUpwind gradUaConv"
AT_BOUNDARIES = "maskType pointCells; zeroATCPatchTypes (wall patch);"
LAMINAR = Numerics(SECOND_ORDER, "", 0.8, 1, False)
TURBULENT = Numerics(SECOND_ORDER, AT_BOUNDARIES, 0.8, 1, False)
DAMPED = Numerics("bounded Gauss upwind", f"{AT_BOUNDARIES} nSmooth 1;", 0.7, 0.7, True)


def write_adjoint(
    case: Path,
    flow: Flow,
    objective: Objective,
    shaped: Sequence[str],
    iterations: int,
    damped: bool,
) -> None:
    """The flow itself is read, and not solved again."""
    numerics = DAMPED if damped else TURBULENT if flow.model else LAMINAR
    shutil.copytree(flow.case / MESH, case / MESH)
    for folder in ("system", "0"):
        (case / folder).mkdir()
    for name, field in flow.fields.items():
        write_field(case / "0" / name, field)
    is_adjoined = flow.is_own_model and not numerics.is_frozen
    turbulence = TURBULENT_FIELDS.get(flow.model or "", []) if is_adjoined else []
    for name in ("Ua", "pa", *turbulence):
        write_field(case / "0" / name, _adjoint_field(flow, name))
    model = f"adjoint{flow.model}" if turbulence else "adjointLaminar"
    texts = {
        CONTROL: f"application {SOLVER}; libs (adjointOptimisation); startFrom startTime; "
        f"startTime 0; stopAt endTime; endTime {iterations}; deltaT 1; writeControl timeStep; "
        f"writeInterval {iterations}; writeFormat binary; writePrecision 12;",
        "system/fvSchemes": _schemes(flow, numerics),
        "system/fvSolution": _solution(numerics),
        "system/optimisationDict": _optimisation(objective, shaped, numerics, iterations),
        "constant/adjointRASProperties": f"adjointRASModel {model}; adjointTurbulence on;",
        "constant/transportProperties": _own(flow, "constant/transportProperties").render(),
        "constant/turbulenceProperties": _own(flow, "constant/turbulenceProperties").render()
        if flow.is_own_model
        else f"simulationType RAS; RAS {{ RASModel {flow.model}; }}",
    }
    for name, text in texts.items():
        write_dictionary(case / name, text)


def _own(flow: Flow, name: str) -> Dictionary:
    entries = as_openfoam_reads(flow.case / name)
    entries.pop("FoamFile", None)
    return entries


def _adjoint_field(flow: Flow, name: str) -> Field:
    kind, zero = ("vector", np.zeros((1, 3))) if name == "Ua" else ("scalar", np.zeros((1, 1)))

    def condition(patch: Patch) -> Condition:
        if flow.roles[patch] == Role.CONSTRAINED:
            return {"type": patch.kind}
        own = CONDITIONS[flow.roles[patch]][name]
        nut = flow.fields["nut"].conditions[patch.name]["type"] if flow.model else None
        if own == "adjointWallVelocity" and nut != "nutUSpaldingWallFunction":
            own += "LowRe"
        if own == "adjointOutletVelocity" and flow.on("phi", [patch]).min() <= 0:
            own += "Flux"  # which stands backflow, and is less stable without
        return {"type": own, "solverName": "output", "value": Values(kind, zero)}

    conditions = {patch.name: condition(patch) for patch in flow.mesh.patches}
    preamble = {"dimensions": f"[{DIMENSIONS[name]} 0 0 0 0]"}
    return Field(f"vol{kind.title()}Field", preamble, zero, conditions)


def _schemes(flow: Flow, numerics: Numerics) -> str:
    """The case's own, and after them those of the terms that only the adjoint has."""
    own = _own(flow, "system/fvSchemes")
    defaults = "\n".join(
        f"{name} {{ default {scheme}; }}"
        for name, scheme in USUAL_SCHEMES.items()
        if (own.section(name) or Dictionary()).text("default", "none") == "none"
    )
    return f"""wallDist {{ method meshWave; }}
{own.render()}
{defaults}
divSchemes
{{
    default Gauss linear;
    div(-phi,Ua) {numerics.convection};
    div(-phi,nuaTilda) bounded Gauss upwind;
    div(-phi,ka) bounded Gauss upwind;
    div(-phi,wa) bounded Gauss upwind;
    div(-yPhi,da) Gauss upwind;
}}
laplacianSchemes {{ laplacian(ma) Gauss linear uncorrected; }}"""


def _solution(numerics: Numerics) -> str:
    return f"""solvers
{{
    pa {{ solver GAMG; smoother DICGaussSeidel; tolerance 1e-14; relTol 0.1; }}
    ma {{ solver PCG; preconditioner DIC; tolerance 1e-14; relTol 1e-4; }}
    "Ua|nuaTilda|ka|wa|da|yWall"
    {{
        solver PBiCGStab; preconditioner DILU; tolerance 1e-14; relTol 0.1;
    }}
}}
SIMPLE {{}}
relaxationFactors
{{
    fields {{ pa {numerics.pressure_relaxation}; }}
    equations {{ Ua {numerics.velocity_relaxation}; "nuaTilda|ka|wa|da|yWall" 0.7; }}
}}"""


def _optimisation(
    objective: Objective, shaped: Sequence[str], numerics: Numerics, iterations: int
) -> str:
    terms = " ".join(
        f"term{at} {{ weight {weight:.17g}; {entries} }}"
        for at, (weight, entries) in enumerate(objective.terms)
    )
    controls = f"consistent yes; nIters {iterations}; pRefCell 0; pRefValue 0;"
    return f"""optimisationManager singleRun;
primalSolvers
{{
    flow {{ active false; type incompressible; solver simple; solutionControls {{ {controls} }} }}
}}
adjointManagers
{{
    manager
    {{
        primalSolver flow;
        adjointSolvers
        {{
            output
            {{
                type incompressible;
                solver adjointSimple;
                objectives {{ type incompressible; objectiveNames {{ {terms} }} }}
                ATCModel {{ ATCModel standard; {numerics.transpose} }}
                solutionControls
                {{
                    {controls} paRefCell 0; paRefValue 0; printMaxMags true;
                    residualControl {{ "pa|Ua" {CONVERGED}; }}
                }}
            }}
        }}
    }}
}}
optimisation
{{
    designVariables
    {{
        sensitivityType surfacePoints;
        patches ({" ".join(shaped)});
        includeSurfaceArea true;
        writeAllSurfaceFiles true;
        adjointMeshMovementSolver {{ iters 20; tolerance 1e-6; }}
        adjointEikonalSolver {{ iters 200; tolerance 1e-4; }}
    }}
}}"""
