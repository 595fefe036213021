"""Numbers as people write them, with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal

from foamcgm.errors import FoamcgmError
from foamcgm.study.store.spreadsheet.sheets import Exact

Range = tuple[float, float]

OTHER = {".": ",", ",": "."}
GAPS = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{THIN SPACE}\N{NARROW NO-BREAK SPACE}"
FORMS = {
    mark: re.compile(
        rf"(?P<whole>[-+]?(?=[{mark}]?\d)"
        rf"(?:\d*|[1-9]\d{{0,2}}(?P<gap>[{other}{GAPS}])\d{{3}}(?:(?P=gap)\d{{3}})*(?![eEdD])))"
        rf"(?:[{mark}](?P<fraction>\d*))?(?:[eEdD](?P<power>[-+]?\d{{1,3}}))?"
    )
    for mark, other in OTHER.items()
}


def readings(cell: str) -> dict[str, Decimal]:
    """Its value with either decimal mark. 1.500 has two, 0.5 has one, and a word has none."""
    if isinstance(cell, Exact):
        return dict.fromkeys(OTHER, Decimal(cell))
    found, cell = {}, cell.replace("\N{MINUS SIGN}", "-")
    for mark, form in FORMS.items():
        if parts := form.fullmatch(cell):
            whole = parts["whole"].replace(parts["gap"] or " ", "")
            found[mark] = Decimal(f"{whole}.{parts['fraction'] or ''}e{parts['power'] or 0}")
    return found


def is_number(cell: str) -> bool:
    return bool(readings(cell))


def beyond(value: float, span: Range) -> float:
    """How far outside the range it lies; nothing for a rounding error."""
    distance = max(min(span) - value, value - max(span))
    return distance if distance > 1e-9 * max(map(abs, span)) else 0.0


class Notation:
    """What the cells of one table show of its decimal mark."""

    def __init__(self, cells: Iterable[str], separator: str) -> None:
        self.separator = separator
        self.decimal: set[str] = set()
        self.grouping: set[str] = set()
        for cell in cells:
            if len(found := readings(cell)) == 1:
                (mark,) = found
                self.decimal.add(mark)
                self.grouping.update({OTHER[mark]} & set(cell))

    def read(self, cell: str, span: Range) -> Decimal:
        found = readings(cell)
        if not found or not all(map(math.isfinite, found.values())):
            raise FoamcgmError(f"'{cell}' is not a number." if cell else "no value.")
        if len(set(found.values())) == 1:
            return next(iter(found.values()))
        mark = "." if "." in cell else ","
        small, large = found[mark], found[OTHER[mark]]
        if self.decimal == {mark}:
            return small
        if self.decimal == {OTHER[mark]} and mark in self.grouping:
            return large
        if not self.decimal and self._suits(mark, float(small), float(large), span):
            return small
        raise FoamcgmError(
            f"the {'point' if mark == '.' else 'comma'} in '{cell}' may mark decimals or "
            f"thousands. Write {cell}0 or {large}."
        )

    def _suits(self, mark: str, small: float, large: float, span: Range) -> bool:
        """Whether the mark is a decimal one, where no cell shows it."""
        if mark == "," and self.separator != ";":
            return False
        if not beyond(large, span):
            return not beyond(small, span) and self.separator in (",", " ")
        # Of two readings a thousand apart, the one that is fewer times off.
        return abs(small) * 1000**0.5 > max(map(abs, span)) or not beyond(small, span)
