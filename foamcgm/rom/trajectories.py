"""Regression of whole trajectories of POD coefficients, chosen and judged by leaving runs out."""

import math
from dataclasses import dataclass, replace

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.numerics.arrays import Array, Index, Mask, mask_of
from foamcgm.numerics.pod import gram_spectrum
from foamcgm.rom.regressor import Inputs, Methods, Regressor, naming, nothing_finite, traits_of
from foamcgm.rom.score import Score
from foamcgm.rom.simplex import enclosed, simplex_weights
from foamcgm.rom.spline import Spline
from foamcgm.rom.validation import folds_of

MOST_RANK = 500
MOST_NETWORK_FOLDS = 3


@dataclass(frozen=True)
class Trajectories:
    mean: Array  # (samples, rank)
    patterns: Array  # (patterns, samples * rank); none for a regressor that takes trajectories
    regressor: Regressor | None  # None if all runs are the same
    judged: Array  # (runs, columns): the inputs of the runs that were left out
    levels: Array  # (runs,): the error of each, over the regressor's own uncertainty
    floor: Array  # (1,): the error that remains at a run that was learnt

    def predict(self, point: Array) -> Array:
        """One design's inputs (columns,) -> (samples, rank)"""
        if self.regressor is None:
            return self.mean
        change = self.regressor.predict(point[None])[0]
        if len(self.patterns):
            change = (change @ self.patterns).reshape(self.mean.shape)
        return self.mean + change

    def uncertainty(self, point: Array) -> float:
        return float(self.regressor.spread(point[None])[0]) if self.regressor else 0.0

    def error(self, point: Array) -> float:
        """The expected length of a snapshot's error, from the runs left out nearest to it."""
        nearness = 1 / (np.sum((self.judged - point) ** 2, axis=1) + 1e-12) ** 2
        level = nearness @ self.levels / nearness.sum()
        return math.hypot(level * self.uncertainty(point), self.floor[0])


@dataclass(frozen=True)
class LeftOut:
    """Each run as predicted without it. Runs that the method cannot reach hold nan."""

    trajectories: Array  # (runs, samples, modes)
    errors: Array  # (runs,): mean squared lengths of a snapshot's error
    floors: Array  # (runs,): the same for the run's own projection on the others' modes
    uncertainties: Array  # (runs,)
    rank: int


def fit_trajectories(
    inputs: Inputs,
    trajectories: Array,
    methods: Methods,
    rank: int | None = None,
    lost: Array | None = None,
    size: float = 0.0,
) -> tuple[Trajectories, Score, LeftOut]:
    """Trajectories (runs, samples, modes) are coordinates in one orthonormal basis.

    `lost` (runs,) is the mean squared length of what they lack of each run's snapshots, and `size`
    that of a snapshot. The score is over the runs that others enclose, if there are any.
    """
    lost = np.zeros(len(trajectories)) if lost is None else lost
    validation = _CrossValidation(inputs, trajectories, lost)
    checks = {}
    for name, kind in methods.items():
        if folds := validation.folds_for(kind):
            if len(methods) > 1 and (stand_in := traits_of(kind).stand_in):
                kind = stand_in()
            with naming(name):
                check = validation.leave_out(kind, folds, rank or validation.rank_for(kind))
            if np.isfinite(check.errors[np.concatenate(folds)]).all():
                checks[name] = check
        elif len(methods) == 1:
            raise FoamcgmError(
                f"{name} is judged on runs that others enclose, and there is none. Run a design "
                "between the others, or choose another method."
            )
    if not checks:
        raise nothing_finite(methods)
    judged = validation.judged & np.all([np.isfinite(c.errors) for c in checks.values()], axis=0)
    centred = trajectories - trajectories.mean(axis=(0, 1))
    spread = float(np.mean(np.sum(centred[judged] ** 2, axis=2)) + lost[judged].mean()) or 1.0

    def typical(squares: Array) -> float:
        """The geometric mean, so that one hard corner of the range does not decide for all."""
        return math.sqrt(np.exp(np.log(squares[judged] + 1e-300).mean()) / spread)

    tried = {name: typical(check.errors) for name, check in checks.items()}
    method = min(tried, key=tried.__getitem__)
    best = checks[method]
    floor = typical(best.floors)
    regression = math.sqrt(max(tried[method] ** 2 - floor**2, 0))
    relative = tried[method] * math.sqrt(spread / (size or spread))
    score = Score(method, best.rank, tried[method], floor, regression, relative, tried)
    own = np.mean(np.sum(trajectories[..., best.rank :] ** 2, axis=2), axis=1) + lost
    levels = np.sqrt(np.maximum(best.errors - own, 0)) / np.maximum(best.uncertainties, 1e-300)
    fitted = replace(
        _regress(inputs, trajectories[..., : best.rank], methods[method]),
        judged=inputs.values[judged],
        levels=levels[judged],
        floor=np.sqrt(own.mean(keepdims=True)),
    )
    return fitted, score, best


def _regress(inputs: Inputs, trajectories: Array, kind: type[Regressor]) -> Trajectories:
    mean, nothing = trajectories.mean(axis=0), np.empty(0)
    centred = trajectories - mean
    if np.linalg.norm(centred) <= 1e-12 * np.linalg.norm(trajectories):
        return Trajectories(mean, nothing, None, nothing, nothing, nothing)
    if traits_of(kind).trajectories:
        whole = kind.fit(inputs, trajectories)
        return Trajectories(0 * mean, nothing, whole, nothing, nothing, nothing)
    # A second POD, over the runs, leaves the regressor a few columns of falling importance.
    flat = centred.reshape(len(centred), -1)
    sizes, vectors = gram_spectrum(flat @ flat.T)
    regressor = kind.fit(inputs, vectors * sizes)
    return Trajectories(mean, (vectors / sizes).T @ flat, regressor, nothing, nothing, nothing)


class _CrossValidation:
    """Leaves runs out. Each fold has a basis of its own, made from the runs that it keeps."""

    def __init__(self, inputs: Inputs, trajectories: Array, lost: Array) -> None:
        self.inputs, self.trajectories, self.lost = inputs, trajectories, lost
        self.enclosed = enclosed(inputs.values)
        self.judged: Mask = self.enclosed | (not self.enclosed.any())
        self._bases: dict[bytes, tuple[Array, Array]] = {}

    def rank_for(self, kind: type[Regressor]) -> int:
        """The fewest modes whose truncation is small beside the error of a spline on all."""
        runs, errors = np.arange(len(self.lost)), np.empty(len(self.lost))
        for held in folds_of(self.inputs.values):
            kept = np.setdiff1d(runs, held)
            weights = Spline.fit(self.inputs.take(kept), np.eye(len(runs))[kept])
            blend = np.tensordot(weights.predict(self.inputs.values[held]), self.trajectories, 1)
            errors[held] = self._squares(blend - self.trajectories[held]) + self.lost[held]
        energies = np.mean(self.trajectories**2, axis=(0, 1))
        tails = np.append(np.cumsum(energies[::-1])[::-1][1:], 0)
        allowed = traits_of(kind).truncation ** 2 * errors[self.judged].min()
        return min(1 + int(np.argmax(tails <= allowed)), MOST_RANK)

    def folds_for(self, kind: type[Regressor]) -> list[Index]:
        """A network is slow to train, so it loses several runs at once: those far enough apart
        that each is still predicted from the same neighbours as if it alone were left out."""
        values = self.inputs.values
        if not traits_of(kind).interpolates_only:
            return folds_of(values)
        folds: list[tuple[set[int], set[int]]] = [(set(), set()) for _ in range(MOST_NETWORK_FOLDS)]
        for run in (run for run in np.lexsort(values.T).tolist() if self.enclosed[run]):
            is_twin = np.linalg.norm(values - values[run], axis=1) <= 1e-9
            others = np.flatnonzero(~is_twin)
            needs = set(others[simplex_weights(values[others], values[run])[0] > 0].tolist())
            for held, needed in folds:
                if run not in needed and not needs & held:
                    held.update(np.flatnonzero(is_twin).tolist())
                    needed.update(needs)
                    break
        return [np.array(sorted(held)) for held, _ in folds if held]

    def leave_out(self, kind: type[Regressor], folds: list[Index], rank: int) -> LeftOut:
        truth = self.trajectories
        predicted, rank = np.full_like(truth, np.nan), min(rank, truth.shape[2])
        floors, uncertainties = np.full((2, len(truth)), np.nan)
        for held in folds:
            kept = np.flatnonzero(~mask_of(held, len(truth)))
            centre, modes = self._basis(kept)
            modes = modes[:, :rank]
            fitted = _regress(self.inputs.take(kept), (truth[kept] - centre) @ modes, kind)
            for run in held:
                predicted[run] = centre + fitted.predict(self.inputs.values[run]) @ modes.T
                uncertainties[run] = fitted.uncertainty(self.inputs.values[run])
            offsets = truth[held] - centre
            floors[held] = self._squares(offsets - offsets @ modes @ modes.T)
        errors = self._squares(predicted - truth) + self.lost
        return LeftOut(predicted, errors, floors + self.lost, uncertainties, rank)

    def _basis(self, kept: Index) -> tuple[Array, Array]:
        if kept.tobytes() not in self._bases:
            rows = self.trajectories[kept].reshape(-1, self.trajectories.shape[2])
            centre = rows.mean(axis=0)
            rows -= centre
            self._bases[kept.tobytes()] = centre, gram_spectrum(rows.T @ rows)[1]
        return self._bases[kept.tobytes()]

    @staticmethod
    def _squares(differences: Array) -> Array:
        return np.mean(np.sum(differences**2, axis=2), axis=1)
