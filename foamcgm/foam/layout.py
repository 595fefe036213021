"""What lies where in a case folder."""

from pathlib import Path

from foamcgm.foam.dictionary import NUMBER

MESH = "constant/polyMesh"
INITIAL_NAMES = ("0.orig", "0.org", "0")


def is_time(name: str) -> bool:
    return NUMBER.fullmatch(name) is not None


def time_folders(case: Path) -> list[Path]:
    """Earliest first."""
    folders = (path for path in case.iterdir() if is_time(path.name) and path.is_dir())
    return sorted(folders, key=lambda folder: float(folder.name))


def initial_folder(case: Path) -> Path | None:
    """Where the untouched initial fields are."""
    named = (case / name for name in INITIAL_NAMES if (case / name).is_dir())
    return next(named, None) or next(iter(time_folders(case)), None)


def has_mesh(case: Path) -> bool:
    return any((case / MESH).glob("faces*"))


def existing(path: Path) -> Path | None:
    """The file, plain or gzipped."""
    return next((p for p in (path, path.with_name(path.name + ".gz")) if p.is_file()), None)
