"""Outputs over a time window: their histories, statistics and flaws."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.foam.tables import TimeTable
from foamcgm.numerics.arrays import Array
from foamcgm.rom.cycles import Periodicity, statistic_of
from foamcgm.rom.settling import chatter, is_growing, lacks_cycles, settle, settle_swing
from foamcgm.study.runs.estimates import GIVE_A_START, SLIGHT, Estimate, least_size, parts_of
from foamcgm.study.runs.output_tables import Tables
from foamcgm.study.settings.outputs import AnyOutput, Output

FEWEST_STEPS = 25  # of a transient run; fewer cannot tell the start-up from the rest
FEW_CYCLES = 4
FAINT = 1e-3  # of an output's size: an oscillation that is not looked into
FREQUENCY_SHIFT = 0.25  # over that of the amplitude; about so for shedding behind a cylinder
GROWS = "swings more and more"

Span = tuple[float, float]


def read_histories(case: Path, outputs: Mapping[str, AnyOutput], span: Span) -> dict[str, Array]:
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
    halves = np.array_split(history, 2)
    if cycles := _first_and_last_of_few_cycles(*history.T):
        halves = [history] * 2 if output.statistic == "frequency" else cycles
    early, late = (statistic_of(output.statistic, *half.T) for half in halves)
    if cycles and settled and output.statistic == "mean" and not finds_start:
        settled = replace(settled, uncertainty=min(settled.uncertainty, abs(late - early)))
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


def _first_and_last_of_few_cycles(times: Array, values: Array) -> list[Array]:
    """Half of so short a history shows no period, and a part of a cycle would look like a drift."""
    period = Periodicity.of(times, values[:, None]).cycle if len(times) >= FEWEST_STEPS else None
    if not period or times[-1] - times[0] >= FEW_CYCLES * period:
        return []
    stretches = np.add.outer([times[0], times[-1] - period], np.linspace(0, period, len(times)))
    return [np.column_stack([own, np.interp(own, times, values)]) for own in stretches]


def _flaw(table: TimeTable, output: Output, history: Array, finds_start: bool) -> str:
    """What no mean can mend. Lift may show an instability while drag still lies on its plateau."""
    times, values = history.T
    if len(history) < FEWEST_STEPS or not np.isfinite(values).all():
        return ""
    size = max(float(np.median(np.abs(values))), least_size(table, output) / SLIGHT)
    if (jump := chatter(values)) > size / 2:
        return f"jumps back and forth by {jump:.2g} from row to row. Lower the time step"
    if not finds_start:
        return ""
    for column in dict.fromkeys([output.column, *parts_of(table, output)]):
        part = _within("", table, replace(output, column=column), (times[0], times[-1]))
        if is_growing(part[:, 0], part[:, 1], FAINT * size):
            return f"has not settled: {column} {GROWS}. Raise endTime, or {GIVE_A_START}"
    if output.statistic != "mean" and lacks_cycles(times, values, FAINT * size):
        return (
            f"has under two cycles in the second half of the run. Raise endTime, or {GIVE_A_START}"
        )
    return ""


def of_the_window(
    name: str, table: TimeTable, output: Output, span: Span, finds_start: bool, steady: bool
) -> Estimate:
    history = _within(name, table, output, span)
    estimate = _over_window(history, output, finds_start)
    if output.statistic in ("min", "max") or steady:
        return estimate
    return replace(estimate, flaw=_flaw(table, output, history, finds_start))
