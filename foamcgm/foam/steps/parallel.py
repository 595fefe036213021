"""Turns the serial steps of a run into steps on several MPI ranks."""

from collections.abc import Sequence
from pathlib import Path

from foamcgm.errors import FoamcgmError
from foamcgm.foam.expansion import read_dictionary
from foamcgm.foam.reading import read_text, write_text
from foamcgm.foam.steps.commands import Step, program_of

HEADER = "FoamFile { version 2.0; format ascii; class dictionary; object decomposeParDict; }\n"


def parallel_steps(steps: Sequence[Step], solver: str, ranks: int, launcher: str) -> list[Step]:
    """Steps before the solver stay serial, and so do those after it, on the joined fields.

    Steps that already launch MPI are the user's own arrangement, and stay as they are.
    """
    if ranks == 1 or any("-parallel" in step.command.split() for step in steps):
        return list(steps)
    if not any(program_of(step.command, solver) == solver for step in steps):
        raise FoamcgmError(
            f"run {{ ranks {ranks}; }} needs {solver} itself among the steps, which are "
            f"{', '.join(step.command for step in steps)}. Name it there, or give your script's "
            "step the word -parallel."
        )
    launch, parallel = launcher.replace("RANKS", str(ranks)), []
    for later, step in enumerate(steps, 1):
        if not step.solves or step.command.startswith("./"):
            parallel.append(step)
            continue
        stage = any(other.solves for other in steps[: later - 1])
        parallel.append(Step("decomposePar -force" + (" -latestTime" if stage else "")))
        parallel.append(Step(f"{launch} {step.command} -parallel", solves=True))
        if steps[later:]:
            parallel.append(Step("reconstructPar -newTimes"))
    return parallel


def set_subdomains(case: Path, ranks: int) -> None:
    """The case's own decomposition is kept if it has this many parts."""
    path = case / "system/decomposeParDict"
    if path.is_file() and read_dictionary(path).text("numberOfSubdomains") == str(ranks):
        return
    text = read_text(path) if path.is_file() else HEADER
    write_text(path, f"{text}\n// Set by foamcgm\nnumberOfSubdomains {ranks};\nmethod scotch;\n")
