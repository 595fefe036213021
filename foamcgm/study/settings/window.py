"""The time window of an unsteady study, and the times that a prediction is asked for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.foam.dictionary import Entry
from foamcgm.numerics.arrays import Array
from foamcgm.study.settings.section import Section

MOST_TIMES = 100_000


@dataclass(frozen=True)
class Window:
    start: float | None
    end: float | None
    every: int  # of the written times
    align: str  # auto, time or phase

    @classmethod
    def read(cls, entry: Entry) -> Self:
        section = Section(entry, ("start", "end", "every", "align"))
        start, end = section.optional("start"), section.optional("end")
        if start is not None and end is not None and end <= start:
            raise section.wrong("end", f"a time after the start, {start:g}")
        every = round(section.optional("every", 1, 1e9) or 1)
        return cls(start, end, every, section.word("align", ("auto", "time", "phase")))

    def select(self, written: Sequence[str]) -> list[str]:
        """The time folders to collect, of those that the solver wrote."""
        times = np.array(written, dtype=float)
        interval = float(np.median(np.diff(times))) if len(times) > 1 else 0.0
        # Where the time step does not divide the interval, writes fall a little early or late.
        slack = interval / 4 + 1e-9 * abs(times[-1])
        low = -math.inf if self.start is None else self.start - slack
        high = math.inf if self.end is None else self.end + slack
        inside = [name for name, time in zip(written, times, strict=True) if low <= time <= high]
        if not inside or times[-1] + interval + 2 * slack < high < math.inf:
            raise FoamcgmError(
                f"the solver wrote from time {written[0]} to {written[-1]}, which does not cover "
                "the window. Move the window, or change endTime and writeInterval in controlDict."
            )
        return inside[:: -self.every][::-1]


def times_of(given: str | Sequence[float]) -> Array:
    """From numbers, or from text such as "2:4:0.01" or "2.5,3": sorted, without repeats."""
    try:
        parts = map(_range, given.split(",")) if isinstance(given, str) else [np.ravel(given)]
        times = np.concatenate(list(parts), dtype=float)
    except ValueError, TypeError, OverflowError:
        times = np.empty(0)
    if not 0 < len(times) <= MOST_TIMES or not np.isfinite(times).all():
        raise FoamcgmError(
            f"'{str(given)[:60]}' gives no usable times. Write FIRST:LAST:STEP, such as 2:4:0.01, "
            f"or single times with commas between; {MOST_TIMES} at most."
        )
    return np.unique([float(f"{time:.12g}") for time in times])


def _range(text: str) -> Array:
    if ":" not in text:
        return np.array([float(text)])
    first, last, step = map(float, text.split(":"))
    if not (step > 0 and 0 <= (last - first) / step <= MOST_TIMES):
        raise ValueError(text)
    return first + step * np.arange(math.floor((last - first) / step + 1e-9) + 1)
