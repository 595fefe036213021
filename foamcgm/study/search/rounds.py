"""What `refine` and `optimize` share: choose designs, solve them, fit again."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foamcgm import plugins
from foamcgm.errors import FoamcgmError
from foamcgm.numerics.arrays import Array
from foamcgm.study import store
from foamcgm.study.case import parameters
from foamcgm.study.case.reference import Reference
from foamcgm.study.designs.sample import save_set
from foamcgm.study.designs.sets import Designs, DesignSet
from foamcgm.study.designs.sources import shape_source
from foamcgm.study.ledger import records
from foamcgm.study.ledger.models import find_surrogate
from foamcgm.study.ledger.records import DONE
from foamcgm.study.results import Runs
from foamcgm.study.runners import run as running
from foamcgm.study.runs.campaign import Options
from foamcgm.study.surrogates.fit import FitOptions, fit
from foamcgm.study.surrogates.model import Model
from foamcgm.study.workspace import Workspace

USUAL_BATCH = 4
MOST_RUNS = 10_000
TAIL = 1e-3  # of each shape variable's distribution, on either side, lies beyond its ends


@dataclass(frozen=True)
class Plan:
    budget: int
    batch: int | None
    origin: str
    model: str | None
    seed: int
    jobs: int
    runner: str

    def __post_init__(self) -> None:
        counts = self.budget, self.jobs, 1 if self.batch is None else self.batch
        if min(counts) < 1 or self.budget > MOST_RUNS or self.seed < 0:
            raise FoamcgmError(
                f"-n is 1 to {MOST_RUNS}, --batch and --jobs are 1 or more, and --seed 0 or more."
            )
        plugins.load("runner", self.runner)

    def next_batch(self, spent: int) -> int:
        return min(self.batch or max(self.jobs, USUAL_BATCH), self.budget - spent)


class Rounds:
    """Each round is an ordinary set, named PREFIX-1, PREFIX-2 and so on."""

    def __init__(self, workspace: Workspace, plan: Plan, prefix: str) -> None:
        self.workspace, self.plan, self.prefix = workspace, plan, prefix
        self.model = Model.load(find_surrogate(workspace, plan.model, use_stale=False))
        self.reference = Reference(workspace)
        self.source = shape_source(self.reference, plan.origin)
        if self.model.domain.basis is None and plan.origin == "ffd":
            self.source = None
        self.names = self.source.names if self.source else []
        self.patches = self.source.shapes.names if self.source else []

    def ends(self) -> Array:
        """(2, variables): how far a search or a slider takes each shape variable."""
        unit = np.outer([TAIL, 1 - TAIL], np.ones(len(self.names)))
        return self.source.spread(unit) if self.source else unit

    def designs(
        self,
        variables: Array,
        fractions: Mapping[str, Array],
        held: Mapping[str, float],
        bounded: bool,
    ) -> Designs:
        """From shape variables (n, variables), and parameters as fractions of their range."""
        columns = {
            key: parameters.from_unit(one, fractions[key])
            if key in fractions
            else np.full(len(variables), held[key])
            for key, one in self.workspace.settings.parameters.items()
        }
        if self.source is None:
            return Designs(len(variables), columns)
        return self.source.designs(variables, columns, bounded)

    def earlier(self) -> list[DesignSet]:
        """The rounds that are stored, in order."""
        return [DesignSet.load(self.workspace, f"{self.prefix}-{n}") for n in self._numbers()]

    def is_current(self, chosen: DesignSet) -> bool:
        """Whether the set, and the runs it has, belong to the case as it is now."""
        freshness = self.reference.freshness
        found = records.read_records(self.workspace, chosen.name).values()
        return chosen.inputs == freshness.set_inputs() and not any(
            map(freshness.run_changes, found)
        )

    def add(self, designs: Designs, request: dict[str, Any]) -> DesignSet:
        name = f"{self.prefix}-{max(self._numbers(), default=0) + 1}"
        content = repr([c.tolist() for c in (designs.parameters | designs.variables).values()])
        origin = self.source.identity if self.source else "none"
        request = request | {"from": origin, "given": store.digest(content)}
        return save_set(self.workspace, name, request, lambda: designs, self.patches)

    def solve(self, name: str, redo_stale: bool = False) -> Runs:
        options = Options(redo_stale=redo_stale)
        return running.run(self.workspace, name, self.plan.jobs, self.plan.runner, [], options)

    def refit(self, added: Sequence[str], name: str) -> None:
        """As the model was fitted, with the finished runs of these sets too."""
        manifest = self.model.manifest
        solved = [
            f"{one}/{store.design_id(number)}"
            for one in added
            for number, record in records.read_records(self.workspace, one).items()
            if record["state"] == DONE
        ]
        if set(solved) <= set(manifest["runs"]):
            return
        options = replace(FitOptions(**manifest.get("options", {})), name=name)
        on = [*manifest["sets"], *added]
        test = [one for one in manifest.get("test", []) if one not in on]
        self.model = Model.load(fit(self.workspace, on, test, options).folder)

    def _numbers(self) -> list[int]:
        pattern = re.compile(re.escape(self.prefix) + r"-([1-9]\d*)")
        names = store.names_in(self.workspace.folder / "designs")
        return sorted(int(found[1]) for found in map(pattern.fullmatch, names) if found)


def failures(runs: Runs) -> list[str]:
    return [f"{runs.name}/{run.id} {run.remark}" for run in runs.runs if run.state != DONE]
