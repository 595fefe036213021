"""`clean`: frees disk space."""

import os
import time
from pathlib import Path

from foamcgm.errors import FoamcgmError, suggest
from foamcgm.foam.inputs.trees import size_of
from foamcgm.study import store
from foamcgm.study.ledger import records
from foamcgm.study.ledger.earlier import EARLIER
from foamcgm.study.ledger.jobs import in_the_queue
from foamcgm.study.ledger.own_mesh import has_own_points_kept
from foamcgm.study.ledger.status import is_running
from foamcgm.study.manifests import read_manifest
from foamcgm.study.manifests.runs import RunMarker, RunRecord
from foamcgm.study.options import CleanOptions
from foamcgm.study.results.status import Cleaned
from foamcgm.study.workspace import Workspace


def clean(workspace: Workspace, options: CleanOptions) -> Cleaned:
    folder, sets, everything = workspace.folder, options.sets, options.everything
    known = store.folders_in(folder / "designs")
    for name in sets:
        if name not in known:
            raise FoamcgmError(f"no set '{name}'. {suggest(name, known, 'The study has')}")
    doomed: list[Path] = []
    for name in sets or known:
        found = records.read_records(workspace, name)
        if everything and in_the_queue(workspace, name):
            raise FoamcgmError(f"'{name}' has jobs in the queue. Cancel them first.")
        for id_ in filter(str.isdecimal, store.folders_in(folder / "runs" / name)):
            record = found.get(int(id_))
            if is_running(workspace, name, id_):
                if everything:
                    raise FoamcgmError(f"{name}/{id_} is running. Stop it first.")
            elif record and (record.done or options.failed):
                case = folder / "runs" / name / id_
                is_whole = records.is_whole(folder / "snapshots" / name / id_, record)
                doomed += [case] if is_whole and _is_collected(case, [record]) else []
        earlier = folder / EARLIER
        if options.earlier:
            doomed += [earlier / "runs" / name, earlier / "snapshots" / name]
            continue
        for case in (earlier / "runs" / name).glob("*.*"):
            versions = (earlier / "snapshots" / name).glob(f"{case.stem}.*/{records.RECORD}")
            collected = [read_manifest(path, RunRecord) for path in versions]
            doomed += [case] if collected and _is_collected(case, collected) else []
    if everything:
        if not sets and has_own_points_kept(workspace):
            raise FoamcgmError("the case's mesh is morphed. Run `foamcgm morph --restore` first.")
        kinds = (*records.RESULTS, "designs")
        doomed = [folder / kind / name for name in sets for kind in kinds] if sets else [folder]
    else:
        doomed += _leftovers(workspace) + ([] if sets else [folder / "cache"])
    # What a link leads to is not the study's.
    inside = [
        path
        for path in doomed
        if os.path.lexists(path)
        and (path == folder or path.parent.resolve().is_relative_to(folder.resolve()))
    ]
    freed = sum(map(size_of, inside))
    for path in inside:
        store.remove(path)
    return Cleaned(len(inside), freed)


def _is_collected(case: Path, known: list[RunRecord]) -> bool:
    """A case that was prepared anew, and perhaps solved by hand since, is not."""
    if not (case / records.MARKER).is_file():
        return True
    marker = read_manifest(case / records.MARKER, RunMarker)
    return any(marker.solve_inputs == record.solve_inputs for record in known)


def _leftovers(workspace: Workspace) -> list[Path]:
    """What killed commands were writing. Nothing is, while any command may still be at work."""
    folder = workspace.folder
    locks = [*folder.glob("locks/**/*.lock"), *folder.glob(".*.partial/locks/*.lock")]
    if any(map(store.is_locked, locks)):
        return []
    found = [path for depth in range(4) for path in folder.glob("*/" * depth + ".*.partial*")]
    outermost = (path for path in found if not set(path.parents) & set(found))
    # A small file is written under no lock, and in a moment.
    return [path for path in outermost if path.is_dir() or path.stat().st_mtime < time.time() - 60]
