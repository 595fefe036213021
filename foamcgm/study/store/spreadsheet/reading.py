"""Reads a table of designs: the right values, or a message that names the cell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError, listed, shown
from foamcgm.numerics.arrays import Array
from foamcgm.study.store.spreadsheet.header import ID, ORIGIN, Column, Header, find_header
from foamcgm.study.store.spreadsheet.numerals import Notation, Range, beyond, is_number
from foamcgm.study.store.spreadsheet.remarks import FAILED_FORMULA, rows_of_values
from foamcgm.study.store.spreadsheet.sheets import Row, open_sheets
from foamcgm.study.store.spreadsheet.strangers import pass_over
from foamcgm.study.store.spreadsheet.summaries import Entry, designs_among
from foamcgm.study.store.spreadsheet.units import are_units, is_unscaled

UNMORPHED = "none"  # as a source of shapes
USUAL_RANGE = (-1.0, 1.0)  # of a shape variable
MOST_NOTES = 12


@dataclass(frozen=True)
class Table:
    columns: dict[str, Array]
    notes: list[str]  # on what was left out, and on values that may not be meant


def read_table(
    path: Path,
    known: Sequence[str],
    ranges: Mapping[str, Range] | None = None,
    outputs: Sequence[str] = (),
    origin: str = UNMORPHED,
) -> Table:
    """The columns named in `known`: parameters, which have ranges, and variables of `origin`."""
    ranges, notes = ranges or {}, list[str]()
    header = find_header(open_sheets(path), [*outputs, *known])
    if header and header.named([ORIGIN]):
        _refuse_other_origins(header, origin)
    if header is None or not (values := header.named(known)):
        raise FoamcgmError(
            f"{shown(path)} has no header row that names a parameter or shape variable. "
            f"The study has: {listed(known, 12)}."
        )
    for column in values:
        if len(header.named([column.name])) > 1:
            place = header.sheet.place(header.row.line)
            raise FoamcgmError(f"{place}: two columns are named '{column.name}'.")
    rows = rows_of_values(header, values, notes)
    if rows and are_units([rows[0][column.at] for column in values]):
        units = rows.pop(0)
        notes.append(f"{header.sheet.place(units.line)} is taken for units.")
        values = [replace(c, unit=f"{c.unit} {units[c.at].strip('[]()')}".strip()) for c in values]
    for column in header.named([ORIGIN]):
        rows = _of_one_origin(header, column, rows, notes)
    if not rows:
        raise FoamcgmError(f"{header.sheet.name} has a header and no rows.")
    _refuse_long_rows(header, rows)
    others = [c for c in header.columns if c.name not in (*known, *outputs, ORIGIN)]
    designs = _designs(header, values, others, rows, ranges, notes)
    for column in others:
        if column.name != ID:
            notes += pass_over(header, column, list(designs.values()), known, ranges)
    columns: dict[str, Array] = {
        c.name: np.array([float(entry.values[c.name]) for entry in designs]) for c in values
    }
    doubts = [note for column in values for note in _on_scale(column, list(designs), ranges)]
    shapeless = origin != UNMORPHED and columns.keys() <= ranges.keys()
    if shapeless and header.named(outputs) and not header.named([ORIGIN]):
        doubts.append(
            f"{shown(path)} has outputs and no shape variables, so the shapes that gave them are "
            "not made again. A set's designs.csv has its shapes."
        )
    if len(notes) > MOST_NOTES:
        notes[MOST_NOTES:] = [f"{len(notes) - MOST_NOTES} more rows or columns are left out."]
    return Table(columns, notes + doubts)


def _refuse_other_origins(header: Header, origin: str) -> None:
    """The same variables give another shape in another source, or in one trained again."""
    at = header.named([ORIGIN])[0].at
    for row in header.sheet.rows():
        if row.line <= header.row.line or row[0].startswith("# "):
            continue
        if row[at] in ("", UNMORPHED, origin, header.row[at]):
            continue
        theirs, ours = row[at].split()[0], origin.split()[0]
        if theirs == "surfaces":
            cause = "a surface file, and has no variables. Use `sample --surfaces`"
        elif theirs == ours:
            cause = f"an earlier '{theirs}', which has been trained again. Use the design's STL"
        else:
            cause = f"'{theirs}', not from '{ours}'. Pass --from {theirs}"
        place = header.sheet.place(row.line)
        raise FoamcgmError(f"{place}: the shape came from {cause}, or delete the row.")


def _of_one_origin(header: Header, column: Column, rows: list[Row], notes: list[str]) -> list[Row]:
    """No variables of the source give the case's own shape, so a set cannot have both."""
    shaped = [row for row in rows if row[column.at] != UNMORPHED]
    notes += [
        f"{header.sheet.place(row.line)} is left out: its shape is the case's own, which the "
        "source of the others does not make."
        for row in rows
        if shaped and row[column.at] == UNMORPHED
    ]
    return shaped or rows


def _refuse_long_rows(header: Header, rows: Sequence[Row]) -> None:
    for row in rows:
        if any(row.cells[len(header.columns) :]):
            hint = f"Give each column a name; that of the runs' names is '{ID}'."
            if header.sheet.separator == ",":
                hint += " With decimal commas, separate the columns by semicolons."
            raise FoamcgmError(f"{header.sheet.place(row.line)}: more values than columns. {hint}")


def _designs(
    header: Header,
    values: Sequence[Column],
    others: Sequence[Column],
    rows: Sequence[Row],
    ranges: Mapping[str, Range],
    notes: list[str],
) -> dict[Entry, Row]:
    """The rows that are no summaries, with a number in each column of values."""
    sheet = header.sheet
    notation = Notation((row[c.at] for row in rows for c in values), sheet.separator)
    label = next((c.at for c in others if any(row[c.at] for row in rows)), None)
    entries, faults = {}, dict[int, FoamcgmError]()
    for row in rows:
        numbers, words = {}, []
        for column in values:
            cell = row[column.at]
            try:
                numbers[column.name] = notation.read(cell, ranges.get(column.name, USUAL_RANGE))
            except FoamcgmError as error:
                fault = FoamcgmError(f"{sheet.place(row.line, column.name)}: {error}")
                # A total may leave cells empty, and have its name in the first.
                named = column.at == 0 and cell[:1].isalpha()
                if is_number(cell) or FAILED_FORMULA.fullmatch(cell) or (cell and not named):
                    raise fault from None
                faults.setdefault(row.line, fault)
                words.append(cell)
        name = "".join(words) or ("" if label is None else row[label])
        outside = any(beyond(float(v), ranges[key]) for key, v in numbers.items() if key in ranges)
        entries[Entry(sheet.place(row.line), name, numbers, not words, outside)] = row
    designs = {entry: entries[entry] for entry in designs_among(list(entries), notes)}
    for row in designs.values():
        if row.line in faults:
            raise faults[row.line]
    return designs


def _on_scale(column: Column, designs: Sequence[Entry], ranges: Mapping[str, Range]) -> list[str]:
    """A value may leave its range, unless its unit suggests that it wants converting."""
    name, unit, span = column.name, column.unit, ranges.get(column.name)
    scaled = not is_unscaled(unit)
    bounds = span or (USUAL_RANGE if scaled else None)
    outside = [entry for entry in designs if bounds and beyond(float(entry.values[name]), bounds)]
    if not (bounds and outside):
        return [f"{name} is taken as written; '{unit}' is not converted."] if scaled else []
    worst = max(outside, key=lambda entry: beyond(float(entry.values[name]), bounds))
    fact = (
        f"{worst.place}, column {name}: {float(worst.values[name]):g} is outside the range "
        f"{bounds[0]:g} to {bounds[1]:g}"
    )
    if scaled:
        raise FoamcgmError(
            f"{fact}, and '{unit}' is not converted. Give the values as the case's files have "
            "them, and take the unit out."
        )
    return [fact + (f", as are {len(outside) - 1} more." if len(outside) > 1 else ".")]
