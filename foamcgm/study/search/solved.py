"""The designs that the solver has given values for at every condition, and which are best."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from foamcgm.numerics.search import non_dominated
from foamcgm.study.results.search import Confirmed, keyed
from foamcgm.study.search.goal import Goal, Limit, Values, is_finite
from foamcgm.study.search.known import Known
from foamcgm.study.search.problem import DesignProblem

TRIMMED = 1e-3  # of an equality's level; if that is zero, of its spread


class Judge:
    """Puts a design's runs together, and says which limits it breaks."""

    def __init__(self, problem: DesignProblem, known: Known) -> None:
        self.goal, self.operating, self._known = problem.goal, problem.operating, known
        self._settings, source = problem.settings, problem.space and problem.space.source
        self._original_breaks = [
            f"the constraint '{name}'"
            for name in (source.projector.broken_at_rest() if source else [])
        ]

    @property
    def _spreads(self) -> dict[str, float]:
        """Of each output over the runs, by its name at each condition."""
        done = [run.record.outputs for run in self._known.done]
        each = {n: float(np.std([own[n] for own in done])) for n in self._settings.outputs}
        return {keyed(c, name): v for c in self.goal.conditions for name, v in each.items()}

    def joined(
        self, runs: Mapping[str, Confirmed], control: Values | None, is_shaped: bool
    ) -> Confirmed:
        """From one run at each condition. Without a control, it is its own."""
        whole = self._flattened(runs)
        values, objectives = whole.values, self.goal.with_objectives(whole.values)
        errors = {
            text: float(objective.deviation(values, whole.uncertainties))
            for text, objective in self.goal.objectives.items()
            if text not in values
        }
        broken = [
            str(one) for one in self.goal.limits if not self.meets(one, whole, control or values)
        ]
        broken += [] if is_shaped else self._original_breaks
        return replace(
            whole,
            outputs=whole.outputs | objectives,
            uncertainties=whole.uncertainties | errors,
            feasible=not broken and is_finite(objectives),
            broken=broken,
        )

    def _flattened(self, runs: Mapping[str, Confirmed]) -> Confirmed:
        def flat(part: str) -> dict[str, float]:
            return {
                keyed(c, n): v for c, run in runs.items() for n, v in getattr(run, part).items()
            }

        first = next(iter(runs.values()))
        shared = {name: first.outputs[name] for name in self._settings.of_shape_alone}
        named = {condition: run.design for condition, run in runs.items() if condition}
        outputs = flat("outputs") | shared
        return Confirmed(
            first.design, outputs, flat("parameters"), True, flat("uncertainties"), named
        )

    def meets(self, limit: Limit, design: Confirmed, control: Values) -> bool:
        values = design.values
        margin = float(limit.margin(values, control))
        if limit.sign:
            return margin >= 0
        size = abs(limit.level(values, control)) or limit.deviation(values, self._spreads, control)
        return bool(
            abs(margin)
            <= max(TRIMMED * size, limit.deviation(values, design.uncertainties, control))
        )

    def off_trim(self, design: Confirmed, control: Values) -> list[str]:
        """The conditions at which it misses an equality."""
        return [
            condition
            for condition in self.goal.conditions
            if not all(
                self.meets(one, design, control) for one in self.goal.equalities_at(condition)
            )
        ]

    def designs(self, control: Values | None, prefix: str = "") -> list[Confirmed]:
        """Those that compete, of the sets whose names start so.

        Of several runs at a condition, the best trimmed counts.
        """
        groups: dict[tuple[object, ...], dict[str, list[Confirmed]]] = {}
        for shape, run in self._runs(prefix):
            key = shape, *(run.parameters[name] for name in self.operating.shared)
            for condition in self.goal.conditions:
                held = self.operating.held(condition).items()
                if all(math.isclose(run.parameters[name], value) for name, value in held):
                    groups.setdefault(key, {}).setdefault(condition, []).append(run)
        return [
            self.joined(
                {c: self._nearest(c, group[c], control or {}) for c in self.goal.conditions},
                control,
                bool(key[0]),
            )
            for key, group in groups.items()
            if len(group) == len(self.goal.conditions)
        ]

    def _nearest(self, condition: str, runs: Sequence[Confirmed], control: Values) -> Confirmed:
        def miss(run: Confirmed) -> float:
            values = self._flattened({condition: run}).values
            return sum(
                float(
                    abs(limit.margin(values, control))
                    / (limit.deviation(values, self._spreads, control) or 1)
                )
                for limit in self.goal.equalities_at(condition)
            )

        return min(reversed(runs), key=miss) if len(runs) > 1 else runs[0]

    def _runs(self, prefix: str) -> Iterator[tuple[bytes, Confirmed]]:
        """With their shapes."""
        doubts = self._known.doubts
        for run in self._known.done:
            if run.competes and run.design not in doubts and run.design.startswith(prefix):
                outputs, errors = run.record.outputs, run.record.uncertainties
                shape = run.shape.coefficients.tobytes() if run.shape.basis else b""
                yield shape, Confirmed(run.design, outputs, run.parameters, True, errors)


def best_among(goal: Goal, designs: Sequence[Confirmed]) -> list[Confirmed]:
    """A design counts as no better than its uncertainty lets it be sure of."""

    def cost(design: Confirmed) -> tuple[float, ...]:
        signs = goal.signs.items()
        return tuple(sign * design.outputs[n] + design.uncertainties.get(n, 0) for n, sign in signs)

    by_cost = {cost(design): design for design in designs if design.feasible}
    costs = sorted(by_cost)
    kept = non_dominated(np.reshape(costs, (len(costs), len(goal.signs))))
    return [by_cost[key] for key, is_kept in zip(costs, kept, strict=True) if is_kept]
