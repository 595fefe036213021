"""A case and its study folder, as one command sees them."""

import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from foamcgm.errors import FoamcgmError, shown
from foamcgm.foam import installation
from foamcgm.foam.control import Control
from foamcgm.foam.dictionary import NUMBER, Dictionary, Entry
from foamcgm.foam.expansion import parse_in
from foamcgm.foam.reading import Reading, read_text
from foamcgm.foam.steps.process import Processes
from foamcgm.study import store
from foamcgm.study.settings.section import STEP_KEYS, Section
from foamcgm.study.store.fingerprints import Fingerprint

if TYPE_CHECKING:
    from foamcgm.study.settings.settings import Settings

SETTINGS = "system/foamcgmDict"
SCRIPTS = ("Allrun", "Allrun.pre")
PATIENCE = 5  # seconds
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
        # The variables in steps are for the shell.
        path = self.case / SETTINGS
        return parse_in(Reading(self.case, environment={}), read_text(path), path)

    @cached_property
    def settings(self) -> "Settings":
        from foamcgm.study.settings.settings import (
            Settings,  # needs NumPy, which `status` does without
        )

        return Settings.read(Entry("foamcgmDict", self.dictionary, self.case / SETTINGS, 1))

    @cached_property
    def control(self) -> Control:
        return Control.of(self.case)

    def given_steps(self, kind: str) -> list[str] | None:
        """The settings' script, mesh, solve, warm or copy, if they have it."""
        for key, entry in self.dictionary.items():
            if key.lower() == "steps" and kind in (steps := Section(entry, STEP_KEYS)):
                return list(steps.words(kind))
        return None

    @cached_property
    def script(self) -> str | None:
        """The command that runs the case as its user does."""
        if given := self.given_steps("script"):
            return None if given[0].lower() == "none" else given[0]
        return next((f"./{name}" for name in SCRIPTS if (self.case / name).is_file()), None)

    @contextmanager
    def busy(self, label: str) -> Iterator[None]:
        """Shows the label if the work takes long, as it does on a large case."""
        shown_late = threading.Event()

        def show() -> None:
            shown_late.set()
            self.progress(label, 0, 1, "")

        timer = threading.Timer(PATIENCE, show)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
        if shown_late.is_set():
            self.progress(label, 1, 1, "")

    def processes(self) -> Processes:
        if os.environ.get(INSIDE):
            raise FoamcgmError("a step that foamcgm runs has called foamcgm to run steps again.")
        return Processes(installation.require().environment() | {INSIDE: "1"})

    def settings_inputs(self, *prefixes: str) -> Fingerprint:
        """The settings under these keys, in a form that spacing and number format do not change."""
        return {
            key: " ".join(re.findall(r"[()]|[^\s(),]+", NUMBER.sub(_canonical, text)))
            for key, text in self.dictionary.leaves()
            if f"{key.lower()}/".startswith(tuple(f"{prefix.lower()}/" for prefix in prefixes))
        }


class Caseless(Workspace):
    """A study of surface files alone, in a folder that is no case. It has no settings."""

    def __init__(self, folder: Path, progress: Progress) -> None:
        super().__init__(folder, progress, Dictionary())


def is_case(folder: Path) -> bool:
    return (folder / "system/controlDict").is_file()


def _canonical(number: re.Match[str]) -> str:
    return repr(float(number[0]))
