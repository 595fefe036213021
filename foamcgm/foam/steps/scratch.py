"""A copy of a case for scripts to work in, with copies of what they reach for around it."""

import os
import re
import shutil
from pathlib import Path

from foamcgm.foam import installation
from foamcgm.foam.inputs.trees import copy_files, files_under
from foamcgm.foam.layout import time_folders

PROCESSOR = "processor0"
STAND_INS = "FOAMCGM_STAND_INS"
SETS_PATH = re.compile(
    rb"(?m)^[ \t]*(?:\.|source|module|(?:export )?PATH=\S*)(?: .*[^\\|&{(\s])?[ \t]*\n"
)
FIRST_AGAIN = f'PATH="${STAND_INS}:$PATH"  # by foamcgm\n'.encode()


class Scratch:
    def __init__(self, folder: Path, original: Path) -> None:
        """The copy lies as deep as the original, so that ../ leads to a place of its own."""
        self.folder, self.original = folder.resolve(), original
        self.top = self.folder / "root"
        self.case = self.top / original.relative_to(original.anchor)
        self.case.mkdir(parents=True)
        self.elsewhere: set[Path] = set()  # files that calls name by their full path
        self._kept = 0
        self.fetched: list[str] = []

    def fetch(self, name: str) -> None:
        """Copy what lies at this path beside the original case, unless it is there already."""
        source = Path(os.path.normpath(self.original / name))
        name = os.path.relpath(source, self.original)
        around = source.is_relative_to(self.original) or self.original.is_relative_to(source)
        if not around and os.path.exists(source):  # noqa: PTH110 (false for a name too long, too)
            files = (
                os.path.normpath(f"{name}/../{f}") for f in files_under(source.parent, source.name)
            )
            new = [file for file in files if not (self.case / file).exists()]
            copy_files({file: self.original / file for file in new}, self.case)
            self.fetched += new

    def argument(self, word: str, folder: Path, foam: bool) -> str:
        """A word of a call, as it must read in any copy of the case."""
        for case in (self.case, self.original):
            word = re.sub(
                rf"{re.escape(str(case))}(?![^/])", os.path.relpath(self.case, folder), word
            )
        if foam or os.path.isfile(folder / word):  # noqa: PTH113
            word = re.sub(rf"^(\./)?{PROCESSOR}/", "", word)
        if "\n" not in word and len(word) < 1000:
            path = Path(os.path.normpath(folder / word))
            if path.is_relative_to(self.top):
                self.fetch(os.path.relpath(path, self.case))
            elif os.path.isfile(path) and not installation.ships(path):  # noqa: PTH113
                self.elsewhere.add(path)
        return word

    def is_inside(self, word: str, folder: str) -> bool:
        """Whether the word, if it is a path, stays in the copy."""
        path = Path(os.path.normpath(self.case / folder / word))
        if path.is_relative_to(self.top):
            return True
        return word == os.devnull or path.parent == Path("/") or not os.path.isdir(path.parent)  # noqa: PTH112

    def keep(self, name: str) -> Path | None:
        """A copy of the file as it is now."""
        self._kept += 1
        try:
            return Path(shutil.copy(self.case / name, self.folder / f"kept.{self._kept}"))
        except FileNotFoundError:
            return None

    def keep_path_in_scripts(self) -> None:
        """A script that sources OpenFOAM anew would put the real programs before the stand-ins."""
        for path in filter(is_shell_script, self.case.iterdir()):
            text = path.read_bytes().replace(b"\r\n", b"\n")
            if FIRST_AGAIN not in text:
                path.unlink()  # it may be a link, which a script has made to a file of the user's
                path.write_bytes(SETS_PATH.sub(lambda line: line[0] + FIRST_AGAIN, text))
                path.chmod(0o755)

    def pretend_decomposed(self) -> None:
        """Scripts go on to edit processor*/, so one such folder leads back to the case itself."""
        (self.case / PROCESSOR).mkdir(exist_ok=True)
        for folder in (self.case / "constant", *time_folders(self.case)):
            if not os.path.lexists(self.case / PROCESSOR / folder.name):
                (self.case / PROCESSOR / folder.name).symlink_to(f"../{folder.name}")

    def join_decomposed(self) -> None:
        """A time folder that the script has put there takes the place of the case's own."""
        processor = self.case / PROCESSOR
        for folder in time_folders(processor) if processor.is_dir() else ():
            if not folder.is_symlink():
                shutil.rmtree(self.case / folder.name, ignore_errors=True)
                folder.rename(self.case / folder.name)
                folder.symlink_to(f"../{folder.name}")


def is_shell_script(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return re.match(rb"#!.*sh\b", stream.readline(200)) is not None
