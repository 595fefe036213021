"""Ranks designs that may miss a limit."""

from collections.abc import Mapping, Sequence

import numpy as np

from foamcgm.numerics.arrays import Array
from foamcgm.study.results.search import Confirmed
from foamcgm.study.search.estimating import Estimator
from foamcgm.study.search.goal import Limit, Values
from foamcgm.study.search.neighbourhood import Neighbourhood

STEP = 0.3
PENALTY = 1.5  # times what missing a limit could gain at most, to first order
BROKEN = 1e6  # the cost of breaking a constraint on the shape, as the original may


class Merit:
    """Weighs objectives against missed limits, each in units of its change over a step."""

    def __init__(self, estimator: Estimator, near: Neighbourhood, control: Values) -> None:
        self._goal, self._control = estimator.goal, control
        steps = np.eye(len(near.low))
        self._around = estimator(near.designs(STEP * np.vstack([0 * steps[:1], steps, -steps])))[0]
        self._limit_scales: dict[str, float] = {}
        self.scales = {
            text: self._change(one(self._around)) for text, one in self._goal.objectives.items()
        }

    def scale_of(self, limit: Limit) -> float:
        if str(limit) not in self._limit_scales:
            self._limit_scales[str(limit)] = self._change(limit.margin(self._around, self._control))
        return self._limit_scales[str(limit)]

    def _change(self, values: Array) -> float:
        changes = (values[1:] - values[0]) / STEP / np.sqrt(2)
        return float(np.linalg.norm(changes[np.isfinite(changes)])) or 1.0

    def costs(
        self,
        designs: Sequence[Confirmed],
        limits: Sequence[Limit],
        per_miss: Mapping[str, Mapping[str, float]],
        is_strict: bool,
    ) -> Array:
        """(designs, objectives). A design that is off trim counts as it would be if trimmed."""
        values = {name: np.array([d.values[name] for d in designs]) for name in self._goal.names}
        misses = {
            str(one): one.margin(values, self._control) for one in limits if str(one) in per_miss
        }
        for text, miss in misses.items():
            values = {name: v - per_miss[text].get(name, 0) * miss for name, v in values.items()}
        known = set(map(str, self._goal.limits))
        penalties = BROKEN * np.array([bool(set(d.broken) - known) for d in designs])
        for limit in (one for one in limits if one.sign):
            miss = -np.minimum(limit.margin(values, self._control), 0) / self.scale_of(limit)
            penalties += PENALTY * miss + (BROKEN * (miss > 0) if is_strict else 0)
        signs, objectives = self._goal.signs, self._goal.objectives
        columns = [signs[t] * objectives[t](values) / self.scales[t] + penalties for t in signs]
        return np.nan_to_num(np.column_stack(columns), nan=np.inf)
