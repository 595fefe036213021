"""What a generator is: a distribution of latent codes, and a map from them to reduced shapes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol, Self

from foamcgm.generative.expansion import Expansion
from foamcgm.numerics.arrays import Array

Arrays = Mapping[str, Array]
Layers = list[tuple[Array, Array]]  # weights (inputs, outputs) and biases


@dataclass(frozen=True)
class Lesson:
    """What to learn. Scores are centred principal coordinates, with a total variance of 1."""

    scores: Array  # (shapes, dimensions), the strongest first
    constraints: Expansion
    latent: int
    seed: int = 0
    paper: bool = False
    epochs: int | None = None
    progress: Callable[[int, int], None] = lambda done, total: None
    # A long training offers its state after each epoch, and goes on from one that it is given.
    offer: Callable[[Callable[[], Arrays]], None] = lambda state: None
    resume: Arrays = field(default_factory=dict)


class Generator(Protocol):
    """The constraints are imposed on whatever `decode` returns."""

    @classmethod
    def train(cls, lesson: Lesson) -> tuple[Self, Arrays]:
        """The generator, and each of its losses epoch by epoch."""
        ...

    def spread(self, unit: Array) -> Array:
        """Points of the unit cube (n, latent) -> codes (n, latent), as they are distributed."""
        ...

    def decode(self, codes: Array) -> Array:
        """(n, latent) -> scores (n, dimensions)"""
        ...

    def arrays(self) -> Arrays: ...

    @classmethod
    def restore(cls, arrays: Arrays) -> Self: ...
