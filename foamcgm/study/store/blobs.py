"""Files kept under the digest of their contents, so that each is kept once and never changes."""

import shutil
from pathlib import Path

from foamcgm.errors import FoamcgmError, shown
from foamcgm.study import store

FILES = "files"


def keep_file(folder: Path, source: Path) -> str:
    """Returns its name among the kept files."""
    name = _name_of(source)
    if not (folder / FILES / name).is_file():
        (folder / FILES).mkdir(parents=True, exist_ok=True)
        with store.new_file(folder / FILES / name) as partial:
            shutil.copy(source, partial)
            if store.file_digest(partial) != name[:16]:
                raise FoamcgmError(f"{shown(source)} is being written. Repeat the command.")
    return name


def keep_text(folder: Path, text: str) -> str:
    data = text.encode("utf-8", "surrogateescape")
    name = store.digest(data)
    if not (folder / FILES / name).is_file():
        (folder / FILES).mkdir(parents=True, exist_ok=True)
        store.write_file(folder / FILES / name, data)
    return name


def _name_of(source: Path) -> str:
    runnable = "x" if source.stat().st_mode & 0o100 else ""
    return store.file_digest(source) + runnable + (".gz" if source.suffix == ".gz" else "")
