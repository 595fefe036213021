"""Fits a field with a plain surrogate, or with one that moves its features where that wins."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from foamcgm.numerics.arrays import Array
from foamcgm.numerics.pod import Snapshots
from foamcgm.rom.decomposition import Decomposition
from foamcgm.rom.gaps import squared_error
from foamcgm.rom.regressor import Inputs, Methods
from foamcgm.rom.surrogate import UNBOUNDED, Allocate, Surrogate, surrogate_of
from foamcgm.rom.transport.cloud import Cloud
from foamcgm.rom.transport.fitting import TRANSPORT, Transporter
from foamcgm.rom.validation import best_of, folds_of

GOOD_ENOUGH = 0.03  # sampling a field twice loses about as much
LEAST_TRUNCATION = 0.35  # of the error: a feature in a new place is one that no mode holds
FEW_INPUTS = 4  # with more, an error that modes could hold comes of too few runs
FEWEST_PLACES, MOST_NUMBERS = 30, 50_000_000  # of a field; of all its runs, for `auto`
MARGIN = 1.1  # by which it must win, since it predicts more slowly


@dataclass(frozen=True, kw_only=True)
class FieldFit:
    """What is known of a field besides its snapshots; see `fit_surrogate`."""

    weights: Array | None = None
    regions: Mapping[str, Array] = field(default_factory=dict)
    rank: int | None = None
    bounds: tuple[float, float] = UNBOUNDED
    allocate: Allocate = np.empty
    cloud: Callable[[], Cloud] | None = None  # of its places, if features may be moved
    insists: bool = False  # on moving them


def fit_field(inputs: Inputs, snapshots: Snapshots, methods: Methods, how: FieldFit) -> Surrogate:
    inputs, scaling = inputs.standardised()
    decomposition = Decomposition.of_snapshots(inputs, snapshots, how.weights, how.regions)
    plain, learnt = surrogate_of(inputs, decomposition, methods, how.rank, how.allocate)
    chosen, length = plain, len(snapshots[0])
    is_affordable = length >= FEWEST_PLACES and length * len(snapshots) <= MOST_NUMBERS
    lacks_modes = plain.score.truncation > LEAST_TRUNCATION * plain.score.error
    is_likely = lacks_modes or inputs.values.shape[1] <= FEW_INPUTS
    is_worth_it = is_affordable and is_likely and plain.score.error > GOOD_ENOUGH
    if how.cloud and plain.regressor and (how.insists or is_worth_it):
        transporter = Transporter(inputs, snapshots, how.cloud())
        if how.insists or transporter.is_promising:
            weights = {"": np.ones(length) if how.weights is None else how.weights, **how.regions}
            moved, errors = transporter.fit(weights, how.rank, learnt)
            whole = decomposition.solutions.whole
            missed = (learnt.left_out.coefficients - decomposition.solutions.coefficients)[:, 0]
            own = np.vecdot(missed if whole is None else missed @ whole, missed)
            own += squared_error(learnt.gaps, whole)
            both = {plain.score.method: own, TRANSPORT: MARGIN**2 * errors}
            best = best_of(both, folds_of(inputs), learnt.judged)[0]
            wins = best == TRANSPORT and moved.score.error < plain.score.error
            chosen = moved if how.insists or wins else plain
            tried = plain.score.tried | {TRANSPORT: moved.score.error}
            chosen = replace(chosen, score=replace(chosen.score, tried=tried))
    return replace(chosen, bounds=how.bounds, scaling=scaling)
