"""A text file or a workbook, as rows of cells."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

lazy import python_calamine as calamine

from foamcgm.errors import FoamcgmError, shown

MOST_BYTES = 1 << 28
SEPARATORS = ("\t", ";", ",", "|", " ")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


class Exact(str):
    """A number of a workbook, whose point is a decimal one in any country."""


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]

    def __getitem__(self, at: int) -> str:
        return self.cells[at] if at < len(self.cells) else ""


@dataclass(frozen=True)
class Sheet:
    """One of a workbook, or a text as one separator splits it."""

    name: str
    separator: str = ""
    text: str = ""
    stored: tuple[Row, ...] = ()

    def place(self, line: int, column: str = "") -> str:
        word = "line" if self.separator else "row"
        return f"{self.name}, {word} {line}" + (f", column {column}" if column else "")

    def rows(self) -> Iterator[Row]:
        """Those that are not empty."""
        rows = self._split() if self.separator else self.stored
        return (row for row in rows if any(row.cells))

    def _split(self) -> Iterator[Row]:
        lines: Iterator[str] = io.StringIO(self.text, newline=None)
        if self.separator == " ":
            lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
        reader, line = csv.reader(lines, delimiter=self.separator, skipinitialspace=True), 1
        try:
            for cells in reader:
                cells = [cell.strip() for cell in cells]
                if self.separator == " " and cells[:1] == ["#"]:
                    cells[:2] = [" ".join(cells[:2])]
                yield Row(line, cells)
                line = reader.line_num + 1
        except csv.Error as error:
            raise FoamcgmError(f"{self.place(line)}: {error}.") from None


def open_sheets(path: Path) -> list[Sheet]:
    if path.stat().st_size > MOST_BYTES:
        raise FoamcgmError(f"{shown(path)} is larger than {MOST_BYTES >> 20} MiB.")
    if path.suffix.lower() in WORKBOOKS:
        return _workbook(path)
    text = path.read_bytes().decode("utf-8-sig", "replace")
    if "\0" in text:
        raise FoamcgmError(f"{shown(path)} is not UTF-8 text. Save it as CSV UTF-8, or as .xlsx.")
    return [Sheet(shown(path), separator, text) for separator in SEPARATORS]


def _workbook(path: Path) -> list[Sheet]:
    sheets = []
    try:
        with calamine.CalamineWorkbook.from_path(path) as book:
            for about in book.sheets_metadata:
                if about.visible != calamine.SheetVisibleEnum.Visible:
                    continue
                sheet = book.get_sheet_by_name(about.name, load_merged_cells=False)
                grid: Sequence[Sequence[object]] = sheet.to_python(False, preserve_errors=True)
                rows = (Row(n, list(map(_text, cells))) for n, cells in enumerate(grid, 1))
                sheets.append(Sheet(f"{shown(path)}, sheet '{about.name}'", stored=tuple(rows)))
    except calamine.CalamineError as error:
        raise FoamcgmError(
            f"{shown(path)} cannot be read as a workbook ({error}). Save it again, or as CSV UTF-8."
        ) from None
    return sheets


def _text(cell: object) -> str:
    if type(cell) in (int, float):
        return Exact(re.sub(r"\.0$", "", repr(cell)))
    return str(getattr(cell, "value", cell)).strip()  # an error has a value, such as #DIV/0!
