"""The order in which sets and models were made, which says what "the latest" is."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from foamcgm.study import store
from foamcgm.study.manifests import read_manifest, write_manifest
from foamcgm.study.manifests.case import LatestManifest

Kind = Literal["designs", "models"]
KINDS: tuple[Kind, ...] = ("designs", "models")
LATEST_FILE = "latest.json"


def in_order(study: Path, kind: Kind) -> list[str]:
    """The names of the sets or of the models, the latest last."""
    recorded = _read(study)
    order = _completed(study, recorded)
    if order != recorded:
        # A study that is read-only can still be used.
        with suppress(OSError), store.lock(study, "latest"):
            _write(study, _completed(study, _read(study)))
    return [name for name in order.get(kind, []) if (study / kind / name).is_dir()]


def record(study: Path, kind: Kind, name: str, first: bool = False) -> None:
    """Call it just before the folder appears: a name without a folder does no harm.

    With `first` it is never taken for the latest.
    """
    with store.lock(study, "latest"):
        order = _completed(study, _read(study))
        others = [other for other in order.get(kind, []) if other != name]
        order[kind] = [name, *others] if first else [*others, name]
        _write(study, order)


def _completed(study: Path, recorded: dict[str, list[str]]) -> dict[str, list[str]]:
    """With the folders of format 1, or copied in by hand. Only file times can order them."""

    def written(folder: Path) -> int:
        return max((path.stat().st_mtime_ns for path in folder.glob("*.json")), default=0)

    order = dict(recorded)
    for kind in KINDS:
        known = recorded.get(kind, [])
        unknown = (
            study / kind / name for name in store.names_in(study / kind) if name not in known
        )
        if folders := sorted(filter(Path.is_dir, unknown), key=written):
            order[kind] = known + [folder.name for folder in folders]
    return order


def _read(study: Path) -> dict[str, list[str]]:
    path, advice = study / LATEST_FILE, "Delete that file; file times then give the order."
    return read_manifest(path, LatestManifest, advice).order if path.is_file() else {}


def _write(study: Path, order: dict[str, list[str]]) -> None:
    write_manifest(study / LATEST_FILE, LatestManifest(order=order))
