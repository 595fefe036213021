"""Columns that the study has no name for: remarks, run numbers, or a misspelt parameter."""

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from foamcgm.errors import FoamcgmError, suggest
from foamcgm.study.store.spreadsheet.header import ID, Column, Header
from foamcgm.study.store.spreadsheet.numerals import Range, beyond, is_number
from foamcgm.study.store.spreadsheet.sheets import Row

QUANTITY = re.compile(r"[-+~<>]?[.,]?\d[\d.,' ]*(?:[eE][-+]?\d+)? ?(?:[^\W\d_]|[%°])\S*")
SHAPE_VARIABLE = re.compile(r"[xyz](?:_\d+)+")


def pass_over(
    header: Header,
    column: Column,
    rows: Sequence[Row],
    known: Sequence[str],
    ranges: Mapping[str, Range],
) -> list[str]:
    """The notes on leaving it out. A column that may hold values is refused."""
    cells = [row[column.at] for row in rows if row[column.at]]
    numbers = [row for row in rows if is_number(row[column.at])]
    given = header.named(known)
    missing = {key: span for key, span in ranges.items() if not header.named([key])}
    misspelt = get_close_matches(column.name.lower(), map(str.lower, missing), cutoff=0.7)
    place = header.sheet.place(header.row.line, column.title)
    if not numbers:
        if not (cells and (misspelt or (missing and all(map(QUANTITY.fullmatch, cells))))):
            digits = any(map(QUANTITY.match, cells))
            return [f"{place} is taken for remarks."] if digits else []
    elif not (misspelt or column.unit or SHAPE_VARIABLE.fullmatch(column.name)):
        leads = column.at < given[0].at
        if _count_runs([row[column.at] for row in numbers], leads, not column.name, missing):
            return [f"{place} is taken for run numbers."]
    way_out = f"Name the column '{ID}' to have it passed over."
    if not column.name:
        place = header.sheet.place(numbers[0].line if numbers else rows[0].line, column.title)
        raise FoamcgmError(f"{place}: a value under no name. Give each column one. {way_out}")
    if SHAPE_VARIABLE.fullmatch(column.name):
        way_out = "If it is a variable of another source of shapes, name that with --from."
    raise FoamcgmError(
        f"{header.sheet.place(header.row.line)}: no parameter '{column.name}'. "
        f"{suggest(column.name, known[:40])} {way_out}"
    )


def _count_runs(cells: list[str], leads: bool, unnamed: bool, missing: Mapping[str, Range]) -> bool:
    """Whole numbers, each once, that are close together and fit no parameter still to be given."""
    if not all(re.fullmatch(r"\d{1,18}", cell) for cell in cells):
        return False
    numbers = set(map(int, cells))
    if len(numbers) < len(cells):
        return False
    low, length = min(numbers), max(numbers) - min(numbers) + 1
    from_the_start = low <= 1 and length == len(numbers)
    if leads and (from_the_start or unnamed):
        return True
    if any(not any(beyond(n, span) for n in numbers) for span in missing.values()):
        return False
    return from_the_start or (leads and 1 < length <= 2 * len(numbers))
