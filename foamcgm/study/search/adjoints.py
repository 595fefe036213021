"""The gradients that an optimisation has, which to solve next, and whether to believe them."""

import itertools
from collections import defaultdict
from multiprocessing.pool import ThreadPool
from pathlib import Path

import numpy as np

from foamcgm.foam.adjoint.objectives import OTHER_KIND, has_objective
from foamcgm.numerics.arrays import Array
from foamcgm.study.ledger.gradients import CLEANED, DERIVATIVES, attempts, has_solved_case
from foamcgm.study.manifests import read_manifest, write_manifest
from foamcgm.study.manifests.runs import GradientRecord
from foamcgm.study.manifests.sets import AdjointsSince
from foamcgm.study.options import RunOptions
from foamcgm.study.results.search import Confirmed
from foamcgm.study.runners.run import solve_adjoints
from foamcgm.study.search.estimating import Gradients
from foamcgm.study.search.known import Known, KnownRun
from foamcgm.study.search.problem import DesignProblem
from foamcgm.study.search.rounds import Rounds
from foamcgm.study.settings.outputs import BuiltIn
from foamcgm.study.store.array_files import map_array

NEAR = 3.0  # the farthest two runs may lie apart to be compared
ALONG = 0.5  # the least cosine between a gradient and a step that tests it
MOST_MISS = 0.7  # of the change between two runs, by what their gradients make of it


class AdjointGradients:
    def __init__(
        self, rounds: Rounds, problem: DesignProblem, known: Known, is_wanted: bool
    ) -> None:
        self._rounds, self._problem, self._known = rounds, problem, known
        self._outputs = list(problem.solved) if is_wanted and problem.space else []
        self._gradients: dict[str, dict[str, Array]] = {name: {} for name in self._outputs}
        self._failures: dict[str, dict[str, GradientRecord]] = {name: {} for name in self._outputs}
        self._refused: dict[str, str] = {}  # before any solve, with the reason
        self._are_rough = False
        self._missed: set[str] = set()  # for want of a solved case
        self.solves = 0  # since the last round
        for name in self._outputs:
            output = problem.settings.outputs[name]
            if not rounds.workspace.control.steady or problem.settings.window:
                self._refused[name] = "the flow is not steady"
            elif isinstance(output, BuiltIn) and not has_objective(output.request):
                self._refused[name] = OTHER_KIND

    def read(self, runs: list[KnownRun]) -> int:
        """Takes in their stored attempts, and returns the solves that those took."""
        space, freshness, solves = self._problem.space, self._rounds.reference.freshness, 0
        for run, name in itertools.product(runs, self._outputs):
            assert space is not None
            found = attempts(freshness, run.design, run.record, name)
            solves += sum(attempt.seconds is not None for attempt in found.values())
            for folder, attempt in found.items():
                if not attempt.reason:
                    derivatives = map_array(folder / DERIVATIVES)
                    self._gradients[name][run.design] = space.gradient(derivatives)
                    self._are_rough |= attempt.damped or not attempt.laminar
                elif attempt.seconds is None:
                    self._refused[name] = attempt.reason
                else:
                    self._failures[name][run.design] = attempt
        return solves

    @property
    def believed(self) -> Gradients:
        found = {n: own for n, own in self._gradients.items() if own and self._miss(n) <= MOST_MISS}
        return Gradients(found, self._are_rough)

    @property
    def are_wanted(self) -> bool:
        return len(self.reasons) < len(self._outputs)

    @property
    def reasons(self) -> dict[str, str]:
        """For each output whose adjoint is not solved any more."""
        reasons = dict(self._refused)
        for name in self._outputs:
            lost = [attempt.reason for attempt in self._failures[name].values() if attempt.damped]
            if len(lost) >= (2 if self._gradients[name] else 1):
                reasons.setdefault(name, lost[0])
            elif self._miss(name) > MOST_MISS:
                reasons[name] = "they disagree with the runs, which the search followed instead"
        return reasons

    @property
    def cleaned(self) -> dict[str, str]:
        """The outputs that have none, for that reason."""
        return {name: CLEANED for name in sorted(self._missed) if not self._gradients[name]}

    def _is_spent(self, name: str, design: str) -> bool:
        """Whether even the damped numerics have failed there."""
        return design in self._failures[name] and self._failures[name][design].damped

    def due(self, design: Confirmed) -> list[tuple[str, str]]:
        """The runs and outputs of a design whose adjoints are yet to be solved, and can be."""
        reasons, workspace, due = self.reasons, self._rounds.workspace, []
        for condition, own in design.by_condition.items():
            name, number = own.design.split("/")
            wanted = [
                output
                for output in self._problem.solved_at[condition]
                if output in self._outputs
                and output not in reasons
                and own.design not in self._gradients[output]
                and not self._is_spent(output, own.design)
            ]
            if has_solved_case(workspace, name, int(number)):
                due += [(own.design, output) for output in wanted]
            else:
                self._missed.update(wanted)
        return due

    def resume(self, tally: Path) -> None:
        """Counts those that an earlier command has solved, even if it was interrupted."""
        if tally.is_file():
            since, ended = read_manifest(tally, AdjointsSince), self._known.ended
            runs = [ended[design] for design in since.runs if design in ended]
            self.solves = since.solves + max(self.read(runs) - since.before, 0)

    def solve(self, due: list[tuple[str, str]], tally: Path) -> None:
        """Once an output's adjoint has failed anywhere, it is damped."""
        batches: dict[tuple[str, bool], list[str]] = defaultdict(list)
        for design, output in due:
            batches[design, bool(self._failures[output])].append(output)
        runs = [self._known.ended[design] for design in dict.fromkeys(d for d, _ in due)]
        before = self.read(runs)
        options, designs = self._rounds.options, [run.design for run in runs]
        write_manifest(tally, AdjointsSince(solves=self.solves, runs=designs, before=before))

        def solve(design: str, damped: bool) -> None:
            name, number = design.split("/")
            outputs, runner = batches[design, damped], options.runner
            asked = RunOptions(
                name, only=[number], gradients=outputs, damped=damped, runner=runner, use_stale=True
            )
            solve_adjoints(self._rounds.workspace, asked)

        with ThreadPool(options.jobs if options.runner == "local" else len(batches)) as pool:
            pool.starmap(solve, batches)
        self.solves += self.read(runs) - before
        write_manifest(tally, AdjointsSince(solves=self.solves))

    def _miss(self, name: str) -> float:
        """Of the changes between neighbours, by the trapezoid rule: exact for a quadratic."""
        gradients, misses, sizes = self._gradients[name], [], []
        runs = [self._known.ended[design] for design in gradients]
        if len(runs) == 1:
            return self._miss_downhill(name, runs[0])
        for at, run in enumerate(runs):
            alike = [other for other in runs[:at] if other.parameters == run.parameters]
            other = min(alike, key=lambda one: self._problem.distance(one, run), default=None)
            if other and self._problem.distance(other, run) < NEAR:
                assert run.place is not None and other.place is not None
                step, ends = run.place - other.place, [gradients[r.design] for r in (run, other)]
                change = run.record.outputs[name] - other.record.outputs[name]
                misses.append(abs(change - step @ np.mean(ends, axis=0)))
                # An output that a limit holds hardly changes, however right its gradients are.
                steepest = np.linalg.norm(step) * np.linalg.norm(ends, axis=1).mean()
                sizes.append(
                    abs(change) + 0.3 * steepest + 3 * run.record.uncertainties.get(name, 0)
                )
        return float(sum(misses) / (sum(sizes) or 1))

    def _miss_downhill(self, name: str, start: KnownRun) -> float:
        """Of the one gradient: two steps along it tell its slope from the curvature."""
        gradient, own = self._gradients[name][start.design], start.record
        rows, changes = list[tuple[float, float]](), []
        for run in sorted(self._known.placed, key=lambda one: self._problem.distance(one, start)):
            assert run.place is not None and start.place is not None
            step, change = run.place - start.place, run.record.outputs[name] - own.outputs[name]
            slope, length = float(step @ gradient), float(np.linalg.norm(step))
            is_along = abs(slope) > ALONG * length * np.linalg.norm(gradient)
            is_clear = abs(slope) > 10 * own.uncertainties.get(name, 0)
            is_further = not rows or length**2 > 1.5 * rows[-1][1]
            if is_along and is_clear and is_further and run.parameters == start.parameters:
                rows.append((slope, length**2))
                changes.append(change)
        if len(rows) < 2 or rows[0][0] * changes[0] > 0:  # the shorter went as it should
            return 0.0
        return 1 - float(np.linalg.lstsq(rows[:2], changes[:2])[0][0])
