"""`optimize`: searches the surrogate, and believes only the solver."""

from dataclasses import replace
from functools import cache, partial
from multiprocessing.pool import ThreadPool

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.numerics.arrays import Array
from foamcgm.study import store
from foamcgm.study.designs.sets import Designs, DesignSet
from foamcgm.study.ledger import models
from foamcgm.study.options import OptimizeOptions
from foamcgm.study.results.runs import DONE, Runs
from foamcgm.study.results.search import Confirmed, Optimization, Optimized
from foamcgm.study.search.candidates import Search
from foamcgm.study.search.control import control_set, tighten
from foamcgm.study.search.estimating import Estimator, at_conditions
from foamcgm.study.search.goal import REFERENCE, Goal, Limit, is_finite
from foamcgm.study.search.operating import ByCondition, Operating
from foamcgm.study.search.outcome import FOLDER, write_outcome
from foamcgm.study.search.rounds import Rounds, failures, open_rounds
from foamcgm.study.search.solved import Judge, best_among
from foamcgm.study.surrogates.model import refuse_outside
from foamcgm.study.workspace import Workspace

PRECISION = 0.1  # of the spread of the runs
MOST_TRIMS = 5  # of the control


def optimize(workspace: Workspace, options: OptimizeOptions) -> Optimized:
    settings, name = workspace.settings, options.name
    asked = options.minimize, options.maximize, options.limits
    goal = Goal.parse(*asked, settings, list(settings.conditions))
    if options.n < len(goal.conditions):
        raise FoamcgmError(f"each design takes {len(goal.conditions)} runs. Raise -n.")
    models.claim(workspace.folder, name, surrogate=True)
    with store.lock(workspace.folder, "rounds", name):
        rounds = open_rounds(workspace, options, name)
        found = Optimizer(rounds, goal, options).run(name)
        folder = workspace.folder / FOLDER / name
        notes = write_outcome(rounds, found, folder)
    return Optimized(**vars(found), folder=folder, notes=notes)


def _identity(goal: Goal, options: OptimizeOptions, conditions: ByCondition) -> str:
    """Stored sets have it, so its form stays."""

    def stored(limit: Limit) -> str:
        level: object = limit.right.text if limit.right.names else float(limit.right({}))
        level = None if level == REFERENCE else level
        return f"Limit(output={limit.left.text!r}, sign={limit.sign}, value={level!r})"

    limits, values = ", ".join(map(stored, goal.limits)), dict(options.values or {})
    text = f"signs={goal.signs}, limits=[{limits}], values={values}, vary={list(options.vary)}"
    used = "".join(repr(conditions[name]) for name in goal.conditions if name)
    return store.digest(f"(Goal({text}), {options.origin!r}){used}")


class Optimizer:
    def __init__(self, rounds: Rounds, goal: Goal, options: OptimizeOptions) -> None:
        operating = Operating.of(rounds.workspace, goal, options, rounds.source is not None)
        self.rounds, self.goal, self.operating = rounds, goal, operating
        self.workspace, self.estimator = rounds.workspace, Estimator(rounds, goal, operating)
        self._refuse_useless()
        self._refuse_unknown_conditions()
        self.judge = Judge(self.estimator)
        self.identity = _identity(goal, options, self.workspace.settings.conditions)
        self._load = cache(partial(DesignSet.load, self.workspace))
        self.controls: list[str] = []  # sets
        self.batches: list[tuple[DesignSet, Runs]] = []

    @property
    def spent(self) -> int:
        return sum(batch.designs.count for batch, _ in self.batches)

    @property
    def sets(self) -> list[str]:
        return [batch.name for batch, _ in self.batches]

    def run(self, name: str) -> Optimization:
        rounds, control = self.rounds, self._control()
        self.batches = [
            (batch, self._solve(batch.name))
            for batch in rounds.earlier()
            if batch.request.goal == self.identity and rounds.is_current(batch)
        ]
        self._search(control, name)
        self._trim_the_best(control)
        rounds.refit([*self.controls, *self.sets], name)
        self.workspace.progress("Searching", rounds.options.n, rounds.options.n, "")
        designs = self._designs(control)
        ours = {name: at for at, name in enumerate(self.sets)}
        history = [design for design in designs if design.design.partition("/")[0] in ours]
        history.sort(key=lambda design: (ours[design.design.partition("/")[0]], design.design))
        best = [self._with_slopes(design, control) for design in best_among(self.goal, designs)]
        learnt = (run.partition("/")[0] for run in rounds.model.manifest.runs)
        return Optimization(
            name,
            {key: "minimize" if sign > 0 else "maximize" for key, sign in self.goal.signs.items()},
            list(map(str, self.goal.limits)),
            self._with_slopes(control, control),
            best,
            history,
            [line for _, runs in self.batches for line in failures(runs)] + self._left_out(),
            sum(own not in ours and own not in self.controls for own in learnt),
            dict(self.workspace.settings.conditions),
        )

    def _search(self, control: Confirmed, name: str) -> None:
        options, each = self.rounds.options, len(self.goal.conditions)
        trims = sum(map(bool, self.operating.trimmed.values()))
        spare = trims * min(options.n // (2 * each), 2)  # for trimming the best
        while (left := (options.n - spare - self.spent) // each) > 0:
            self.rounds.refit([*self.controls, *self.sets], name)
            failed = [
                batch.designs.take([int(run.id)])
                for batch, runs in self.batches
                for run in runs.runs
                if run.state != DONE
            ]
            self.workspace.progress("Searching", self.spent, options.n, "")
            count = min(max(options.next_batch(self.spent) // each, 1), left)
            designs = Search(self.estimator, control.values, self.spent).propose(count, failed)
            if designs is None:
                return
            self._add(designs)

    def _trim_the_best(self, control: Confirmed) -> None:
        """The search learns as much from a run that is off trim, so this is left to the end."""
        tried: set[str] = set()
        while any(self.operating.trimmed.values()):
            hopes, steps = [], {}
            for design in self._designs(control):
                off = self.judge.off_trim(design, control.values)
                rows = self._retrimmed(design, off, control) if off else None
                if rows and repr(rows[0].parameters) not in tried:
                    steps[design.design] = rows[0]
                    hopes.append(rows[1])
                elif not off:
                    hopes.append(design)
            left = self.rounds.options.n - self.spent
            wanted = [
                steps[one.design] for one in best_among(self.goal, hopes) if one.design in steps
            ]
            if not wanted or wanted[0].count > left:
                return
            tried.add(repr(wanted[0].parameters))
            self._add(wanted[0])

    def _retrimmed(
        self, design: Confirmed, off: list[str], control: Confirmed
    ) -> tuple[Designs, Confirmed] | None:
        """The runs that should trim it, and what it is then expected to be."""
        shape = self._shape_of(design)
        if shape.basis is None and not self.operating.shared:
            return None  # the control has had its turn
        values = {condition: design.at(condition).parameters for condition in self.goal.conditions}
        moved, known = self.estimator.trimmed(shape, values, control.values, design)
        hope = replace(design, outputs=design.outputs | known | self.goal.with_objectives(known))
        is_met = all(self.judge.meets(one, hope, control.values) for one in self.goal.limits)
        rows = at_conditions(shape, {condition: moved[condition] for condition in off})
        return Designs.joined(list(rows.values())), replace(hope, feasible=is_met)

    def _add(self, designs: Designs) -> None:
        batch = self.rounds.add(designs, goal=self.identity)
        self.batches.append((batch, self._solve(batch.name)))

    def _designs(self, control: Confirmed) -> list[Confirmed]:
        """All that compete, the training runs among them. The control stands for its like."""
        sets = [*self.rounds.model.manifest.sets, *self.sets]
        own = control.at(self.goal.conditions[0]).parameters

        def is_control(design: Confirmed) -> bool:
            values = design.at(self.goal.conditions[0]).parameters
            is_alike = all(values[name] == own[name] for name in self.operating.shared)
            return is_alike and self._shape_of(design).basis is None

        return [
            *(d for d in self.judge.designs(sets, control.values) if not is_control(d)),
            control,
        ]

    def _shape_of(self, design: Confirmed) -> Designs:
        name, id_ = design.design.split("/")
        return self._load(name).designs.take([int(id_)])

    def _with_slopes(self, design: Confirmed, control: Confirmed) -> Confirmed:
        slopes = self.estimator.per_miss(self._shape_of(design), design, control.values)
        return replace(design, per_miss={k: v for k, v in slopes.items() if k not in design.broken})

    def _control(self) -> Confirmed:
        """Trimmed as the candidates are, unless an equality takes its level from it."""
        goal, values = self.goal, dict(self.operating.start)
        trimming = [
            condition
            for condition in goal.conditions
            if (limits := goal.equalities_at(condition))
            and not any(REFERENCE in limit.right.names for limit in limits)
        ]
        values |= self._earlier_trims(trimming) or self._trims(values, trimming, None)
        control = self._solve_control(values)
        for _ in range(MOST_TRIMS):
            off = [c for c in self.judge.off_trim(control, control.values) if c in trimming]
            moved = self._trims(values, off, control)
            if all(values[condition] == moved[condition] for condition in off):
                break
            values |= moved
            control = self._solve_control(values)
        if not is_finite(goal.with_objectives(control.values)):
            raise FoamcgmError("an objective has no finite value for the unmorphed control.")
        return control

    def _trims(
        self, values: ByCondition, conditions: list[str], solved: Confirmed | None
    ) -> dict[str, dict[str, float]]:
        asked = {condition: values[condition] for condition in conditions}
        return self.estimator.trimmed(Designs(1), asked, {}, solved)[0]

    def _earlier_trims(self, conditions: list[str]) -> dict[str, dict[str, float]]:
        """Of a control that an earlier command has trimmed."""
        if not conditions or conditions != self.goal.conditions:
            return {}
        sets = [name for name in self.rounds.model.manifest.sets if name.startswith("control-")]
        for design in self.judge.designs(sets, None):
            found = {condition: design.at(condition).parameters for condition in conditions}
            shared = ((c, name) for c in conditions for name in self.operating.shared)
            if all(
                found[c][n] == self.operating.start[c][n] for c, n in shared
            ) and not self.judge.off_trim(design, {}):
                return found
        return {}

    def _solve_control(self, values: ByCondition) -> Confirmed:
        names = {c: control_set(self.rounds.reference, own) for c, own in values.items()}
        distinct, options = list(dict.fromkeys(names.values())), self.rounds.options
        self.controls += distinct
        with ThreadPool(options.jobs if options.runner == "local" else len(distinct)) as pool:
            solved = dict(
                zip(
                    distinct, pool.map(partial(self._solve, redo_stale=True), distinct), strict=True
                )
            )
        runs = {}
        for condition, name in names.items():
            (run,) = solved[name].runs
            if run.state != DONE:
                raise FoamcgmError(f"the unmorphed control run {name}/{run.id} {run.remark}")
            design, own = f"{name}/{run.id}", dict(values[condition])
            runs[condition] = Confirmed(design, run.outputs, own, True, run.uncertainties)
        return self.judge.joined(runs, None, is_shaped=False)

    def _solve(self, name: str, redo_stale: bool = False) -> Runs:
        """Candidates lie closer together than the runs before them, so they must be surer."""
        solved = self.rounds.model.manifest.outputs
        tighten(
            self.workspace,
            name,
            {n: PRECISION * float(np.std(solved[n].solved)) for n in self._learnt()},
        )
        return self.rounds.solve(name, redo_stale)

    def _learnt(self) -> list[str]:
        """The outputs of the goal that come from the surrogate."""
        settings = self.workspace.settings
        fitted = [name for name in settings.outputs if name not in settings.exact]
        return [name for c in self.goal.conditions for name in self.goal.names_at(c, fitted)]

    def _left_out(self) -> list[str]:
        return [
            f"{run} is less sure of {output} than the designs differ."
            for run, output in self.rounds.model.manifest.doubts.runs.items()
            if run.partition("/")[0] in self.sets
        ]

    def _refuse_useless(self) -> None:
        for name in self._learnt():
            surrogate = self.rounds.model.output(name)
            if surrogate.regressor is None and name in self.goal.signs:
                raise FoamcgmError(f"{name} is the same in every run, so there is nothing to gain.")
            if surrogate.score.is_useless:
                raise FoamcgmError(
                    f"the surrogate knows {name} no better than its mean. Add runs with `foamcgm "
                    "refine`, use fewer variables, or converge the runs further."
                )

    def _refuse_unknown_conditions(self) -> None:
        domain = self.rounds.model.domain
        for condition in self.goal.conditions:
            held = self.operating.held(condition)
            at: dict[str, Array] = {
                n: np.array([held.get(n, known.low)]) for n, known in domain.parameters.items()
            }
            refuse_outside(domain.parameters_outside(Designs(1, at)), "--set with another value")
