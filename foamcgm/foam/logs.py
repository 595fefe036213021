"""What a log says of its run. The exit status of an OpenFOAM program proves nothing."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PyFoam.LogAnalysis.FoamLogAnalyzer import FoamLogAnalyzer
from PyFoam.LogAnalysis.LinearSolverLineAnalyzer import GeneralLinearSolverLineAnalyzer

TAIL = 1 << 17
STEP = re.compile(r"^Time = (-?\d+\.?\d*(?:e[-+]?\d+)?)", re.M)
FATAL = re.compile(r"FOAM FATAL (?:IO )?ERROR[^\n]*\n(.*?)(?:\n\s*From |\nFOAM \w+ing|\Z)", re.S)
SIGNAL = re.compile(
    r"(sigFpe|sigSegv)::sigHandler|Floating point exception(?! trapping)|Segmentation"
)
SHELL = re.compile(r"^.*(?:: not found|: command not found|No space left on device)$", re.M)


@dataclass(frozen=True)
class LogSummary:
    finished: bool
    converged: bool  # by the case's own residualControl
    overflowed: bool  # ended by a floating-point exception
    error: str | None
    time: float | None  # of the last step
    residuals: dict[str, float]  # of each equation's first solution in the last step


def summarise(log: Path) -> LogSummary:
    with log.open("rb") as stream:
        stream.seek(max(0, log.stat().st_size - TAIL))
        tail = stream.read().decode("utf-8", "replace").replace("\r", "")
    # A solver that has ended may still abort while it frees its memory.
    body, end, after = tail.rpartition("\nEnd\n")
    aborted_at_exit = end and not re.search(r"(?m)^(Exec +:|Time = )", after)
    signal = SIGNAL.search(body if aborted_at_exit else tail)
    fatal, shell = FATAL.search(tail), SHELL.search(tail)
    overflowed = signal is not None and ("Fpe" in signal[0] or "Floating" in signal[0])
    error = None
    if fatal:
        error = " ".join(re.sub(r"^\[\d+\]", "", fatal[1], flags=re.M).split())[:300]
    elif signal:
        error = "floating point exception" if overflowed else "segmentation fault"
    elif shell:
        error = shell[0].strip()
    last = max(STEP.finditer(tail), key=re.Match.start, default=None)
    history = residual_history(tail[last.start() :]) if last else {}
    residuals = {name: values[max(values)] for name, values in history.items()}
    finished = re.search(r"\nEnd[.\n]", tail[last.start() if last else 0 :]) is not None
    converged, time = "solution converged in" in tail, float(last[1]) if last else None
    return LogSummary(finished, converged, overflowed, error, time, residuals)


def residual_history(text: str) -> dict[str, dict[float, float]]:
    """For each equation, the initial residual of its first solution at each time."""
    analyser, residuals = FoamLogAnalyzer(), _Residuals()
    analyser.addAnalyzer("residuals", residuals)
    for line in text.splitlines():
        if line.startswith("Time = ") or "Solving for" in line:
            analyser.analyzeLine(line.strip())
    return residuals.history


class _Residuals(GeneralLinearSolverLineAnalyzer):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(doTimelines=False, doFiles=False)
        self.history: dict[str, dict[float, float]] = {}

    def startAnalysis(self, match: Any) -> None:
        try:
            time, residual = float(str(self.getTime()).rstrip("s")), float(match[3])
        except ValueError:  # before the first step, or a coupled solver's tuple
            return
        self.history.setdefault(match[2], {}).setdefault(time, residual)
