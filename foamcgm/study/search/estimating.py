"""What the surrogate expects of a design at each condition, and the trim that it suggests."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.optimize import least_squares

from foamcgm.numerics.arrays import Array
from foamcgm.study.case.measures import Measures
from foamcgm.study.designs.sets import Designs
from foamcgm.study.results.search import Confirmed, keyed
from foamcgm.study.search.goal import Goal, Values
from foamcgm.study.search.operating import ByCondition, Operating
from foamcgm.study.search.rounds import Rounds

STEP = 0.01  # of a parameter's range
DIGITS = 6  # of a trimmed value, as a fraction of that range


class Estimator:
    def __init__(self, rounds: Rounds, goal: Goal, operating: Operating) -> None:
        self.rounds, self.goal, self.operating = rounds, goal, operating
        self._settings, self._measures = rounds.workspace.settings, Measures(rounds.reference)

    def __call__(self, designs: Mapping[str, Designs]) -> tuple[dict[str, Array], dict[str, Array]]:
        """For designs by condition: the values that the goal names, and their deviations."""
        values: dict[str, Array] = {}
        deviations, model = {}, self.rounds.model
        for condition, own in designs.items():
            names, inputs = self.goal.names_at(condition, self._settings.outputs), model.inputs(own)
            found = self._measures.of(own.basis, own.coefficients, own.parameters, own.count, names)
            values |= found
            for name in (name for name in names if name not in found):
                found[name] = model.output(name).predict(inputs)[:, 0]
                deviations[keyed(condition, name)] = model.output(name).standard_deviation(inputs)[
                    :, 0
                ]
            values |= {keyed(condition, name): v for name, v in (own.parameters | found).items()}
        return values, deviations

    def spreads(self) -> dict[str, float]:
        """Of each output over the runs, by its name at each condition."""
        solved = self.rounds.model.manifest.outputs
        return {
            keyed(condition, name): float(np.std(solved[name].solved))
            for condition in self.goal.conditions
            for name in solved
        }

    def trimmed(
        self, shape: Designs, values: ByCondition, control: Values, solved: Confirmed | None = None
    ) -> tuple[dict[str, dict[str, float]], dict[str, float]]:
        """The parameters at which one shape meets the equalities, and the values expected there.

        If it is `solved` at these parameters, only the changes from there are the surrogate's.
        """
        known = {name: float(v[0]) for name, v in self(at_conditions(shape, values))[0].items()}
        bias = {n: v - known[n] for n, v in (solved.values if solved else {}).items() if n in known}

        def expected(condition: str, own: Mapping[str, float]) -> dict[str, float]:
            found = self(at_conditions(shape, {condition: own}))[0]
            return {name: float(v[0]) + bias.get(name, 0) for name, v in found.items()}

        moved = {}
        for condition, own in values.items():
            names, limits = self.operating.trimmed[condition], self.goal.equalities_at(condition)
            moved[condition] = dict(own)

            def misses(trim: Array, c: str = condition, names: list[str] = names) -> Array:
                there = expected(c, {**values[c], **dict(zip(names, trim, strict=True))})
                return np.array([one.margin(there, control) for one in self.goal.equalities_at(c)])

            if limits:
                low, high = self._ranges(names)
                start = np.clip([own[name] for name in names], low, high)
                trim = least_squares(
                    misses, start, bounds=(low, high), x_scale=high - low, gtol=None, xtol=1e-7
                ).x
                digits = DIGITS - np.ceil(np.log10(high - low)).astype(int)
                rounded = np.clip(
                    list(map(round, trim.tolist(), digits.tolist(), strict=True)), low, high
                )
                moved[condition] |= dict(zip(names, rounded.tolist(), strict=True))
            known |= expected(condition, moved[condition])
        return moved, known

    def per_miss(
        self, shape: Designs, solved: Confirmed, control: Values
    ) -> dict[str, dict[str, float]]:
        """For each equality: how each value changes with its miss, as the trim moves."""
        slopes = {}
        for condition, names in self.operating.trimmed.items():
            if not names:
                continue
            low, high = self._ranges(names)
            steps, count = np.diag(STEP * (high - low)), len(names)
            around = at_conditions(shape, {condition: solved.at(condition).parameters})[condition]
            around = around.take([0] * 2 * count)
            moved = zip(names, np.hstack([steps, -steps]), strict=True)
            columns = around.parameters | {n: around.parameters[n] + step for n, step in moved}
            values = self({condition: replace(around, parameters=columns)})[0]
            limits = self.goal.equalities_at(condition)
            misses = np.array([limit.margin(values, control) for limit in limits])
            inverse = np.linalg.pinv(misses[:, :count] - misses[:, count:])
            for limit, column in zip(limits, inverse.T, strict=True):
                slopes[str(limit)] = {
                    name: float((v[:count] - v[count:]) @ column) for name, v in values.items()
                }
        return slopes

    def _ranges(self, names: list[str]) -> Array:
        declared = self._settings.parameters
        return np.array([[declared[name].low, declared[name].high] for name in names]).T


def at_conditions(shape: Designs, values: ByCondition) -> dict[str, Designs]:
    """Of one design's shape."""
    return {
        condition: replace(shape, parameters={name: np.array([v]) for name, v in own.items()})
        for condition, own in values.items()
    }
