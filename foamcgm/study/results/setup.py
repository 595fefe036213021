"""What `setup`, `init`, `check` and `morph` return."""

from dataclasses import dataclass, field
from pathlib import Path

from foamcgm.errors import listed, shown
from foamcgm.report.blocks import Blocks, Table, Text
from foamcgm.study.results import Result, constraints_held


@dataclass(frozen=True)
class SetUp(Result):
    version: str
    project: Path
    programs: Path
    managed: bool  # installed by foamcgm

    def blocks(self) -> Blocks:
        whose = "installed by foamcgm" if self.managed else "your own"
        yield Text(f"Using {self.version} ({whose}) in {self.project}")


@dataclass(frozen=True)
class Initialised(Result):
    case: Path
    settings: Path
    written: bool
    patches: dict[str, str] = field(default_factory=dict)
    chosen: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def blocks(self) -> Blocks:
        if self.patches:
            yield Text("Patches:")
            yield Table("Patches", [], list(self.patches.items()))
        path = shown(self.settings)
        yield Text(f"Wrote {path}" if self.written else f"{path} exists.")
        yield Table("Settings", [], list(self.chosen.items()))
        yield from map(Text, self.notes)


@dataclass(frozen=True)
class ShapeCheck:
    patches: list[str]
    surface_points: int  # that move
    mesh_points: int
    variables: int
    freedom: int
    residuals: dict[str, float]
    amplitude: float
    largest_amplitude: float
    non_orthogonality: tuple[float, float]  # unmorphed, and of the worst extreme shape
    skewness: tuple[float, float]
    tried: int
    faults: list[str]
    kept_in_place: list[str]

    def blocks(self) -> Blocks:
        (angle, worst_angle), (skew, worst_skew) = self.non_orthogonality, self.skewness
        yield Text(
            f"{self.variables} variables ({self.freedom} free) move {self.surface_points:,} "
            f"points of {listed(self.patches)}, and {self.mesh_points:,} of the mesh."
        )
        yield from constraints_held(self.residuals)
        if self.kept_in_place:
            yield Text(f"Kept in place: {listed(self.kept_in_place, 12)}.")
        yield Text(
            f"The worst extreme shape takes non-orthogonality from {angle:.1f} "
            f"to {worst_angle:.1f} and skewness from {skew:.2f} to {worst_skew:.2f}."
        )
        yield Text(
            f"The amplitude is {self.amplitude:g}; the mesh stays sound up to "
            f"{self.largest_amplitude:.2g}."
        )


@dataclass(frozen=True)
class Checked(Result):
    cells: int
    shape: ShapeCheck | None
    parameters: dict[str, float]  # as the case has them, then the outputs that need no solver
    problems: list[str]
    notes: list[str]
    proved: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.problems

    def blocks(self) -> Blocks:
        yield Text(f"The mesh has {self.cells:,} cells.")
        if self.shape:
            yield from self.shape.blocks()
        for name, value in self.parameters.items():
            yield Text(f"The case has {name} = {value:g}.")
        yield from map(Text, self.proved + self.notes)
        for problem in self.problems:
            yield Text(f"Problem: {problem}")
        if self.ok and self.proved:
            yield Text("Nothing would fail.")


@dataclass(frozen=True)
class Morphed(Result):
    design: str | None  # None when restored
    mesh: Path
    parameters: dict[str, float]  # of the design; `morph` does not set them
    displaced: list[str] = field(default_factory=list)  # fields that have moved with the cells

    def blocks(self) -> Blocks:
        if self.design is None:
            yield Text(f"{shown(self.mesh)} has its own points.")
            return
        yield Text(f"{shown(self.mesh)} now has the shape of {self.design}; --restore undoes it.")
        if values := ", ".join(f"{name} = {value:g}" for name, value in self.parameters.items()):
            yield Text(f"The design also has {values}, which `morph` does not set.")
        if self.displaced:
            yield Text(
                f"{listed(self.displaced)} has moved with the cells. `foamcgm run --prepare-only` "
                "writes a case in which it keeps its place."
            )
