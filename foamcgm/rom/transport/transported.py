"""A surrogate of a field in a frame that moves with its features, and one of that motion."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foamcgm.numerics.arrays import Array, Index
from foamcgm.rom.surrogate import Surrogate
from foamcgm.rom.transport.cloud import Cloud
from foamcgm.rom.transport.warp import Warps

BLUR = 0.05  # of the spacing: the error of place that stands for sampling a field twice


@dataclass(frozen=True)
class Frame:
    template: Array  # (n, dimensions): the field's own places, then those that come in from outside
    own: Index  # (1,): how many the field has
    mean: Array  # of the runs, as they are at the field's own places
    middle: Array
    bumps: Array
    to_moves: Array  # (functions, functions), from coordinates in which a length is a distance
    widening: Array  # (1,), of the deviation, so that its 90% interval holds 90%

    @cached_property
    def cloud(self) -> Cloud:
        return Cloud(self.template)

    def carried(
        self, field: Array, deviation: Array, motion: Array, unsure: float
    ) -> tuple[Array, Array]:
        """A flat field and its deviation, from the frame to the own places."""
        cloud, count = self.cloud, len(self.template)
        moves = self.to_moves @ motion.reshape(len(self.to_moves), -1)
        own = self.template[: self.own[0]]
        origins = Warps(self.middle, self.bumps).origins(own, moves, self.template)
        both = np.hstack([field.reshape(count, -1), deviation.reshape(count, -1)])
        gradients, width = cloud.gradients(both), both.shape[1] // 2
        values, slopes = cloud.sample(both, gradients, origins)
        astray = np.hypot(unsure / np.sqrt(cloud.dimensions), BLUR * cloud.spacing[: len(own)])
        misplaced = np.linalg.norm(slopes[..., :width], axis=1) * astray[:, None]
        deviation = self.widening * np.hypot(values[:, width:], misplaced)
        return values[:, :width].ravel(), deviation.ravel()


@dataclass(frozen=True, kw_only=True)
class Transported(Surrogate):
    """Its mean and modes are of the frame, and begin with the field's own places."""

    frame: Frame
    motion: Surrogate

    @property
    def mean_of_runs(self) -> Array:
        return self.frame.mean

    def predict(self, values: Array) -> Array:
        return np.clip(self._carried(values)[:, 0], *self.bounds)

    def standard_deviation(self, values: Array) -> Array:
        return self._carried(values)[:, 1]

    def _carried(self, values: Array) -> Array:
        motions = self.motion.predict(self._scaled(values))
        unsure = np.linalg.norm(self.motion.standard_deviation(self._scaled(values)), axis=1)
        rows = zip(values[:, None], motions, unsure, strict=True)
        return np.array(
            [
                self.frame.carried(
                    Surrogate.predict(self, row), Surrogate.standard_deviation(self, row), *where
                )
                for row, *where in rows
            ]
        )
