"""The surroundings in which a dictionary is read: its case, the environment and other files."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from foamcgm.foam import installation

# OpenFOAM sets these anew in each case that it runs.
SET_BY_OPENFOAM = ("FOAM_CASE", "FOAM_CASENAME", "FOAM_EXECUTABLE", "FOAM_API", "PWD")
VARIED = "7.654321e+210"  # stands for any value of a parameter
TRUE, FALSE = ("true", "yes", "on", "y", "t", "any"), ("false", "no", "off", "n", "f", "none")


def read_text(path: Path) -> str:
    """Bytes that are not UTF-8, as old comments have, survive a round trip."""
    return path.read_bytes().decode("utf-8-sig", "surrogateescape")


def write_text(path: Path, text: str) -> None:
    path.write_bytes(text.encode("utf-8", "surrogateescape"))


def text_on_disk(path: Path) -> str | None:
    return read_text(path) if path.is_file() else None


@dataclass(frozen=True)
class Include:
    source: Path
    span: tuple[int, int]  # of the whole directive
    target: Path
    written: str  # the name in the directive


@dataclass
class Reading:
    """Says where files and variables come from, and records which were asked for."""

    case: Path
    text_of: Callable[[Path], str | None] = text_on_disk
    environment: Mapping[str, str] = field(default_factory=lambda: os.environ)
    # A survey passes over OpenFOAM's own files, and over those that a step has yet to write.
    survey: bool = False

    includes: list[Include] = field(default_factory=list)
    variables: dict[Path, dict[str, str]] = field(default_factory=dict)  # each macro's value
    directives: list[str] = field(default_factory=list)  # that were not carried out
    undecided: bool = False  # whether only OpenFOAM can tell which entries hold
    entries: int = 0
    characters: int = 0

    def path_of(self, name: str, folder: Path) -> Path:
        case = self.case.absolute()
        name = re.sub(r"^(<case>|\$\{?(FOAM_CASE|PWD)\b\}?)", lambda _: str(case), name)
        name = re.sub(r"^<(system|constant)>", lambda tag: str(case / tag[1]), name)
        name = re.sub(r"^\$\{?(?:WM_PROJECT_DIR|FOAM_TUTORIALS)\b\}?", _installed, name)
        return Path(os.path.normpath(folder / os.path.expandvars(os.path.expanduser(name))))  # noqa: PTH111

    def variable(self, macro: str, source: Path) -> str | None:
        """The value of $NAME, ${NAME}, ${NAME:-default} or ${NAME:+alternative}."""
        name, form, other = re.split(r"(:[-+]|$)", macro.strip("${}"), maxsplit=1)
        if name in SET_BY_OPENFOAM:
            return None
        value = self.environment.get(name)
        if form:
            value = (value or other) if form == ":-" else (other if value else "")
        if value is not None and name in self.environment:  # else a script may yet set it
            self.variables.setdefault(source, {})[macro] = value
        return value


def _installed(variable: re.Match[str]) -> str:
    """These are set for the steps even where the user has not sourced OpenFOAM."""
    found = installation.find()
    return found.environment()[variable[0].strip("${}")] if found else variable[0]


def truth_of(condition: str) -> bool | None:
    """Of an #if. None if it is an expression, which only OpenFOAM can evaluate."""
    if condition.lower() in TRUE + FALSE:
        return condition.lower() in TRUE
    number = _number(condition)
    return None if number is None or condition == VARIED else abs(number) > 0.5


def are_equal(first: str, second: str) -> bool | None:
    """The two sides of an #ifeq, of which either may be a quoted regular expression."""
    if any(VARIED in side or "#" in side or "${{" in side for side in (first, second)):
        return None
    if _number(first) is not None or _number(second) is not None:
        return _number(first) == _number(second)
    try:
        return first.strip('"') == second.strip('"') or any(
            pattern.startswith('"') and re.fullmatch(pattern[1:-1], word.strip('"'))
            for pattern, word in ((first, second), (second, first))
        )
    except re.error:
        return None


def _number(text: str) -> float | None:
    return float(text) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text) else None
