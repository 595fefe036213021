"""`clean`: frees disk space."""

import os
from pathlib import Path

from foamcgm.errors import FoamcgmError, suggest
from foamcgm.study import store
from foamcgm.study.ledger import records
from foamcgm.study.ledger.jobs import in_the_queue
from foamcgm.study.ledger.own_mesh import is_morphed
from foamcgm.study.ledger.status import is_running
from foamcgm.study.options import CleanOptions
from foamcgm.study.results.status import Cleaned
from foamcgm.study.store.trees import size_of
from foamcgm.study.workspace import Workspace


def clean(workspace: Workspace, options: CleanOptions) -> Cleaned:
    folder, sets, everything = workspace.folder, options.sets, options.everything
    known = store.names_in(folder / "designs")
    for name in sets:
        if name not in known:
            raise FoamcgmError(f"no set '{name}'. {suggest(name, known, 'The study has')}")
    doomed: list[Path] = []
    for name in sets or known:
        found = records.read_records(workspace, name)
        if everything and in_the_queue(workspace, name):
            raise FoamcgmError(f"'{name}' has jobs in the queue. Cancel them first.")
        for id_ in filter(str.isdecimal, store.names_in(folder / "runs" / name)):
            record = found.get(int(id_))
            if is_running(workspace, name, id_):
                if everything:
                    raise FoamcgmError(f"{name}/{id_} is running. Stop it first.")
            elif record and (record.done or options.failed):
                doomed.append(folder / "runs" / name / id_)
    if everything:
        if not sets and is_morphed(workspace):
            raise FoamcgmError("the case's mesh is morphed. Run `foamcgm morph --restore` first.")
        kinds = ("snapshots", "runs", "predictions", "jobs", "designs")
        doomed = [folder / kind / name for name in sets for kind in kinds] if sets else [folder]
    elif not sets:
        doomed.append(folder / "cache")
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
