"""Collects a solved case into arrays, and reads them back."""

from pathlib import Path
from typing import Any

import numpy as np

from foamcgm.errors import FoamcgmError, RunFailure, shown, suggest
from foamcgm.foam.fields import Field, read_field, write_field
from foamcgm.foam.files import existing
from foamcgm.foam.mesh import Mesh, read_mesh
from foamcgm.foam.results import Results
from foamcgm.foam.snapshot import flatten, layout_of
from foamcgm.numerics.arrays import Array
from foamcgm.study import verdict
from foamcgm.study.freshness import MESH
from foamcgm.study.outputs import read_outputs
from foamcgm.study.reference import Reference

DISPLACEMENT = "meshDisplacement"  # of a moving mesh, from the design's own points
START = "start"  # in the baseline's snapshot: the fields that warm runs start from


def collect(reference: Reference, case: Path, points: Array, into: Path) -> dict[str, Any]:
    """Judge the case and write its arrays. Returns what the run's record says of the solution."""
    log = verdict.solver_log(case, reference.workspace.control.application)
    where = shown(log) if log else None
    try:
        return _collect(reference, case, points, into, log)
    except RunFailure as failure:
        raise RunFailure(failure.kind, failure.reason, failure.log or where) from None
    except FoamcgmError as error:
        kind = "diverged" if "not finite" in str(error) else "incomplete"
        raise RunFailure(kind, str(error), where) from None


def _collect(
    reference: Reference, case: Path, points: Array, into: Path, log: Path | None
) -> dict[str, Any]:
    workspace, mesh = reference.workspace, reference.mesh
    settings, results = workspace.settings, Results(case, mesh)
    written = float(results.times[-1]) if results.times else -np.inf
    start, step = float(reference.freshness.start_name), workspace.control.number("deltaT") or 1
    steady = verdict.Steady(settings.most_residual, start + verdict.FEWEST_ITERATIONS * step)
    residual = log and verdict.check_solver(
        log, written, steady if workspace.control.steady else None
    )
    if written <= start:
        raise RunFailure("incomplete", "the solver wrote no time after the first.")
    _check_topology(reference, case)
    time = results.times[-1]
    moved = results.moved_points(time)
    if moved is not None:
        np.save(into / f"{DISPLACEMENT}.npy", (moved - points)[None])
    names = settings.fields or solved_fields(results, reference)
    for name in names:
        if name not in results.names(time):
            known = suggest(name, results.names(time), f"Time {time} has")
            raise RunFailure("incomplete", f"the solver wrote no field '{name}'. {known}")
        field = results.field(time, name)
        values = flatten(field, mesh, points if moved is None else moved)
        verdict.check_field(name, field, values)
        np.save(into / f"{name}.npy", values[None])
        write_field(into / f"{name}.layout", layout_of(field))
    outputs, drifts = read_outputs(case, settings.outputs)
    verdict.check_outputs(outputs, drifts, settings.outputs)
    solution = {"times": [written], "fields": list(names), "moving": moved is not None}
    return solution | {"outputs": outputs, "drifts": drifts, "residual": residual}


def solved_fields(results: Results, reference: Reference) -> list[str]:
    """The fields on cells that the solver both reads and writes."""
    start, last = reference.freshness.start_name, results.times[-1]
    files = reference.freshness.case_files
    initial = {file.removesuffix(".gz").removesuffix(".orig") for file in files}
    return [
        name
        for name in results.names(last)
        if f"{start}/{name}" in initial and results.kind(last, name).startswith("vol")
    ]


def save_start(reference: Reference, case: Path, into: Path) -> None:
    """Keep the last fields whole, with the fluxes, which a warm start is much quicker with."""
    results = Results(case, reference.mesh)
    time, solved = results.times[-1], solved_fields(results, reference)
    (into / START).mkdir()
    for name in results.names(time):
        if name in solved or results.kind(time, name) == "surfaceScalarField":
            write_field(into / START / name, results.field(time, name))


def read_values(snapshot: Path, name: str) -> Array:
    """(times, values, components), mapped from the file and not read."""
    return np.load(snapshot / f"{name}.npy", mmap_mode="r").view(np.ndarray)


def read_layout(folder: Path, name: str, mesh: Mesh) -> Field:
    return read_field(folder / f"{name}.layout", mesh)


def _check_topology(reference: Reference, case: Path) -> None:
    """A step such as renumberMesh would silently shuffle the cells."""
    own, theirs = existing(case / MESH / "owner"), existing(reference.folder / MESH / "owner")
    if own and theirs and own.read_bytes() == theirs.read_bytes():
        return
    if read_mesh(case / MESH).topology != reference.mesh.topology:
        raise RunFailure(
            "incomplete",
            f"{shown(case / MESH)} is not numbered as the study's mesh is. Steps that change the "
            "mesh, such as renumberMesh, belong to the meshing steps.",
        )
