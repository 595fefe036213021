"""What the runs so far let one expect of a design at each condition, and the trim that suggests."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.optimize import least_squares

from foamcgm.numerics.arrays import Array
from foamcgm.numerics.gaussian_process import GaussianProcess, Observations
from foamcgm.study.case.parameters import to_unit
from foamcgm.study.designs.sets import Designs
from foamcgm.study.results.search import Confirmed, keyed
from foamcgm.study.search.goal import Values
from foamcgm.study.search.known import Known, KnownRun
from foamcgm.study.search.operating import ByCondition
from foamcgm.study.search.problem import DesignProblem
from foamcgm.study.settings.outputs import Derived

STEP = 0.01  # of a parameter's range
DIGITS = 6  # of a trimmed value, as a fraction of that range
MOST_RUNS, MOST_GRADIENTS = 150, 10  # the nearest


@dataclass(frozen=True)
class Gradients:
    of: Mapping[str, Mapping[str, Array]] = field(default_factory=dict)  # by output, and by run
    are_rough: bool = False  # those of laminar flow are right to a few per cent


class Estimator:
    """A Gaussian process for each solved output, about the run `centre`."""

    def __init__(
        self, problem: DesignProblem, known: Known, gradients: Gradients, centre: KnownRun
    ) -> None:
        assert centre.place is not None
        self.problem, self.goal, self.operating = problem, problem.goal, problem.operating
        self._settings, self._origin = problem.settings, centre.place
        runs = sorted(known.placed, key=lambda run: problem.distance(run, centre))[:MOST_RUNS]
        self._centre = {
            name: fraction
            for name, fraction in centre.fractions.items()
            if name in problem.free or any(run.fractions[name] != fraction for run in runs)
        }
        self._processes = {name: self._learnt(name, runs, gradients) for name in problem.solved}

    def _learnt(self, name: str, runs: list[KnownRun], gradients: Gradients) -> GaussianProcess:
        own = gradients.of.get(name, {})
        space, fractions = self.problem.space, self._centre.items()
        sloped = [at for at, run in enumerate(runs) if run.design in own][:MOST_GRADIENTS]
        slopes = [own[runs[at].design] for at in sloped]
        seen = Observations(
            np.array([run.place for run in runs]) - self._origin,
            np.array([[run.fractions[key] - middle for key, middle in fractions] for run in runs]),
            np.array([run.record.outputs[name] for run in runs]),
            np.array([run.record.uncertainties.get(name, 0.0) for run in runs]),
            np.array(sloped, dtype=int),
            np.reshape(slopes, (len(sloped), len(self._origin))),
            space.relevance if space else np.empty(0),
            gradients.are_rough,
        )
        return GaussianProcess.learn(seen, is_local=True)

    def __call__(self, designs: Mapping[str, Designs]) -> tuple[dict[str, Array], dict[str, Array]]:
        """For designs by condition: the values that the goal names, and their deviations."""
        values: dict[str, Array] = {}
        deviations: dict[str, Array] = {}
        for condition, own in designs.items():
            found, doubts = self._at(own, self.goal.names_at(condition, self._settings.outputs))
            values |= {name: found[name] for name in self._settings.of_shape_alone if name in found}
            values |= {keyed(condition, name): value for name, value in found.items()}
            deviations |= {keyed(condition, name): doubt for name, doubt in doubts.items()}
        return values, deviations

    def _at(self, designs: Designs, names: list[str]) -> tuple[dict[str, Array], dict[str, Array]]:
        values, deviations = dict(designs.parameters), dict[str, Array]()
        places, declared = self.problem.places(designs) - self._origin, self._settings.parameters
        fractions = [to_unit(declared[key], values[key]) - at for key, at in self._centre.items()]
        parameters = np.reshape(fractions, (len(fractions), designs.count)).T

        def work_out(name: str) -> None:
            if name in values:
                return
            if isinstance(output := self._settings.outputs[name], Derived):
                for part in output.expression.names:
                    work_out(part)
                values[name] = output.expression(values)
                deviations[name] = output.expression.deviation(values, deviations)
            elif name in self._processes:
                values[name], deviations[name] = self._processes[name](places, parameters)
            else:
                shapes = designs.basis, designs.coefficients
                values.update(self.problem.measures.of(*shapes, values, designs.count, [name]))

        for name in names:
            work_out(name)
        return values, deviations

    def trimmed(
        self, shape: Designs, values: ByCondition, control: Values, solved: Confirmed | None = None
    ) -> tuple[dict[str, dict[str, float]], dict[str, float]]:
        """The parameters at which one shape meets the equalities, and the values expected there.

        If it is `solved` at these parameters, only the changes from there are estimated.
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
