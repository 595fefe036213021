"""What `refine` and `optimize` share: choose designs, solve them, fit again."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from foamcgm.numerics.arrays import Array
from foamcgm.study import store
from foamcgm.study.case import parameters
from foamcgm.study.case.reference import Reference, ensure_reference
from foamcgm.study.designs.real_shapes import refuse_crossing
from foamcgm.study.designs.sets import Designs, DesignSet, save_set
from foamcgm.study.designs.sources import ShapeSource, shape_source
from foamcgm.study.ledger import records
from foamcgm.study.manifests.sets import Request
from foamcgm.study.options import FFD, NO_SHAPE, RunOptions, SearchOptions
from foamcgm.study.results.runs import DONE, Runs
from foamcgm.study.runners.run import run
from foamcgm.study.workspace import Workspace
lazy from foamcgm.study.surrogates.fit import fit
lazy from foamcgm.study.surrogates.model import Model, open_model


class Rounds:
    """Each round is an ordinary set, named PREFIX-1, PREFIX-2 and so on."""

    def __init__(
        self, reference: Reference, source: ShapeSource | None, options: SearchOptions, prefix: str
    ) -> None:
        self.reference, self.source, self.options, self.prefix = reference, source, options, prefix
        self.workspace = reference.workspace
        self.names = self.source.names if self.source else []
        self.patches = self.source.shapes.names if self.source else []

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

    def add(self, designs: Designs, **purpose: Any) -> DesignSet:
        """The next round. What it is for is recorded, so that a later command can go on with it."""
        if self.source:
            refuse_crossing(self.source.shapes, designs)
        name = f"{self.prefix}-{max(self._numbers(), default=0) + 1}"
        content = repr([c.tolist() for c in (designs.parameters | designs.variables).values()])
        origin = self.source.identity if self.source else NO_SHAPE
        request = Request(origin=origin, given=store.digest(content), **purpose)
        return save_set(self.workspace, name, request, lambda: designs, self.patches)

    def solve(self, name: str, **asked: Any) -> Runs:
        jobs, runner = self.options.jobs, self.options.runner
        return run(self.workspace, RunOptions(name, jobs=jobs, runner=runner, **asked))

    def _numbers(self) -> list[int]:
        pattern = re.compile(re.escape(self.prefix) + r"-([1-9]\d*)")
        names = store.folders_in(self.workspace.folder / "designs")
        return sorted(int(found[1]) for found in map(pattern.fullmatch, names) if found)


class FittedRounds(Rounds):
    """With a surrogate, and only the shapes that it knows of."""

    def __init__(
        self, reference: Reference, model: Model, options: SearchOptions, prefix: str
    ) -> None:
        source = shape_source(reference, options.origin)
        if model.domain.basis is None and options.origin == FFD:
            source = None
        if source:
            model.domain.refuse_other_source(source.identity)
        super().__init__(reference, source, options, prefix)
        self.model = model

    def refit(self, added: Sequence[str], name: str) -> None:
        self.model = refitted(self.workspace, self.model, added, name)


def refitted(workspace: Workspace, model: Model, added: Sequence[str], name: str) -> Model:
    """As the model was fitted, with the finished runs of these sets too."""
    manifest = model.manifest
    solved = [
        f"{set_name}/{store.design_id(number)}"
        for set_name in added
        for number, record in records.read_records(workspace, set_name).items()
        if record.done
    ]
    if set(solved) <= {*manifest.runs, *manifest.doubts.runs} and not model.assumed:
        return model
    on = [*manifest.sets, *added]
    test = [set_name for set_name in manifest.options.test if set_name not in on]
    return Model.load(fit(workspace, replace(manifest.options, on=on, test=test, name=name)).folder)


def open_rounds(workspace: Workspace, options: SearchOptions, prefix: str) -> FittedRounds:
    model = open_model(workspace, options.model, use_stale=None)
    return FittedRounds(ensure_reference(workspace), model, options, prefix)


def failures(runs: Runs) -> list[str]:
    return [f"{runs.name}/{run.id} {run.remark}" for run in runs.runs if run.state != DONE]
