"""The runs in a POD basis. Its modes stay combinations of rows until the rank is known."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from foamcgm.numerics.arrays import Array
from foamcgm.numerics.pod import Pod, Snapshots, centred_gram, gram_spectrum, mean_and_combinations
from foamcgm.rom.learning import Solutions
from foamcgm.rom.probing import squared_misses
from foamcgm.rom.regressor import Inputs

STILL = 1e-26  # of a snapshot's squared length: a variation below it is rounding
SAMPLED = 1_000_000  # so many numbers tell a snapshot's size
SMALL_ERROR = 0.01  # of the spread: regions below it count alike
LEAST_LEARNT = 0.01  # of a region's variation, however noisy it is


@dataclass(frozen=True)
class Decomposition:
    solutions: Solutions
    singular_values: Array
    rows: Snapshots
    to_modes: Array  # (modes, rows), about the mean of the rows
    mean: Array | None = None  # of the snapshots, if the rows are not those

    @classmethod
    def of_snapshots(
        cls,
        inputs: Inputs,
        snapshots: Snapshots,
        weights: Array | None,
        regions: Mapping[str, Array],
    ) -> Self:
        """One for each run. The regions that vary share the basis with the whole."""
        runs, first = len(snapshots), np.asarray(snapshots[0], dtype=float)
        whole = centred_gram(snapshots, weights)
        some = snapshots[:: 1 + runs * len(first) // SAMPLED]
        size = float(np.mean([row @ (row if weights is None else weights * row) for row in some]))
        grams = {name: centred_gram(snapshots, own) for name, own in regions.items()}
        grams = {
            n: g for n, g in grams.items() if g.trace() > STILL * runs * (regions[n] @ first**2)
        }
        if whole.trace() <= STILL * runs * size:
            return cls(
                Solutions.of(np.zeros((runs, 1, 1))), np.empty(0), snapshots, np.zeros((1, runs))
            )
        together = _together(inputs, whole, grams.values())
        singular_values, vectors = gram_spectrum(together)
        to_modes = (vectors / singular_values).T
        solutions = Solutions(
            (vectors * singular_values)[:, None],
            np.zeros(runs),
            size,
            {name: to_modes @ gram @ to_modes.T for name, gram in grams.items()},
            to_modes @ whole @ to_modes.T if grams else None,
        )
        return cls(solutions, singular_values, snapshots, to_modes)

    @classmethod
    def of_trajectories(
        cls, pod: Pod, coefficients: Array, lost: Array, regions: Mapping[str, Array]
    ) -> Self:
        centre = pod.mean + coefficients.mean(axis=(0, 1)) @ pod.modes
        size = float(centre @ centre + coefficients.var(axis=(0, 1)).sum())
        metrics = {}
        for name, weights in regions.items():
            inside = pod.modes[:, weights > 0]
            metrics[name] = (inside * weights[weights > 0]) @ inside.T
        count = len(pod.modes)
        rows, to_modes = [np.zeros(len(pod.mean)), *pod.modes], np.eye(count, count + 1, 1)
        to_modes[:, 0] = -1
        solutions = Solutions(coefficients, lost, size, metrics)
        return cls(solutions, pod.singular_values, rows, to_modes, pod.mean)

    def write_modes(self, into: Array) -> Array:
        """The leading ones. Returns the mean."""
        if self.mean is None:
            return mean_and_combinations(self.rows, self.to_modes[: len(into)], into)[0]
        into[:] = self.rows[1 : len(into) + 1]
        return self.mean


def _together(inputs: Inputs, whole: Array, regions: Collection[Array]) -> Array:
    """Each counts by what is learnt of it over what is not, so noise does not spoil the rest."""
    if not regions:
        return whole
    grams = [gram / gram.trace() for gram in (whole, *regions)]
    errors = np.array([squared_misses(inputs, gram).sum() for gram in grams])
    shares = np.maximum(1 - errors, LEAST_LEARNT) / (errors + SMALL_ERROR**2)
    return whole.trace() * np.tensordot(shares / shares.sum(), grams, 1)
