"""An output as a sum of the adjoint solver's objectives."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from foamcgm.errors import listed
from foamcgm.foam.adjoint.flow import Flow, NoAdjoint, Role
from foamcgm.foam.boundary import face_geometry_of, named_patches
from foamcgm.foam.builtin.request import FORCES, LOSS, Request
from foamcgm.foam.dictionary import Dictionary
from foamcgm.foam.mesh import Patch
from foamcgm.geometry.lattice import AXES

UNSCALED = "Aref 2; lRef 1; rhoInf 1; UInf 1;"
UNIFORM = 1e-3
OTHER_KIND = "OpenFOAM's adjoint has no such objective"


@dataclass(frozen=True)
class Objective:
    """The output is the offset and the weighted terms, to first order in the shape."""

    terms: list[tuple[float, str]]  # each a weight, and the entries of an objective
    offset: float = 0.0


def has_objective(request: Request) -> bool:
    is_pressure = request.kind == "mean" and request.field == "p" and bool(request.patches)
    return request.kind in (*FORCES, LOSS, "flowRate") or is_pressure


def objective_of(request: Request, flow: Flow) -> Objective:
    if not has_objective(request):
        raise NoAdjoint(OTHER_KIND)
    patches, density = _patches(flow, request.patches), request.density or 1.0
    if request.kind in FORCES:
        if request.ambient:
            raise NoAdjoint("OpenFOAM's adjoint takes no pRef")
        _require(flow, patches, Role.WALL, "a wall without slip")
        entries = f"direction {_vector(request.direction)}; {UNSCALED}"
        entries += f" rotationCenter {_vector(request.point)};"
        return Objective([(density, f"{_on(request.kind, patches)} {entries}")])
    if request.kind == "flowRate":
        _require(flow, patches, Role.OUTLET, "an outlet")
        return Objective([(1.0, _on("flowRate", patches))])
    _require(flow, patches, Role.INLET, "an inlet")
    inflow = -float(flow.on("phi", patches).sum())
    if request.kind == LOSS:
        return _loss(flow, patches, _patches(flow, request.outlets), inflow, density)
    velocity = flow.on("U", patches)
    areas = face_geometry_of(flow.mesh.polygons(*patches), flow.points)[1]
    through = flow.on("phi", patches)[:, 0] / np.linalg.norm(areas, axis=1)
    if np.ptp(through) > UNIFORM * np.abs(through).max():
        raise NoAdjoint("the adjoint has a mean pressure only where the inflow is uniform")
    # There, the flux of total pressure is the mean pressure and a constant.
    dynamic = float(np.mean(np.sum(velocity**2, axis=1))) / 2
    return Objective([(1 / inflow, _on("PtLosses", patches))], -dynamic)


def _loss(
    flow: Flow, inlets: list[Patch], outlets: list[Patch], inflow: float, density: float
) -> Objective:
    """PtLosses is the flux of total pressure into the fluid. The outlets' share may change."""
    _require(flow, outlets, Role.OUTLET, "an outlet")
    flux = flow.on("phi", outlets)[:, 0]
    total = flow.on("p", outlets)[:, 0] + np.sum(flow.on("U", outlets) ** 2, axis=1) / 2
    outflow = float(flux.sum())
    level = float(flux @ total) / outflow
    terms = [
        (density / inflow, _on("PtLosses", inlets)),
        (density / outflow, _on("PtLosses", outlets)),
        (density * level / outflow, _on("flowRate", outlets)),
    ]
    return Objective(terms, -density * level)


def force_request(function: Dictionary, column: str, file: str | None) -> tuple[Request, float]:
    """What a column of the user's own forces or forceCoeffs stands for, and its factor."""

    def numbers(key: str, *default: float) -> tuple[float, ...]:
        return tuple(map(float, np.ravel(function[key].decode()))) if key in function else default

    kind, axis = function.text("type"), column.removeprefix("total_")
    patches = tuple(name.strip('"') for name in function.text("patches").strip("() ").split())
    point, (density,) = numbers("CofR", 0, 0, 0), numbers("rhoInf", 1)
    if kind == "forces" and axis in tuple(AXES):
        kind = "moment" if file and file.startswith("moment") else "force"
        direction, factor = tuple(np.eye(3)[AXES.index(axis)]), density
    elif kind == "forceCoeffs" and column in ("Cd", "Cl", "CmPitch"):
        drag, lift = numbers("dragDir", 1, 0, 0), numbers("liftDir", 0, 0, 1)
        direction = {"Cd": drag, "Cl": lift, "CmPitch": tuple(np.cross(lift, drag))}[column]
        kind, length = ("moment", numbers("lRef", 1)[0]) if column == "CmPitch" else ("force", 1.0)
        factor = 2 / (numbers("magUInf", 1)[0] ** 2 * numbers("Aref", 1)[0] * length)
        factor /= float(np.linalg.norm(direction))
    else:
        raise NoAdjoint("it is no built-in output, and no total of forces or forceCoeffs")
    return Request(kind=kind, patches=patches, direction=direction, point=point), factor


def _patches(flow: Flow, names: Iterable[str]) -> list[Patch]:
    return [p for p in named_patches(flow.mesh, list(names)) if p.size and p.kind != "empty"]


def _require(flow: Flow, patches: list[Patch], role: Role, what: str) -> None:
    if others := [patch.name for patch in patches if flow.roles[patch] != role]:
        raise NoAdjoint(f"the adjoint needs {listed(others)} to be {what}")


def _on(kind: str, patches: list[Patch]) -> str:
    return f"type {kind}; patches ({' '.join(patch.name for patch in patches)});"


def _vector(values: Iterable[float]) -> str:
    return f"({' '.join(f'{value:.17g}' for value in values)})"
