"""Tables of numbers as spreadsheets save and open them."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError, listed, shown, suggest
from foamcgm.numerics.arrays import Array

MOST_BYTES = 1 << 28
SEPARATORS = ("\t", ";", ",", "|", " ")
IGNORED = ("id", "")
NO_DESIGN = re.compile(r"#|```|\s*(total|sum|mean|average):?\s*$", re.I)  # as a row's first cell
NUMERIC = re.compile(r"\s*[-+\N{MINUS SIGN}]?[.,]?\d[-+\d.,eE]*\s*")
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def write_table(path: Path, ids: Iterable[str], columns: Mapping[str, Array]) -> None:
    rows = zip(ids, *(column.tolist() for column in columns.values()), strict=True)
    write_rows(path, ["id", *columns], rows)


def write_rows(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream)
        writer.writerow(map(inert, header))
        writer.writerows(rows)


def inert(text: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def read_table(path: Path, known: Sequence[str]) -> dict[str, Array]:
    """The columns, under their names in `known`. The header is the first row that names one."""
    if path.stat().st_size > MOST_BYTES:
        raise FoamcgmError(f"{shown(path)} is larger than {MOST_BYTES >> 20} MiB.")
    text = path.read_bytes().decode("utf-8-sig", "replace")
    if "\0" in text:
        raise FoamcgmError(f"{shown(path)} is not UTF-8 text. Save it as CSV UTF-8.")
    lines = text.splitlines()
    start, separator = _find_header(path, lines, known)
    if separator == " ":
        lines = [line.strip() for line in lines]
    lines[start] = lines[start].removeprefix("#").lstrip(" ")
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    try:
        header = next(reader)
        rows = [
            (start + reader.line_num, row)
            for row in reader
            if any(map(str.strip, row)) and not NO_DESIGN.match(row[0]) and row != header
        ]
    except csv.Error as error:
        raise FoamcgmError(f"{shown(path)}, line {start + reader.line_num}: {error}.") from None
    names = [
        _column_name(
            f"{shown(path)}, line {start + 1}", cell, known, (row[at : at + 1] for _, row in rows)
        )
        for at, cell in enumerate(header)
    ]
    for name in known:
        if names.count(name) > 1:
            raise FoamcgmError(f"{shown(path)}, line {start + 1}: two columns are named '{name}'.")
    if not rows:
        raise FoamcgmError(f"{shown(path)} has a header and no rows.")
    for line, row in rows:
        if any(map(str.strip, row[len(names) :])):
            hint = (
                " With decimal commas, separate the columns by semicolons."
                if separator == ","
                else ""
            )
            raise FoamcgmError(f"{shown(path)}, line {line}: more values than columns.{hint}")
    cells = {
        name: [(line, row[place].strip() if place < len(row) else "") for line, row in rows]
        for place, name in enumerate(names)
        if name not in IGNORED
    }
    every = [cell for column in cells.values() for _, cell in column]
    # 1,500 is one and a half only if the file shows elsewhere that its commas are decimal.
    plain_commas = any("," in cell and not GROUPED.fullmatch(cell) for cell in every)
    decimal = plain_commas or (separator == ";" and not any("." in cell for cell in every))
    return {
        name: np.array([_number(path, line, name, cell, decimal) for line, cell in column])
        for name, column in cells.items()
    }


def _find_header(path: Path, lines: list[str], known: Sequence[str]) -> tuple[int, str]:
    """Of the rows above the numbers, the one in which most cells are known names."""
    names = {name.lower() for name in known}
    best, best_score = None, 0.0
    for number, line in enumerate(lines[:100]):
        for separator in SEPARATORS:
            cells = next(csv.reader(io.StringIO(line[:100_000]), delimiter=separator), [])
            cells = [_bare(cell).lower() for cell in cells]
            hits = sum(cell in names for cell in cells)
            strangers = sum(cell not in names and cell not in IGNORED for cell in cells)
            score = hits / (1 + strangers)
            if score > best_score:
                best, best_score = (number, separator), score
    if best is None:
        raise FoamcgmError(
            f"{shown(path)} has no header row that names a parameter or shape variable. "
            f"The study has: {listed(known, 12)}."
        )
    return best


def _bare(cell: str) -> str:
    return cell.strip().removeprefix("#").removeprefix("'").strip()


def _column_name(place: str, cell: str, known: Sequence[str], below: Iterable[list[str]]) -> str:
    """A column of remarks is ignored. One of numbers may be a misspelt parameter."""
    name = _bare(cell)
    alike = [choice for choice in (*known, *IGNORED) if choice.lower() == name.lower()]
    if name in known or len(alike) == 1:
        return name if name in known else alike[0]
    if not any(NUMERIC.fullmatch(text) for cells in below for text in cells):
        return ""
    raise FoamcgmError(f"{place}: no parameter '{name}'. {suggest(name, known[:40])}")


def _number(path: Path, line: int, column: str, cell: str, decimal_commas: bool) -> float:
    place = f"{shown(path)}, line {line}, column {column}"
    if "," in cell and not decimal_commas:
        raise FoamcgmError(f"{place}: the comma in '{cell}' may mark decimals or thousands.")
    try:
        value = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise FoamcgmError(f"{place}: " + (f"'{cell}' is not a number." if cell else "no value."))
    return value
