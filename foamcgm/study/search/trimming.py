"""Solves the control, and trims it and the best designs to the goal's equalities."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from multiprocessing.pool import ThreadPool

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.study.case.parameters import from_unit
from foamcgm.study.designs.sets import Designs
from foamcgm.study.results.runs import DONE, Runs
from foamcgm.study.results.search import Confirmed
from foamcgm.study.results.settling import FEWEST_RUNS
from foamcgm.study.search.control import control_set, tighten
from foamcgm.study.search.estimating import Estimator, Gradients, at_conditions
from foamcgm.study.search.goal import REFERENCE, is_finite
from foamcgm.study.search.known import Known
from foamcgm.study.search.operating import ByCondition
from foamcgm.study.search.problem import DesignProblem
from foamcgm.study.search.region import Region
from foamcgm.study.search.rounds import Rounds
from foamcgm.study.search.solved import Judge, best_among

PRECISION = 0.1  # of the spread of the runs
MOST_TRIMS = 5  # of the control
PROBE = 0.1  # of a parameter's range


class Trimmer:
    def __init__(self, rounds: Rounds, problem: DesignProblem, known: Known, judge: Judge) -> None:
        self._rounds, self._problem, self._known, self._judge = rounds, problem, known, judge
        self._goal, self._operating = problem.goal, problem.operating
        self.controls: list[str] = []  # sets

    def solve(self, name: str) -> Runs:
        """Candidates lie closer together than the runs before them, so they must be surer."""
        done, names = [run.record.outputs for run in self._known.done], self._problem.solved
        if len(done) > FEWEST_RUNS and not any(run.set.name == name for run in self._known.done):
            spreads = {n: PRECISION * float(np.std([own[n] for own in done])) for n in names}
            tighten(self._rounds.workspace, name, spreads)
        runs = self._rounds.solve(name)
        self._known.read(name)
        return runs

    def control(self) -> Confirmed:
        """Trimmed as the candidates are, unless an equality takes its level from it."""
        goal, values = self._goal, dict(self._operating.start)
        trimming = [
            condition
            for condition in goal.conditions
            if (limits := goal.equalities_at(condition))
            and not any(REFERENCE in limit.right.names for limit in limits)
        ]
        values |= self._earlier_trims(trimming)
        control = self._solve_control(values)
        self._probe(values, control)
        for _ in range(MOST_TRIMS):
            off = [c for c in self._judge.off_trim(control, control.values) if c in trimming]
            if not off:
                break
            estimator = Estimator(
                self._problem, self._known, Gradients(), self._known.ended[control.design]
            )
            moved = estimator.trimmed(Designs(1), {c: values[c] for c in off}, {}, control)[0]
            if all(values[condition] == moved[condition] for condition in off):
                break
            values |= moved
            control = self._solve_control(values)
        if not is_finite(goal.with_objectives(control.values)):
            raise FoamcgmError("an objective has no finite value for the unmorphed control.")
        return control

    def _probe(self, values: ByCondition, control: Confirmed) -> None:
        """Where no run shows what a trim does, the control is solved with another."""
        for condition, names in self._operating.trimmed.items():
            for name in names:
                runs = np.array([list(run.fractions.values()) for run in self._known.placed])
                without = np.delete(runs, list(self._problem.settings.parameters).index(name), 1)
                if np.linalg.matrix_rank(runs - runs[0]) > np.linalg.matrix_rank(
                    without - without[0]
                ):
                    continue
                fraction = self._known.ended[control.at(condition).design].fractions[name]
                moved = np.array(fraction + (PROBE if fraction < 0.5 else -PROBE))
                value = float(from_unit(self._problem.settings.parameters[name], moved))
                self._solve_control({**values, condition: {**values[condition], name: value}})

    def _earlier_trims(self, conditions: list[str]) -> dict[str, dict[str, float]]:
        """Of a control that an earlier command has trimmed."""
        if not conditions or conditions != self._goal.conditions:
            return {}
        for design in self._judge.designs(None, "control-"):
            found = {condition: design.at(condition).parameters for condition in conditions}
            shared = ((c, name) for c in conditions for name in self._operating.shared)
            is_alike = all(found[c][n] == self._operating.start[c][n] for c, n in shared)
            if is_alike and not self._judge.off_trim(design, {}):
                return found
        return {}

    def _solve_control(self, values: ByCondition) -> Confirmed:
        names = {c: control_set(self._rounds.reference, own) for c, own in values.items()}
        distinct, options = list(dict.fromkeys(names.values())), self._rounds.options
        self.controls += distinct
        with ThreadPool(options.jobs if options.runner == "local" else len(distinct)) as pool:
            found = pool.map(partial(self._rounds.solve, redo_stale=True), distinct)
        solved, runs = dict(zip(distinct, found, strict=True)), {}
        for condition, name in names.items():
            (run,) = solved[name].runs
            if run.state != DONE:
                raise FoamcgmError(f"the unmorphed control run {name}/{run.id} {run.remark}")
            self._known.read(name)
            design, own = f"{name}/{run.id}", dict(values[condition])
            runs[condition] = Confirmed(design, run.outputs, own, True, run.uncertainties)
        return self._judge.joined(runs, None, is_shaped=False)

    def next_trim(
        self,
        estimator: Estimator,
        designs: Sequence[Confirmed],
        control: Confirmed,
        tried: set[str],
    ) -> Designs | None:
        """The runs that should trim the most promising design, if it is off trim."""
        hopes, steps = [], {}
        for design in designs:
            off = self._judge.off_trim(design, control.values)
            rows = self._retrimmed(estimator, design, off, control) if off else None
            if rows and repr(rows[0].parameters) not in tried:
                steps[design.design] = rows[0]
                hopes.append(rows[1])
            elif not off:
                hopes.append(design)
        best = (one.design for one in best_among(self._goal, hopes))
        wanted = next((steps[design] for design in best if design in steps), None)
        tried.add(repr(wanted and wanted.parameters))
        return wanted

    def _retrimmed(
        self, estimator: Estimator, design: Confirmed, off: list[str], control: Confirmed
    ) -> tuple[Designs, Confirmed] | None:
        """The runs that should trim it, and what it is then expected to be."""
        goal, shape = self._goal, self._known.ended[design.design].shape
        if shape.basis is None and not self._operating.shared:
            return None  # the control has had its turn
        values = {condition: design.at(condition).parameters for condition in goal.conditions}
        moved, known = estimator.trimmed(shape, values, control.values, design)
        hope = replace(design, outputs=design.outputs | known | goal.with_objectives(known))
        is_met = all(self._judge.meets(one, hope, control.values) for one in goal.limits)
        rows = at_conditions(shape, {condition: moved[condition] for condition in off})
        return Designs.joined(list(rows.values())), replace(hope, feasible=is_met)

    def with_slopes(self, region: Region, design: Confirmed, control: Confirmed) -> Confirmed:
        if not any(self._operating.trimmed.values()):
            return design
        slopes = region.estimator.per_miss(
            self._known.ended[design.design].shape, design, control.values
        )
        return replace(design, per_miss={k: v for k, v in slopes.items() if k not in design.broken})
