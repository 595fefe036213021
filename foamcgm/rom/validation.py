"""Leaves runs out. The basis and the regressor of a fold are made from the runs that it keeps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from foamcgm.numerics.arrays import Array, Index, Mask, mask_of
from foamcgm.numerics.pod import gram_spectrum
from foamcgm.rom.layout import population
from foamcgm.rom.layout.repeats import Factor, designs_of, drawn_designs, factors_of, kin_of
from foamcgm.rom.layout.scatter import is_patterned
from foamcgm.rom.regressor import MOST_FOLDS, Inputs, Regressor, traits_of
from foamcgm.rom.response import Response
from foamcgm.rom.simplex import enclosed, simplex_weights
from foamcgm.rom.spline import Spline

MOST_RANK = 500
MOST_NETWORK_FOLDS = 3
MANY_RUNS, FOLDS_OF_MANY = 250, 5


@dataclass(frozen=True)
class LeftOut:
    """Each run as predicted without it. Runs that the method cannot reach hold nan."""

    coefficients: Array  # (runs, times, modes)
    errors: Array  # (runs,): mean squared lengths of a snapshot's error
    uncertainties: Array  # (runs,), as the regressor expected them
    rank: int | None
    usual: float = 0.0  # the median over the folds of their uncertainty at new designs


def most_folds(runs: int, kind: type[Regressor] | None = None) -> int:
    most = traits_of(kind).folds if kind else MOST_FOLDS
    return min(most, FOLDS_OF_MANY) if runs > MANY_RUNS else most


def folds_of(inputs: Inputs, kind: type[Regressor] | None = None) -> list[Index]:
    """Repeats of one design stay together, or each would predict the other. Neighbours part."""
    fold = kin_of(inputs) % most_folds(len(inputs.values), kind)
    return [np.flatnonzero(fold == index) for index in range(fold.max() + 1)]


def best_of(errors: Mapping[str, Array], folds: Sequence[Index], judged: Mask) -> tuple[str, Array]:
    """The method with the least errors (runs,); and each run's under the best on the other folds.

    It is their lengths that count and not their squares, so that no hard corner decides for all.
    """

    def best_on(runs: Mask) -> str:
        return min(errors, key=lambda name: np.sqrt(errors[name][runs]).sum())

    unflattered = errors[best_on(judged)].copy()
    for held in folds:
        if (others := judged & ~mask_of(held, len(judged))).any():
            unflattered[held] = errors[best_on(others)][held]
    return best_on(judged), unflattered


class CrossValidation:
    def __init__(self, inputs: Inputs, coefficients: Array, lost: Array) -> None:
        """Coefficients (runs, times, modes) are coordinates in one orthonormal basis.

        `lost` (runs,) is the mean squared length of what they lack of each run's snapshots.
        """
        self.inputs, self.coefficients, self.lost = inputs, coefficients, lost
        self.folds = folds_of(inputs)
        self._bases: dict[bytes, tuple[Array, Array]] = {}

    @cached_property
    def enclosed(self) -> Mask:
        return enclosed(self.inputs.values)

    @cached_property
    def designs(self) -> Array:
        """The inputs of new ones, like the runs that were drawn over the whole space."""
        draw = population.between if self.is_patterned else population.like
        return draw(drawn_designs(self.inputs))

    @cached_property
    def factors(self) -> list[Factor]:
        return factors_of(self.inputs)

    @cached_property
    def is_patterned(self) -> bool:
        return is_patterned(self.inputs)

    def usual(self, response: Response) -> float:
        return float(np.sqrt(np.mean(response.uncertainty(self.designs) ** 2)))

    @cached_property
    def of_the_mean(self) -> LeftOut:
        means = np.empty_like(self.coefficients)
        for held in self.folds:
            means[held] = self.coefficients[self._others(held)].mean(axis=0)
        return self._left_out(means, np.ones(len(means)), None)

    def rank_for(self, kind: type[Regressor]) -> int | None:
        """For trajectories, the fewest modes whose truncation is small beside a spline's error."""
        runs, times = self.coefficients.shape[:2]
        if times == 1:
            return None
        blends = np.empty_like(self.coefficients)
        for held in self.folds:
            kept = self._others(held)
            weights = Spline.fit(self.inputs.take(kept), np.eye(runs)[kept])
            blends[held] = np.tensordot(
                weights.predict(self.inputs.values[held]), self.coefficients, 1
            )
        least = float(self._left_out(blends, self.lost, None).errors.min())
        rank = rank_within(self.coefficients, traits_of(kind).truncation ** 2 * least)
        return min(rank, MOST_RANK)

    def folds_for(self, kind: type[Regressor]) -> list[Index]:
        """A network is slow to train, so it loses several runs at once: those far enough apart
        that each is still predicted from the same neighbours as if it alone were left out."""
        values, traits = self.inputs.values, traits_of(kind)
        if not (traits.interpolates_only and self.coefficients.shape[1] > 1):
            return folds_of(self.inputs, kind)
        folds: list[tuple[set[int], set[int]]] = [(set(), set()) for _ in range(MOST_NETWORK_FOLDS)]
        designs = designs_of(values)
        for run in (run for run in np.lexsort(values.T).tolist() if self.enclosed[run]):
            is_twin = designs == designs[run]
            others = np.flatnonzero(~is_twin)
            needs = set(others[simplex_weights(values[others], values[run])[0] > 0].tolist())
            for held, needed in folds:
                if run not in needed and not needs & held:
                    held.update(np.flatnonzero(is_twin).tolist())
                    needed.update(needs)
                    break
        return [np.array(sorted(held)) for held, _ in folds if held]

    def leave_out(self, kind: type[Regressor], folds: Sequence[Index], rank: int | None) -> LeftOut:
        """Without a rank, with all that the kept runs span."""
        truth, values = self.coefficients, self.inputs.values
        predicted, uncertainties = np.full_like(truth, np.nan), np.full(len(truth), np.nan)
        usual = []
        for held in folds:
            kept = self._others(held)
            centre, modes = self._basis(kept, rank)
            response = Response.fit(self.inputs.take(kept), (truth[kept] - centre) @ modes, kind)
            predicted[held] = centre + response.predict(values[held]) @ modes.T
            uncertainties[held] = response.uncertainty(values[held])
            usual.append(self.usual(response))
        return replace(
            self._left_out(predicted, uncertainties, rank), usual=float(np.median(usual))
        )

    def floors(self, rank: int | None) -> Array:
        """The errors (runs,) of each run's own projection on the basis of the others."""
        projected = np.empty_like(self.coefficients)
        for held in self.folds:
            centre, modes = self._basis(self._others(held), rank)
            projected[held] = centre + (self.coefficients[held] - centre) @ modes @ modes.T
        return self._left_out(projected, self.lost, rank).errors

    def _left_out(self, predicted: Array, uncertainties: Array, rank: int | None) -> LeftOut:
        errors = squares(predicted - self.coefficients) + self.lost
        return LeftOut(predicted, errors, uncertainties, rank)

    def _others(self, held: Index) -> Index:
        return np.flatnonzero(~mask_of(held, len(self.lost)))

    def _basis(self, kept: Index, rank: int | None) -> tuple[Array, Array]:
        if kept.tobytes() not in self._bases:
            rows = self.coefficients[kept].reshape(-1, self.coefficients.shape[2])
            centre = rows.mean(axis=0)
            rows -= centre
            self._bases[kept.tobytes()] = centre, gram_spectrum(rows.T @ rows)[1]
        centre, modes = self._bases[kept.tobytes()]
        return centre, modes[:, :rank]


def squares(differences: Array) -> Array:
    """(runs, times, modes) -> (runs,): the mean squared length over the times."""
    return np.einsum("rtm,rtm->r", differences, differences) / differences.shape[1]


def mean_square(differences: Array, metric: Array | None = None) -> float:
    """Of the lengths of (runs, times, modes), in a quadratic form (modes, modes) if given."""
    total = np.vdot(differences if metric is None else differences @ metric, differences)
    # Rounding can make it negative, where a region hardly varies.
    return max(float(total), 0) / differences[..., 0].size


def rank_within(coefficients: Array, allowed: float) -> int:
    """The fewest modes that leave no more than this mean squared length of the coefficients."""
    energies = np.mean(coefficients**2, axis=(0, 1))
    tails = np.append(np.cumsum(energies[::-1])[::-1][1:], 0)
    return 1 + int(np.argmax(tails <= allowed))
