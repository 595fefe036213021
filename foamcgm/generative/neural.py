"""The four networks once trained: a decoder in NumPy, and the distribution of its codes."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy.linalg import solve_triangular

from foamcgm.generative.generator import Arrays, Layers, Lesson
from foamcgm.numerics.arrays import Array
from foamcgm.numerics.mixture import Mixture
lazy from foamcgm.generative.loop import fit

CALIBRATION_SAMPLES = 20_000
LARGEST_GAIN = 300.0  # of one weak mode
LEAST_VARIANCE = 0.25  # a decoder that keeps less has failed, and calibration must not hide that


@dataclass(frozen=True)
class Neural:
    """scores = perceptron(codes) + codes @ shortcut"""

    kind: ClassVar[str]
    layers: Layers
    shortcut: Array
    smooth: bool  # SiLU between the layers, or ReLU
    prior: Mixture

    @classmethod
    def train(cls, lesson: Lesson) -> tuple[Self, Arrays]:
        layers, shortcut, codes, history = fit(cls.kind, lesson)
        if lesson.paper:
            return cls(layers, shortcut, False, Mixture.standard(lesson.latent)), history
        rng = np.random.default_rng(lesson.seed)
        trained = cls(layers, shortcut, True, Mixture.fit(codes, lesson.scores, rng))
        return trained.calibrated(lesson.scores, rng), history

    def spread(self, unit: Array) -> Array:
        return self.prior.from_unit(unit)

    def decode(self, codes: Array) -> Array:
        values = codes
        for weights, biases in self.layers[:-1]:
            values = values @ weights + biases
            values *= (1 + np.tanh(values / 2)) / 2 if self.smooth else values > 0
        return values @ self.layers[-1][0] + self.layers[-1][1] + codes @ self.shortcut

    def calibrated(self, scores: Array, rng: np.random.Generator) -> Self:
        """With the last layer changed so that samples have the mean and covariance of the scores.

        Least squares shrinks whatever the codes do not determine, so a decoder's own samples are
        too smooth and too alike. The map is triangular: a mode is corrected by stronger ones only.
        """
        drawn = self.decode(self.spread(rng.random((CALIBRATION_SAMPLES, len(self.shortcut)))))
        if not drawn.var(axis=0).sum() > LEAST_VARIANCE * scores.var(axis=0).sum():
            return self
        deviations = np.maximum(scores.std(axis=0), 1e-6)
        covariance = np.atleast_2d(np.cov(drawn / deviations, rowvar=False))
        factor = np.linalg.cholesky(covariance + np.eye(len(deviations)) / LARGEST_GAIN**2)
        colour = solve_triangular(factor, np.diag(1 / deviations), lower=True).T * deviations
        weights, biases = self.layers[-1]
        last = weights @ colour, (biases - drawn.mean(axis=0)) @ colour + scores.mean(axis=0)
        return replace(self, layers=[*self.layers[:-1], last], shortcut=self.shortcut @ colour)

    def arrays(self) -> Arrays:
        arrays = {"shortcut": self.shortcut, "smooth": np.array([float(self.smooth)])}
        for number, (weights, biases) in enumerate(self.layers):
            arrays |= {f"weights{number}": weights, f"biases{number}": biases}
        return arrays | vars(self.prior)

    @classmethod
    def restore(cls, arrays: Arrays) -> Self:
        depth = sum(name.startswith("biases") for name in arrays)
        layers = [
            (arrays[f"weights{number}"], arrays[f"biases{number}"]) for number in range(depth)
        ]
        prior = Mixture(arrays["shares"], arrays["means"], arrays["factors"])
        return cls(layers, arrays["shortcut"], bool(arrays["smooth"][0]), prior)


class Ae(Neural):
    kind = "ae"


class Vae(Neural):
    kind = "vae"


class Aae(Neural):
    kind = "aae"


class Began(Neural):
    kind = "began"
