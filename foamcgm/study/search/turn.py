"""One turn of the search: what to solve next."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from foamcgm.numerics.expression import Expression
from foamcgm.study.designs.sets import Designs
from foamcgm.study.options import OptimizeOptions
from foamcgm.study.results.search import Confirmed
from foamcgm.study.search import probing
from foamcgm.study.search.candidates import Aim, Candidate, Search
from foamcgm.study.search.goal import Limit
from foamcgm.study.search.region import POOR, WORTHWHILE, Region

RADII = (1.0, 2.0, 0.5)  # times the region's, for the candidates of a batch in turn
SMALLEST_RADIUS = 0.01
SAME = 0.002  # designs nearer than this are one
USUAL, FAR = 0.5, 2.0  # standard deviations
PATIENCE, PATIENCE_WITH_GRADIENTS = 10, 4  # rounds without a gain
PROMISING = 0.15  # of the gain so far
NEGLIGIBLE = 1e-5  # of the objective
GOLDEN = (5**0.5 - 1) / 2


class Turn:
    def __init__(self, region: Region, options: OptimizeOptions, steps: int, left: int) -> None:
        """After `steps` candidates, with `left` designs still to be solved."""
        self._region, self._steps = region, steps
        self._problem, self._goal = region.problem, region.problem.goal
        self._count = min(max(options.at_once // len(self._goal.conditions), 1), left)
        self._is_last, self._options = self._count == left, options
        self._probes = max(left - 1, 1)  # one is kept for what they show

    @property
    def centre(self) -> Confirmed:
        return self._region.centre(*self._aims(0))

    def start_up(self) -> list[Designs]:
        """For what neither the runs so far nor their gradients tell. Gains add up on the way."""
        region, space, shared = self._region, self._problem.space, self._problem.operating.shared
        if region.has_gradients or space is None:
            modes, placed = 0, region.known.placed
            wanted = sum(len({run.parameters[name] for run in placed}) == 1 for name in shared)
        else:
            modes = len(space.directions)
            wanted = min(probing.MODES, modes) + len(shared) - (len(region.tried) - 1)
        if wanted <= 0:
            return []
        most = min(self._probes, self._count) if self._options.runner == "local" else self._probes
        return probing.probes(region.about(self.centre), region.tried, modes, min(wanted, most))

    def last_look(self) -> list[Designs]:
        """Runs far from the best design say little of the slopes there, so these are tried."""
        region, near = self._region, self._region.about(self.centre)
        centre = self._problem.position(region.known.ended[self.centre.design])
        nearby = region.tried[np.linalg.norm(region.tried - centre, axis=1) < 2 * probing.LENGTH]
        modes = near.modes
        if region.has_gradients:
            modes = 0 if region.has_exact_gradients else probing.MODES
        return probing.probes(near, nearby, modes, min(self._probes, probing.MODES))

    @cached_property
    def candidates(self) -> list[Candidate]:
        """None if more solves will not pay."""
        region, rng = self._region, np.random.default_rng([self._options.seed, self._steps])
        is_front = len(self._goal.signs) > 1
        patience = PATIENCE_WITH_GRADIENTS if region.has_exact_gradients else PATIENCE
        if region.radius < SMALLEST_RADIUS or (
            region.best and not is_front and region.idle >= patience
        ):
            return []
        ended = (run for run in region.known.ended.values() if run.place is not None)
        avoided = [self._problem.position(run) for run in ended if not run.record.done]
        chosen: list[Candidate] = []
        for number in range(self._count + (2 if is_front else 0)):
            near = region.about(region.centre(*self._aims(number)))
            search = Search(region.estimator, near, region.merit, region.control.values, rng)
            for aim in self._attitudes(number):
                found = search.candidate(aim, avoided)
                # What fills a batch costs no time, so it need not be worth a solve by itself.
                if found and self._is_new(found) and (is_front or chosen or self._pays(found)):
                    chosen.append(found)
                    avoided.append(found.position)
                    break
            if len(chosen) == self._count or not (chosen or is_front):
                break
        return chosen

    @property
    def promise(self) -> float:
        """The most that the candidates are expected to gain; zero for a front."""
        if len(self._goal.signs) > 1:
            return 0.0
        return max(self._region.level - min(one.mean for one in self.candidates), 0.0)

    @property
    def is_promising(self) -> bool:
        """Whether the last round has gained, but far less than it promised or than is left."""
        region = self._region
        if len(self._goal.signs) > 1 or region.idle or not self.candidates:
            return False
        ((name, sign),) = self._goal.signs.items()
        gain = sign * region.control.outputs[name] - region.level
        return region.kept < POOR or self.promise > PROMISING * gain

    def _attitudes(self, number: int) -> Iterator[Aim]:
        """The usual one; and if that promises nothing, one that looks where little is known."""
        radius = self._region.radius * RADII[number % len(RADII)]
        aim = Aim(
            *self._aims(number), radius, 0.0 if self._region.has_exact_gradients else USUAL, USUAL
        )
        yield replace(aim, optimism=0.0, caution=FAR) if self._is_last and not number else aim
        yield replace(aim, optimism=FAR, caution=0.0, radius=max(radius, probing.LENGTH))

    def _aims(self, number: int) -> tuple[str, list[Limit]]:
        """A front is pushed out at its two ends, and then between them at four levels, in turn."""
        (first, *others), limits, turn = self._goal.signs, self._goal.limits, self._steps + number
        if not others:
            return first, limits
        second, front = others[0], self._region.best
        if len(front) < 2 or turn % 6 < 2:
            return (first, second)[turn % 2], limits
        worst, best = front[0].outputs[second], front[-1].outputs[second]
        level = Expression.parse(f"{best + (worst - best) * (turn * GOLDEN % 1):.17g}")
        limit = Limit(self._goal.objectives[second], -self._goal.signs[second], level)
        return first, [*limits, limit]

    def _is_new(self, candidate: Candidate) -> bool:
        return bool(np.linalg.norm(self._region.tried - candidate.position, axis=1).min() > SAME)

    def _pays(self, candidate: Candidate) -> bool:
        region, ((name, sign),) = self._region, self._goal.signs.items()
        if not region.best:
            return True
        (best,) = region.best
        level = sign * best.outputs[name]
        if any(self._problem.operating.trimmed.values()):  # the best are trimmed at the end
            level = min(level, region.level)
        gain = abs(sign * region.control.outputs[name] - level)
        least = max(WORTHWHILE * gain, best.uncertainties.get(name, 0), NEGLIGIBLE * abs(level))
        return level - candidate.hope > least
