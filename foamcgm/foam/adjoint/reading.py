"""Judges a solved adjoint case, and reads its derivatives."""

import re
from pathlib import Path

import numpy as np
from scipy import sparse

from foamcgm.foam.adjoint.flow import Flow, NoAdjoint
from foamcgm.foam.adjoint.objectives import Objective
from foamcgm.foam.boundary import MIRRORS
from foamcgm.foam.logs import summarise
from foamcgm.foam.reading import read_text
from foamcgm.foam.results import Results
from foamcgm.geometry.cells import cell_geometry, dot
from foamcgm.numerics.arrays import Array

LARGEST = re.compile(r"^Max mag \(Ua\) = (\S+)", re.M)
MOST_CHANGE = 0.1  # of the largest adjoint velocity, over the last quarter of the iterations


def read_adjoint(case: Path, flow: Flow, objective: Objective, log: Path) -> tuple[Array, Array]:
    """The output's terms as the adjoint solver has them, and its derivatives (mesh points, 3)."""
    _check(log)
    results = Results(case, flow.mesh)
    time = results.times[-1]
    names = [name for name in results.names(time) if name.startswith("pointSensVec")]
    tables = [
        next(case.glob(f"optimisation/objective/*/term{at}output"), None)
        for at in range(len(objective.terms))
    ]
    if not (names and all(tables)):
        raise NoAdjoint("this OpenFOAM's adjoint solver wrote no derivatives by points")
    terms = [objective.offset]
    for (weight, _), table in zip(objective.terms, filter(None, tables), strict=True):
        terms.append(weight * float(read_text(table).splitlines()[-1].split()[1]))
    on_wall = results.field(time, names[0]).internal
    return np.array(terms), on_wall + _through_the_volume(flow, results.field(time, "ma").internal)


def _check(log: Path) -> None:
    """Residuals are scaled by the solution, so they stay small while it grows without bound."""
    summary = summarise(log)
    if summary.error and not summary.overflowed:
        raise NoAdjoint(f"the adjoint solver stopped: {summary.error.rstrip('.')}")
    text = read_text(log)
    sizes = np.array(LARGEST.findall(text), dtype=float)
    late = sizes[3 * len(sizes) // 4 :]
    has_converged = "solution converged in" in text
    if not (summary.finished and (has_converged or np.ptp(late) <= MOST_CHANGE * late[-1])):
        raise NoAdjoint("the adjoint did not converge")


def _through_the_volume(flow: Flow, movement: Array) -> Array:
    """What any morph adds to the derivatives, beside one that solves Laplace's equation.

    OpenFOAM's are for the latter, which tears the mesh at a sharp edge: on an airfoil they miss
    40% of the lift's. The adjoint of that equation, `movement`, weighs the morph's residual in it.
    """
    mesh, cells, inner = flow.mesh, flow.mesh.cells, len(flow.mesh.cells.neighbour)
    geometry = cell_geometry(cells, np.ascontiguousarray(flow.points.T))
    beyond = np.hstack([geometry.centres[:, cells.neighbour], geometry.face_centres[:, inner:]])
    across, areas = beyond - geometry.centres[:, cells.owner], geometry.face_areas
    sizes = np.sqrt(dot(areas, areas)) + 1e-300
    depths = np.maximum(dot(areas, across) / sizes, 0.05 * np.sqrt(dot(across, across)))
    jumps = -movement[cells.owner]
    jumps[:inner] += movement[cells.neighbour]
    for patch in mesh.patches:
        if patch.kind in (*MIRRORS, "wedge"):
            normals = (areas[:, patch.faces] / sizes[patch.faces]).T
            jumps[patch.faces] = normals * np.sum(normals * jumps[patch.faces], 1, keepdims=True)
        elif patch.kind == "empty" or patch.kind.startswith("cyclic"):
            jumps[patch.faces] = 0
    fluxes = (sizes / depths)[:, None] * jumps
    # A cell's centre moves as the mean of its faces, and a face's as the mean of its points.
    on_cells = np.column_stack([cells.total(-flux, flux[:inner]) for flux in fluxes.T])
    on_cells /= cells.total(np.ones(len(fluxes)), np.ones(inner))[:, None]
    on_faces = on_cells[cells.owner] + np.vstack([on_cells[cells.neighbour], fluxes[inner:]])
    faces = cells.faces
    shares = np.repeat(1 / faces.sizes, faces.sizes), faces.vertices, faces.offsets
    return sparse.csr_array(shares, shape=(len(faces), len(flow.points))).T @ on_faces
