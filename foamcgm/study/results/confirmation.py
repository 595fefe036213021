"""What `confirm` returns, and when a gain counts as established."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from foamcgm.report.blocks import Blocks, Figure, Table, Text
from foamcgm.study.results import Result

SURE = 2  # times the runs' uncertainty
FROM_ZERO = 100  # times the original
SURVIVES = 1 / 3  # of the change on the study's own mesh


@dataclass(frozen=True)
class Change:
    """Of one output, from the original to the design, on one mesh."""

    original: float
    design: float
    uncertainty: float  # of the difference

    @property
    def difference(self) -> float:
        return self.design - self.original

    @property
    def relative(self) -> float:
        return self.difference / abs(self.original) if self.original else math.nan

    @property
    def is_sure(self) -> bool:
        return abs(self.difference) > max(SURE * self.uncertainty, 1e-9 * abs(self.original))

    @property
    def is_from_zero(self) -> bool:
        """Whether a percentage would mean nothing."""
        return abs(self.difference) >= FROM_ZERO * abs(self.original)

    def cell(self) -> Figure:
        if self.is_from_zero:
            return Figure(self.relative, f"{self.difference:+.3g} +- {self.uncertainty:.1g}")
        error = self.uncertainty / abs(self.original)
        known = f" +- {error:.2%}" if self.uncertainty else ""  # a run without a history has none
        return Figure(self.relative, f"{self.relative:+.2%}{known}")


def doubt_of(name: str, first: Change, second: Change) -> str | None:
    """Why a change is not established, if it is not."""
    if not first.is_sure:
        return f"the change of {name} lies within the uncertainty of the runs"
    if second.difference / first.difference < SURVIVES:
        return (
            f"{name} changes by {first.difference:+.3g} on the study's mesh, and by "
            f"{second.difference:+.3g} on the second"
        )
    if not second.is_sure:
        return f"on the second mesh the change of {name} lies within the uncertainty of the runs"
    return None


@dataclass(frozen=True)
class Confirmation:
    design: str  # SET/ID
    way: str  # in which the second mesh came about
    cells: list[int]  # of the study's mesh, and of the second
    runs: list[str]  # the original and the design on the second mesh
    first: dict[str, Change]  # on the study's mesh
    second: dict[str, Change]
    established: dict[str, float]  # relative changes: the smaller of the two
    doubts: list[str]
    trims: list[str] = field(default_factory=list)  # equalities that `second` is corrected to
    near_misses: list[str] = field(default_factory=list)  # of limits, too small for a doubt

    def blocks(self) -> Blocks:
        if self.second:
            yield Text(f"{self.design} on a second mesh, {self.way}:")
            header = ["", "cells", "output", "original", "design", "change"]
            meshes = zip(
                ("own mesh", "second mesh"), self.cells, (self.first, self.second), strict=True
            )
            rows: list[list[object]] = [
                [label, Figure.of(cells, ","), name, one.original, one.design, one.cell()]
                for label, cells, changes in meshes
                for name, one in changes.items()
            ]
            rows.sort(key=lambda row: list(self.first).index(str(row[2])))
            yield Table(f"Confirmation of {self.design}", header, rows)
            if self.trims:
                yield Text(
                    f"The second mesh's values are corrected to {' and '.join(self.trims)} by the "
                    "runs' slopes, which adds to their uncertainty."
                )
        yield from map(Text, self.verdict())

    def _established(self, name: str) -> str:
        both = self.first[name], self.second[name]
        if any(change.is_from_zero for change in both):
            return f"{min((change.difference for change in both), key=abs):+.3g} from nearly zero"
        return f"{self.established[name]:+.2%}"

    def verdict(self) -> Iterator[str]:
        if self.established:
            each = ", ".join(f"{name} {self._established(name)}" for name in self.established)
            yield f"Established on both meshes: {each}."
        for doubt in self.doubts:
            yield f"Not established: {doubt.rstrip('.')}."
        if not (self.established or self.doubts):
            yield "It gains in no objective, and is the best only by meeting the limits."
        for miss in self.near_misses:
            yield f"Leave more room: {miss}."


@dataclass(frozen=True)
class Confirmations(Result):
    designs: list[Confirmation]

    @property
    def ok(self) -> bool:
        return not any(design.doubts for design in self.designs)

    def blocks(self) -> Blocks:
        for design in self.designs:
            yield from design.blocks()
