"""What `train` and `compare` return."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from foamcgm.study.results import Result, Sampled


@dataclass(frozen=True)
class Comparison:
    """Two samples of one quantity. Means and deviations are the first's, then the second's."""

    distance: float  # Jensen-Shannon's, from 0 to 1
    floor: float  # what chance alone gives, for samples of these sizes
    means: list[float]
    deviations: list[float]


@dataclass(frozen=True)
class GeneratorQuality:
    samples: int
    measures: dict[str, Comparison]  # training shapes against generated ones
    constant: list[str]  # measures that no training shape changes
    variance: float  # as in foamcgm.generative.likeness
    novelty: float
    coverage: float
    nearest: float  # the median root mean square distance to the nearest training shape
    residuals: dict[str, float]
    meshes: int  # tried; none without a case
    valid_meshes: int
    collapse: str | None

    @classmethod
    def read(cls, stored: dict[str, Any]) -> Self:
        measures: Any = {name: Comparison(**one) for name, one in stored["measures"].items()}
        return cls(**(stored | {"measures": measures}))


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


@dataclass(frozen=True)
class SampledWithNotes(Sampled):
    notes: list[str]


@dataclass(frozen=True)
class Compared(Result):
    sets: list[str]
    runs: list[int]
    outputs: dict[str, Comparison]
