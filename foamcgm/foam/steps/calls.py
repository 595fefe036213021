"""What is seen of a script at work: the programs that it calls, and what changes meanwhile."""

import functools
import mmap
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from foamcgm.errors import RunFailure
from foamcgm.foam.layout import in_mesh
from foamcgm.foam.logs import summarise
from foamcgm.foam.steps.commands import SURROUNDINGS

VALUED_PARALLEL_OPTIONS = ("-decomposeParDict", "-fileHandler", "-roots", "-hostRoots")


@dataclass(eq=False)
class Call:
    words: list[str]  # as it runs in serial
    folder: str  # relative to the case
    foam: bool  # one of OpenFOAM's own programs, or one built on it
    parent: Call | None = None
    piped: bool = False  # its input comes from another program, or from the script's text
    asked: bool = False  # its output goes to another program, or into a variable
    stdin: str | None = None
    stdout: str | None = None
    appends: bool = False
    parallel: bool = False
    launches: bool = False  # it calls a program of OpenFOAM
    step: int = 0  # of the commands that were observed, the one that made this call
    variables: dict[str, str | None] = field(default_factory=dict)  # that the script set or unset
    status: int | None = None  # None if it was not run
    solves: bool = False
    said: Path | None = None  # the output of a program of OpenFOAM
    looked_for: set[str] = field(default_factory=set)  # by a solver; a folder's name ends in /

    @property
    def program(self) -> str:
        return self.words[0]

    @property
    def command(self) -> str:
        unset = [
            word for name, value in self.variables.items() if value is None for word in ("-u", name)
        ]
        given = [f"{name}={value}" for name, value in self.variables.items() if value is not None]
        command = shlex.join([*(["env", *unset, *given] if self.variables else []), *self.words])
        return command if self.folder == "." else f"(cd {shlex.quote(self.folder)} && {command})"


@dataclass(eq=False)
class Event:
    """What one call did. With no call, what the script did itself or through a pipeline."""

    call: Call | None
    read: set[str] = field(default_factory=set)
    written: dict[str, Path | None] = field(default_factory=dict)  # each with a copy, unless mesh
    removed: set[str] = field(default_factory=set)
    meanings: dict[str, str] = field(default_factory=dict)  # of what a meshing program read
    skipped_mesher: bool = False

    @property
    def changed(self) -> set[str]:
        return self.written.keys() | self.removed

    @property
    def solves(self) -> bool:
        return bool(self.call and self.call.solves)

    @property
    def meshes(self) -> bool:
        return self.skipped_mesher or (not self.solves and any(map(in_mesh, self.changed)))


def exported(before: Mapping[str, str], now: Mapping[str, str]) -> dict[str, str | None]:
    return {
        name: now.get(name)
        for name in sorted(before.keys() | now.keys())
        if before.get(name) != now.get(name)
        and name.isidentifier()
        and not SURROUNDINGS.fullmatch(name)
    }


def serial_words(words: list[str]) -> list[str]:
    kept, dropping = [], False
    for word in words:
        if not dropping and word != "-parallel" and word not in VALUED_PARALLEL_OPTIONS:
            kept.append(word)
        dropping = word in VALUED_PARALLEL_OPTIONS
    return kept


@functools.cache
def is_foam_program(path: Path) -> bool:
    try:
        with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as data:
            return data[:2] != b"#!" and data.find(b"libOpenFOAM.", 0, 1 << 22) >= 0
    except OSError, ValueError:
        return False


def failure_of(call: Call) -> RunFailure | None:
    """Of a program of OpenFOAM. One that only answers a question may say no."""
    asks = call.program == "foamDictionary" and not {"-set", "-add"} & set(call.words)
    if call.said is None or call.status is None or asks or call.program == "checkMesh":
        return None
    summary = summarise(call.said)
    if not summary.error and (call.status == 0 or summary.finished):
        return None
    cause = (summary.error or f"exit status {call.status}").rstrip(".")
    return RunFailure("crashed", f"{Path(call.program).name} stopped: {cause}.", str(call.said))
