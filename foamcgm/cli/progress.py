"""Progress on standard error: bars on a terminal, plain lines in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

lazy from rich import progress
lazy from rich.console import Console

from foamcgm.study.workspace import Progress

QUIET_SECONDS = 5  # between log lines that have nothing else to say


@contextmanager
def progress_display() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield Lines()
        return
    bars = Bars()
    try:
        yield bars
    finally:
        bars.close()


class Lines:
    def __init__(self) -> None:
        self._started: dict[str, float] = {}
        self._last = 0.0

    def __call__(self, label: str, done: int, total: int, remark: str) -> None:
        now, is_new = time.monotonic(), label not in self._started
        if is_new or done == 0:  # the same work may come round again
            self._started[label] = now
        started = self._started[label]
        if not (is_new or remark or now - self._last > QUIET_SECONDS):
            return
        self._last = now
        line = f"{label} {done}/{total}" if total > 1 and done > 0 else label
        if remark:
            line += f": {remark}"
        if 0 < done < total and not is_new:
            line += f" ({timedelta(seconds=round((now - started) * (total - done) / done))} left)"
        print(line, file=sys.stderr, flush=True)


class Bars:
    def __init__(self) -> None:
        self._display: Any = None
        self._tasks: dict[str, Any] = {}

    def __call__(self, label: str, done: int, total: int, remark: str) -> None:
        if total == 0:  # work that shows its own progress
            print(label, file=sys.stderr)
            return
        if self._display is None:
            self._display = _start_display()
        if label not in self._tasks:
            self._tasks[label] = self._display.add_task(label, remark="")
        elif done == 0:
            self._display.reset(self._tasks[label])
        self._display.update(self._tasks[label], completed=done, total=total, remark=remark[:48])

    def close(self) -> None:
        if self._display is not None:
            self._display.stop()


def _start_display() -> Any:
    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        progress.TextColumn("{task.fields[remark]}", markup=False),
        console=Console(stderr=True),
        speed_estimate_period=7 * 24 * 3600,  # one run can take hours
    )
    display.start()
    return display
