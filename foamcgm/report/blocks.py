"""Sentences and tables, which the terminal and the report both show. Needs no NumPy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self


@dataclass(frozen=True)
class Text:
    text: str = ""
    pointer: str = ""  # follows it on the terminal alone: a path of this machine, or a next step
    verbatim: bool = False


@dataclass(frozen=True)
class Figure:
    """A cell that shows as its text, and goes into a spreadsheet as its value."""

    value: float
    text: str

    @classmethod
    def of(cls, value: float, form: str) -> Self:
        return cls(value, format(value, form))


@dataclass(frozen=True)
class Table:
    title: str  # in the report, where it names the CSV file too
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    folded: bool = False  # in the report
    on_terminal: slice = field(default_factory=lambda: slice(None))  # of the rows


Blocks = Iterator[Text | Table]


def cell_text(cell: object) -> str:
    if isinstance(cell, Figure):
        return cell.text
    return f"{cell:.5g}" if isinstance(cell, float) else str(cell)
