"""What becomes of each parameter at each condition: it is held, searched or trimmed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from foamcgm.errors import FoamcgmError, listed, suggest
from foamcgm.study.case.parameters import own_values
from foamcgm.study.options import OptimizeOptions
from foamcgm.study.search.goal import Goal, is_finite
from foamcgm.study.workspace import Workspace

ByCondition = Mapping[str, Mapping[str, float]]


@dataclass(frozen=True)
class Operating:
    start: dict[str, dict[str, float]]  # by condition: the control's values, before any trim
    shared: list[str]  # searched, and the same at all conditions
    trimmed: dict[str, list[str]]  # by condition, one for each of its equalities

    @classmethod
    def of(
        cls, workspace: Workspace, goal: Goal, options: OptimizeOptions, has_shape: bool
    ) -> Self:
        """With a shape, parameters are held unless named; without, they are the design."""
        own, given = own_values(workspace), dict(options.values or {})
        for name in (name for name in (*given, *options.vary) if name not in own):
            raise FoamcgmError(f"no parameter '{name}'. {suggest(name, own)}")
        if not is_finite(given) or given.keys() & set(options.vary):
            raise FoamcgmError("a parameter is either set to a finite number, or varied.")
        for name, value in given.items():
            low, high = (declared := workspace.settings.parameters[name]).low, declared.high
            if not low <= value <= high and value != own[name]:
                raise FoamcgmError(
                    f"--set {name}={value:g} is outside its range, {low:g} to {high:g}."
                )
        conditions = {c: workspace.settings.conditions.get(c, {}) for c in goal.conditions}
        fixed = {name for values in conditions.values() for name in values}
        free = list(dict.fromkeys(options.vary))
        if not (free or has_shape):
            free = [name for name in own if name not in given and name not in fixed]
        counts = {condition: len(goal.equalities_at(condition)) for condition in conditions}
        if (most := max(counts.values())) > len(free):
            raise FoamcgmError(
                f"an equality needs a parameter to trim, and a condition has {most} for "
                f"{len(free)}. Name one with --vary, or write the limit with >= or <=."
            )
        shared = free[most:]
        if not (shared or has_shape):
            raise FoamcgmError(
                "every parameter is set or trimmed and there is no shape, so nothing can change."
            )
        if twice := fixed & {*shared, *given}:
            raise FoamcgmError(f"a condition sets {listed(sorted(twice))}. Drop --set or --vary.")
        start = {condition: own | given | values for condition, values in conditions.items()}
        return cls(start, shared, {condition: free[:count] for condition, count in counts.items()})

    def held(self, condition: str) -> dict[str, float]:
        free = self.free(condition)
        return {name: value for name, value in self.start[condition].items() if name not in free}

    def free(self, condition: str) -> list[str]:
        return self.shared + self.trimmed[condition]
