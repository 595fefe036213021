"""Smooth maps of space: a shift, a linear part, and a few bumps where the features lie."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from foamcgm.numerics.arrays import Array

MOST_BUMPS = 24
# Places span about 1. Each part's size is how readily it is used.
WIDTH, SHIFT, LINEAR, BUMP = 0.2, 10.0, 1.0, 0.1


@dataclass(frozen=True)
class Warps:
    """A place z goes to z + functions(z) @ moves, where moves are (functions, dimensions)."""

    middle: Array  # (dimensions,)
    bumps: Array  # (bumps, dimensions)

    @classmethod
    def around(cls, features: Array) -> Self:
        bumps, gaps = list[Array](), np.full(len(features), np.inf)
        while len(bumps) < MOST_BUMPS and gaps.max() > WIDTH / 2:
            bumps.append(features[gaps.argmax()])
            gaps = np.minimum(gaps, np.linalg.norm(features - bumps[-1], axis=1))
        return cls(features.mean(axis=0), np.array(bumps))

    def functions(self, places: Array) -> Array:
        parts = np.full(len(places), SHIFT), LINEAR * (places - self.middle), self._bumps(places)
        return np.column_stack(parts)

    def moved(self, places: Array, moves: Array) -> Array:
        return places + self.functions(places) @ moves

    def origins(self, wanted: Array, moves: Array, near: Array) -> Array:
        """The places that go to those wanted, by Newton's method from the best of `near`."""
        found = near[KDTree(self.moved(near, moves)).query(wanted, workers=-1)[1]]
        linear, of_bumps = np.split(moves[1:], [wanted.shape[1]])
        for _ in range(2):
            slopes = self._bumps(found)[..., None] * (self.bumps - found[:, None]) / WIDTH**2
            jacobians = np.eye(len(linear)) + LINEAR * linear.T + of_bumps.T @ slopes
            misses = (wanted - self.moved(found, moves))[..., None]
            damped = jacobians.mT @ jacobians + 1e-4 * np.eye(len(linear))
            found = found + np.linalg.solve(damped, jacobians.mT @ misses)[..., 0]
        return found

    def _bumps(self, places: Array) -> Array:
        return BUMP * np.exp(-cdist(places, self.bumps, "sqeuclidean") / (2 * WIDTH**2))
