"""Decides whether a run can be believed, whatever its exit status."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from foamcgm.errors import RunFailure, shown
from foamcgm.foam.fields import Field
from foamcgm.foam.logs import LogSummary, summarise
from foamcgm.foam.tables import COMPONENTS
from foamcgm.numerics.arrays import Array

MOST_RESIDUAL = 0.05
FEWEST_ITERATIONS = 25
LARGEST_VALUE = 1e20
LARGEST_SPEED = 1e5  # m/s
SPEED_DIMENSIONS = ["0", "1", "-1", "0", "0"]
NEGLIGIBLE = 1e-3  # of a field's largest component

Sizes = Callable[[str], Array | None]  # the size of each component of a field, if there is one


@dataclass(frozen=True)
class Steady:
    most_residual: float | None  # as the settings give it
    settled_from: float  # the time after FEWEST_ITERATIONS


def solver_log(case: Path, application: str) -> Path | None:
    """The newest log of the solver, whatever its name, or else the newest of any step."""
    files = (path for pattern in ("*", "log*/*") for path in case.glob(pattern) if path.is_file())
    newest_first = sorted(files, key=lambda log: log.stat().st_mtime_ns, reverse=True)
    logs = [log for log in newest_first if not log.name.startswith((".", "cut-off."))]
    own = (log for log in logs if application and _is_written_by(log, application))
    named = (log for log in logs if log.name.startswith("log."))
    return next(own, None) or next(named, None)


def _is_written_by(log: Path, application: str) -> bool:
    """A script's log may hold several programs' output."""
    banner = re.compile(
        rb"(?m)^Exec +: (?:\S*/)?%b\b(?!.*-postProcess)" % re.escape(application).encode()
    )
    with log.open("rb") as stream:
        start = stream.read(1 << 22 if "log" in log.name else 1 << 13)
    return banner.search(start) is not None or (
        log.name == f"log.{application}" and b"Exec " not in start
    )


def check_log(log: Path) -> LogSummary:
    """Of any step: it has no error in it."""
    summary = summarise(log)
    if summary.error:
        kind = "diverged" if summary.overflowed else "crashed"
        step = f" at time {summary.time:g}" if summary.time is not None else ""
        program = log.name.removeprefix("log.")
        raise RunFailure(kind, f"{program} stopped{step}: {summary.error.rstrip('.')}.", shown(log))
    return summary


def check_solver(log: Path, written: float, steady: Steady | None, sizes_of: Sizes) -> float | None:
    """It ended, wrote its last step, and converged if it is steady. Returns the last residual."""
    summary, where = check_log(log), shown(log)
    if summary.time is None:
        return None
    if not summary.finished:
        raise RunFailure("crashed", f"the log breaks off at time {summary.time:g}.", where)
    if written < summary.time and not math.isclose(written, summary.time, rel_tol=1e-5):
        reason = f"the solver reached time {summary.time:g} and last wrote at {written:g}."
        raise RunFailure("incomplete", reason, where)
    if not all(map(math.isfinite, summary.residuals.values())):
        raise RunFailure("diverged", "the residuals are not finite.", where)
    by_field = dict(summary.residuals)
    by_field.pop("pcorr", None)  # it starts from zero in every step, so its residual is always 1
    largest_first = sorted(by_field, key=by_field.__getitem__, reverse=True)
    worst = next((name for name in largest_first if not _is_noise(name, sizes_of)), None)
    if worst and steady and not summary.converged:
        advice = "Raise endTime, or set run { residual ...; } in the settings."
        limit = steady.most_residual or MOST_RESIDUAL
        if by_field[worst] > limit:
            reason = f"the residual of {worst} ends at {by_field[worst]:.3g}, above {limit:g}."
            raise RunFailure("unconverged", f"{reason} {advice}", where)
        # In the first iterations residuals are small or large by chance.
        early = summary.time < steady.settled_from and by_field[worst] > limit / 100
        if early and steady.most_residual is None:
            reason = f"after so few iterations the residual of {worst} is {by_field[worst]:.2g}."
            raise RunFailure("unconverged", f"{reason} {advice}", where)
    return by_field[worst] if worst else None


def _is_noise(equation: str, sizes_of: Sizes) -> bool:
    """A component that is zero everywhere has a residual of pure noise."""
    for letters in (1, 2):
        name, part = equation[:-letters], equation[-letters:]
        sizes = sizes_of(name) if name and set(part) <= set("xyz") else None
        if sizes is not None and part in COMPONENTS.get(len(sizes), ()):
            return bool(sizes[COMPONENTS[len(sizes)].index(part)] <= NEGLIGIBLE * sizes.max())
    return False


def check_field(name: str, field: Field, values: Array) -> None:
    dimensions = field.preamble.get("dimensions", "").strip("[] ").split()[:5]
    limit = LARGEST_SPEED if dimensions == SPEED_DIMENSIONS else LARGEST_VALUE
    largest = max(values.max(), -values.min())
    if largest > limit:
        raise RunFailure("diverged", f"{name} reaches {largest:.2g}.")


def has_ended(log: Path) -> bool:
    """Whether a solver went through its steps to the end, whatever its exit status then was."""
    summary = summarise(log)
    return summary.finished and summary.time is not None and not summary.error
