"""Steps as shell commands: their logs, and a script of them."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

# These variables say where and as whom a step runs, and not what it solves.
SURROUNDINGS = re.compile(
    r"(WM|FOAM(?!_SIGFPE|_SETNAN)|FOAMCGM|SLURM|PBS|LSB|LSF|O?MPI|MPIR|PMIX?|HYDRA|OMP|LC)_.*"
    r"|(CONDA|PYENV)_.*|.*PATH|(OLD)?PWD|HOME|USER|LOGNAME|SHELL|SHLVL|TMPDIR|HOST(NAME)?|LANG|TERM"
    r"|DISPLAY|PS1|_"
)


@dataclass(frozen=True)
class Step:
    command: str
    solves: bool = False


def write_allrun(case: Path, steps: Sequence[str], solver: str) -> None:
    """A script that solves a prepared case by hand as foamcgm would."""
    logs = (shlex.quote(f"log.{program_of(step, solver)}") for step in steps)
    lines = [f"{{ {step}\n}} >> {log} 2>&1\n" for step, log in zip(steps, logs, strict=True)]
    (case / "Allrun").write_text('#!/bin/sh\nset -e\ncd "$(dirname "$0")"\n' + "".join(lines))
    (case / "Allrun").chmod(0o755)


def runnable(step: str, case: Path) -> str:
    """The step, with the copy of a script it calls mended: archives and Windows spoil them."""
    script = case / step.split()[0]
    if step.startswith("./") and script.is_file():
        text = script.read_bytes()
        if text.startswith(b"#!") and b"\r\n" in text:
            script.write_bytes(text.replace(b"\r\n", b"\n"))
        script.chmod(0o755)
    return step


def words_of(step: str) -> list[str]:
    return re.findall(r"""[^\s;&|<>()'"=]+""", step)


def program_of(step: str, solver: str = "") -> str:
    """The name that a step's log is given: the solver's, behind whatever launches it."""
    bare = re.sub(r"^env( -u \w+| \w+=\S*| '\w+=[^']*')+ ", "", step)
    names = [Path(word).name for word in words_of(bare) if re.match(r"[./]*[A-Za-z]", word)]
    return solver if solver in names and "-postProcess" not in step else next(iter(names), "step")


def log_for(step: str, case: Path, solver: str = "") -> Path:
    """log.PROGRAM, as runApplication names it, with a number if that is taken."""
    name, repeat = f"log.{program_of(step, solver)}", 1
    log = case / name
    while log.exists():
        repeat += 1
        log = case / f"{name}.{repeat}"
    return log
