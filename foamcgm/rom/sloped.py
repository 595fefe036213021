"""A regressor of one output that learns from its adjoint gradients too."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from foamcgm.numerics.arrays import Array, Index
from foamcgm.numerics.gaussian_process import GaussianProcess, Observations
from foamcgm.rom.regressor import Inputs

ADJOINT = "adjoint"  # its name among the methods


@dataclass(frozen=True, kw_only=True)
class SlopedGpr(GaussianProcess):
    to_places: Array  # (columns, d)
    columns: Index  # of the parameters

    @classmethod
    def fit(cls, inputs: Inputs, targets: Array) -> Self:
        """The one target is a multiple of the output, less its mean."""
        slopes = inputs.slopes
        assert slopes is not None
        centred = slopes.values - slopes.values.mean()
        factor = targets[:, 0] @ centred / (centred @ centred)
        sloped = np.flatnonzero(np.isfinite(slopes.gradients).all(axis=1))
        seen = Observations(
            inputs.values @ slopes.to_places,
            inputs.values[:, slopes.parameters] / np.sqrt(12),  # as fractions of a range
            targets[:, 0],
            np.zeros(len(targets)),
            sloped,
            factor * slopes.gradients[sloped],
            np.ones(slopes.gradients.shape[1]),
        )
        process = GaussianProcess.learn(seen, is_local=False)
        return cls(**vars(process), to_places=slopes.to_places, columns=slopes.parameters)

    def predict(self, values: Array) -> Array:
        return self._at(values)[0][:, None]

    def spread(self, values: Array) -> Array:
        return self._at(values)[1]

    def _at(self, values: Array) -> tuple[Array, Array]:
        return self(values @ self.to_places, values[:, self.columns] / np.sqrt(12))
