"""The finished runs of some sets, pooled."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from foamcgm.errors import FoamcgmError, listed
from foamcgm.numerics.arrays import Array, Mask
from foamcgm.study import store
from foamcgm.study.designs.sets import BASELINE, Designs, DesignSet, has_own_mesh
from foamcgm.study.ledger import records
from foamcgm.study.ledger.freshness import Freshness
from foamcgm.study.manifests.runs import RunInputs, RunRecord
from foamcgm.study.results.settling import Doubts
from foamcgm.study.results.unsteady import DISPLACEMENT
from foamcgm.study.runs import snapshots
from foamcgm.study.store.allowance import allow_many_files
from foamcgm.study.workspace import Workspace


@dataclass(frozen=True)
class Solved:
    name: str  # SET/ID
    folder: Path
    record: RunRecord


@dataclass(frozen=True)
class TrainingData:
    sets: list[DesignSet]
    designs: list[Designs]  # of each set, those that are solved
    runs: list[Solved]  # in the same order
    left_out: int  # failed, or not run yet
    doubts: Doubts
    failures: list[Designs]  # of the sets that have any
    exact: Collection[str] = ()  # outputs that are worked out, and never fitted

    @classmethod
    def load(cls, workspace: Workspace, names: Sequence[str], use_stale: bool) -> Self:
        allow_many_files()
        freshness = Freshness(workspace)
        sets, designs, runs, failures, left_out = [], [], [], [], 0
        for name in dict.fromkeys(names):
            design_set = DesignSet.load(workspace, name)
            if design_set.request.mesh:
                raise FoamcgmError(f"'{name}' is solved on a second mesh. Leave it out.")
            if (changes := freshness.binding_changes(design_set.inputs)) and not use_stale:
                raise FoamcgmError(
                    f"the set '{name}' is stale: {listed(changes)} changed since it was sampled. "
                    "Undo the change, leave the set out, or pass --use-stale."
                )
            identity = design_set.identity
            ended = records.read_records(workspace, name).items()
            done = {n: record for n, record in ended if record.done and record.set == identity}
            if failed := [n for n, record in ended if not record.done and record.set == identity]:
                failures.append(design_set.designs.take(failed))
            changes = sorted(
                {key for record in done.values() for key in freshness.run_changes(record)}
            )
            if changes and not use_stale:
                raise FoamcgmError(
                    f"runs of '{name}' are stale: {listed(changes)} changed since. Undo the "
                    f"change, repeat them with `foamcgm run {name} --redo-stale`, or pass "
                    "--use-stale."
                )
            left_out += design_set.designs.count - len(done)
            if done:
                sets.append(design_set)
                designs.append(design_set.designs.take(list(done)))
            for number, record in done.items():
                folder = records.snapshot_folder(workspace, name, number)
                asked = record if use_stale else records.as_asked(record, workspace)
                runs.append(Solved(f"{name}/{store.design_id(number)}", folder, asked))
        if not runs:
            raise FoamcgmError(
                f"there is no finished run in {listed(names) or 'the study'}. Solve some with "
                "`foamcgm run`; `foamcgm status` shows those that failed."
            )
        return cls(
            sets, designs, runs, left_out, Doubts(), failures, workspace.settings.exact
        ).without_doubtful()

    def without_doubtful(self) -> Self:
        doubts = Doubts.of({run.name: run.record for run in self.runs})
        is_kept = iter([run.name not in doubts.runs for run in self.runs])
        kept = [[n for n in range(designs.count) if next(is_kept)] for designs in self.designs]
        return type(self)(
            [design_set for design_set, own in zip(self.sets, kept, strict=True) if own],
            [designs.take(own) for designs, own in zip(self.designs, kept, strict=True) if own],
            [run for run in self.runs if run.name not in doubts.runs],
            self.left_out,
            doubts,
            self.failures,
            self.exact,
        )

    @property
    def typical(self) -> Mask:
        """The runs that no search chose, which would lie at the edges or in one corner."""
        chosen = [bool(one.request.goal or one.request.refines) for one in self.sets]
        return ~np.repeat(chosen, [designs.count for designs in self.designs])

    @property
    def fields(self) -> list[str]:
        """Those that every run has."""
        return _common([run.record.fields for run in self.runs])

    @property
    def learnt_fields(self) -> list[str]:
        """The fields, and the displacement if the mesh moves."""
        return [*self.fields, DISPLACEMENT] if self.moving else self.fields

    @property
    def outputs(self) -> list[str]:
        return _common([run.record.outputs for run in self.runs])

    @property
    def learnt_outputs(self) -> list[str]:
        return [name for name in self.outputs if name not in self.exact]

    @property
    def moving(self) -> bool:
        return all(run.record.moving for run in self.runs)

    @property
    def unsteady(self) -> bool:
        return all(len(run.record.times) > 1 for run in self.runs)

    @property
    def run_inputs(self) -> list[RunInputs]:
        """The different ones among the runs, each with the latest time of convergence."""
        found: dict[str, RunInputs] = {}
        for record in sorted((run.record for run in self.runs), key=lambda r: r.converged_at or 0):
            key = repr((record.solve_inputs, record.collect_inputs, record.converged_at is None))
            found[key] = RunInputs(
                solve_inputs=record.solve_inputs,
                collect_inputs=record.collect_inputs,
                converged_at=record.converged_at,
            )
        return list(found.values())

    def output(self, name: str) -> Array:
        return np.array([run.record.outputs[name] for run in self.runs])

    def uncertainty(self, name: str) -> float:
        """Of an output's solved values: the root mean square over the runs."""
        errors = [run.record.uncertainties.get(name, 0.0) for run in self.runs]
        return float(np.sqrt(np.mean(np.square(errors))))

    def field(self, name: str) -> list[Array]:
        """For each run: (times, values, components)."""
        return [snapshots.read_values(run.folder, name) for run in self.runs]


def solved_sets(workspace: Workspace) -> list[str]:
    """Every set with a finished run on the study's own mesh, the case as it is last."""
    names = store.folders_in(workspace.folder / "snapshots")
    names = [name for name in names if store.folders_in(workspace.folder / "snapshots" / name)]
    names = [name for name in names if not has_own_mesh(workspace, name)]
    return sorted(names, key=lambda name: name == BASELINE)


def _common(names: Sequence[Collection[str]]) -> list[str]:
    return [name for name in names[0] if all(name in others for others in names)]
