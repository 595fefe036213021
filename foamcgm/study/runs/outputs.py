"""Outputs: from function objects' tables to one number each, and their histories."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError, RunFailure, Unsettled
from foamcgm.foam.tables import NO_VALUE, TimeTable
from foamcgm.numerics.arrays import Array
from foamcgm.rom.cycles import statistic_of
from foamcgm.rom.settling import (
    FEWEST_ROWS,
    chatter,
    is_growing,
    lacks_cycles,
    settle,
    settle_swing,
)
from foamcgm.study.runs.output_tables import Tables, is_of_the_end
from foamcgm.study.settings.settings import Output, Ratio

DRIFT_SHARE = 0.1  # of the history, where an output is not averaged
MOST_DOUBT = 0.05  # of an output's size: how far it may still have to go
SLIGHT = 0.01
FAINT = 1e-3  # of an output's size: an oscillation that is not looked into
FEWEST_STEPS = 25  # of a transient run; fewer cannot tell the start-up from the rest
FREQUENCY_SHIFT = 0.25  # over that of the amplitude; about so for shedding behind a cylinder
GIVE_A_START = "give the window a `start` if the answer is not a settled flow"

Span = tuple[float, float]


@dataclass(frozen=True)
class Estimate:
    """An output of one run."""

    value: float
    drift: float | None = None  # None without a history
    uncertainty: float | None = None
    drifts: bool = False  # whether a longer run would give another value
    size: float = 0.0  # what its uncertainty is set against
    flaw: str = ""  # why its history is of no use

    @property
    def doubt(self) -> float:
        """The uncertainty over the size, if it comes of a drift."""
        return (self.uncertainty or 0) / self.size if self.drifts and self.size else 0.0


@dataclass(frozen=True)
class Course:
    """How a run went, as far as its outputs depend on that."""

    end: float = -math.inf  # the last time that the solver wrote
    steady: bool = False
    converged: bool = False  # by the case's own residualControl
    span: Span | None = None  # of a time window
    finds_start: bool = False  # whether the window leaves it open where the start-up ends


def read_outputs(
    case: Path, outputs: Mapping[str, Output | Ratio], course: Course | None = None
) -> dict[str, Estimate]:
    found: dict[str, Estimate] = {}
    tables, course = Tables(case), course or Course()
    for name, output in outputs.items():
        if isinstance(output, Ratio):
            found[name] = _ratio(found[output.over], found[output.under])
            continue
        table = tables.holding(name, output)
        if course.span and output.statistic != "last":
            history = _within(name, table, output, course.span)
            estimate = _over_window(history, output, course.finds_start)
            if output.statistic not in ("min", "max") and not course.steady:
                estimate = replace(estimate, flaw=_flaw(table, output, history, course.finds_start))
        else:
            estimate = _at_the_end(name, table, output, course)
        if estimate.uncertainty is not None:
            estimate = replace(estimate, size=max(estimate.size, _least_size(table, output)))
        found[name] = estimate
    return found


def _at_the_end(name: str, table: TimeTable, output: Output, course: Course) -> Estimate:
    end = course.end
    if is_of_the_end(output) and table.times[-1] < end - 1e-5 * abs(end):
        raise FoamcgmError(
            f"output {name}: the last row of '{output.function}' is of time "
            f"{table.times[-1]:g}, and the run ends at {end:g}. Give that function object "
            "writeControl writeTime, or remove time folders of an earlier run."
        )
    window = output.average if output.average > 1 else round(DRIFT_SHARE * len(table.rows))
    history = output.scale * table.column(output.column, 0 if course.steady else -max(window, 1))
    value, last = float(history[-output.average :].mean()), history[-max(window, 1) :]
    estimate = Estimate(value, drift(last) if len(last) > 1 else None)
    known = np.abs(history) < NO_VALUE
    if not (course.steady and known[-1] and known.sum() >= FEWEST_ROWS):
        return estimate
    settled = settle(table.times[known], history[known])
    if output.average == 1 and not course.converged:
        value = settled.value
    return replace(
        estimate,
        value=value,
        uncertainty=settled.uncertainty + abs(value - settled.value),
        drifts=settled.drifts and not course.converged,
        size=max(abs(value), _size_of(history[known])),
    )


def _size_of(history: Array) -> float:
    """One that swings about zero may have died away, and is then set against its peak."""
    late, sizes = history[len(history) // 2 :], np.abs(history)
    peak = sizes.max() if late.min() < 0 < late.max() else 0
    return float(max(np.median(sizes), SLIGHT * peak))


def _least_size(table: TimeTable, output: Output) -> float:
    """A side force may be nothing but noise, beside the other parts of its vector."""
    sizes = np.abs([table.column(name, -1)[0] for name in _parts(table, output)])
    return SLIGHT * abs(output.scale) * float(sizes[sizes < NO_VALUE].max(initial=0))


def _parts(table: TimeTable, output: Output) -> list[str]:
    """The columns of its vector, or all force coefficients."""
    stem = re.sub("_[xyz]$", "_", output.column)
    return [
        name
        for name in table.columns
        if "Cd" in table.columns or (stem.endswith("_") and name[:-1] == stem)
    ]


def _ratio(over: Estimate, under: Estimate) -> Estimate:
    if not under.value:
        return Estimate(np.nan)
    value = over.value / under.value
    if over.uncertainty is None or under.uncertainty is None:
        return Estimate(value)
    # It has no size, so it is its parts that are judged.
    uncertainty = math.hypot(over.uncertainty, value * under.uncertainty) / abs(under.value)
    return Estimate(value, None, uncertainty, over.drifts or under.drifts)


def read_histories(
    case: Path, outputs: Mapping[str, Output | Ratio], span: Span
) -> dict[str, Array]:
    """(rows, 2): times and values. A ratio or a frequency is no function of time."""
    tables, histories = Tables(case), {}
    for name, output in outputs.items():
        if isinstance(output, Output) and output.statistic != "frequency":
            history = _within(name, tables.holding(name, output), output, span)
            if len(history) > 1 and np.isfinite(history).all():
                histories[name] = history
    return histories


def _within(name: str, table: TimeTable, output: Output, span: Span) -> Array:
    slack = 1e-5 * max(map(abs, span))  # tables and folders round their times differently
    first = int(np.searchsorted(table.times, span[0] - slack))
    rows = np.column_stack([table.times[first:], output.scale * table.column(output.column, first)])
    rows = rows[rows[:, 0] <= span[1] + slack]
    if not len(rows):
        raise FoamcgmError(
            f"output {name}: '{output.function}' wrote no row from time {span[0]:g} to "
            f"{span[1]:g}. Let it write more often, or widen the window."
        )
    return rows[np.diff(rows[:, 0], append=np.inf) > 0]


def _over_window(history: Array, output: Output, finds_start: bool) -> Estimate:
    """The drift is the change of the statistic from one half of the window to the other."""
    if not np.isfinite(history).all():
        return Estimate(np.nan, 0.0)
    (times, values), settled = history.T, None
    if output.statistic not in ("min", "max") and len(history) >= FEWEST_STEPS:
        settled = (settle if output.statistic == "mean" else settle_swing)(times, values)
        if finds_start:
            history = history[times >= settled.start]
    whole = statistic_of(output.statistic, *history.T)
    if len(history) < 4:
        return Estimate(whole, 0.0)
    early, late = (statistic_of(output.statistic, *half.T) for half in np.array_split(history, 2))
    # A mean may be zero, so its change is set against the size of the signal.
    size = float(np.abs(history[:, 1]).mean()) if output.statistic == "mean" else abs(whole)
    change = abs(late - early) / size if size else 0.0
    if settled is None and finds_start and output.statistic not in ("min", "max"):
        return Estimate(whole, change, abs(late - early) / 2, False, size)
    # What does not settle in a window that the user gave is an event, whose statistic is exact.
    if settled is None or (settled.drifts and not finds_start):
        return Estimate(whole, change)
    level, high = map(float, np.quantile(np.abs(values), [0.5, 0.9]))
    if output.statistic == "mean":
        value = settled.value if finds_start else whole
        return Estimate(value, change, settled.uncertainty, settled.drifts, max(size, level))
    deviation = float(history[:, 1].std())
    missed = settled.uncertainty + settled.drifts * abs(deviation - settled.value)
    if output.statistic == "frequency":
        shift = FREQUENCY_SHIFT * whole * min(missed / deviation, 1) if deviation else 0.0
        uncertainty = max(abs(late - early) / 2 if early and late else 0.0, shift)
        return Estimate(whole, change, uncertainty, settled.drifts, whole)
    uncertainty = max(abs(late - early) / 2, whole * missed / deviation if deviation else 0.0)
    return Estimate(whole, change, uncertainty, settled.drifts, max(size, SLIGHT * high))


def _flaw(table: TimeTable, output: Output, history: Array, finds_start: bool) -> str:
    """What no mean can mend. Lift may show an instability while drag still lies on its plateau."""
    times, values = history.T
    if len(history) < FEWEST_STEPS or not np.isfinite(values).all():
        return ""
    size = max(float(np.median(np.abs(values))), _least_size(table, output) / SLIGHT)
    if (jump := chatter(values)) > size / 2:
        return f"jumps back and forth by {jump:.2g} from row to row. Lower the time step"
    if not finds_start:
        return ""
    if output.statistic != "mean" and lacks_cycles(times, values, FAINT * size):
        return (
            f"has under two cycles in the second half of the run. Raise endTime, or {GIVE_A_START}"
        )
    for column in dict.fromkeys([output.column, *_parts(table, output)]):
        part = _within("", table, replace(output, column=column), (times[0], times[-1]))
        if is_growing(part[:, 0], part[:, 1], FAINT * size):
            return (
                f"has not settled: {column} swings more and more. Raise endTime, or {GIVE_A_START}"
            )
    return ""


def drift(history: Array) -> float:
    """How much the straight line through a history rises or falls over it, over its mean."""
    slope = np.polynomial.polynomial.polyfit(np.linspace(0, 1, len(history)), history, 1)[1]
    scale = np.abs(history).mean()
    return float(abs(slope) / scale) if scale > 0 else 0.0


def check_outputs(
    estimates: Mapping[str, Estimate],
    outputs: Mapping[str, Output | Ratio],
    course: Course,
    usual_size: Callable[[str], float],
) -> None:
    """`usual_size` is an output's in other runs, where no symmetry may make it vanish."""
    for name, output in outputs.items():
        estimate = estimates[name]
        if not np.isfinite(estimate.value):
            raise RunFailure("diverged", f"the output {name} is not a finite number.")
        if abs(estimate.value) > NO_VALUE:
            reason = f"the output {name} is {estimate.value:.2g}, as from a probe outside the mesh."
            raise RunFailure("incomplete", f"{reason} Move the probe, or drop the output.")
        limit = output.drift if isinstance(output, Output) else None
        if limit is not None and (estimate.drift or 0) > limit:
            reason = f"{name} still drifts by {estimate.drift:.2%}, above the limit of {limit:.2%}."
            raise RunFailure("unconverged", reason)
        if limit is None and estimate.flaw:
            raise RunFailure("unconverged", f"{name} {estimate.flaw}.")
        is_unsettled = limit is None and estimate.doubt > MOST_DOUBT
        if is_unsettled and (estimate.uncertainty or 0) > MOST_DOUBT * SLIGHT * usual_size(name):
            way_out = "give that output a `drift` that you accept"
            if not course.steady:
                way_out = GIVE_A_START
            raise Unsettled(
                f"{name} has not settled by time {course.end:g}: it is {estimate.value:.4g}, and "
                f"may yet move by {estimate.uncertainty:.2g}. Raise endTime, or {way_out}."
            )
