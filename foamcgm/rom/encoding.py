"""From designs to a regressor's inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from foamcgm.numerics.arrays import Array, Index
from foamcgm.numerics.pod import gram_spectrum
from foamcgm.rom.regressor import Inputs


@dataclass(frozen=True)
class Encoding:
    """A design's row holds its flattened shape coefficients, then its parameter values."""

    centre: Array  # (row,)
    matrix: Array  # (row, columns)
    groups: Index  # (columns,)

    @classmethod
    def fit(cls, rows: Array, forms: Sequence[Array]) -> Self:
        """A group for each quadratic form in the shape, and for each parameter that varies."""
        centred, split = rows - rows.mean(axis=0), len(forms[0]) if forms else 0
        maps = []
        for form in forms:
            strengths, directions = gram_spectrum(form)
            maps.append(np.pad(directions * strengths, ((0, rows.shape[1] - split), (0, 0))))
        varying = np.ptp(rows, axis=0) > 1e-12 * np.abs(rows).max(axis=0)
        maps += [np.eye(rows.shape[1])[:, [i]] for i in range(split, rows.shape[1]) if varying[i]]
        sizes = [np.sqrt(np.sum((centred @ part) ** 2) / len(rows)) for part in maps]
        maps = [part / size for part, size in zip(maps, sizes, strict=True) if size > 0]
        groups = np.repeat(np.arange(len(maps)), [part.shape[1] for part in maps])
        return cls(rows.mean(axis=0), np.hstack([np.empty((rows.shape[1], 0)), *maps]), groups)

    def __call__(self, rows: Array) -> Inputs:
        return Inputs((rows - self.centre) @ self.matrix, self.groups)
