"""Chooses a regressor by cross-validation, fits it, and says how good it is."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.numerics.arrays import Array, Mask, Real
from foamcgm.rom.gaps import Gap, gaps_of, squared_error
from foamcgm.rom.kernels import Gpr
from foamcgm.rom.regressor import (
    FEWEST_DESIGNS,
    Inputs,
    Methods,
    Regressor,
    naming,
    nothing_finite,
    traits_of,
)
from foamcgm.rom.response import Response
from foamcgm.rom.score import USELESS, Score
from foamcgm.rom.spline import Spline
from foamcgm.rom.validation import (
    CrossValidation,
    LeftOut,
    best_of,
    mean_square,
    squares,
)

FEWEST_TO_GIVE_UP = 8  # with fewer runs, validation cannot tell that the mean is better
SURPRISE = 3.0  # the log likelihood ratio that noise hardly ever reaches
KURTOSIS = 3  # of a normal distribution
MOST_SURER = 2.0
CEILING = 2.0  # of the largest error that was seen
RESCUE_MARGIN = 2.0
UNSURE = 0.4  # of the spread: the regressor's own uncertainty, where it has found nothing


@dataclass(frozen=True)
class Solutions:
    """The runs' snapshots as coordinates in one orthonormal basis."""

    coefficients: Array  # (runs, times, modes)
    lost: Array  # (runs,): the mean squared length of what they lack of a snapshot
    size: float = 0.0  # the mean squared length of a snapshot
    # For each region, the quadratic form (modes, modes) of a squared length there.
    metrics: Mapping[str, Array] = field(default_factory=dict)
    whole: Array | None = None  # the same for the whole domain, if that is not the basis's own

    @classmethod
    def of(cls, coefficients: Array) -> Solutions:
        return cls(coefficients, np.zeros(len(coefficients)))


@dataclass(frozen=True)
class Learnt:
    response: Response
    score: Score
    left_out: LeftOut
    judged: Mask  # the runs that the score is of
    expected: Array  # (runs,): the length of each error, as the others would have had it
    nearer: float  # the squared error of a new design, over that of a run left out
    gaps: Sequence[Gap]


def learn(
    inputs: Inputs, solutions: Solutions, methods: Methods, rank: int | None = None
) -> Learnt:
    truth = solutions.coefficients
    validation = CrossValidation(inputs, truth, solutions.lost)
    if len(validation.folds) < FEWEST_DESIGNS:
        raise FoamcgmError(
            f"a surrogate needs runs of at least {FEWEST_DESIGNS} different designs."
        )
    checks, every_gaps = _compared(validation, methods, rank)
    compared = _judged(validation, np.all([np.isfinite(c.errors) for c in checks.values()], axis=0))
    errors = {name: one.errors + squared_error(every_gaps[name]) for name, one in checks.items()}
    marked = {name: own * _handicap(validation, methods[name]) for name, own in errors.items()}
    method, unflattered = best_of(marked, validation.folds, compared)
    check, gaps, spreads = checks[method], every_gaps[method], validation.of_the_mean.errors
    judged = _judged(validation, np.isfinite(check.errors))
    flattery = max(_over(unflattered[compared].sum(), marked[method][compared].sum()), 1.0)
    with naming(method):
        response = Response.fit(inputs, truth[..., : check.rank], methods[method])
    response, expected = _calibrated(response, validation, check, judged)
    # Leaving a run out widens the gap around it, so between all runs the error is smaller.
    between = float(np.mean(response.error(validation.designs) ** 2))
    left_out = check.errors[judged].mean()
    # That is no help against noise, which is what an error as large as the spread may be.
    spread, chance = spreads[judged].mean(), _chance(validation)
    learnable = max(1 - math.sqrt(_over(left_out, spread)) / chance, 0)
    nearer = min(_over(between, left_out), 1.0) ** learnable
    score = at_levels = _scored(solutions, validation, check, judged, flattery * nearer)
    if gaps:
        score = _scored(solutions, validation, check, judged, flattery * nearer, gaps)
    # Each as the chosen one's error times how much worse it did on the same runs.
    lengths = {name: np.sqrt(own[compared]).sum() for name, own in errors.items()}
    tried = {name: score.error * _over(own, lengths[method]) for name, own in lengths.items()}
    least = min([at_levels.error, *at_levels.regions.values()])
    # Few runs may just resolve a curve, which they do not with one left out. Only a Gaussian
    # process can tell: other regressors know their uncertainty up to a factor.
    own = validation.usual(response) if isinstance(response.regressor, Gpr) else math.inf
    is_lost = least > USELESS and own**2 > UNSURE**2 * spread
    if is_lost and len(truth) >= FEWEST_TO_GIVE_UP and len(response.patterns):
        check = replace(validation.of_the_mean, rank=check.rank)
        expected = np.full(len(truth), math.sqrt(spread))
        nothing = 0 * response.patterns
        response = replace(response, patterns=nothing, levels=np.zeros(1), floor=expected[:1])
        gaps = []
        score = at_levels = _scored(solutions, validation, check, judged, 1.0)
    if gaps:
        response = replace(
            response,
            factor_levels=np.vstack([gap.levels for gap in gaps]),
            factor_heights=np.hstack([gap.heights for gap in gaps]),
            # Its level was found at the factors' levels, and may be absurd off them.
            ceiling=CEILING * np.sqrt([np.nanmax(check.errors) + squared_error(gaps)]),
        )
    if check.rank is None:
        share, fitted = traits_of(methods[method]).truncation, response.predict(inputs.values)
        response = response.truncated(_rank(solutions, fitted[:, 0], at_levels, share))
    if gaps and at_levels.error < chance:  # it is no noise, however wide the gaps are
        chance = USELESS
    score = replace(score, method=method, rank=response.mean.shape[1], tried=tried, chance=chance)
    return Learnt(response, score, check, judged, expected, nearer, gaps)


def _compared(
    validation: CrossValidation, methods: Methods, rank: int | None
) -> tuple[dict[str, LeftOut], dict[str, list[Gap]]]:
    checks, every_gaps = {}, {}
    for name, kind in methods.items():
        if folds := validation.folds_for(kind):
            if len(methods) > 1 and (stand_in := traits_of(kind).stand_in):
                kind = stand_in()
            with naming(name):
                check = validation.leave_out(kind, folds, rank or validation.rank_for(kind))
                gaps = gaps_of(validation, kind, check)
            if np.isfinite(check.errors[np.concatenate(folds)].sum() + squared_error(gaps)):
                checks[name], every_gaps[name] = check, gaps
        elif len(methods) == 1:
            raise FoamcgmError(
                f"{name} is judged on runs that others enclose, and there is none. Run a design "
                "between the others, or choose another method."
            )
    if not checks:
        raise nothing_finite(methods)
    return checks, every_gaps


def _handicap(validation: CrossValidation, kind: type[Regressor]) -> float:
    """A spline is there to rescue a patterned fit. It knows no noise, so it must win clearly."""
    is_rescue = validation.coefficients.shape[1] == 1 and validation.is_patterned
    return RESCUE_MARGIN**2 if is_rescue and issubclass(kind, Spline) else 1.0


def _judged(validation: CrossValidation, reached: Mask) -> Mask:
    """The runs that were drawn over the whole space; of trajectories, those that others enclose."""
    if (reached & validation.inputs.drawn).sum() >= FEWEST_DESIGNS:
        reached = reached & validation.inputs.drawn
    if validation.coefficients.shape[1] > 1 and (reached & validation.enclosed).any():
        reached = reached & validation.enclosed
    return reached


def _calibrated(
    response: Response, validation: CrossValidation, check: LeftOut, judged: Mask
) -> tuple[Response, Array]:
    """With its errors; and those that it would have expected of the runs left out."""
    truth, values = validation.coefficients, validation.inputs.values
    own = squares(truth[..., response.mean.shape[1] :]) + validation.lost
    beyond, floor = np.maximum(check.errors - own, 0), np.sqrt(own.mean(keepdims=True))
    is_known = check.uncertainties > 0
    usual = np.median(check.uncertainties[is_known]) if is_known.any() else 1.0
    uncertainties = np.where(is_known, check.uncertainties, usual)
    levels = np.sqrt(beyond) / uncertainties
    if (
        truth.shape[1] > 1
    ):  # a whole trajectory's error is no matter of chance, and tells of its place
        response = replace(response, levels=levels[judged], judged=values[judged], floor=floor)
        return response, np.sqrt(check.errors)
    level = np.sqrt(np.mean(levels[judged] ** 2, keepdims=True))
    # A regressor that is far surer than it was in most folds may have fitted by luck.
    surer = _over(check.usual, validation.usual(response))
    levels = level * max(1, surer / MOST_SURER)
    return replace(response, levels=levels, floor=floor), np.hypot(level * uncertainties, floor)


def _scored(
    solutions: Solutions,
    validation: CrossValidation,
    check: LeftOut,
    judged: Mask,
    factor: float,
    gaps: Sequence[Gap] = (),
) -> Score:
    """`factor` takes the squared errors of the runs left out to those of new designs."""
    missed, spread = (
        (one.coefficients - solutions.coefficients)[judged]
        for one in (check, validation.of_the_mean)
    )
    lost, total = solutions.lost[judged].mean(), check.errors[judged].mean()

    def within(metric: Array | None) -> tuple[float, float]:
        """The mean squared error and spread."""
        error, size = mean_square(missed, metric), mean_square(spread, metric)
        outside = float(lost) * _over(size, squares(spread).mean())
        return factor * (error + outside) + squared_error(gaps, metric), size + outside

    squared, variance = within(solutions.whole)
    error = math.sqrt(squared / variance) if variance > 0 else 0.0
    floor = validation.floors(check.rank)[judged].mean()
    share = min(_over(factor * floor, factor * total + squared_error(gaps)), 1.0)
    return Score(
        "",
        0,
        error,
        truncation=error * math.sqrt(share) if share > 1e-12 else 0.0,
        regression=error * math.sqrt(1 - share),
        relative=math.sqrt(squared / (solutions.size or variance or 1)),
        regions={
            name: math.sqrt(_over(*sums))
            for name, metric in solutions.metrics.items()
            if (sums := within(metric))[1] > 0
        },
    )


def _chance(validation: CrossValidation) -> float:
    """An error that noise would hardly get below. One far run makes the others count for less."""
    rows = (validation.of_the_mean.coefficients - validation.coefficients)[validation.inputs.drawn]
    rows = rows.reshape(len(rows), -1)
    gram = rows @ rows.T
    runs = min(len(rows), KURTOSIS * _over(gram.trace() ** 2, np.sum(gram.diagonal() ** 2)))
    values = runs * _over(gram.trace() ** 2, np.sum(gram**2))  # that are independent
    return min(USELESS, math.exp(-SURPRISE / values))


def _rank(solutions: Solutions, fitted: Array, score: Score, share: float) -> int:
    """The fewest modes of `fitted` (runs, modes) that lose only this share of each error."""
    whole = np.eye(fitted.shape[1]) if solutions.whole is None else solutions.whole
    regions = [(solutions.metrics[name], error) for name, error in score.regions.items()]
    truth, rank = solutions.coefficients[:, 0] - solutions.coefficients.mean(axis=(0, 1)), 1
    for metric, error in [(whole, score.error), *regions]:
        products = (metric * (fitted.T @ fitted))[::-1, ::-1]
        losses = products.cumsum(axis=0).cumsum(axis=1).diagonal()[::-1]  # from each mode on
        allowed = (share * error) ** 2 * np.vdot(truth @ metric, truth)
        rank = max(rank, 1 + int(np.flatnonzero(losses > allowed).max(initial=0)))
    return rank


def _over(first: Real, second: Real) -> float:
    return float(first / second) if second > 0 else 1.0
