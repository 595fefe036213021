"""Turns the serial steps of a run into steps on several MPI ranks."""

from collections.abc import Sequence
from pathlib import Path

from foamcgm.errors import FoamcgmError
from foamcgm.foam.expansion import read_dictionary, read_text, write_text
from foamcgm.foam.scripts import program_of

HEADER = "FoamFile { version 2.0; format ascii; class dictionary; object decomposeParDict; }\n"


def parallel_steps(steps: Sequence[str], solver: str, ranks: int, launcher: str) -> tuple[str, ...]:
    """Steps before the solver stay serial, and so do those after it, on the joined fields.

    Steps that already launch MPI are the user's own arrangement, and stay as they are.
    """
    if ranks == 1 or any("-parallel" in step.split() for step in steps):
        return tuple(steps)
    programs = list(map(program_of, steps))
    if solver not in programs:
        raise FoamcgmError(
            f"run {{ ranks {ranks}; }} needs {solver} itself among the steps, which are "
            f"{', '.join(steps)}. Name it there, or give your script's step the word -parallel."
        )
    at = programs.index(solver)
    solve = f"{launcher.replace('RANKS', str(ranks))} {steps[at]} -parallel"
    after = ["reconstructPar -latestTime", *steps[at + 1 :]] if steps[at + 1 :] else []
    return (*steps[:at], "decomposePar -force", solve, *after)


def set_subdomains(case: Path, ranks: int) -> None:
    """The case's own decomposition is kept if it has this many parts."""
    path = case / "system/decomposeParDict"
    if path.is_file() and read_dictionary(path).text("numberOfSubdomains") == str(ranks):
        return
    text = read_text(path) if path.is_file() else HEADER
    write_text(path, f"{text}\n// Set by foamcgm\nnumberOfSubdomains {ranks};\nmethod scotch;\n")
