"""What `sample`, `train` and `compare` return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from foamcgm.errors import shown
from foamcgm.numerics.comparison import Comparison
from foamcgm.report.blocks import Blocks, Figure, Table, Text
from foamcgm.study.results import Result, constraints_held, with_deviation


@dataclass(frozen=True)
class Sampled(Result):
    name: str
    count: int
    folder: Path
    parameters: list[str]
    residuals: dict[str, float]  # the largest relative error of each constraint
    notes: list[str]

    def blocks(self) -> Blocks:
        yield from map(Text, self.notes)
        yield Text(
            f"The set '{self.name}' has {self.count} designs", f": {shown(self.folder)}/designs.csv"
        )
        yield from constraints_held(self.residuals)


@dataclass(frozen=True)
class GeneratorQuality:
    samples: int
    measures: dict[str, Comparison]  # training shapes against generated ones
    constant: list[str]  # measures that no training shape changes
    variance: float  # as in foamcgm.generative.metrics
    novelty: float
    coverage: float
    nearest: float  # the median root mean square distance to the nearest training shape
    residuals: dict[str, float]
    meshes: int  # tried; none without a case
    valid_meshes: int
    collapse: str | None


@dataclass(frozen=True)
class Trained(Result):
    name: str
    kind: str
    folder: Path
    shapes: int
    dimensions: int
    latent: int
    seconds: float  # of the training itself
    quality: GeneratorQuality
    notes: list[str]

    @property
    def ok(self) -> bool:
        return self.quality.collapse is None

    def blocks(self) -> Blocks:
        quality = self.quality
        yield from map(Text, self.notes)
        yield Text(
            f"Trained '{self.name}' on {self.shapes} shapes in {self.seconds:.1f} s, with "
            f"{self.latent} latent variables",
            f": {shown(self.folder)}",
        )
        if quality.measures:
            samples = "training shapes", f"{quality.samples} generated"
            yield _distances(f"Generator {self.name}", quality.measures, samples)
        yield Text(
            f"Its shapes have {quality.variance:.0%} of the variance, and come near "
            f"{quality.coverage:.0%} of the training shapes."
        )
        yield Text(
            f"The nearest training shape is typically {quality.nearest:.2g} away: "
            f"{quality.novelty:.2f} times as far as those are from each other."
        )
        yield from constraints_held(quality.residuals)
        if quality.meshes:
            yield Text(f"{quality.valid_meshes} of {quality.meshes} meshes are valid.")
        if quality.collapse:
            advice = "Try another kind, seed or --latent."
            yield Text(f"The model has collapsed: {quality.collapse}. {advice}")
        else:
            yield Text(pointer=f"Draw from it with `foamcgm sample --from {self.name} --name SET`.")


@dataclass(frozen=True)
class Compared(Result):
    sets: list[str]
    runs: list[int]
    outputs: dict[str, Comparison]

    def blocks(self) -> Blocks:
        samples = [f"{name} ({runs} runs)" for name, runs in zip(self.sets, self.runs, strict=True)]
        yield _distances("Outputs", self.outputs, samples)
        yield Text(
            "The floor is the median distance between samples of these sizes that differ by chance."
        )


def _distances(title: str, compared: Mapping[str, Comparison], samples: Sequence[str]) -> Table:
    rows = []
    for name, pair in compared.items():
        moments = zip(pair.means, pair.deviations, strict=True)
        distances = Figure.of(pair.distance, ".3f"), Figure.of(pair.floor, ".3f")
        rows.append([name, *distances, *(with_deviation(*moment) for moment in moments)])
    return Table(title, ["", "JS distance", "noise floor", *samples], rows)


@dataclass(frozen=True)
class Exported(Result):
    design: str
    surface: Path
    to: Path
    points: int
    moved: int
    largest_move: float  # in the file's units
    miss: float  # the share of the wall's move that the triangles do not follow
    share: float  # of the moving points, that lie on this file

    def blocks(self) -> Blocks:
        yield Text(
            f"Wrote {shown(self.to)}: {shown(self.surface)} with the shape of {self.design}."
        )
        yield Text(
            f"{self.moved:,} of its {self.points:,} points move, by up to {self.largest_move:.3g}. "
            f"They follow the design to {self.miss:.1%} of its move."
        )
        if self.share < 0.9:
            yield Text(
                f"Only {self.share:.0%} of the moving wall lies on this file. Unless it is just "
                "one part of the body, it is not the surface that was meshed."
            )
