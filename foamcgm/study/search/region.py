"""The trust region after the runs so far: its models, the design it lies about, and its size."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from foamcgm.numerics.arrays import Array
from foamcgm.numerics.search import non_dominated
from foamcgm.study.designs.sets import DesignSet
from foamcgm.study.results.search import Confirmed
from foamcgm.study.search import probing
from foamcgm.study.search.estimating import Estimator, Gradients
from foamcgm.study.search.goal import Limit
from foamcgm.study.search.known import Known
from foamcgm.study.search.merit import BROKEN, Merit
from foamcgm.study.search.neighbourhood import Neighbourhood
from foamcgm.study.search.problem import DesignProblem
from foamcgm.study.search.solved import best_among

MOST_MODES, ROUGH_MODES = 60, 12
RUNS_PER_MODE = 2  # without gradients, after the start-up
FIRST_RADIUS, GROWTH, SHRINKAGE = 1.0, 2.0, 0.7
WORTHWHILE = 0.005  # of the gain so far
CREDIBLE = 0.4  # of an objective: the most that a first step is to promise
POOR, GOOD = 0.15, 0.5  # of the gain that was promised


class Region:
    def __init__(
        self,
        problem: DesignProblem,
        known: Known,
        gradients: Gradients,
        designs: Sequence[Confirmed],
        control: Confirmed,
        batches: Sequence[DesignSet],
        is_strict: bool,
    ) -> None:
        """`designs` are those that compete, and `batches` the optimisation's own sets.

        A strict region lies about a design within the limits, and counts only strict rounds.
        """
        batches = [batch for batch in batches if bool(batch.request.strict) == is_strict]
        self.is_strict = is_strict
        self.problem, self.known, self.control = problem, known, control
        self._batches, last = batches, batches[-1] if batches else None
        self._goal, self._gradients, self._last = problem.goal, gradients, last
        self.designs, self.best = designs, best_among(self._goal, designs)
        self._designs = [one for one in designs if known.ended[one.design].place is not None]
        prefix = f"{last.name}/" if last else "/"
        self._is_new = np.array([one.design.startswith(prefix) for one in self._designs])
        self.has_gradients = gradients.of.keys() >= set(problem.solved)
        self.has_exact_gradients = self.has_gradients and not gradients.are_rough
        ended = (run for run in known.ended.values() if run.place is not None)
        self.tried = np.unique(list(map(problem.position, ended)), axis=0)
        self._neighbourhoods: dict[str, Neighbourhood] = {}

    @cached_property
    def _anchor(self) -> Confirmed:
        """The models' origin. Under limits the centre depends on them, and is near the last."""
        if self._goal.limits and self._is_new.any():
            return self._designs[np.flatnonzero(self._is_new)[0]]
        return (best_among(self._goal, self._designs) or [self.control])[0]

    @cached_property
    def estimator(self) -> Estimator:
        anchor = self.known.ended[self._anchor.design]
        return Estimator(self.problem, self.known, self._gradients, anchor)

    @cached_property
    def merit(self) -> Merit:
        return Merit(self.estimator, self.about(self._anchor), self.control.values)

    def about(self, design: Confirmed) -> Neighbourhood:
        """Without exact gradients, rougher modes come in only as the runs can afford them."""
        if design.design not in self._neighbourhoods:
            growth = max(len(self.tried) - 1 - probing.MODES, 0) // RUNS_PER_MODE
            first = ROUGH_MODES if self.has_gradients else probing.MODES
            modes = MOST_MODES if self.has_exact_gradients else min(first + growth, MOST_MODES)
            run = self.known.ended[design.design]
            self._neighbourhoods[design.design] = Neighbourhood(self.problem, design, run, modes)
        return self._neighbourhoods[design.design]

    def centre(self, objective: str, limits: Sequence[Limit]) -> Confirmed:
        """The best design for these, which may miss a limit by a little."""
        if len(self._designs) == 1 or not (limits or len(self._goal.signs) > 1):
            return self._anchor
        column = list(self._goal.signs).index(objective)
        return self._designs[int(self._costs(limits)[:, column].argmin())]

    @cached_property
    def level(self) -> float:
        """Of the one objective, to be minimised: the centre's, if it were within the limits."""
        (scale,) = self.merit.scales.values()
        return scale * float(self._costs(self._goal.limits).min())

    @cached_property
    def radius(self) -> float:
        """The last round's, changed by how much of its promise that has kept."""
        if not (self._last and (radius := self._last.request.radius)):
            return self._first_radius()
        is_new = self._is_new
        if not is_new.any():  # they have failed
            return radius / 2
        costs, runs = self._costs(self._goal.limits), self.known.ended
        positions = np.array([self.problem.position(runs[one.design]) for one in self._designs])
        earlier = positions[~is_new][non_dominated(costs[~is_new])]
        steps, is_best = cdist(positions[is_new], earlier).min(axis=1), non_dominated(costs)[is_new]
        if not is_best.any():
            return SHRINKAGE * float(np.clip(steps.min(), radius / 2, radius))
        factor = GROWTH if self.kept > GOOD else 1.0 if self.kept > POOR else SHRINKAGE
        return float(np.clip(factor * steps[is_best].max(), SHRINKAGE * radius, GROWTH * radius))

    @cached_property
    def kept(self) -> float:
        """The share of its promise that the last round has kept."""
        if not (self._last and (promise := self._last.request.promise)):
            return 1.0
        (scale,), costs = self.merit.scales.values(), self._costs(self._goal.limits)
        return scale * float(costs[~self._is_new].min() - costs.min()) / promise

    def _first_radius(self) -> float:
        """Gradients tell no curvature, but a loss or a drag cannot fall by all of itself."""
        if not self.has_gradients:
            return FIRST_RADIUS
        reach = min(abs(self.control.outputs[n]) / slope for n, slope in self.merit.scales.items())
        return float(np.clip(CREDIBLE * reach, FIRST_RADIUS / 4, FIRST_RADIUS))

    @property
    def idle(self) -> int:
        """The rounds since a gain in the one objective that was worth having; none after probes."""
        if not (self._last and self._last.request.radius):
            return 0
        costs = self._costs(self._goal.limits)[:, 0]
        ours = {batch.name: at for at, batch in enumerate(self._batches)}
        rounds = np.array([ours.get(one.design.partition("/")[0], -1) for one in self._designs])
        gain = float(costs[rounds < 0].min() - costs.min())
        gain = gain if gain < BROKEN / 2 else 0  # no earlier design was allowed
        first = int(rounds[costs <= costs.min() + WORTHWHILE * gain].min())
        return sum(bool(batch.request.radius) for batch in self._batches[first + 1 :])

    def _costs(self, limits: Sequence[Limit]) -> Array:
        return self.merit.costs(self._designs, limits, self._per_miss, self.is_strict)

    @cached_property
    def _per_miss(self) -> dict[str, dict[str, float]]:
        shape = self.known.ended[self._anchor.design].shape
        return self.estimator.per_miss(shape, self._anchor, self.control.values)
