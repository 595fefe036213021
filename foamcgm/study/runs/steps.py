"""Runs the steps that solve a case."""

import time
from collections.abc import Sequence
from pathlib import Path

from foamcgm.errors import RunFailure, shown
from foamcgm.foam import scripts, verdict
from foamcgm.foam.process import Processes
from foamcgm.foam.scripts import log_for


def run_steps(processes: Processes, steps: Sequence[str], case: Path, limit: float | None) -> None:
    """`limit` is in seconds, for all the steps together."""
    started = time.perf_counter()
    checked: set[Path] = set()
    for step in steps:
        log = log_for(step, case)
        left = limit and max(limit - (time.perf_counter() - started), 0)
        status = processes.run(scripts.runnable(step, case), case, log, left)
        if status is None:
            raise RunFailure("timeout", f"not done after {limit:g} s.", shown(log))
        # A script leaves logs of its own, and goes on after a failure.
        for written in [*sorted(set(case.glob("log.*")) - checked - {log}), log]:
            verdict.check_log(written)
            checked.add(written)
        if status:
            raise RunFailure("crashed", f"'{step}' ended with status {status}.", shown(log))
