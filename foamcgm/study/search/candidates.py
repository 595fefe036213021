"""Searches a surrogate for the designs that `optimize` then solves."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np

from foamcgm.numerics.arrays import Array
from foamcgm.numerics.search import constrained_minimum
from foamcgm.study.designs.sets import Designs, DesignSet
from foamcgm.study.runs.cases import CaseWriter
from foamcgm.study.search.goal import Goal, Limit
from foamcgm.study.search.rounds import Rounds

OPTIMISM = (0.0, 1.5, -1.5, 4.0)  # standard deviations taken off the objective, in turn
CAUTION = (1.5, 1.0, 2.5, 0.5)  # and kept clear of each limit
TRUST = 1.4  # times the farthest run from the runs' mean shape
SAME = 0.01  # designs nearer than this, over the runs' usual distance from their mean, are one
RETREATS = (1.0, 0.8, 0.6, 0.4, 0.2)
RANDOM_STARTS = 200


class Search:
    """A point is the source's variables, then the free parameters as fractions of their range."""

    def __init__(
        self, rounds: Rounds, goal: Goal, held: Mapping[str, float], control: Mapping[str, float]
    ) -> None:
        self.rounds, self.goal, self.held, self.model = rounds, goal, held, rounds.model
        self.limits = [replace(limit, value=limit.level(control)) for limit in goal.limits]
        self.free = [key for key in rounds.workspace.settings.parameters if key not in held]
        self.split = len(rounds.names)
        fractions = np.outer([0, 1], np.ones(len(self.free)))
        self.low, self.high = np.hstack([rounds.ends(), fractions])
        solved = self.model.manifest.outputs
        self.scales = {name: float(np.std(solved[name].solved)) or 1.0 for name in goal.outputs}
        domain = self.model.domain
        self.reach = TRUST * domain.distances(domain.shapes).max() if rounds.source else 0.0

    def propose(self, count: int, spent: int, failed: Sequence[Designs]) -> Designs | None:
        """Up to `count` new designs with sound meshes. None once the search finds only old ones."""
        rng = np.random.default_rng([self.rounds.options.seed, spent])
        starts = self._points(rng.uniform(0.05, 0.95, (RANDOM_STARTS, len(self.low))))
        centre = (self.low + self.high) / 2
        solved = self.model.encoding(self.model.rows).values
        avoided = np.vstack([solved[:0], *map(self.model.inputs, failed)])
        usual = np.sqrt(np.mean(np.sum(solved**2, axis=1)))
        writer = CaseWriter(self.rounds.reference, self._as_set(centre))
        points: list[Array] = []
        aims = zip(range(2 * count + 2), self._aims(starts, spent), strict=False)
        for _, (objective, limits, attitude) in aims:
            best = self._minimum(objective, limits, attitude, starts)
            for share in RETREATS:
                point = centre + share * (best - centre)
                design = self.designs(point[None], bounded=True)
                inputs = self.model.inputs(design)
                if _gap(inputs, solved) < SAME * usual:
                    break
                if _gap(inputs, avoided) > 0.2 * usual and _is_sound(writer, design):
                    points.append(point)
                    solved = np.vstack([solved, inputs])
                    break
            if len(points) == count:
                break
        return self.designs(np.array(points), bounded=True) if points else None

    def designs(self, points: Array, bounded: bool = False) -> Designs:
        fractions = dict(zip(self.free, points[:, self.split :].T, strict=True))
        return self.rounds.designs(points[:, : self.split], fractions, self.held, bounded)

    def _aims(self, starts: Array, spent: int) -> Iterator[tuple[str, list[Limit], int]]:
        """A front is traced by limiting the second objective at ever finer levels."""
        first, *others = self.goal.signs
        if not others:
            turns = range(len(OPTIMISM))
            yield from ((first, self.limits, (spent + turn) % len(turns)) for turn in cycle(turns))
        second = others[0]
        if spent == 0:
            yield from ((name, self.limits, 0) for name in (first, second))
        ends = np.array([self._minimum(name, self.limits, 0, starts) for name in (first, second)])
        worst, best = self.model.output(second).predict(self.model.inputs(self.designs(ends)))[:, 0]
        for turn in range(spent, spent + 10_000):
            level = best + (worst - best) * ((0.5 + turn * (5**0.5 - 1) / 2) % 1)
            yield first, [*self.limits, Limit(second, -self.goal.signs[second], level)], 0

    def _minimum(self, objective: str, limits: list[Limit], attitude: int, starts: Array) -> Array:
        def function(points: Array) -> Array:
            designs = self.designs(points)
            inputs = self.model.inputs(designs)

            def estimate(name: str, sign: int, deviations: float) -> Array:
                surrogate = self.model.output(name)
                values = sign * surrogate.predict(inputs)
                return (values - deviations * surrogate.standard_deviation(inputs))[:, 0]

            sign = self.goal.signs[objective]
            columns = [estimate(objective, sign, OPTIMISM[attitude]) / self.scales[objective]]
            for limit in limits:
                margin = estimate(
                    limit.output, limit.sign, CAUTION[attitude]
                ) - limit.sign * limit.level({})
                columns.append(margin / self.scales[limit.output])
            return np.column_stack([*columns, *self._room(designs)])

        def merit(points: Array) -> Array:
            values = function(points)
            return values[:, 0] - 20 * np.minimum(values[:, 1:], 0).sum(axis=1)

        begin = starts[np.argsort(merit(starts))[:2]]
        found = np.array([constrained_minimum(function, x, self.low, self.high) for x in begin])
        return found[merit(found).argmin()]

    def _room(self, designs: Designs) -> list[Array]:
        """Above zero where the constrained shape keeps to its amplitude, and near the runs."""
        domain = self.model.domain
        if designs.basis is None or domain.basis is None:
            return []
        variables = np.column_stack(list(designs.variables.values()))
        shapes = domain.basis.express(designs.basis, designs.coefficients, domain.areas)[0]
        return [
            variables - self.low[: self.split],
            self.high[: self.split] - variables,
            1 - (domain.distances(shapes) / self.reach) ** 2,
        ]

    def _points(self, unit: Array) -> Array:
        source, shape = self.rounds.source, unit[:, : self.split]
        return np.hstack([source.from_unit(shape) if source else shape, unit[:, self.split :]])

    def _as_set(self, point: Array) -> DesignSet:
        return DesignSet.unsaved(self.designs(point[None]), self.rounds.patches)


def _gap(inputs: Array, others: Array) -> float:
    return float(np.linalg.norm(others - inputs, axis=1).min(initial=np.inf))


def _is_sound(writer: CaseWriter, design: Designs) -> bool:
    if writer.morph is None or writer.gate is None:
        return True
    points = writer.morph.apply(writer.reference.mesh.points, design.coefficients[0])
    return writer.gate.judge(points).fault is None
