"""What a report holds, whichever way it is drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from foamcgm.numerics.arrays import Array, Index
from foamcgm.report.blocks import Table, Text

COLOURS = ("#1f6fb2", "#e07b00", "#2a9158", "#c23b3b", "#7a5bb5", "#8a6248", "#c9559f", "#5c6b73")
GUIDE = "#8c8c8c"


@dataclass(frozen=True)
class Series:
    name: str
    x: ArrayLike
    y: ArrayLike
    style: Literal["line", "points", "steps", "guide"] = "line"
    below: ArrayLike | None = None  # the lengths of the error bars
    above: ArrayLike | None = None
    labels: Sequence[str] = ()


@dataclass(frozen=True)
class Chart:
    title: str
    x_name: str
    y_name: str
    series: Sequence[Series]
    logarithmic: bool = False


@dataclass(frozen=True)
class Layer:
    """One way to colour a scene's triangles, on one position of its points."""

    name: str
    points: Array  # (points, 3)
    values: Array  # (triangles,)
    unit: str = ""
    limits: tuple[float, float] | None = None
    signed: bool = False

    @property
    def range(self) -> tuple[float, float]:
        low, high = self.limits or usual_range(self.values)
        size = max(abs(low), abs(high)) or 1.0
        return (-size, size) if self.signed else (low, max(high, low + 1e-9 * size))


@dataclass(frozen=True)
class Scene:
    title: str
    triangles: Index  # (triangles, 3)
    layers: Sequence[Layer]
    flat: int | None = None  # the axis to look along, if there is nothing to see from the others
    window: Array | None = None  # (2, 3): the corners of what is shown, if not all
    lines: Array = field(default_factory=lambda: np.empty((0, 2, 3)))
    markers: dict[str, Array] = field(default_factory=dict)  # each (points, 3)
    animated: bool = False  # the layers are frames
    eye: tuple[float, float, float] = (1.0, -1.4, 0.8)
    up: int = 2

    @property
    def bounds(self) -> Array:
        """(2, 3), with the lines."""
        points = np.vstack([layer.points for layer in self.layers])
        corners = np.array([points.min(axis=0), points.max(axis=0)])
        if self.window is not None:
            corners = np.clip(self.window, *corners)
        everything = np.vstack([corners, self.lines.reshape(-1, 3)])
        return np.array([everything.min(axis=0), everything.max(axis=0)])


Block = Table | Chart | Scene | Text


@dataclass(frozen=True)
class Chapter:
    title: str
    blocks: Sequence[Block]


def usual_range(values: Array) -> tuple[float, float]:
    """Leaves out the few extreme cells that would take all the colours."""
    low, high = np.quantile(values, [0.005, 0.995])
    return (float(low), float(high)) if high > low else (float(values.min()), float(values.max()))


def with_one_range(layers: list[Layer]) -> list[Layer]:
    limits = min(layer.range[0] for layer in layers), max(layer.range[1] for layer in layers)
    return [replace(layer, limits=limits) for layer in layers]
