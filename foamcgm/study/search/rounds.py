"""What `refine` and `optimize` share: choose designs, solve them, fit again."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from msgspec import UNSET, UnsetType

from foamcgm.numerics.arrays import Array
from foamcgm.study import store
from foamcgm.study.case import parameters
from foamcgm.study.case.reference import Reference, ensure_reference
from foamcgm.study.designs.real_shapes import refuse_crossing
from foamcgm.study.designs.sets import Designs, DesignSet, save_set
from foamcgm.study.designs.sources import shape_source
from foamcgm.study.ledger import records
from foamcgm.study.manifests.sets import Request
from foamcgm.study.options import FFD, NO_SHAPE, RunOptions, SearchOptions
from foamcgm.study.results.runs import DONE, Runs
from foamcgm.study.runners.run import run
from foamcgm.study.surrogates.fit import fit
from foamcgm.study.surrogates.model import Model, open_model
from foamcgm.study.workspace import Workspace

TAIL = 1e-3  # of each shape variable's distribution, on either side, lies beyond its ends


class Rounds:
    """Each round is an ordinary set, named PREFIX-1, PREFIX-2 and so on."""

    def __init__(
        self, reference: Reference, model: Model, options: SearchOptions, prefix: str
    ) -> None:
        self.reference, self.model, self.options, self.prefix = reference, model, options, prefix
        self.workspace, self.source = reference.workspace, shape_source(reference, options.origin)
        if model.domain.basis is None and options.origin == FFD:
            self.source = None
        if self.source:
            model.domain.refuse_other_source(self.source.identity)
        self.names = self.source.names if self.source else []
        self.patches = self.source.shapes.names if self.source else []

    def ends(self) -> Array:
        """(2, variables): how far a search or a slider takes each shape variable."""
        unit = np.outer([TAIL, 1 - TAIL], np.ones(len(self.names)))
        return self.source.from_unit(unit) if self.source else unit

    def designs(
        self,
        variables: Array,
        fractions: Mapping[str, Array],
        held: Mapping[str, float],
        bounded: bool,
    ) -> Designs:
        """From shape variables (n, variables), and parameters as fractions of their range."""
        columns = {
            key: parameters.from_unit(parameter, fractions[key])
            if key in fractions
            else np.full(len(variables), held[key])
            for key, parameter in self.workspace.settings.parameters.items()
        }
        if self.source is None:
            return Designs(len(variables), columns)
        return self.source.designs(variables, columns, bounded)

    def earlier(self) -> list[DesignSet]:
        """The rounds that are stored, in order."""
        return [DesignSet.load(self.workspace, f"{self.prefix}-{n}") for n in self._numbers()]

    def is_current(self, design_set: DesignSet) -> bool:
        """Whether the set, and the runs it has, belong to the case as it is now."""
        freshness = self.reference.freshness
        found = records.read_records(self.workspace, design_set.name).values()
        return design_set.inputs == freshness.set_inputs() and not any(
            map(freshness.run_changes, found)
        )

    def add(
        self, designs: Designs, goal: str | UnsetType = UNSET, refines: str | UnsetType = UNSET
    ) -> DesignSet:
        """The next round. What it is for is recorded, so that a later command can go on with it."""
        if self.source:
            refuse_crossing(self.source.shapes, designs)
        name = f"{self.prefix}-{max(self._numbers(), default=0) + 1}"
        content = repr([c.tolist() for c in (designs.parameters | designs.variables).values()])
        origin = self.source.identity if self.source else NO_SHAPE
        request = Request(origin=origin, given=store.digest(content), goal=goal, refines=refines)
        return save_set(self.workspace, name, request, lambda: designs, self.patches)

    def solve(self, name: str, redo_stale: bool = False) -> Runs:
        jobs, runner = self.options.jobs, self.options.runner
        return run(
            self.workspace, RunOptions(name, jobs=jobs, runner=runner, redo_stale=redo_stale)
        )

    def refit(self, added: Sequence[str], name: str) -> None:
        """As the model was fitted, with the finished runs of these sets too."""
        manifest = self.model.manifest
        solved = [
            f"{set_name}/{store.design_id(number)}"
            for set_name in added
            for number, record in records.read_records(self.workspace, set_name).items()
            if record.done
        ]
        if set(solved) <= {*manifest.runs, *manifest.doubts.runs} and not self.model.assumed:
            return
        on = [*manifest.sets, *added]
        test = [set_name for set_name in manifest.options.test if set_name not in on]
        options = replace(manifest.options, on=on, test=test, name=name)
        self.model = Model.load(fit(self.workspace, options).folder)

    def _numbers(self) -> list[int]:
        pattern = re.compile(re.escape(self.prefix) + r"-([1-9]\d*)")
        names = store.folders_in(self.workspace.folder / "designs")
        return sorted(int(found[1]) for found in map(pattern.fullmatch, names) if found)


def open_rounds(workspace: Workspace, options: SearchOptions, prefix: str) -> Rounds:
    model = open_model(workspace, options.model, use_stale=None)
    return Rounds(ensure_reference(workspace), model, options, prefix)


def failures(runs: Runs) -> list[str]:
    return [f"{runs.name}/{run.id} {run.remark}" for run in runs.runs if run.state != DONE]
