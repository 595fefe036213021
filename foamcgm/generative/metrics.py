"""How well generated shapes stand for the training shapes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from foamcgm.numerics.arrays import Array

NEIGHBOURS = 5
LEAST_VARIANCE = 0.25
LEAST_COVERAGE = 0.6
MOST_SHAPES = 1000  # of the training shapes, for their distances to each other


@dataclass(frozen=True)
class SampleMetrics:
    variance: float  # the total of the generated shapes, over that of the training shapes
    # The median distance to the nearest training shape, over the same among the training shapes:
    # near 0 for copies.
    novelty: float
    # The share of training shapes with a generated one as near as their fifth neighbour.
    coverage: float

    @classmethod
    def of(cls, training: Array, generated: Array) -> Self:
        """From scores (shapes, dimensions)."""
        some = training[:: -(-len(training) // MOST_SHAPES)]
        within, across = np.sort(cdist(some, some), axis=1), cdist(generated, some)
        spacing = float(np.median(within[:, 1]) or within.mean())
        return cls(
            float(generated.var(axis=0).sum() / training.var(axis=0).sum()),
            float(np.median(across.min(axis=1))) / spacing,
            float(np.mean(across.min(axis=0) <= within[:, min(NEIGHBOURS, len(some) - 1)])),
        )

    @property
    def collapse(self) -> str | None:
        if not self.variance >= LEAST_VARIANCE:
            return f"its shapes have {self.variance:.0%} of the training shapes' variance"
        if self.coverage < LEAST_COVERAGE:
            return f"its shapes come near only {self.coverage:.0%} of the training shapes"
        return None
