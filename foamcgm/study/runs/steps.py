"""The steps of a run, and running them."""

import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from foamcgm.errors import RunFailure, shown
from foamcgm.foam import verdict
from foamcgm.foam.layout import MESH
from foamcgm.foam.steps.commands import Step, log_for, program_of, runnable, words_of
from foamcgm.foam.steps.process import Processes
from foamcgm.study.case.other_mesh import SPARE_POINTS


def steps_of(
    steps: Sequence[str], solving: Collection[int], solver: str, warm: Sequence[str] | None = None
) -> tuple[list[Step], list[Step]]:
    """Those that set up the initial fields, and those from the solver on, or `warm` for them."""
    marked = _marked(steps, solving, solver)
    splits = (
        at for at, s in enumerate(marked) if s.solves or "decomposePar" in words_of(s.command)
    )
    first = next(splits, 0)
    return marked[:first], marked[first:] if warm is None else _marked(warm, (), solver)


def _marked(steps: Sequence[str], solving: Collection[int], solver: str) -> list[Step]:
    """Where no trial has shown which steps solve, the solver's name tells, or else the first."""
    named = [at for at, step in enumerate(steps) if program_of(step, solver) == solver]
    return [Step(step, at in (solving or named or [0])) for at, step in enumerate(steps)]


class Stepper:
    """Runs steps in a case, within one time limit for them all."""

    def __init__(self, processes: Processes, case: Path, solver: str, limit: float | None) -> None:
        self.processes, self.case, self.solver, self.limit = processes, case, solver, limit
        self._started = time.perf_counter()
        self._checked: set[Path] = set()

    def run(
        self, steps: Sequence[Step], before_solver: Callable[[Path], object] | None = None
    ) -> None:
        for step in steps:
            if step.solves and before_solver:
                before_solver(self.case)
            self._run(step.command)

    def _run(self, command: str) -> None:
        case, limit = self.case, self.limit
        log = log_for(command, case, self.solver)
        left = limit and max(limit - (time.perf_counter() - self._started), 0)
        status = self.processes.run(runnable(command, case), case, log, left)
        if status is None:
            raise RunFailure("timeout", f"not done after {limit:g} s.", shown(log))
        # A script leaves logs of its own, and goes on after a failure.
        for written in [*sorted(set(case.glob("log.*")) - self._checked - {log}), log]:
            verdict.check_log(written)
            self._checked.add(written)
        if status and not (status > 128 and verdict.has_ended(log)):
            raise RunFailure("crashed", f"'{command}' ended with status {status}.", shown(log))


def on_unmorphed_points(steps: Sequence[Step], numbers: Collection[int]) -> list[Step]:
    """With the points swapped before and after each of those steps."""
    points, spare = f"{MESH}/points", SPARE_POINTS
    swap = Step(f"mv {points} {spare}.new && mv {spare} {points} && mv {spare}.new {spare}")
    wrapped = []
    for at, step in enumerate(steps):
        wrapped += [swap, step, swap] if at in numbers else [step]
    return wrapped
