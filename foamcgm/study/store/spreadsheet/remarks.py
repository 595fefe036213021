"""Tells comments, rules and footers from the rows that hold values."""

import re
from collections.abc import Sequence

from foamcgm.errors import FoamcgmError
from foamcgm.study.store.spreadsheet.header import Column, Header
from foamcgm.study.store.spreadsheet.numerals import is_number
from foamcgm.study.store.spreadsheet.sheets import Row

RULE = re.compile(r"```.*|[:+|]*[-=]{2}[-=:+|]*")
FAILED_FORMULA = re.compile(r"#(?:[A-Z/0]+[!?]|N/?[AVD])")


def rows_of_values(header: Header, values: Sequence[Column], notes: list[str]) -> list[Row]:
    """Any row with numbers that is left out gets a note."""
    sheet, rows = header.sheet, []
    for row in sheet.rows():
        _refuse_open_quote(header, row, values)
        if row.cells == header.row.cells or all(RULE.fullmatch(c) for c in row.cells if c):
            continue
        if row.line > header.row.line:
            rows.append(row)
        elif not row[0].startswith("#") and any(map(is_number, row.cells)):
            notes.append(f"{sheet.place(row.line)} is above the header, and left out.")
    names = [row[0] for row in rows if _has_numbers(row, values)]
    plain = [name for name in names if not name.startswith("#")]
    numbered, kept = any(map(str.isdecimal, plain)), []
    for row in rows:
        if not row[0].startswith("#") or FAILED_FORMULA.fullmatch(row[0]):
            kept.append(row)
        elif not _has_numbers(row, values):
            continue
        elif values[0].at > 0 and _is_named_so(header, row, bool(plain), numbered):
            kept.append(row)
        else:
            notes.append(f"{sheet.place(row.line)} starts with #, and is left out.")
    while len(kept) > 1 and _is_footer(kept[-1], values):
        notes.append(f"{sheet.place(kept.pop().line)} has no values, and is left out.")
    return kept


def _has_numbers(row: Row, values: Sequence[Column]) -> bool:
    return any(is_number(row[column.at].lstrip("# ")) for column in values)


def _is_named_so(header: Header, row: Row, others: bool, numbered: bool) -> bool:
    """Whether the # is part of the design's name, going by the names that have none."""
    name = row[0]
    if not others:
        return True
    if name[1:].strip().isdecimal():
        return not numbered
    if name[1:2] in ("", " "):
        return False
    raise FoamcgmError(
        f"{header.sheet.place(row.line)}: '{name}' may be a design or a comment. Take the # out "
        "of its name, or put a space after the # to leave it out."
    )


def _is_footer(row: Row, values: Sequence[Column]) -> bool:
    sentence = re.match(r"[^\W\d]\S* +\S", row[0]) and not any(row.cells[1:])
    return bool(sentence) or not any(row[column.at] for column in values)


def _refuse_open_quote(header: Header, row: Row, values: Sequence[Column]) -> None:
    """It would take the rows that follow for the rest of a remark."""
    separator = header.sheet.separator
    for line in (line for cell in row.cells if separator for line in cell.split("\n")[1:]):
        inside = Row(0, line.split(separator.strip(" ") or None))
        if all(is_number(inside[column.at].strip()) for column in values):
            raise FoamcgmError(f"{header.sheet.place(row.line)}: a quote is not closed.")
