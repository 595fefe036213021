"""Results that a later state of the case has displaced. They come back when it is undone."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from foamcgm.foam.layout import time_folders
from foamcgm.study import store
from foamcgm.study.ledger import records
from foamcgm.study.ledger.freshness import Freshness
from foamcgm.study.manifests import read_manifest
from foamcgm.study.manifests.runs import RunMarker, RunRecord
from foamcgm.study.workspace import Workspace

EARLIER = "earlier"  # holds runs/SET/ID.N and snapshots/SET/ID.N


def set_aside(workspace: Workspace, folder: Path) -> None:
    """`folder` is a run's or a snapshot's. The caller holds that run's lock."""
    place = workspace.folder / EARLIER / folder.parent.relative_to(workspace.folder)
    place.mkdir(parents=True, exist_ok=True)
    free = (place / f"{folder.name}.{number}" for number in itertools.count(1))
    folder.rename(next(path for path in free if not path.exists()))


@contextmanager
def new_snapshot(workspace: Workspace, name: str, number: int) -> Iterator[Path]:
    """A folder to fill. A finished run is kept unless the new one has all that it had."""
    folder = records.snapshot_folder(workspace, name, number)
    with store.new_folder(folder) as partial:
        yield partial
        old = records.read_record(workspace, name, number)
        new = read_manifest(partial / records.RECORD, RunRecord)
        if old and old.done and not (new.done and _covers(new, old)):
            set_aside(workspace, folder)


def _covers(new: RunRecord, old: RunRecord) -> bool:
    return (
        new.solve_inputs == old.solve_inputs
        and old.collect_inputs.items() <= new.collect_inputs.items()
    )


def holds_work(case: Path) -> bool:
    """Whether a run's folder has results, other than those of our own unfinished steps."""
    if not case.is_dir() or (case / records.BEGUN).exists():
        return False
    roots = [case, *case.glob("processor*")]
    return any(case.glob("log*")) or any(len(time_folders(root)) > 1 for root in roots)


def bring_back(workspace: Workspace) -> set[str]:
    """Returns the names of the sets that have other runs now."""
    from_earlier = sorted((workspace.folder / EARLIER).glob("*/*/[0-9]*.[0-9]*"))
    names = set()
    freshness = Freshness(workspace)
    for version in from_earlier:
        kind, name, id_ = *version.parts[-3:-1], version.name.partition(".")[0]
        folder = workspace.folder / kind / name / id_
        # A study that is read-only, or a run that another command has, stays as it is.
        with suppress(OSError):
            if _is_current(freshness, version) and not _is_current(freshness, folder):
                with store.lock(workspace.folder, "runs", name, id_).acquire(timeout=0):
                    _swap(workspace, version, folder)
                names.add(name)
    return names


def _swap(workspace: Workspace, version: Path, folder: Path) -> None:
    record = folder / records.RECORD
    if read_manifest(record, RunRecord).done if record.is_file() else holds_work(folder):
        set_aside(workspace, folder)
    store.remove(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    version.rename(folder)


def _is_current(freshness: Freshness, folder: Path) -> bool:
    if (folder / records.RECORD).is_file():
        record = read_manifest(folder / records.RECORD, RunRecord)
        return record.done and not freshness.run_changes(record)
    markers = (folder / name for name in (records.MARKER, records.BEGUN))
    found = (read_manifest(path, RunMarker) for path in markers if path.is_file())
    return any(not freshness.solve_changes(marker.solve_inputs, marker.set) for marker in found)
