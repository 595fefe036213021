"""What `optimize` is asked for: objectives and limits, as expressions over conditions."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from numpy.typing import ArrayLike

from foamcgm.errors import FoamcgmError, blaming, listed, suggest
from foamcgm.numerics.arrays import Array
from foamcgm.numerics.expression import Expression
from foamcgm.study.results.search import keyed
from foamcgm.study.settings.settings import Settings

LIMIT = re.compile(r"([^<>=]+)(==?|[<>]=?)([^<>=]+)")
UNMORPHED = re.compile(r"(?i)(?<![\w.])(reference|control)(?![\w.])")
REFERENCE = "reference"
SIGNS = {">": 1, "<": -1, "=": 0}

Values = Mapping[str, ArrayLike]  # of outputs and parameters, each as CONDITION.NAME


@dataclass(frozen=True)
class Limit:
    left: Expression
    sign: int  # 1 for at least, -1 for at most, 0 for equal
    right: Expression  # in which `reference` is the control's left side

    @classmethod
    def parse(cls, text: str, names: Collection[str] = ()) -> Self:
        parts = LIMIT.fullmatch(text)
        if not (parts and parts[1].strip() and parts[3].strip()):
            raise FoamcgmError(
                f'\'{text}\' is no limit. Write "lift>=0.4" or "drag<=reference", in quotes.'
            )
        with blaming(f"the limit '{text}'"):
            right = Expression.parse(UNMORPHED.sub(REFERENCE, parts[3]), names)
            return cls(Expression.parse(parts[1], names), SIGNS[parts[2][0]], right)

    @property
    def names(self) -> list[str]:
        return self.left.names + [name for name in self.right.names if name != REFERENCE]

    def level(self, values: Values, control: Values) -> Array:
        has_reference = REFERENCE in self.right.names
        return self.right({**values, REFERENCE: self.left(control)} if has_reference else values)

    def margin(self, values: Values, control: Values) -> Array:
        """Not below zero where it is met. Of an equality, by how much the left is too large."""
        return (self.sign or 1) * (self.left(values) - self.level(values, control))

    def deviation(self, values: Values, deviations: Values, control: Values) -> Array:
        """Of the margin."""
        known = {**values, REFERENCE: self.left(control)} if control else values
        return self.left.minus(self.right).deviation(known, deviations)

    def __str__(self) -> str:
        return f"{self.left.text} {'=><'[self.sign]}= {self.right.text}"


@dataclass(frozen=True)
class Goal:
    signs: dict[str, int]  # by each objective's text: 1 to minimise, -1 to maximise
    objectives: dict[str, Expression]
    limits: list[Limit]
    conditions: list[str]  # that must be solved; one without a name if the settings have none

    @classmethod
    def parse(
        cls,
        minimize: Sequence[str],
        maximize: Sequence[str],
        limits: Sequence[str],
        settings: Settings,
        conditions: Sequence[str],
    ) -> Self:
        names = _Names(settings, conditions)
        texts = [" ".join(text.split()) for text in (*minimize, *maximize)]
        if len(texts) not in (1, 2) or len(set(texts)) < len(texts):
            raise FoamcgmError(
                "name one output with --minimize or --maximize, or two for a Pareto front."
            )
        signs = {text: 1 if at < len(minimize) else -1 for at, text in enumerate(texts)}
        objectives = {text: names.objective(text) for text in texts}
        each = [one for text in limits for one in names.limits(text)]
        goal = cls(signs, objectives, each, [])
        used = [c for c in conditions if any(name.startswith(f"{c}.") for name in goal.names)]
        return replace(goal, conditions=used or list(conditions[:1]) or [""])

    @property
    def names(self) -> list[str]:
        parts: list[Expression | Limit] = [*self.objectives.values(), *self.limits]
        return list(dict.fromkeys(name for part in parts for name in part.names))

    def names_at(self, condition: str, among: Collection[str]) -> list[str]:
        """Those that it needs at a condition, without their prefix."""
        return [name for name in among if {name, keyed(condition, name)} & set(self.names)]

    def equalities_at(self, condition: str) -> list[Limit]:
        return [
            limit
            for limit in self.limits
            if not limit.sign and any(n.startswith(keyed(condition, "")) for n in limit.names)
        ]

    def with_objectives(self, values: Values) -> dict[str, float]:
        return {text: float(one(values)) for text, one in self.objectives.items()}


class _Names:
    """Checks the names in an expression, and gives a condition to those that have none."""

    def __init__(self, settings: Settings, conditions: Sequence[str]) -> None:
        self._conditions, self._plain = conditions, [*settings.outputs, *settings.parameters]
        self._varying = [name for name in self._plain if name not in settings.of_shape_alone]
        self._known = self._plain + [keyed(c, n) for c in conditions for n in self._plain]

    def objective(self, text: str) -> Expression:
        expression = self._spread(Expression.parse(text, self._known))
        if not expression.names:
            raise FoamcgmError(f"the objective '{text}' names no output.")
        if loose := self._loose(expression.names):
            if len(self._conditions) > 1:
                name = loose[0]
                raise FoamcgmError(
                    f"{name} has a value at each of {listed(self._conditions)}. Write "
                    f"{keyed(self._conditions[0], name)}, mean({name}) or max({name})."
                )
            return replace(expression.prefixed(self._conditions[0], loose), text=text)
        return expression

    def limits(self, text: str) -> list[Limit]:
        """One that names no condition holds at each."""
        limit = Limit.parse(text, self._known)
        limit = Limit(self._spread(limit.left), limit.sign, self._spread(limit.right, REFERENCE))
        if not limit.names:
            raise FoamcgmError(f"the limit '{text}' names no output.")
        each, loose = [limit], self._loose(limit.names)
        if loose:
            each = [
                Limit(limit.left.prefixed(c, loose), limit.sign, limit.right.prefixed(c, loose))
                for c in self._conditions
            ]
        for one in each if not limit.sign else ():
            varying = [
                name for name in one.names if name not in self._plain or name in self._varying
            ]
            prefixes = {name.partition(".")[0] for name in varying if self._conditions}
            if not varying or len(prefixes) > 1:
                raise FoamcgmError(
                    f"the limit '{text}' is an equality, which trims a parameter at one condition, "
                    "so it must be about the flow there. Hold a geometric quantity in `shape`."
                )
        return each

    def _loose(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if name in self._varying and self._conditions]

    def _spread(self, expression: Expression, *more: str) -> Expression:
        for name in expression.names:
            condition, dot, plain = name.partition(".")
            if name in self._known or name in more:
                continue
            if dot and condition not in self._conditions:
                known = suggest(condition, self._conditions, "The settings have")
                raise FoamcgmError(f"no condition '{condition}'. {known}")
            raise FoamcgmError(
                f"no output '{plain or name}'. {suggest(plain or name, self._plain)}"
            )
        if not self._conditions:
            return expression
        return expression.spread_over(self._conditions, self._varying)


def is_finite(values: Mapping[str, float]) -> bool:
    return all(map(math.isfinite, values.values()))
