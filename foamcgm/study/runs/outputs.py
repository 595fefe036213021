"""Outputs: from function objects' tables to one number each."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from foamcgm.errors import FoamcgmError, RunFailure, Unsettled
from foamcgm.foam.tables import NO_VALUE, TimeTable
from foamcgm.numerics.arrays import Array
from foamcgm.numerics.expression import Expression
from foamcgm.rom.settling import FEWEST_ROWS, settle
from foamcgm.study.runs.estimates import GIVE_A_START, SLIGHT, Estimate, least_size
from foamcgm.study.runs.output_tables import Tables, is_of_the_end
from foamcgm.study.runs.window_outputs import Span, of_the_window
from foamcgm.study.settings.outputs import AnyOutput, Derived, Output

DRIFT_SHARE = 0.1  # of the history, where an output is not averaged
CANCELLED = 0.2  # of an output's least size
MOST_DOUBT = 0.05  # of an output's size: how far it may still have to go


@dataclass(frozen=True)
class Course:
    """How a run went, as far as its outputs depend on that."""

    end: float = -math.inf  # the last time that the solver wrote
    steady: bool = False
    converged: bool = False  # by the case's own residualControl
    span: Span | None = None  # of a time window
    finds_start: bool = False  # whether the window leaves it open where the start-up ends


def read_outputs(
    tables: Tables, outputs: Mapping[str, AnyOutput], course: Course | None = None
) -> dict[str, Estimate]:
    """Those that come from tables."""
    found: dict[str, Estimate] = {}
    course = course or Course()
    for name, output in outputs.items():
        if not isinstance(output, Output):
            continue
        table = tables.holding(name, output)
        if course.span and output.statistic != "last":
            estimate = of_the_window(
                name, table, output, course.span, course.finds_start, course.steady
            )
        else:
            estimate = _at_the_end(name, table, output, course)
        if estimate.uncertainty is not None:
            least, most = least_size(table, output), abs(estimate.value) + estimate.uncertainty
            size = max(estimate.size, least)
            estimate = replace(estimate, size=size, is_cancelled=most < CANCELLED * least)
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
        is_mean=bool(value != history[-1]) and not course.converged,
    )


def _size_of(history: Array) -> float:
    """One that swings about zero may have died away, and is then set against its peak."""
    late, sizes = history[len(history) // 2 :], np.abs(history)
    peak = sizes.max() if late.min() < 0 < late.max() else 0
    return float(max(np.median(sizes), SLIGHT * peak))


def with_derived(
    found: Mapping[str, Estimate], outputs: Mapping[str, AnyOutput], exact: Mapping[str, float]
) -> dict[str, Estimate]:
    """All outputs, from those of tables. `exact` has the parameters, and what needs no solver."""
    known = {name: Estimate(value) for name, value in exact.items()}
    for name, output in outputs.items():
        if isinstance(output, Output):
            known[name] = found[name]
        elif isinstance(output, Derived):
            known[name] = _derived(output.expression, known)
    return {name: known[name] for name in outputs}


def _derived(expression: Expression, known: Mapping[str, Estimate]) -> Estimate:
    parts = {name: known[name] for name in expression.names}
    values = {name: part.value for name, part in parts.items()}
    errors = {n: part.uncertainty for n, part in parts.items() if part.uncertainty is not None}
    # It has no size, so it is its parts that are judged.
    uncertainty = float(expression.deviation(values, errors)) if errors else None
    drifts = any(part.drifts for part in parts.values())
    return Estimate(float(expression(values)), None, uncertainty, drifts)


def drift(history: Array) -> float:
    """How much the straight line through a history rises or falls over it, over its mean."""
    slope = np.polynomial.polynomial.polyfit(np.linspace(0, 1, len(history)), history, 1)[1]
    scale = np.abs(history).mean()
    return float(abs(slope) / scale) if scale > 0 else 0.0


def check_outputs(
    estimates: Mapping[str, Estimate],
    outputs: Mapping[str, AnyOutput],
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
