"""What `fit`, `predict` and `sensitivity` return."""

from dataclasses import dataclass, field
from pathlib import Path

from foamcgm.errors import listed, shown
from foamcgm.report.blocks import Blocks, Figure, Table, Text
from foamcgm.rom.score import USELESS
from foamcgm.study.results import Result, with_deviation
from foamcgm.study.results.quantity import Quantity, regions_among, warn_of_useless
from foamcgm.study.results.settling import Doubts
from foamcgm.study.results.unsteady import RegimeSummary, RunScore, score_blocks

MOST_DESIGNS_SHOWN = 20


@dataclass(frozen=True)
class Fitted(Result):
    name: str
    folder: Path
    sets: list[str]
    runs: int
    left_out: int  # designs of those sets that failed or are not run
    quantities: list[Quantity]
    regimes: list[RegimeSummary] = field(default_factory=list)  # of unsteady runs
    scores: list[RunScore] = field(default_factory=list)
    doubts: Doubts = field(default_factory=Doubts)
    apart: dict[str, list[str]] = field(default_factory=dict)  # the runs left out of each field
    beyond: list[str] = field(default_factory=list)  # test runs outside the training runs
    two_valued: list[str] = field(default_factory=list)  # parameters with no run between

    def __getitem__(self, name: str) -> Quantity:
        return {quantity.name: quantity for quantity in self.quantities}[name]

    def blocks(self) -> Blocks:
        left_out = f", leaving out {self.left_out} failed or not run" if self.left_out else ""
        yield Text(f"Fitted '{self.name}' to {self.runs} runs of {listed(self.sets)}{left_out}.")
        yield Text(
            "Cross-validated errors; error/spread is 0 if perfect, and 1 for the mean of the runs:"
        )
        if (errors := self._errors()).rows:
            yield errors
        if len(self.regimes) > 1:
            yield Text(
                "The runs fall in different regimes, which are never blended. "
                "An output's error above is that of its worst."
            )
        for regime in self.regimes:
            yield from regime.blocks()
        if self.scores:
            yield from score_blocks(self.scores)
        if self.two_valued:
            yield Text(
                f"The runs have only two values of {listed(self.two_valued)}, so the error between "
                "them is a guess. Run a value in between."
            )
        if self.beyond:
            yield Text(f"Tested too, though outside the training runs: {listed(self.beyond)}.")
        yield from self.doubts.blocks()
        if self.apart:
            runs = sorted({run for some in self.apart.values() for run in some})
            yield Text(
                f"Left out of {listed(self.apart)}, which still drift where no output shows it, "
                f"for having run to another time than the rest: {listed(runs)}."
            )
        yield from warn_of_useless(self.useless)
        yield from self._regional_verdicts()

    def _regional_verdicts(self) -> Blocks:
        """Names the regions in which a field fares otherwise than as a whole."""
        errors = [
            (f"{quantity.name} ({region})", error, quantity.useless)
            for quantity in self.quantities
            for region, error in quantity.regions.items()
        ]
        if partly := [name for name, error, useless in errors if useless and error < USELESS / 2]:
            yield Text(f"Learnt in a region all the same: {listed(partly, 12)}.")
        if locally := [name for name, error, useless in errors if error > USELESS and not useless]:
            yield Text(f"No better than the mean in one region: {listed(locally, 12)}.")

    @property
    def useless(self) -> list[str]:
        """The quantities that the surrogate knows no better than their mean."""
        of_regimes = [quantity for regime in self.regimes for quantity in regime.quantities]
        found = {quantity.name for quantity in self.quantities + of_regimes if quantity.useless}
        return [quantity.name for quantity in self.quantities if quantity.name in found]

    def _errors(self) -> Table:
        tested = any(quantity.test_error is not None for quantity in self.quantities)
        regions = [] if self.regimes else regions_among(self.quantities)
        header = ["", "method", "modes", "error/spread", "truncation", "regression", "error/size"]
        header += regions
        if tested:
            header += ["test error/spread", "in 90% interval"]
        rows = []
        for quantity in self.quantities:
            is_field = quantity.kind == "field"
            if is_field and self.regimes:  # each regime has a table of them
                continue
            errors = quantity.error, quantity.truncation, quantity.regression
            row: list[object] = [quantity.name, quantity.method, quantity.rank if is_field else ""]
            row += [Figure.of(error, ".3g") for error in errors]
            row += [Figure.of(quantity.relative, ".2g"), *quantity.region_cells(regions)]
            rows.append(row + quantity.test_cells if tested else row)
        return Table("Cross-validated errors", header, rows)


@dataclass(frozen=True)
class PredictedDesign:
    id: str
    outputs: dict[str, float]
    deviations: dict[str, float]
    outside: str | None  # why it is an extrapolation
    mesh_fault: str | None
    # Of an unsteady prediction:
    times: list[float] = field(default_factory=list)
    period: float | None = None
    errors: dict[str, float] = field(default_factory=dict)  # expected, over the fluctuation

    def blocks(self) -> Blocks:
        if not self.times:
            return
        period = f", with the period {self.period:.5g}" if self.period else ""
        text = f"{self.id}: {len(self.times)} times from {self.times[0]:g} to {self.times[-1]:g}"
        errors = ", ".join(f"{name} {100 * error:.2g}%" for name, error in self.errors.items())
        expected = f" Expected error over the fluctuation: {errors}." if errors else ""
        yield Text(f"{text}{period}.{expected}")


@dataclass(frozen=True)
class Predicted(Result):
    name: str
    model: str
    folder: Path
    view: Path | None  # a file to open in ParaView
    designs: list[PredictedDesign]
    useless: list[str]  # quantities that the surrogate knows no better than their mean

    @property
    def ok(self) -> bool:
        return not any(design.mesh_fault for design in self.designs)

    def blocks(self) -> Blocks:
        count, first = len(self.designs), self.designs[:MOST_DESIGNS_SHOWN]
        yield Text(f"Predicted {count} designs with '{self.model}'", f", in {shown(self.folder)}")
        if names := list(first[0].outputs):
            rows = [
                [
                    design.id,
                    *(with_deviation(design.outputs[n], design.deviations[n]) for n in names),
                ]
                for design in first
            ]
            yield Table("Predicted outputs", ["id", *names], rows)
            if count > len(first):
                yield Text(pointer="  and more, in outputs.csv")
        for design in first:
            yield from design.blocks()
        if outside := [design for design in self.designs if design.outside]:
            ids = listed(design.id for design in outside)
            yield Text(f"Extrapolated: {ids}; {outside[0].outside}.")
        for design in self.designs:
            if design.mesh_fault:
                yield Text(f"The mesh of {design.id} is unfit for a solver: {design.mesh_fault}.")
        yield from warn_of_useless(self.useless)
        if self.view:
            yield Text(pointer=f"Open in ParaView: {shown(self.view)}")


@dataclass(frozen=True)
class Sensitivity:
    output: str
    dimension: int
    uncertainty: float  # the sine of the angle by which the subspace may be off
    eigenvalues: list[float]
    bounds: list[list[float]]  # the least and the most of each with runs left out
    surface_error: float  # of a response surface on the active coordinates, over the spread
    parameters: dict[str, float]  # the change of each for one step along the first direction


@dataclass(frozen=True)
class Sensitivities(Result):
    folder: Path
    outputs: list[Sensitivity]
    regime: str | None = None  # that they are of, if the runs have several

    def blocks(self) -> Blocks:
        header = ["output", "dimension", "leading eigenvalues", "uncertainty"]
        rows = [
            [
                found.output,
                found.dimension,
                " ".join(f"{value:.2g}" for value in found.eigenvalues[:4]),
                Figure.of(found.uncertainty, ".2g"),
                Figure.of(found.surface_error, ".2g"),
            ]
            for found in self.outputs
        ]
        if self.regime:
            yield Text(f"Of the {self.regime} runs alone, since an output jumps between regimes:")
        yield Table("Active subspaces", [*header, "surface error/spread"], rows)
        yield Text(pointer=f"The response surfaces and the map are in {shown(self.folder)}")
