"""Writes tables that a spreadsheet can open."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from foamcgm.numerics.arrays import Array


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
