"""Designs in coordinates of unit variance, in which sensitivities can be compared."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from foamcgm.numerics.arrays import Array
from foamcgm.numerics.pod import gram_spectrum


@dataclass(frozen=True)
class Standardised:
    """Coordinates of unit variance over the runs: the shapes' principal modes, then parameters."""

    centre: Array
    to_rows: Array  # (coordinates, row)
    from_rows: Array  # (row, coordinates)

    @classmethod
    def of(cls, rows: Array, metric: Array) -> Self:
        """Each row is a shape, whose length is |metric @ shape|, and then parameters."""
        centred, split = rows - rows.mean(axis=0), metric.shape[1]
        measured = centred[:, :split] @ metric.T
        strengths, scores = gram_spectrum(measured @ measured.T)
        root = np.sqrt(len(rows))
        scale = rows[:, split:].std(axis=0)
        varying = np.eye(len(scale))[:, scale > 0]
        scale = np.where(scale > 0, scale, 1)
        return cls(
            rows.mean(axis=0),
            block_diag(scores.T @ centred[:, :split] / root, varying.T * scale),
            block_diag(
                metric.T @ measured.T @ scores / strengths**2 * root, varying / scale[:, None]
            ),
        )

    def coordinates(self, rows: Array) -> Array:
        return (rows - self.centre) @ self.from_rows

    def rows(self, coordinates: Array) -> Array:
        return self.centre + coordinates @ self.to_rows
