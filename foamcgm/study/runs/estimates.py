"""An output of one run: its value, and how sure that is."""

import re
from dataclasses import dataclass

import numpy as np

from foamcgm.foam.tables import NO_VALUE, TimeTable
from foamcgm.study.settings.outputs import Output

SLIGHT = 0.01  # of a larger thing of its kind: the least size of an output
GIVE_A_START = "give the window a `start` if the answer is not a settled flow"


@dataclass(frozen=True)
class Estimate:
    """An output of one run."""

    value: float
    drift: float | None = None  # None without a history
    uncertainty: float | None = None
    drifts: bool = False  # whether a longer run would give another value
    size: float = 0.0  # what its uncertainty is set against
    flaw: str = ""  # why its history is of no use
    is_cancelled: bool = False  # whether it is surely nothing beside the rest of its vector
    is_mean: bool = False  # of a steady run: whether it is averaged over iterations

    @property
    def doubt(self) -> float:
        """The uncertainty over the size, if it comes of a drift."""
        return (self.uncertainty or 0) / self.size if self.drifts and self.size else 0.0


def least_size(table: TimeTable, output: Output) -> float:
    """A side force may be nothing but noise, beside the other parts of its vector."""
    sizes = np.abs([table.column(name, -1)[0] for name in parts_of(table, output)])
    return SLIGHT * abs(output.scale) * float(sizes[sizes < NO_VALUE].max(initial=0))


def parts_of(table: TimeTable, output: Output) -> list[str]:
    """The columns of its vector, or all force coefficients."""
    stem = re.sub("_[xyz]$", "_", output.column)
    return [
        name
        for name in table.columns
        if "Cd" in table.columns or (stem.endswith("_") and name[:-1] == stem)
    ]
