"""A case and its study folder, as one command sees them."""

import os
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from foamcgm.errors import FoamcgmError, shown
from foamcgm.foam import installation
from foamcgm.foam.control import Control
from foamcgm.foam.dictionary import NUMBER, Dictionary, Entry
from foamcgm.foam.expansion import read_dictionary
from foamcgm.foam.process import Processes
from foamcgm.foam.scripts import plan
from foamcgm.study import store
from foamcgm.study.store.fingerprints import Fingerprint

if TYPE_CHECKING:
    from foamcgm.study.settings.settings import Settings

SETTINGS = "system/foamcgmDict"
INSIDE = "FOAMCGM_INSIDE"  # set for the steps that foamcgm runs, so that an Allrun cannot recurse

# Called with what is being done, how much of it is, how much there is, and a remark.
Progress = Callable[[str, int, int, str], None]


class Workspace:
    def __init__(self, case: Path, progress: Progress, settings: Dictionary | None = None) -> None:
        """`settings` stand in for the file while `init` is still composing it."""
        self.case, self.progress, self._given = case, progress, settings
        self.folder = case / store.FOLDER
        if not (is_case(case) or isinstance(self, Caseless)):
            raise FoamcgmError(
                f"no OpenFOAM case in {case}: there is no system/controlDict. Go to a case, pass "
                "--case DIR, or create one with `foamcgm init --template airfoil`."
            )

    @cached_property
    def dictionary(self) -> Dictionary:
        if self._given is not None:
            return self._given
        if not (self.case / SETTINGS).is_file():
            raise FoamcgmError(
                f"there is no {shown(self.case / SETTINGS)}. Run `foamcgm init --patch NAME` first."
            )
        return read_dictionary(self.case / SETTINGS)

    @cached_property
    def settings(self) -> "Settings":
        from foamcgm.study.settings.settings import (
            Settings,  # needs NumPy, which `status` does without
        )

        return Settings.read(Entry("foamcgmDict", self.dictionary, self.case / SETTINGS, 1))

    @cached_property
    def control(self) -> Control:
        return Control.of(self.case)

    def steps(self, kind: str) -> tuple[str, ...]:
        """mesh, solve or warm: from the settings, else from the case's own scripts."""
        if kind in self.settings.steps:
            return self.settings.steps[kind]
        if not self.control.application and kind != "mesh":
            raise FoamcgmError(
                "system/controlDict names no application. Add one, or say what solves the case "
                f'in {SETTINGS}: steps {{ solve ("simpleFoam"); }}'
            )
        found = plan(self.case, self.control.application)
        return tuple({"mesh": found.mesh, "solve": found.solve, "warm": found.solve[-1:]}[kind])

    def processes(self, first_on_path: Path | None = None) -> Processes:
        if os.environ.get(INSIDE):
            raise FoamcgmError("a step that foamcgm runs has called foamcgm to run steps again.")
        environment = installation.require().environment() | {INSIDE: "1"}
        if first_on_path:
            environment["PATH"] = f"{first_on_path}{os.pathsep}{environment['PATH']}"
        return Processes(environment)

    def settings_inputs(self, *prefixes: str) -> Fingerprint:
        """The settings under these keys, in a form that spacing and number format do not change."""
        return {
            key: " ".join(re.findall(r"[()]|[^\s(),]+", NUMBER.sub(_canonical, text)))
            for key, text in self.dictionary.leaves()
            if f"{key.lower()}/".startswith(tuple(f"{prefix.lower()}/" for prefix in prefixes))
        }

    def file_inputs(self, files: Iterable[str]) -> Fingerprint:
        paths = {file: self.case / file for file in files}
        return {file: store.file_digest(path) for file, path in paths.items() if path.is_file()}


class Caseless(Workspace):
    """A study of surface files alone, in a folder that is no case. It has no settings."""

    def __init__(self, folder: Path, progress: Progress) -> None:
        super().__init__(folder, progress, Dictionary())


def is_case(folder: Path) -> bool:
    return (folder / "system/controlDict").is_file()


def _canonical(number: re.Match[str]) -> str:
    return repr(float(number[0]))
