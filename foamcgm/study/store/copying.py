"""Copies files into a case, and names its logs."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from foamcgm.foam.scripts import program_of


def copy_files(files: Mapping[str, Path], folder: Path) -> None:
    """True copies: OpenFOAM's utilities write through links of either kind."""
    for parent in {(folder / file).parent for file in files}:
        parent.mkdir(parents=True, exist_ok=True)
    for file, source in files.items():
        shutil.copyfile(source, folder / file)
        if source.stat().st_mode & 0o100:
            (folder / file).chmod(0o755)


def log_for(step: str, case: Path) -> Path:
    """log.PROGRAM, as runApplication names it, with a number if that is taken."""
    name, repeat = f"log.{program_of(step)}", 1
    log = case / name
    while log.exists():
        repeat += 1
        log = case / f"{name}.{repeat}"
    return log
