"""`import`: takes cases that the user has already solved as a set of finished runs."""

from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError, RunFailure, blaming, shown
from foamcgm.foam.layout import MESH, has_mesh
from foamcgm.foam.mesh import read_mesh, same_points
from foamcgm.geometry.space import spanning
from foamcgm.numerics.arrays import Array
from foamcgm.study import store
from foamcgm.study.case import parameters
from foamcgm.study.case.reference import Reference, ensure_reference
from foamcgm.study.case.shapes import Shapes
from foamcgm.study.designs.sets import Designs, save_set, write_outputs
from foamcgm.study.ledger import records
from foamcgm.study.manifests.runs import RunMarker, Solution
from foamcgm.study.manifests.sets import IMPORTED, Request
from foamcgm.study.options import ImportOptions
from foamcgm.study.results.runs import Runs
from foamcgm.study.runs import snapshots
from foamcgm.study.workspace import Workspace


def import_runs(workspace: Workspace, options: ImportOptions) -> Runs:
    cases, name = [Path(case).resolve() for case in options.cases], options.name
    if not cases:
        raise FoamcgmError("name at least one solved case to import.")
    reference, settings = ensure_reference(workspace), workspace.settings
    shapes = Shapes(reference) if settings.shape else None
    values, moves = [], []
    for case in cases:
        points = _points_of(reference, case)
        with blaming(shown(case)):
            values.append(parameters.values_in(case, settings.parameters))
        moves.append(_shape_of(reference, shapes, case, points))
    columns = {key: np.array([row[key] for row in values]) for key in settings.parameters}
    designs = Designs(len(cases), columns)
    if np.any(moves):
        designs = Designs(len(cases), columns, *spanning(np.array(moves)))
    given = store.digest(repr(values).encode() + np.array(moves).tobytes())
    request = Request(origin=IMPORTED, given=given, cases=[case.name for case in cases])
    patches = shapes.names if shapes else []
    design_set = save_set(workspace, name, request, lambda: designs, patches, options.overwrite)
    marker = RunMarker(set=design_set.identity, solve_inputs=reference.freshness.solve_inputs)
    runs = []
    for number, case in enumerate(cases):
        with store.new_folder(records.snapshot_folder(workspace, name, number)) as partial:
            outcome: Solution | RunFailure
            try:
                outcome = snapshots.collect(reference, case, _points_of(reference, case), partial)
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
    if shapes is None or not same_points(
        *(p[shapes.restraints.fixed] for p in (points, unmorphed))
    ):
        raise FoamcgmError(
            f"{shown(case)} differs in shape on patches that `shape` in the settings does not name."
        )
    return (points - unmorphed)[shapes.mesh_points]
