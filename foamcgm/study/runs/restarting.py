"""Takes up a run that was cut off at its last written time."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path

from foamcgm.errors import FoamcgmError
from foamcgm.foam.decomposed import processor_folders
from foamcgm.foam.fields import FIELD_CLASS
from foamcgm.foam.layout import time_folders
from foamcgm.foam.mesh import Mesh
from foamcgm.foam.results import Results
from foamcgm.foam.steps.commands import Step, program_of
from foamcgm.study import store


def latest_time(case: Path) -> float:
    roots = [case, *processor_folders(case)[:1]] if case.is_dir() else []
    times = (float(folder.name) for root in roots for folder in time_folders(root))
    return max(times, default=-math.inf)


def is_restartable(steps: Sequence[Step], solver: str) -> bool:
    solving = [step for step in steps if step.solves]
    return len(solving) == 1 and program_of(solving[0].command, solver) == solver


def remaining_steps(case: Path, mesh: Mesh, steps: Sequence[Step], solver: str) -> Sequence[Step]:
    """From the solver on; none if the run must start again. Removes a half-written time."""
    results = Results(case, mesh)
    times = results.times
    if not is_restartable(steps, solver) or len(times) < 2:
        return []
    if not _is_whole(results):
        for root in (case, *processor_folders(case)):
            store.remove(root / times[-1])
        if len(times) == 2:
            return []
    return list(itertools.dropwhile(lambda step: not step.solves, steps))


def _is_whole(results: Results) -> bool:
    *earlier, last = results.times
    names = results.names(last)
    if len(earlier) > 1 and not set(results.names(earlier[-1])) <= set(names):
        return False
    try:
        for name in names:
            kind = results.kind(last, name)
            if not kind or FIELD_CLASS.fullmatch(kind):
                results.field(last, name)
        results.moved_points(last)
    except FoamcgmError:
        return False
    return bool(names)
