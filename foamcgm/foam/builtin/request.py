"""What a built-in output asks for, and its history from the tables of its function objects."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.foam.tables import TimeTable
from foamcgm.geometry.lattice import AXES, frame_about
from foamcgm.numerics.arrays import Array

Vector = tuple[float, ...]

FORCES, LOSS, EXTREMES = ("force", "moment"), "totalPressureLoss", ("min", "max")
NEED_THE_FLUX = (LOSS, "flowRate")
# Of the history. Those of a force or moment are x, y and z of a frame whose z is the direction.
COLUMN = "value_z"


@dataclass(frozen=True, kw_only=True)
class Request:
    kind: str
    patches: tuple[str, ...] = ()  # of a loss, the inlets
    outlets: tuple[str, ...] = ()
    zone: str | None = None
    field: str = ""
    component: str | None = None
    direction: Vector = ()
    point: Vector = (0.0, 0.0, 0.0)
    density: float | None = None  # of a solver whose pressure is kinematic
    ambient: float = 0.0  # pressure
    isentropic: bool = False

    @property
    def name(self) -> str:
        """Of its function object, which forces and moments on the same patches share."""
        shared = replace(self, kind="force", direction=()) if self.kind in FORCES else self
        given = {key: value for key, value in vars(shared).items() if value}
        return f"foamcgm_{shared.kind}_{hashlib.sha256(repr(given).encode()).hexdigest()[:6]}"

    @property
    def tables(self) -> list[str]:
        """The function objects that write them."""
        return [f"{self.name}_in", f"{self.name}_out"] if self.kind == LOSS else [self.name]

    def history(self, tables: Mapping[tuple[str, str], TimeTable]) -> TimeTable:
        """The tables are by function object and file, in the order of `tables`."""
        if self.kind in FORCES:
            table = tables[self.name, f"{self.kind}.dat"]
            vectors = np.column_stack([table.column(f"total_{axis}") for axis in AXES])
            turned = vectors @ frame_about(np.array(self.direction)).T
            return TimeTable.of(
                table.times, {f"value_{a}": turned[:, i] for i, a in enumerate(AXES)}
            )
        first, *others = tables.values()
        values = self._column(first)
        for table in others:
            rows = min(len(values), len(table.times))
            values = values[:rows] - self._column(table)[:rows]
        return TimeTable.of(first.times[: len(values)], {COLUMN: values})

    def _column(self, table: TimeTable) -> Array:
        """The field's come last, after its magnitude's."""
        last = table.columns[-1]
        is_vector, is_scalar = last.endswith(")_z"), last.endswith(")")
        if self.component in tuple(AXES):
            if not is_vector:
                raise FoamcgmError(f"{self.field} is no vector, so it takes no `component`.")
            return table.column(last[:-1] + self.component)
        if is_scalar:
            return table.column(last)
        if self.kind == "uniformity":  # it stands in the first component
            return table.column(next(name for name in table.columns if ")_" in name))
        return table.column(next(name for name in table.columns if self.name in name))
