"""Judges a design's changes on two meshes against what was asked of it."""

import math
from collections.abc import Mapping, Sequence

from foamcgm.study.results import Run
from foamcgm.study.results.confirmation import SURE, SURVIVES, Change, doubt_of
from foamcgm.study.search.goal import Goal, Limit

NO_CHANGE = "no output changes by more than the uncertainty of the runs"
LIMIT_SLACK = 0.01  # of a limit, where no gain is claimed


def changes(original: Run, design: Run) -> dict[str, Change]:
    return {
        name: Change(
            value,
            design.outputs[name],
            math.hypot(*(run.uncertainties.get(name, 0) for run in (original, design))),
        )
        for name, value in original.outputs.items()
        if name in design.outputs
    }


def claimed(first: Mapping[str, Change], goal: Goal | None) -> list[str]:
    """The objectives that the design gains in. Without a goal, all that it changes for sure."""
    if goal is None:
        return [name for name, change in first.items() if change.is_sure]
    return [name for name, sign in goal.signs.items() if sign * first[name].difference < 0]


def is_undecided(
    first: Mapping[str, Change], second: Mapping[str, Change], names: Sequence[str]
) -> bool:
    """Whether the second runs are too unsure either to show these changes or to rule them out."""

    def is_open(own: Change, other: Change) -> bool:
        at_best = math.copysign(1, own.difference) * other.difference + SURE * other.uncertainty
        return not other.is_sure and at_best >= SURVIVES * abs(own.difference)

    return all(is_open(first[name], second[name]) for name in names)


def judge(
    first: Mapping[str, Change], second: Mapping[str, Change], goal: Goal | None
) -> tuple[dict[str, float], list[str]]:
    """The relative changes that are established, and the doubts."""
    established, doubts = {}, []
    for name in claimed(first, goal):
        if doubt := doubt_of(name, first[name], second[name]):
            doubts.append(doubt)
        else:
            established[name] = min(first[name].relative, second[name].relative, key=abs)
    if goal is None:
        return established, doubts if established or doubts else [NO_CHANGE]
    # A limit that is missed by as much may be all that the gain was bought with.
    slack = max((abs(gain) / 2 for gain in established.values()), default=LIMIT_SLACK)
    texts = (_broken(limit, second, slack) for limit in goal.limits)
    broken = list(filter(None, texts))
    return {} if broken else established, doubts + broken


def near_misses(second: Mapping[str, Change], goal: Goal | None) -> list[str]:
    """The limits that the design misses at all. An equality is never met exactly."""
    limits = [limit for limit in goal.limits if limit.sign] if goal else []
    return list(filter(None, (_broken(limit, second, 0.0) for limit in limits)))


def _broken(limit: Limit, second: Mapping[str, Change], slack: float) -> str | None:
    before, after, errors = sides(second)
    level, original = limit.level(after, before), limit.left(before)
    margin = limit.margin(after, before)
    allowed = SURE * limit.deviation(after, errors, before) + slack * max(abs(level), abs(original))
    if (-margin if limit.sign else abs(margin)) <= allowed:
        return None
    return (
        f"on the second mesh the design misses {limit}: it has {limit.left(after):.4g}, and the "
        f"original {original:.4g}"
    )


def sides(changes: Mapping[str, Change]) -> list[dict[str, float]]:
    """The original's values, the design's, and the uncertainties of their differences."""
    parts = "original", "design", "uncertainty"
    return [{name: getattr(one, part) for name, one in changes.items()} for part in parts]
