"""The error that no single run shows when it is left out: off a factor's levels, and in voids."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from foamcgm.numerics.arrays import Array, Index, mask_of
from foamcgm.numerics.pod import gram_spectrum
from foamcgm.rom.kernels import Gpr
from foamcgm.rom.layout import population
from foamcgm.rom.layout.remoteness import error_off_levels, remoteness
from foamcgm.rom.layout.repeats import Factor
from foamcgm.rom.regressor import Regressor, traits_of
from foamcgm.rom.response import Response
from foamcgm.rom.spline import MOST_RUNS, LinearSpline, Spline
from foamcgm.rom.validation import CrossValidation, LeftOut, mean_square, most_folds

FOLDS_ALONG_A_LINE = 3
SHARE_OF_CURVE = 0.5  # of a departure from straight lines between the runs


@dataclass(frozen=True)
class Gap:
    """An addition to the error; see `error_off_levels` for the first two."""

    levels: Array
    heights: Array
    misses: Array  # (n, times, modes): like the errors of new designs, and on average as long


def gaps_of(validation: CrossValidation, kind: type[Regressor], check: LeftOut) -> list[Gap]:
    """`check` is how the regressor did on single runs."""
    if traits_of(kind).interpolates_only and validation.coefficients.shape[1] > 1:
        kind = Spline  # the other levels need not enclose one
    gaps = [_gap(validation, factor, kind, check) for factor in validation.factors]
    if validation.coefficients.shape[1] == 1 and validation.is_patterned:
        known = float(np.nanmean(check.errors)) + squared_error(gaps)
        gaps += _disagreement(validation, kind, known)
    return gaps


def squared_error(gaps: Sequence[Gap], metric: Array | None = None) -> float:
    return sum(mean_square(gap.misses, metric) for gap in gaps)


def _disagreement(validation: CrossValidation, kind: type[Regressor], known: float) -> list[Gap]:
    """With a spline, between the runs, as far as it exceeds the squared error that is known."""
    inputs, truth = validation.inputs, validation.coefficients
    some = np.sort(np.random.default_rng(0).permutation(len(truth))[:MOST_RUNS])
    new, shares = validation.designs, {Spline: 1.0}
    # A grid's own levels are left out. Across other patterns, only this shows a curve's strength.
    if len(validation.factors) < inputs.values.shape[1]:
        shares[LinearSpline] = SHARE_OF_CURVE
    if kind is Spline:
        shares = {LinearSpline: 1.0}
    own = Response.fit(inputs, truth, kind).predict(new)
    differences = [
        share * (own - Response.fit(inputs.take(some), truth[some], other).predict(new))
        for other, share in shares.items()
    ]
    misses = max(differences, key=mean_square)
    if (excess := mean_square(misses) - known) <= 0:
        return []
    runs = np.unique(inputs.values[some], axis=0)
    heights = np.full(len(runs), np.sqrt(excess / np.mean(remoteness(runs, new) ** 2)))
    return [Gap(runs, heights, misses * np.sqrt(excess / mean_square(misses)))]


def _gap(validation: CrossValidation, factor: Factor, kind: type[Regressor], check: LeftOut) -> Gap:
    values = validation.inputs.values
    levels = factor.levels(values)
    groups, is_line = _left_out_levels(factor, levels, most_folds(len(values), kind))
    folds = [np.flatnonzero(np.isin(factor.level_of, group)) for group in groups]
    # One level is then all that is kept, and not every regressor takes an input that never varies.
    without = validation.leave_out(Gpr if len(levels) == 2 else kind, folds, check.rank)
    tried, runs = np.concatenate(groups), np.concatenate(folds)
    # What is missed even within a level, such as noise, is counted already.
    within = check.errors[np.bincount(factor.level_of)[factor.level_of] > 1]
    excess = without.errors - np.nansum(within) / max(int(np.isfinite(within).sum()), 1)
    missed = np.array([excess[factor.level_of == level].mean() for level in tried])
    far = np.concatenate(
        [remoteness(levels, levels[group], ~mask_of(group, len(levels))) for group in groups]
    )
    new = np.zeros((population.COUNT, values.shape[1]))
    new[:, factor.columns] = population.between(levels) if is_line else population.like(levels)
    if is_line:
        # Each gap is like its neighbours: a curve may be steep at one end only.
        heights = np.sqrt(np.maximum(missed, 0) / np.maximum(far**2, 1e-300))
        heights = heights[cdist(levels, levels[tried]).argmin(axis=1)]
    else:
        usual = max(np.mean(far**2), np.mean(remoteness(levels, new[:, factor.columns]) ** 2))
        heights = np.full(len(levels), np.sqrt(np.maximum(missed.mean(), 0) / usual))
    placed = np.full((len(levels), values.shape[1]), np.nan)
    placed[:, factor.columns] = levels
    misses = (without.coefficients - validation.coefficients)[runs]
    expected, seen = np.mean(error_off_levels(placed, heights, new) ** 2), mean_square(misses)
    return Gap(placed, heights, misses * np.sqrt(expected / (seen or np.inf)))


def _left_out_levels(factor: Factor, levels: Array, most: int) -> tuple[list[Index], bool]:
    """Those of each fold; and whether the levels lie on a line, whose ends are always kept."""
    if len(levels) == 2:
        return [np.array([np.bincount(factor.level_of).argmin()])], True
    centred = levels - levels.mean(axis=0)
    strengths, axes = gram_spectrum(centred.T @ centred, 1e-4)
    order = np.argsort(centred @ axes[:, 0])
    if is_line := len(strengths) == 1:
        order, most = order[1:-1], FOLDS_ALONG_A_LINE
    return [order[start::most] for start in range(min(most, len(order)))], is_line
