"""Finds the header of a table, and what each of its columns is."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from foamcgm.errors import FoamcgmError, listed
from foamcgm.study.store.spreadsheet.numerals import is_number
from foamcgm.study.store.spreadsheet.sheets import Row, Sheet
from foamcgm.study.store.spreadsheet.units import split_unit

ID = "id"
ORIGIN = "shape from"  # the column that names the source of each row's shape variables
MOST_TITLE_ROWS = 100


@dataclass(frozen=True)
class Column:
    at: int
    name: str  # as the study spells it, if it has that name
    unit: str

    @property
    def title(self) -> str:
        return self.name or str(self.at + 1)


@dataclass(frozen=True)
class Header:
    sheet: Sheet
    row: Row
    columns: list[Column]

    def named(self, names: Sequence[str]) -> list[Column]:
        return [column for column in self.columns if column.name in names]


def find_header(sheets: Sequence[Sheet], names: Sequence[str]) -> Header | None:
    """The row that best names the study's columns, by preference one with numbers below it."""
    found = [
        max(candidates, key=lambda candidate: candidate[0])
        for sheet in sheets
        if (candidates := list(_candidates(sheet, names)))
    ]
    tables = [header.sheet for (filled, *_), header in found if filled]
    if len(tables) > 1 and not tables[0].separator:
        raise FoamcgmError(
            f"there are designs in {listed((sheet.name for sheet in tables), 3)}. "
            "Hide the sheets that are not meant, or save one as a file of its own."
        )
    return max(found, key=lambda candidate: candidate[0])[1] if found else None


def _candidates(sheet: Sheet, names: Sequence[str]) -> Iterator[tuple[tuple[float, ...], Header]]:
    rows: list[Row] = []
    with suppress(FoamcgmError):  # a wrong separator can make nonsense of the quotes
        rows.extend(islice(sheet.rows(), MOST_TITLE_ROWS))
    spellings = {name.lower(): name for name in (ID, ORIGIN, *names)}
    spellings |= {name: name for name in names}
    for number, row in enumerate(rows):
        columns = []
        for at, cell in enumerate(_with_units(row.cells) if sheet.separator == " " else row.cells):
            bare = cell.removeprefix("#").strip().removeprefix("'")
            name, unit = (bare, "") if bare.lower() in spellings else split_unit(bare)
            name = spellings.get(name) or spellings.get(name.lower(), name)
            columns.append(Column(at, name, unit))
        hits = [column for column in columns if column.name in spellings and column.name != ID]
        if not hits:
            continue
        strangers = sum(bool(column.name) and column.name not in spellings for column in columns)
        below = [other for other in rows[number + 1 :] if not other[0].startswith("# ")][:3]
        filled = any(is_number(other[column.at]) for other in below for column in hits)
        # Of a title and a header that name the same, the header is not commented out.
        score = (filled, len(hits) / (1 + strangers), not row[0].startswith("#"))
        yield score, Header(sheet, row, columns)


def _with_units(words: list[str]) -> list[str]:
    """Where spaces separate the columns, a unit in brackets still belongs to its name."""
    cells: list[str] = []
    for word in words:
        if cells and (word.startswith(("[", "(")) or re.search(r"[\[(][^\])]*$", cells[-1])):
            cells[-1] += f" {word}"
        else:
            cells.append(word)
    return cells
