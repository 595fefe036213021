"""The study folder: names, locks, and writes that are whole or absent."""

import fcntl
import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

lazy from filelock import BaseFileLock, FileLock

from foamcgm.errors import FoamcgmError
from foamcgm.foam.layout import STUDY

FOLDER = STUDY
FORMAT = 5
NAME = re.compile(r"\w[\w.+-]{0,99}", re.ASCII)


def checked_name(name: str, what: str) -> str:
    """Names become folders and words of commands."""
    if not NAME.fullmatch(name):
        raise FoamcgmError(
            f"'{name}' cannot name a {what}. Use up to 100 letters, digits and _ . + -, "
            "starting with a letter or digit."
        )
    return name


def design_id(number: int) -> str:
    return f"{number:04d}"


def names_in(folder: Path) -> list[str]:
    """Finished entries only: those being written start with a dot."""
    names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208 (fast on 10,000)
    return sorted(name for name in names if not name.startswith("."))


def folders_in(folder: Path) -> list[str]:
    """A file that someone has left among them is none."""
    if not folder.is_dir():
        return []
    with os.scandir(folder) as entries:
        return sorted(e.name for e in entries if e.is_dir() and not e.name.startswith("."))


def write_file(path: Path, data: bytes) -> None:
    with new_file(path) as partial:
        partial.write_bytes(data)


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """A file to write, with the same suffix, which becomes `path` only if the block ends well."""
    partial = path.with_name(f"{_beside(path).name}{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which takes the place of `path` only if the block ends well."""
    partial = _beside(path)
    partial.mkdir(parents=True)
    try:
        yield partial
        old = _beside(path)
        if path.exists():
            path.rename(old)
        partial.rename(path)
        remove(old)
    finally:
        remove(partial)


def remove(path: Path) -> None:
    """Never follows a link. A folder first loses its name, so it is never seen half removed."""
    if path.is_symlink() or path.is_file():
        path.unlink()
    elif path.exists():
        shutil.rmtree(path if path.name.startswith(".") else path.rename(_beside(path)))


def remove_leftovers(path: Path) -> None:
    """What a killed command left while it wrote `path`. The caller holds that path's lock."""
    for partial in path.parent.glob(f".{path.name}.*.partial"):
        remove(partial)


def lock(study: Path, *names: str) -> BaseFileLock:
    """Released by the system however the process ends."""
    path = study.joinpath("locks", *names)
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path.with_name(path.name + ".lock"))


def is_locked(path: Path) -> bool:
    """Whether a command holds the lock in this file. Asking writes nothing."""
    try:
        with path.open("rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:  # no one has ever taken it
        pass
    return False


def digest(data: bytes | str) -> str:
    return hashlib.sha256(data.encode() if isinstance(data, str) else data).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]


def _beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
