"""`optimize`: steps through a trust region, and believes only the solver."""

from pathlib import Path

from foamcgm.errors import FoamcgmError
from foamcgm.study import store
from foamcgm.study.case.reference import ensure_reference
from foamcgm.study.designs.sets import Designs, DesignSet, set_folder
from foamcgm.study.designs.sources import shape_source
from foamcgm.study.ledger import models
from foamcgm.study.ledger.freshness import Freshness
from foamcgm.study.manifests.sets import ADJOINTS_FILE
from foamcgm.study.options import AUTO, OptimizeOptions
from foamcgm.study.results.runs import Runs
from foamcgm.study.results.search import Confirmed, Optimization, Optimized
from foamcgm.study.runs.training_data import solved_sets
from foamcgm.study.search.adjoints import AdjointGradients
from foamcgm.study.search.goal import REFERENCE, Goal, Limit
from foamcgm.study.search.known import Known
from foamcgm.study.search.operating import ByCondition, Operating
from foamcgm.study.search.outcome import (
    FOLDER,
    optimization_named,
    refuse_if_changed,
    write_outcome,
)
from foamcgm.study.search.problem import DesignProblem
from foamcgm.study.search.region import Region
from foamcgm.study.search.rounds import Rounds, failures, refitted
from foamcgm.study.search.solved import Judge, best_among
from foamcgm.study.search.trimming import Trimmer
from foamcgm.study.search.turn import Turn
from foamcgm.study.workspace import Workspace
lazy from foamcgm.study.surrogates.model import Model, open_model

ROUNDING = 1e-6  # of an objective


def optimize(workspace: Workspace, options: OptimizeOptions) -> Optimized:
    settings, name = workspace.settings, options.name
    asked = options.minimize, options.maximize, options.limits
    goal = Goal.parse(*asked, settings, list(settings.conditions))
    if options.n < len(goal.conditions):
        raise FoamcgmError(f"each design takes {len(goal.conditions)} runs. Raise -n.")
    models.claim(workspace.folder, name, surrogate=True)
    with store.lock(workspace.folder, "rounds", name):
        folder = workspace.folder / FOLDER / name
        refuse_if_changed(folder)
        reference, model = ensure_reference(workspace), _surrogate(workspace, options.model)
        rounds = Rounds(reference, shape_source(reference, options.origin), options, name)
        sets = list(model.manifest.sets) if model and options.model else solved_sets(workspace)
        optimizer = Optimizer(rounds, goal, options, sets)
        found = optimizer.run()
        notes = write_outcome(rounds, found, folder)
        if model:
            try:
                refitted(workspace, model, [*optimizer.trimmer.controls, *optimizer.sets], name)
            except FoamcgmError as error:
                notes.append(f"The surrogate was not fitted again: {error}")
    confirmations = optimization_named(workspace, name).confirmations
    return Optimized(**vars(found), folder=folder, notes=notes, confirmations=confirmations)


def _surrogate(workspace: Workspace, name: str | None) -> Model | None:
    """The one that is named, or else the latest, if there is one and it is current."""
    if not (name or models.surrogate_names(workspace.folder)):
        return None
    model = open_model(workspace, name, use_stale=None if name else True)
    return None if Freshness(workspace).model_changes(model.manifest) else model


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
    """All that it knows follows from the stored sets, so a later command goes on where it ended."""

    def __init__(
        self, rounds: Rounds, goal: Goal, options: OptimizeOptions, sets: list[str]
    ) -> None:
        """It learns from those sets too."""
        self.rounds, self.goal, self.options, self.workspace = (
            rounds,
            goal,
            options,
            rounds.workspace,
        )
        operating = Operating.of(self.workspace, goal, options, rounds.source is not None)
        self.problem = DesignProblem(rounds, goal, operating)
        self.known = Known(rounds, self.problem.space, self.problem.free, self.problem.solved)
        for name in sets:
            self.known.read(name)
        self.judge = Judge(self.problem, self.known)
        self.adjoints = AdjointGradients(
            rounds, self.problem, self.known, options.gradients == AUTO
        )
        self.trimmer = Trimmer(rounds, self.problem, self.known, self.judge)
        self.identity = _identity(goal, options, self.workspace.settings.conditions)
        self.batches: list[tuple[DesignSet, Runs]] = []
        self.is_strict = False

    @property
    def adjoint_solves(self) -> int:
        return sum(batch.request.adjoints or 0 for batch, _ in self.batches) + self.adjoints.solves

    @property
    def spent(self) -> int:
        return sum(batch.designs.count for batch, _ in self.batches) + self.adjoint_solves

    @property
    def sets(self) -> list[str]:
        return [batch.name for batch, _ in self.batches]

    def run(self) -> Optimization:
        rounds, control = self.rounds, self.trimmer.control()
        self.batches = [
            (batch, self.trimmer.solve(batch.name))
            for batch in rounds.earlier()
            if batch.request.goal == self.identity and rounds.is_current(batch)
        ]
        self.adjoints.read(self.known.placed)
        self.is_strict = any(batch.request.strict for batch, _ in self.batches)
        self.adjoints.resume(self._adjoints_file)
        ending = self._search(control)
        self._trim_the_best(control)
        self.workspace.progress("Searching", self.options.n, self.options.n, "")
        region = self._region(control)
        designs, ours = list(region.designs), {name: at for at, name in enumerate(self.sets)}
        history = [design for design in designs if design.design.partition("/")[0] in ours]
        history.sort(key=lambda design: (ours[design.design.partition("/")[0]], design.design))
        own = {*ours, *self.trimmer.controls}
        doubts = [
            f"{run} is less sure of {output} than the designs differ."
            for run, output in self.known.doubts.items()
            if run.partition("/")[0] in ours
        ]
        reasons = (self.adjoints.cleaned | self.adjoints.reasons).items()
        return Optimization(
            self.options.name,
            {key: "minimize" if sign > 0 else "maximize" for key, sign in self.goal.signs.items()},
            list(map(str, self.goal.limits)),
            self.trimmer.with_slopes(region, control, control),
            [
                self.trimmer.with_slopes(region, one, control)
                for one in self._best(designs, control)
            ],
            history,
            [line for _, runs in self.batches for line in failures(runs)] + doubts,
            sum(run.set.name not in own for run in self.known.placed),
            dict(self.workspace.settings.conditions),
            self._solves_until(history),
            self.spent,
            self.adjoint_solves,
            [f"No gradients of {name}: {reason}." for name, reason in reasons] + [ending],
        )

    def _best(self, designs: list[Confirmed], control: Confirmed) -> list[Confirmed]:
        """A design that is only surer than the control, or better by rounding, is no better."""

        def gains(design: Confirmed, name: str) -> bool:
            level = control.outputs[name]
            gain = self.goal.signs[name] * (level - design.outputs[name])
            return gain > ROUNDING * abs(level)

        better = [one for one in designs if any(gains(one, name) for name in self.goal.signs)]
        return best_among(self.goal, [*better, control] if control.feasible else designs)

    def _solves_until(self, history: list[Confirmed]) -> list[int]:
        ends, total = {}, 0
        for batch, _ in self.batches:
            total += (batch.request.adjoints or 0) + batch.designs.count
            ends[batch.name] = total
        return [ends[design.design.partition("/")[0]] for design in history]

    def _search(self, control: Confirmed) -> str:
        """Returns why it ended."""
        most, each = self.options.n, len(self.goal.conditions)
        trims = sum(map(bool, self.problem.operating.trimmed.values()))
        spare = trims * min(most // (2 * each), 2)  # for trimming the best
        space = self.problem.space
        while (left := most - spare - self.spent) >= each:
            self.workspace.progress("Searching", self.spent, most, "")
            steps = sum(batch.designs.count for batch, _ in self.batches if batch.request.radius)
            region = self._region(control)
            turn = Turn(region, self.options, steps // each, left // each)
            if space:
                space.obstacle = ""
            due = self.adjoints.due(turn.centre) if self.adjoints.are_wanted else []
            if due and len(due) + each <= left and self._is_time_for(len(due), turn):
                self.adjoints.solve(due, self._adjoints_file)
            elif self._step(turn, region):
                continue
            elif region.best and not (self.is_strict or turn.centre.feasible or trims):
                self.is_strict = True  # what lay beyond the limits has led nowhere
            elif space and space.obstacle:
                return f"More solves will not pay: a longer step is refused, as {space.obstacle}."
            else:
                return "More solves will not pay: nothing near the best design promises a gain."
        return f"The search has spent its solves. To go on, raise -n above {max(most, self.spent)}."

    @property
    def _adjoints_file(self) -> Path:
        """Adjoints count towards -n even if no round follows. Searches share their control."""
        if self.batches:
            return set_folder(self.workspace, self.sets[-1]) / ADJOINTS_FILE
        name = f"{store.digest(self.options.name + self.identity)}-{ADJOINTS_FILE}"
        return set_folder(self.workspace, self.trimmer.controls[0]) / name

    def _step(self, turn: Turn, region: Region) -> bool:
        """False if no design is worth solving."""
        if first := turn.start_up():
            self._add(first)
        elif turn.candidates:
            designs = [candidate.designs for candidate in turn.candidates]
            self._add(designs, radius=region.radius, promise=turn.promise)
        elif last := turn.last_look():
            self._add(last)
        else:
            return False
        return True

    def _is_time_for(self, adjoints: int, turn: Turn) -> bool:
        """As many runs come between two sets of them, and so does any step that promises much."""
        runs = 0
        for batch, _ in reversed(self.batches):
            runs += batch.designs.count
            if batch.request.adjoints and not self.adjoints.solves:
                return runs >= adjoints and not turn.is_promising
        return True

    def _trim_the_best(self, control: Confirmed) -> None:
        """The search learns as much from a run that is off trim, so this is left to the end."""
        tried: set[str] = set()
        while any(self.problem.operating.trimmed.values()):
            region = self._region(control)
            wanted = self.trimmer.next_trim(region.estimator, region.designs, control, tried)
            if wanted is None or wanted.count > self.options.n - self.spent:
                return
            self._add([wanted])

    def _add(self, designs: list[Designs], **purpose: float) -> None:
        if self.adjoints.solves:
            purpose["adjoints"], self.adjoints.solves = self.adjoints.solves, 0
        if self.is_strict:
            purpose["strict"] = True
        batch = self.rounds.add(Designs.joined(designs), goal=self.identity, **purpose)
        self._adjoints_file.unlink(missing_ok=True)
        self.batches.append((batch, self.trimmer.solve(batch.name)))

    def _region(self, control: Confirmed) -> Region:
        batches, gradients = [batch for batch, _ in self.batches], self.adjoints.believed
        designs = self._designs(control)
        return Region(
            self.problem, self.known, gradients, designs, control, batches, self.is_strict
        )

    def _designs(self, control: Confirmed) -> list[Confirmed]:
        """All that compete, earlier runs among them. The control stands for its like."""
        first, shared = self.goal.conditions[0], self.problem.operating.shared
        own = control.at(first).parameters

        def is_control(design: Confirmed) -> bool:
            is_alike = all(design.at(first).parameters[name] == own[name] for name in shared)
            return is_alike and self.known.ended[design.design].shape.basis is None

        return [*(d for d in self.judge.designs(control.values) if not is_control(d)), control]
