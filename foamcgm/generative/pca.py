"""The baseline: a Gaussian in the leading principal modes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from foamcgm.generative.generator import Arrays, Lesson
from foamcgm.numerics.arrays import Array
from foamcgm.numerics.mixture import standard_normal


@dataclass(frozen=True)
class Pca:
    loadings: Array  # (latent, dimensions)

    @classmethod
    def train(cls, lesson: Lesson) -> tuple[Self, Arrays]:
        return cls(np.diag(lesson.scores.std(axis=0))[: lesson.latent]), {}

    def spread(self, unit: Array) -> Array:
        return standard_normal(unit)

    def decode(self, codes: Array) -> Array:
        return codes @ self.loadings

    def arrays(self) -> Arrays:
        return vars(self)

    @classmethod
    def restore(cls, arrays: Arrays) -> Self:
        return cls(**arrays)
