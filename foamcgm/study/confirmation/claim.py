"""What a design is said to gain, and how that follows from the changes of its outputs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from foamcgm.study.confirmation.verdict import sides
from foamcgm.study.results.confirmation import Change
from foamcgm.study.results.search import Confirmed, keyed
from foamcgm.study.search.goal import Goal

DOUBT = 0.25  # of a correction by the runs' slopes
STEP = 1e-6


@dataclass(frozen=True)
class Claim:
    """Without a goal, it is whatever the design changes."""

    goal: Goal | None = None
    control: Confirmed | None = None
    best: Confirmed | None = None

    @property
    def trims(self) -> list[str]:
        return list(self.best.per_miss) if self.best else []

    def everything(self, changes: Mapping[str, Change]) -> list[str]:
        return list(self.goal.signs if self.goal else changes)

    def completed(self, changes: Mapping[str, Change]) -> dict[str, Change]:
        """With all else that the goal names, and its objectives."""
        if self.goal is None:
            return dict(changes)
        known = self._with_all_names(changes)
        before, after, errors = sides(known)
        for text, objective in self.goal.objectives.items():
            values = objective(before), objective(after), objective.deviation(after, errors)
            known.setdefault(text, Change(*map(float, values)))
        return known

    def trimmed(self, changes: Mapping[str, Change]) -> dict[str, Change]:
        """On another mesh, the same parameters miss the equalities, each by another amount."""
        if not (self.goal and self.control and self.best and self.trims):
            return dict(changes)
        known = self._with_all_names(changes)
        before, after, _ = sides(known)
        original = self._corrections(self.control, before, before)
        design = self._corrections(self.best, after, {n: before[n] + original[n] for n in known})
        return {
            name: Change(
                one.original + original[name],
                one.design + design[name],
                math.hypot(one.uncertainty, DOUBT * (design[name] - original[name])),
            )
            for name, one in known.items()
        }

    def shares(
        self, amounts: Mapping[str, float], changes: Mapping[str, Change]
    ) -> dict[str, float]:
        """For each output: by how much it alone would change one of these objectives that much."""
        if self.goal is None:
            return {name: abs(amount) for name, amount in amounts.items()}
        values, shares = sides(changes)[1], dict[str, float]()
        for text, amount in amounts.items():
            objective = self.goal.objectives[text]
            for name in objective.names:
                step = STEP * (abs(values[name]) or 1)
                is_output = self.best is not None and name not in self.best.parameters
                if is_output and (slope := float(objective.deviation(values, {name: step})) / step):
                    shares[name] = min(abs(amount) / slope, shares.get(name, math.inf))
        return shares

    def _with_all_names(self, changes: Mapping[str, Change]) -> dict[str, Change]:
        """Parameters, and outputs of the shape alone, which need no condition."""
        assert self.goal and self.control and self.best
        known = dict(changes)
        for name in (name for name in self.goal.names if name not in changes):
            if name in self.best.parameters:
                known[name] = Change(self.control.parameters[name], self.best.parameters[name], 0.0)
            else:
                known[name] = changes[keyed(self.goal.conditions[0], name)]
        return known

    def _corrections(
        self, design: Confirmed, values: Mapping[str, float], control: Mapping[str, float]
    ) -> dict[str, float]:
        assert self.goal is not None
        corrections = dict.fromkeys(values, 0.0)
        for limit in (one for one in self.goal.limits if str(one) in design.per_miss):
            miss = float(limit.margin(values, control))
            for name, slope in design.per_miss[str(limit)].items():
                if name in values:
                    corrections[name] -= slope * miss
        return corrections
