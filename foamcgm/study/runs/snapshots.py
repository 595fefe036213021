"""Collects a solved case into arrays, and reads them back."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from foamcgm.errors import FoamcgmError, NotFinite, RunFailure, Unsettled, shown, suggest
from foamcgm.foam import verdict
from foamcgm.foam.averaging import is_late, mean_of
from foamcgm.foam.control import Control
from foamcgm.foam.fields import Field, read_field, write_field
from foamcgm.foam.layout import MESH, existing
from foamcgm.foam.logs import summarise
from foamcgm.foam.mesh import Mesh, read_mesh
from foamcgm.foam.results import Results
from foamcgm.foam.snapshot import flatten, layout_of
from foamcgm.numerics.arrays import Array
from foamcgm.study.case.measures import Measures
from foamcgm.study.case.other_mesh import OtherMesh
from foamcgm.study.case.reference import Reference
from foamcgm.study.ledger import records
from foamcgm.study.manifests.runs import Solution
from foamcgm.study.results.unsteady import DISPLACEMENT
from foamcgm.study.runs.estimates import Estimate
from foamcgm.study.runs.output_tables import Tables
from foamcgm.study.runs.outputs import Course, check_outputs, read_outputs, with_derived
from foamcgm.study.runs.post_processing import Stored, save_flux, tables_of
from foamcgm.study.runs.window_outputs import read_histories
from foamcgm.study.store.array_files import load_arrays, map_array, save_arrays

HISTORIES = "histories.safetensors"  # of the outputs, over the window
LEAST_DOUBT = 1e-4  # of an output's size; below it, no run is worth continuing
START = "start"  # in the baseline's snapshot: the fields that warm runs start from


def collect(
    reference: Reference, case: Path, points: Array, values: Mapping[str, float], into: Path
) -> Solution:
    """Judge the case and write its arrays. `values` are those of its parameters."""
    log = verdict.solver_log(case, reference.current.solver)
    where = shown(log) if log else None
    try:
        return _collect(reference, case, points, values, into, log)
    except RunFailure as failure:
        # The case's endTime was chosen for its own mesh, and a finer one takes longer.
        is_slower = failure.kind == "unconverged" and isinstance(reference, OtherMesh)
        if is_slower or isinstance(failure, Unsettled):
            raise Unsettled(failure.reason, where) from None
        raise RunFailure(failure.kind, failure.reason, failure.log or where) from None
    except FoamcgmError as error:
        kind = "diverged" if isinstance(error, NotFinite) else "incomplete"
        raise RunFailure(kind, str(error), where) from None


def _collect(
    reference: Reference,
    case: Path,
    points: Array,
    values: Mapping[str, float],
    into: Path,
    log: Path | None,
) -> Solution:
    workspace, mesh = reference.workspace, reference.mesh
    settings, results = workspace.settings, Results(case, mesh)
    written = float(results.times[-1]) if results.times else -np.inf
    own = Control.of(case)  # steps may have changed it
    start, step = float(reference.current.start), own.number("deltaT") or 1
    steady = verdict.Steady(settings.most_residual, start + verdict.FEWEST_ITERATIONS * step)
    in_window = settings.window is not None and written > start  # its last step need not be written
    residual = None
    if log:
        reached = np.inf if in_window else written
        residual = verdict.check_solver(
            log, reached, steady if own.steady else None, lambda name: _sizes(results, name)
        )
    if written <= start:
        raise RunFailure("incomplete", "the solver wrote no time after the first.")
    _check_topology(reference, case)
    later = [time for time in results.times if float(time) > start]
    times = settings.window.select(later) if settings.window else later[-1:]
    names = settings.fields or solved_fields(results, reference)
    span = (float(times[0]), float(times[-1])) if len(times) > 1 else None
    converged = bool(log and summarise(log).converged)
    finds_start = settings.window is not None and settings.window.start is None
    course = Course(written, own.steady, converged, span, finds_start)
    tables = Tables(case)
    later_on = {name: one for name, one in settings.built_in.items() if not tables.has(one)}
    found = read_outputs(
        tables, {n: o for n, o in settings.outputs.items() if n not in later_on}, course
    )
    averaged = []
    if any(one.is_mean for one in found.values()) and is_late(own, start, written):
        averaged = [name for name in names if mean_of(name) in results.names(times[-1])]
    moving = _save_fields(results, times, names, averaged, points, into)
    if not settings.window:
        save_flux(results, times[-1], into)
    if later_on:
        with tables_of(reference, Stored(case, into, written, names), later_on) as tables:
            found |= read_outputs(tables, later_on, course)
    found = with_derived(
        found, settings.outputs, {**values, **Measures(reference).at(points, values)}
    )
    check_outputs(found, settings.outputs, course, partial(records.usual_size, reference.freshness))
    if span:
        save_arrays(read_histories(case, settings.outputs, span), into / HISTORIES)
    return Solution(
        times=list(map(float, times)),
        fields=list(names),
        averaged=averaged,
        moving=moving,
        **summary_of(found),
        residual=residual,
        converged_at=written if converged and not settings.window else None,
    )


def summary_of(found: Mapping[str, Estimate]) -> dict[str, Any]:
    """As a Solution has the outputs."""
    return {
        "outputs": {name: one.value for name, one in found.items()},
        "drifts": {name: one.drift for name, one in found.items() if one.drift is not None},
        "uncertainties": {
            n: one.uncertainty for n, one in found.items() if one.uncertainty is not None
        },
        "drifting": [
            name
            for name, one in found.items()
            if one.doubt > LEAST_DOUBT or (one.drifts and not one.size)
        ],
        "cancelled": [name for name, one in found.items() if one.is_cancelled],
    }


def _sizes(results: Results, name: str) -> Array | None:
    """The largest value of each component of a field at the last time."""
    if not results.times or not results.kind(results.times[-1], name).startswith("vol"):
        return None
    return np.abs(results.field(results.times[-1], name).internal).max(axis=0)


def _save_fields(
    results: Results,
    times: Sequence[str],
    names: Sequence[str],
    averaged: Sequence[str],
    points: Array,
    into: Path,
) -> bool:
    """One time after another, so that a long run needs no more memory. True if the mesh moves."""
    moving = results.moved_points(times[-1]) is not None
    for time in times:
        moved = results.moved_points(time)
        moved = points if moved is None else moved
        if moving:
            _append(into / f"{DISPLACEMENT}.npy", moved - points, len(times))
        written = results.names(time)
        for name in names:
            if name not in written:
                known = suggest(name, written, f"Time {time} has")
                raise RunFailure("incomplete", f"the solver wrote no field '{name}'. {known}")
            field = results.field(time, name)
            source = results.field(time, mean_of(name)) if name in averaged else field
            values = flatten(source, results.mesh, moved)
            verdict.check_field(name, field, values)
            _append(into / f"{name}.npy", values, len(times))
            if time == times[-1]:
                write_field(into / f"{name}.layout", layout_of(field))
    return moving


def _append(path: Path, values: Array, count: int) -> None:
    """One of `count` slices of a .npy file. A memory map would die of a full disk unannounced."""
    with path.open("ab") as stream:
        if not stream.tell():
            header = {"descr": "<f8", "fortran_order": False, "shape": (count, *values.shape)}
            np.lib.format.write_array_header_1_0(stream, header)
        stream.write(np.ascontiguousarray(values, dtype="<f8").data)


def solved_fields(results: Results, reference: Reference) -> list[str]:
    """The fields on cells that the solver both reads and writes."""
    start, last = reference.current.start, results.times[-1]
    initial = {file.removesuffix(".gz").removesuffix(".orig") for file in reference.current.layout}
    return [
        name
        for name in results.names(last)
        if f"{start}/{name}" in initial and results.kind(last, name).startswith("vol")
    ]


def save_start(reference: Reference, case: Path, into: Path) -> None:
    """Keep the last fields whole, with the fluxes, which a warm start is much quicker with.

    A field that the solver only reads is an input, and each design has its own.
    """
    results = Results(case, reference.mesh)
    time, start = results.times[-1], reference.current.start
    fields = {name: results.field(time, name) for name in solved_fields(results, reference)}
    inputs = {name for name, field in fields.items() if is_as_given(field, results, start, name)}
    kept = {name: field for name, field in fields.items() if name not in inputs}
    if not any(fields[name].value_kind == "vector" for name in inputs):
        fluxes = (n for n in results.names(time) if results.kind(time, n) == "surfaceScalarField")
        kept |= {name: results.field(time, name) for name in fluxes}
    (into / START).mkdir()
    for name, field in kept.items():
        write_field(into / START / name, field)


def is_as_given(field: Field, results: Results, start: str, name: str) -> bool:
    try:
        given = results.field(start, name).internal
    except FoamcgmError:  # it has an expression, which the solver has evaluated by now
        return len(field.internal) > 1 and bool(np.all(field.internal == field.internal[0]))
    return np.allclose(field.internal, given, rtol=1e-5, atol=0)


def read_values(snapshot: Path, name: str) -> Array:
    """(times, values, components), mapped from the file and not read."""
    return map_array(snapshot / f"{name}.npy")


def stored_histories(snapshot: Path) -> dict[str, Array]:
    """For each output that has one: (rows, 2), the time and the value."""
    return load_arrays(snapshot / HISTORIES)


def read_layout(folder: Path, name: str, mesh: Mesh) -> Field:
    return read_field(folder / f"{name}.layout", mesh)


def location_of(folder: Path, name: str, mesh: Mesh) -> str:
    return "point" if name == DISPLACEMENT else read_layout(folder, name, mesh).location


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
