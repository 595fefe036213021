"""What controlDict and fvSchemes say about a run, and overrides for a copy of the case."""

import math
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from foamcgm.foam import installation
from foamcgm.foam.dictionary import NUMBER, Dictionary
from foamcgm.foam.expansion import parse_dictionary, parse_in
from foamcgm.foam.layout import CONTROL
from foamcgm.foam.reading import Reading, read_text, write_text

BARE_SYSTEM = {
    "controlDict": "startFrom startTime; startTime 0; stopAt endTime; endTime 1; deltaT 1; "
    "writeControl timeStep; writeInterval 1; writeFormat binary;",
    "fvSchemes": "ddtSchemes { default Euler; } gradSchemes { default Gauss linear; } "
    "divSchemes { default none; } laplacianSchemes { default Gauss linear uncorrected; }",
    "fvSolution": "solvers { T { solver PCG; preconditioner diagonal; tolerance 1e-15; } } "
    "SIMPLE {}",
}


@dataclass(frozen=True)
class Control:
    entries: Dictionary
    scheme: str  # the default in ddtSchemes

    @classmethod
    def of(cls, case: Path) -> Self:
        schemes = case / "system/fvSchemes"
        ddt = as_openfoam_reads(schemes).section("ddtSchemes") if schemes.is_file() else None
        return cls(as_openfoam_reads(case / CONTROL), ddt.text("default") if ddt else "")

    @property
    def application(self) -> str:
        # openfoam.org names a module for foamRun to load.
        default = "foamRun" if "solver" in self.entries else ""
        return self.entries.text("application", default)

    @property
    def steady(self) -> bool:
        return "steadyState" in self.scheme or "localEuler" in self.scheme

    @property
    def stop(self) -> str:
        return self.entries.text("stopAt", "endTime")

    def number(self, key: str) -> float | None:
        """None if it is missing or an expression."""
        text = self.entries.text(key)
        return float(text) if NUMBER.fullmatch(text) else None

    def writes_often(self, start: float) -> bool:
        """Whether the solver writes twice or more, as far as the entries tell."""
        end, step, interval = map(self.number, ("endTime", "deltaT", "writeInterval"))
        by_steps = self.entries.text("writeControl", "timeStep") == "timeStep"
        if end is None or step is None or interval is None:
            return True
        return 0 < 2 * interval * (step if by_steps else 1) <= end - start

    def writing_at_end(self, start: float) -> dict[str, object]:
        """Overrides that make the last step a written one, if it is not already."""
        end, step, interval = map(self.number, ("endTime", "deltaT", "writeInterval"))
        if end is None or not step or interval is None or end <= start or self.stop != "endTime":
            return {}
        control, span = self.entries.text("writeControl", "timeStep"), end - start
        adjusting = self.entries.text("adjustTimeStep") in ("yes", "on", "true")
        if control == "timeStep" and interval == 1:
            return {}
        if control == "timeStep" and not adjusting:
            steps = round(span / step)
            return {} if interval and steps % interval == 0 else {"writeInterval": steps}
        by_time = control in ("runTime", "adjustable", "adjustableRunTime") and interval > 0
        writes = span / interval if by_time else 1
        if by_time and math.isclose(writes, round(writes), rel_tol=1e-6):
            return {}
        return {
            "writeControl": "adjustableRunTime" if adjusting else "runTime",
            "writeInterval": span / math.ceil(writes),
        }


def override(case: Path, entries: Mapping[str, object]) -> None:
    """Append to controlDict, where a later entry wins over an earlier one."""
    path = case / CONTROL
    lines = "".join(f"{key:<15} {value};\n" for key, value in entries.items()).replace("};", "}")
    write_text(path, f"{read_text(path)}\n// Set by foamcgm\n{lines}")


def as_openfoam_reads(path: Path) -> Dictionary:
    """OpenFOAM itself is asked where an #if has an expression."""
    reading = Reading(path.parent.parent)
    entries = parse_in(reading, read_text(path), path)
    text = evaluated(path) if reading.undecided else None
    return entries if text is None else parse_dictionary(text, path)


def evaluated(path: Path) -> str | None:
    """A dictionary as OpenFOAM expands it. None if it is not here, or cannot."""
    found, case = installation.find(), path.parent.parent
    if found is None:
        return None
    done = subprocess.run(
        ["foamDictionary", "-expand", "-precision", "17", f"{path.parent.name}/{path.name}"],
        cwd=case,
        env=found.environment() | {"PWD": str(case)},
        capture_output=True,
        text=True,
        errors="surrogateescape",
    )
    return None if done.returncode else done.stdout


def write_bare_system(case: Path) -> None:
    """All that a utility needs to work on a mesh, or laplacianFoam to make one step."""
    (case / "system").mkdir(exist_ok=True)
    for name, text in BARE_SYSTEM.items():
        write_dictionary(case / "system" / name, text)


def write_dictionary(path: Path, text: str) -> None:
    header = f"FoamFile {{ version 2.0; format ascii; class dictionary; object {path.name}; }}"
    write_text(path, f"{header}\n{text}\n")
