"""What lies where in a case folder."""

import re
from pathlib import Path

from foamcgm.foam.dictionary import NUMBER

MESH = "constant/polyMesh"
INITIAL_NAMES = ("0.orig", "0.org", "0")
OWN_FOLDERS = ("system", "constant", *INITIAL_NAMES)
STUDY = "foamcgmStudy"
CONTROL = "system/controlDict"
# Every program on a mesh reads these, and they do not change the mesh that it makes.
COMMON = re.compile(r"system/(controlDict|fvSchemes|fvSolution|decomposeParDict.*)")
# What is left of a mesh without these is its zones, sets and patch types.
MESH_CORE = re.compile(rf"{MESH}/(points|faces|owner|neighbour)(\.gz)?")
OUTPUTS = re.compile(
    rf"{STUDY}|processors?\d.*|postProcessing|log(\..*)?|.*\.log|VTK|dynamicCode|\..*"
)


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


def is_output(top: str) -> bool:
    """Whether an entry of the case's own folder is something that running it leaves."""
    return is_time(top) or OUTPUTS.fullmatch(top) is not None


def in_mesh(name: str) -> bool:
    return "polyMesh" in name.split("/")[:-1]


def in_time_folder(name: str) -> bool:
    return "/" in name and is_time(name.split("/")[0])
