"""Outputs: from function objects' tables to one number each, and their histories."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError, RunFailure, suggest
from foamcgm.foam.control import Control
from foamcgm.foam.dictionary import Dictionary
from foamcgm.foam.tables import NO_VALUE, TimeTable, read_table, table_files
from foamcgm.numerics.arrays import Array
from foamcgm.rom.cycles import statistic_of
from foamcgm.study.settings.settings import Output, Ratio

DRIFT_SHARE = 0.1  # of the history, where an output is not averaged

Span = tuple[float, float]


def read_outputs(
    case: Path,
    outputs: Mapping[str, Output | Ratio],
    span: Span | None = None,
    end: float = -math.inf,
) -> tuple[dict[str, float], dict[str, float]]:
    """The values, and the drift of each that has a history. `span` is that of a time window.

    `end` is the last time that the solver wrote.
    """
    values: dict[str, float] = {}
    drifts = {}
    tables = Tables(case)
    for name, output in outputs.items():
        if isinstance(output, Ratio):
            under = values[output.under]
            values[name] = values[output.over] / under if under else np.nan
            continue
        table = tables.holding(name, output)
        if span and output.statistic != "last":
            values[name], drifts[name] = _over_window(_within(name, table, output, span), output)
            continue
        if _is_of_the_end(output) and table.times[-1] < end - 1e-5 * abs(end):
            raise FoamcgmError(
                f"output {name}: the last row of '{output.function}' is of time "
                f"{table.times[-1]:g}, and the run ends at {end:g}. Give that function object "
                "writeControl writeTime, or remove time folders of an earlier run."
            )
        window = output.average if output.average > 1 else round(DRIFT_SHARE * len(table.rows))
        history = output.scale * table.column(output.column, -max(window, 1))
        values[name] = float(history[-output.average :].mean())
        if len(history) > 1:
            drifts[name] = drift(history)
    return values, drifts


def _is_of_the_end(output: Output) -> bool:
    return output.average == 1 and output.statistic == "last"


def sparse_functions(own: Control, outputs: Mapping[str, Output | Ratio]) -> list[str]:
    """The function objects whose last row is an output, and which do not write at each step."""
    columns = [output for output in outputs.values() if isinstance(output, Output)]
    averaged = {output.function for output in columns if output.average > 1}  # these count rows
    functions, sparse = own.entries.section("functions") or Dictionary(), set()
    for output in filter(_is_of_the_end, columns):
        entries = functions.section(output.function) or Dictionary()
        for action in ("execute", "write"):
            by = entries.text(f"{action}Control", "timeStep")
            if by in ("writeTime", "outputTime", "onEnd"):
                is_sparse = output.drift is not None
            else:  # an adjustable one sets the time step too
                is_sparse = not by.startswith("adjust") and (
                    by,
                    entries.text(f"{action}Interval", "1"),
                ) != ("timeStep", "1")
            if is_sparse:
                sparse.add(output.function)
    return sorted(sparse - averaged)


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


def _over_window(history: Array, output: Output) -> tuple[float, float]:
    """The statistic, and by how much it differs between the two halves of the window."""
    if not np.isfinite(history).all():
        return np.nan, 0.0
    whole = statistic_of(output.statistic, *history.T)
    if len(history) < 4:
        return whole, 0.0
    early, late = (statistic_of(output.statistic, *half.T) for half in np.array_split(history, 2))
    # A mean may be zero, so its change is set against the size of the signal.
    size = float(np.abs(history[:, 1]).mean()) if output.statistic == "mean" else abs(whole)
    return whole, abs(late - early) / size if size else 0.0


def drift(history: Array) -> float:
    """How much the straight line through a history rises or falls over it, over its mean."""
    slope = np.polynomial.polynomial.polyfit(np.linspace(0, 1, len(history)), history, 1)[1]
    scale = np.abs(history).mean()
    return float(abs(slope) / scale) if scale > 0 else 0.0


class Tables:
    """Reads each function object's tables once."""

    def __init__(self, case: Path) -> None:
        self.case = case
        self._read: dict[tuple[str, str], TimeTable] = {}

    def holding(self, name: str, output: Output) -> TimeTable:
        files = table_files(self.case, output.function)
        if not files:
            written = [path.name for path in self.case.glob("postProcessing/*")]
            known = suggest(output.function, written, "The run wrote")
            raise FoamcgmError(f"output {name}: '{output.function}' wrote no table. {known}")
        if output.file and output.file not in files:
            known = suggest(output.file, files, f"{output.function} wrote")
            raise FoamcgmError(f"output {name}: no file '{output.file}'. {known}")
        tables = {
            file: self._table(output.function, file, paths)
            for file, paths in files.items()
            if output.file in (None, file)
        }
        holding = [file for file, table in tables.items() if output.column in table.columns]
        if not holding:
            columns = {column for table in tables.values() for column in table.columns}
            known = suggest(output.column, columns, f"{output.function} has")
            raise FoamcgmError(f"output {name}: no column '{output.column}'. {known}")
        # forces writes the same columns to force.dat and moment.dat; the force is what is meant.
        if len(holding) > 1 and "force.dat" not in holding:
            raise FoamcgmError(
                f"output {name}: {' and '.join(holding)} both have the column '{output.column}'. "
                f"Choose with `file {holding[0]};`."
            )
        table = tables["force.dat" if "force.dat" in holding else holding[0]]
        if len(table.times) > 1 and table.times[-1] == table.times[-2]:
            raise FoamcgmError(f"output {name}: its table has several rows for each time.")
        return table

    def _table(self, function: str, file: str, paths: list[Path]) -> TimeTable:
        if (function, file) not in self._read:
            self._read[function, file] = read_table(paths)
        return self._read[function, file]


def check_outputs(
    values: Mapping[str, float], drifts: Mapping[str, float], outputs: Mapping[str, Output | Ratio]
) -> None:
    for name, output in outputs.items():
        if not np.isfinite(values[name]):
            raise RunFailure("diverged", f"the output {name} is not a finite number.")
        if abs(values[name]) > NO_VALUE:
            reason = f"the output {name} is {values[name]:.2g}, as from a probe outside the mesh."
            raise RunFailure("incomplete", f"{reason} Move the probe, or drop the output.")
        limit = output.drift if isinstance(output, Output) else None
        if limit is not None and drifts.get(name, 0) > limit:
            reason = f"{name} still drifts by {drifts[name]:.2%}, above the limit of {limit:.2%}."
            raise RunFailure("unconverged", reason)
