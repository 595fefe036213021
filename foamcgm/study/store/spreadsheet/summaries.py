"""Tells totals from designs.

Neither a row's name nor its numbers can decide alone: a design may be called Average, the third of
1, 2, 3 is a sum, and the centre of a factorial plan is a mean.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np

from foamcgm.errors import FoamcgmError

TOTAL = re.compile(r"(?:grand |sub-?)?(?:totals?|sums?):?", re.I)
MOST_SUMMARIES = 8  # rows at the foot of a table

Statistic = Callable[[list[float]], Any]
MEANS: tuple[Statistic, ...] = (sum, np.mean)
OTHERS: tuple[Statistic, ...] = (min, max, len, np.median, np.std, partial(np.std, ddof=1))


@dataclass(frozen=True, eq=False)
class Entry:
    place: str
    label: str
    values: dict[str, Decimal]  # of the cells that hold a number
    complete: bool  # all of them do
    outside: bool  # a value lies outside its parameter's range


def designs_among(entries: Sequence[Entry], notes: list[str]) -> list[Entry]:
    designs: list[Entry] = []
    kinds, start = set[str](), 0  # of the designs' names; where the latest subtotal ended
    for number, entry in enumerate(entries):
        rest = entries[number + 1 : number + 1 + MOST_SUMMARIES]
        at_foot = len(rest) < MOST_SUMMARIES
        named = bool(entry.label) or "" not in kinds  # or blank among names
        if not designs:  # a total may stand on top
            below = entries[1:]
            summary = bool(TOTAL.fullmatch(entry.label)) and _equals(entry, below, (sum,))
        elif (kind := _kind(entry.label)) in kinds and kind not in ("word", ""):
            summary = False  # its name goes on with a series
        elif at_foot or (named and entry.outside) or TOTAL.fullmatch(entry.label):
            last = at_foot and all(_equals(other, designs, MEANS + OTHERS) for other in rest)
            summary = _is_total(entry, designs, designs[start:], kinds, named, last)
            if last and named and not summary:
                summary = _is_statistic(entry, designs, rest, kinds, start == len(designs))
        else:
            summary = False
        if summary:
            notes.append(f"{entry.place} sums up other rows, and is left out.")
            start = len(designs)
        else:
            designs.append(entry)
            kinds.add(_kind(entry.label))
    return designs


def _kind(label: str) -> str:
    """The same for names of one series: 1, 2; run-1, run-2; A, B; train/0007, best-1/0002."""
    if re.fullmatch(r"[A-Za-z]", label):
        return "letter"
    if re.search(r"\d", label):
        return re.sub(r"\d+", "0", label.rpartition("/")[2])
    return "word" if label else ""


def _is_total(
    entry: Entry, designs: list[Entry], group: list[Entry], kinds: set[str], named: bool, last: bool
) -> bool:
    called_so = bool(TOTAL.fullmatch(entry.label))
    summed = next((rows for rows in (group, designs) if _equals(entry, rows, (sum,))), None)
    if summed is None:
        if called_so and (last or entry.outside) and not _equals(entry, designs, MEANS):
            raise _doubt(entry, f"is called '{entry.label}', but is not the sum of the rows above")
        cells = (replace(entry, values={name: value}) for name, value in entry.values.items())
        doubtful = last and named and entry.outside and len(designs) > 1
        if doubtful and any(
            _equals(c, designs, (sum,)) and not _goes_on(c, designs) for c in cells
        ):
            raise _doubt(entry, "is in part the sum of the rows above")
        return False
    if called_so or len(summed) < 2:
        return called_so
    stands_out = named and _kind(entry.label) not in kinds
    if not stands_out and _goes_on(entry, summed):
        return False
    if (named and entry.outside) or (stands_out and not entry.complete):
        return True
    if last and (named or entry.outside):
        raise _doubt(entry, "is the sum of the rows above")
    return False


def _is_statistic(
    entry: Entry, designs: list[Entry], rest: Sequence[Entry], kinds: set[str], after_total: bool
) -> bool:
    """A mean or an extreme lies among the designs, so only a total beside it gives it away."""
    # Among designs with names of their own, the extremes are the corners of a plan.
    usual = MEANS if "word" in kinds else MEANS + OTHERS
    if not all(_equals(other, designs, usual) for other in (entry, *rest)):
        return False
    if _equals(entry, designs, (sum,)) or all(d.values == entry.values for d in designs):
        return False
    if after_total or any(_equals(other, designs, (sum,)) for other in rest):
        return True
    mean = _equals(entry, designs, MEANS)
    raise _doubt(entry, f"is {'the mean' if mean else 'a statistic'} of the rows above")


def _equals(entry: Entry, rows: Sequence[Entry], choices: Sequence[Statistic]) -> bool:
    """Whether each of its numbers is one of these statistics of its column, as far as written."""
    if not (rows and entry.values and all(row.complete for row in rows)):
        return False
    choices = choices if len(rows) > 1 else (sum,)
    for name, value in entry.values.items():
        column, size = [float(row.values[name]) for row in rows], abs(float(value))
        # A spreadsheet saves what it shows, and adds up what it holds.
        hidden = sum(_rounding(row.values[name]) for row in rows)
        slack = min(_rounding(value), 0.05 * size) + min(hidden, 0.002 * size)
        slack += 1e-12 * max(map(abs, column))
        if not any(abs(choice(column) - float(value)) <= slack for choice in choices):
            return False
    return True


def _rounding(value: Decimal) -> float:
    return float(Decimal("0.5").scaleb(int(value.as_tuple().exponent)))


def _goes_on(entry: Entry, rows: Sequence[Entry]) -> bool:
    """In the steps that the two rows before it take."""
    first, second = rows[-2].values, rows[-1].values
    return all(value == 2 * second[name] - first[name] for name, value in entry.values.items())


def _doubt(entry: Entry, reason: str) -> FoamcgmError:
    return FoamcgmError(
        f"{entry.place} {reason}, and may be a design or a summary. Delete a summary, or start it "
        "with '# '. Move a design to the top of the table."
    )
