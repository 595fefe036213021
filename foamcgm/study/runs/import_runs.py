"""`import`: takes cases that the user has already solved as a set of finished runs."""

import itertools
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError, RunFailure, blaming, listed, shown
from foamcgm.foam.layout import MESH, has_mesh
from foamcgm.foam.mesh import read_mesh, same_points
from foamcgm.geometry.space import spanning
from foamcgm.numerics.arrays import Array
from foamcgm.study import store
from foamcgm.study.case.reference import Reference, ensure_reference
from foamcgm.study.case.shapes import Shapes
from foamcgm.study.designs.sets import Designs, refuse_baseline, save_set, write_outputs
from foamcgm.study.ledger import records
from foamcgm.study.ledger.earlier import new_snapshot
from foamcgm.study.ledger.records import RESULTS
from foamcgm.study.manifests.runs import Solution
from foamcgm.study.manifests.sets import IMPORTED, Request
from foamcgm.study.options import ImportOptions
from foamcgm.study.results.runs import Runs
from foamcgm.study.runs import snapshots
from foamcgm.study.runs.cases import marker_of
from foamcgm.study.runs.freezing import ensure_frozen
from foamcgm.study.runs.other_case import OtherCases, as_another
from foamcgm.study.workspace import Workspace


def import_runs(workspace: Workspace, options: ImportOptions) -> Runs:
    cases, name = [Path(case).resolve() for case in options.cases], options.name
    if not cases:
        raise FoamcgmError("name at least one solved case to import.")
    refuse_baseline(name)
    for case, kind in itertools.product(cases, RESULTS):
        if case.is_relative_to((workspace.folder / kind / name).resolve()):
            raise FoamcgmError(
                f"{shown(case)} belongs to the set '{name}', which the import would replace. "
                "Choose another --name."
            )
    frozen, reference, settings = (
        ensure_frozen(workspace, elsewhere=True),
        ensure_reference(workspace),
        workspace.settings,
    )
    shapes, others = Shapes(reference) if settings.shape else None, OtherCases(reference, frozen)
    values, moves, departures = [], [], []
    for done, case in enumerate(cases):
        workspace.progress("Comparing", done, len(cases), "")
        moves.append(_shape_of(reference, shapes, case, _points_of(reference, case)))
        with blaming(shown(case)):
            values.append(others.values_in(case))
            departures.append(others.differences(case, values[-1]))
        if departures[-1] and not options.use_stale:
            raise FoamcgmError(
                f"{shown(case)} differs from the study's case in {listed(departures[-1])}. Make "
                "those parameters of the study, or pass --use-stale to import it as a stale run."
            )
    columns: dict[str, Array] = {
        key: np.array([row[key] for row in values]) for key in settings.parameters
    }
    designs = Designs(len(cases), columns)
    if np.any(moves):
        designs = Designs(len(cases), columns, *spanning(np.array(moves)))
    given = store.digest(repr(values).encode() + np.array(moves).tobytes())
    request = Request(origin=IMPORTED, given=given, cases=[case.name for case in cases])
    patches = shapes.names if shapes else []
    design_set = save_set(workspace, name, request, lambda: designs, patches, options.overwrite)
    own = marker_of(reference, design_set, frozen)
    runs = []
    for number, case in enumerate(cases):
        marker = as_another(own, departures[number])
        with new_snapshot(workspace, name, number) as partial:
            outcome: Solution | RunFailure
            try:
                points = _points_of(reference, case)
                outcome = snapshots.collect(reference, case, points, values[number], partial)
            except RunFailure as failure:
                outcome = failure
            record = records.write_record(partial, reference.freshness, marker, outcome)
        runs.append(records.as_run(number, record))
        workspace.progress("Importing", number + 1, len(cases), f"{case.name} {runs[-1].remark}")
    write_outputs(workspace, design_set)
    return Runs(name, runs, len(runs), workspace.folder / "snapshots" / name)


def _points_of(reference: Reference, case: Path) -> Array:
    if not has_mesh(case):
        raise FoamcgmError(f"{shown(case)} is no solved case: it has no {MESH}.")
    mesh = read_mesh(case / MESH)
    if mesh.topology != reference.mesh.topology:
        raise FoamcgmError(
            f"{shown(case)} has another mesh ({mesh.cells.count} cells against "
            f"{reference.mesh.cells.count}, or another numbering). Only its points may differ."
        )
    return mesh.points


def _shape_of(reference: Reference, shapes: Shapes | None, case: Path, points: Array) -> Array:
    """How far the shaped patches' points are from the reference's: (points, 3)."""
    unmorphed = reference.mesh.points
    if same_points(points, unmorphed):
        return np.zeros((len(shapes.mesh_points) if shapes else 0, 3))
    if shapes is None or not same_points(*(p[shapes.boundary.fixed] for p in (points, unmorphed))):
        raise FoamcgmError(
            f"{shown(case)} differs in shape on patches that `shape` in the settings does not name."
        )
    return (points - unmorphed)[shapes.mesh_points]
