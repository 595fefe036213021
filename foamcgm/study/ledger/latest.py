"""The order in which sets and models were made, which says what "the latest" is."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from foamcgm.study import store
from foamcgm.study.manifests import read_manifest, write_manifest
from foamcgm.study.manifests.case import LatestManifest

Kind = Literal["designs", "models"]
LATEST_FILE = "latest.json"


def in_order(study: Path, kind: Kind) -> list[str]:
    """The names of the sets or of the models, the latest last."""
    recorded = _read(study).get(kind, [])
    names = _with_unrecorded(study / kind, recorded)
    if not set(names) <= set(recorded):
        with suppress(OSError):  # a study that is read-only can still be used
            _update(study, kind, [])
    return names


def record(study: Path, kind: Kind, name: str) -> None:
    """Call it just before the folder appears: a name without a folder does no harm."""
    _update(study, kind, [name])


def _update(study: Path, kind: Kind, last: list[str]) -> None:
    with store.lock(study, "latest"):
        order = _read(study)
        recorded = order.get(kind, [])
        # A name without a folder keeps its place: another command may be about to add it.
        names = dict.fromkeys([*recorded, *_with_unrecorded(study / kind, recorded)])
        order[kind] = [name for name in names if name not in last] + last
        write_manifest(study / LATEST_FILE, LatestManifest(order=order))


def _with_unrecorded(folder: Path, recorded: list[str]) -> list[str]:
    """Of format 1, or of a folder copied in by hand, only the file's time says when it came."""

    def written(name: str) -> int:
        return max((path.stat().st_mtime_ns for path in (folder / name).glob("*.json")), default=0)

    present = {name for name in store.names_in(folder) if (folder / name).is_dir()}
    unrecorded = sorted(sorted(present - set(recorded)), key=written)
    return [name for name in recorded if name in present] + unrecorded


def _read(study: Path) -> dict[str, list[str]]:
    path, advice = study / LATEST_FILE, "Delete that file; file times then give the order."
    return read_manifest(path, LatestManifest, advice).order if path.is_file() else {}
