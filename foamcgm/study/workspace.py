"""A case and its study folder, as one command sees them."""

import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from foamcgm.errors import FoamcgmError, listed, shown
from foamcgm.foam import installation
from foamcgm.foam.control import Control
from foamcgm.foam.dictionary import NUMBER, Dictionary, Entry
from foamcgm.foam.expansion import parse_in
from foamcgm.foam.reading import Reading, read_text
from foamcgm.foam.steps.process import Processes
from foamcgm.foam.steps.scratch import is_shell_script
from foamcgm.study import store
from foamcgm.study.settings.section import STEP_KEYS, Section, surface_path
from foamcgm.study.store.fingerprints import Fingerprint
lazy from foamcgm.study.settings.settings import Settings

SETTINGS = "system/foamcgmDict"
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
        text = path.read_text("utf-8-sig", "surrogateescape")  # with any line ends
        return parse_in(Reading(self.case, environment={}), text, path)

    @cached_property
    def settings(self) -> Settings:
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
            return None if given[0].lower() == "none" else _as_command(given[0], self.case)
        if (self.case / "Allrun").is_file():
            return "./Allrun"
        solving = self._solving_scripts() if self.given_steps("solve") is None else []
        if len(solving) > 1:
            raise FoamcgmError(
                f"there is no Allrun, and {listed(solving)} all call the solver. Name yours with "
                f"`foamcgm init --script`, or with steps {{ script NAME; }} in {SETTINGS}."
            )
        names = [name for name in (*solving, "Allrun.pre") if (self.case / name).is_file()]
        return f"./{names[0]}" if names else None

    def _solving_scripts(self) -> list[str]:
        """Those beside system that name the solver, and that no other of them calls."""
        solver = re.compile(
            rf"(?m)^[^#\n]*\b(getApplication|{re.escape(self.control.application)})\b"
        )
        scripts = (
            filter(is_shell_script, sorted(self.case.iterdir())) if self.control.application else ()
        )
        texts = {
            path.name: read_text(path)
            for path in scripts
            if not path.name.endswith("~") and "clean" not in path.name.lower()
        }
        calling = {name for name, text in texts.items() if solver.search(text)}
        calling |= {
            name for name, text in texts.items() if any(f"./{other}" in text for other in calling)
        }
        return sorted(
            name
            for name in calling
            if not any(f"./{name}" in texts[other] for other in calling - {name})
        )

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
            + self._contents(key, text)
            for key, text in self.dictionary.leaves()
            if f"{key.lower()}/".startswith(tuple(f"{prefix.lower()}/" for prefix in prefixes))
        }

    def _contents(self, key: str, text: str) -> str:
        """A constraint changes with the surface that it names."""
        if not re.fullmatch("shape/constraints/.*/surface", key, re.I):
            return ""
        path = surface_path(self.case, text)
        return f" {store.file_digest(path)}" if path.is_file() else ""


class Caseless(Workspace):
    """A study of surface files alone, in a folder that is no case. It has no settings."""

    def __init__(self, folder: Path, progress: Progress) -> None:
        super().__init__(folder, progress, Dictionary())


def is_case(folder: Path) -> bool:
    return (folder / "system/controlDict").is_file()


def _canonical(number: re.Match[str]) -> str:
    return repr(float(number[0]))


def _as_command(script: str, case: Path) -> str:
    return f"./{script}" if "/" not in script and (case / script.split()[0]).is_file() else script
