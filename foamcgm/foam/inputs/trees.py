"""Lists, measures and copies trees of files."""

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path


def copy_files(files: Mapping[str, Path], folder: Path) -> None:
    """True copies: OpenFOAM's utilities write through links of either kind."""
    for parent in {(folder / file).parent for file in files}:
        parent.mkdir(parents=True, exist_ok=True)
    for file, source in files.items():
        shutil.copyfile(source, folder / file)
        if source.stat().st_mode & 0o100:
            (folder / file).chmod(0o755)


def files_under(case: Path, name: str) -> Iterator[str]:
    """Relative paths of the file, or of the files in the folder, less editors' leavings."""
    if (case / name).is_file():
        yield name
    for folder, folders, files in os.walk(case / name, followlinks=True):
        folders[:] = sorted(inner for inner in folders if not inner.startswith("."))
        for file in sorted(files):
            path = Path(folder, file)
            if not file.startswith((".", "#")) and not file.endswith("~") and path.exists():
                yield path.relative_to(case).as_posix()


def size_of(path: Path) -> int:
    walk = () if path.is_symlink() else os.walk(path)
    return sum(Path(folder, file).lstat().st_size for folder, _, files in walk for file in files)
