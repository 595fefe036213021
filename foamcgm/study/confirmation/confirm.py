"""`confirm`: solves a design and the original on a second mesh, and reports both gains."""

import math
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from foamcgm.errors import FoamcgmError, listed, shown
from foamcgm.foam.decomposed import is_meshed_in_parts, processor_folders
from foamcgm.foam.inputs.trees import copy_files
from foamcgm.foam.layout import MESH
from foamcgm.study import store
from foamcgm.study.case import parameters
from foamcgm.study.case.meshing import mesh_files
from foamcgm.study.case.other_mesh import OWN_MESH, OtherMesh
from foamcgm.study.case.reference import ensure_reference
from foamcgm.study.case.scratch import scratch_folder
from foamcgm.study.case.survey import landmarks_of
from foamcgm.study.confirmation import verdict
from foamcgm.study.confirmation.claim import Claim
from foamcgm.study.confirmation.pairing import paired
from foamcgm.study.confirmation.second_mesh import FINER, REMESHED, CannotFollow, SecondMesh
from foamcgm.study.confirmation.start_up import unsettled_in_window
from foamcgm.study.designs.sets import (
    Designs,
    DesignSet,
    has_own_mesh,
    load_design,
    save_set,
    set_folder,
)
from foamcgm.study.ledger import records
from foamcgm.study.manifests import write_manifest
from foamcgm.study.manifests.sets import Request
from foamcgm.study.options import NO_SHAPE, ConfirmOptions, OptimizeOptions, PathLike, SolverOptions
from foamcgm.study.results.confirmation import Change, Confirmation, Confirmations
from foamcgm.study.results.runs import DONE
from foamcgm.study.results.search import Confirmed, Optimized, keyed
from foamcgm.study.runs.freezing import ensure_frozen
from foamcgm.study.runs.second_mesh_cases import on_its_mesh
from foamcgm.study.search.control import control_set, solve_together
from foamcgm.study.search.goal import Goal
from foamcgm.study.search.operating import ByCondition
from foamcgm.study.search.optimize import optimize
from foamcgm.study.search.outcome import CONFIRMATION, optimization_named
from foamcgm.study.workspace import SETTINGS, Workspace

GIVE_A_MESH = "`foamcgm confirm --mesh CASE` takes a finer mesh of your own"
PRECISION = 0.1  # of a change: runs go on until they are that sure


def confirm(workspace: Workspace, options: ConfirmOptions) -> Confirmations:
    if "/" in options.design:
        return Confirmations(
            [Confirmer(workspace, options, options.mesh).of_design(options.design)]
        )
    found = optimization_named(workspace, options.design)
    if not found.to_confirm:
        raise FoamcgmError(f"'{found.name}' found nothing better than the original to confirm.")
    return Confirmations(confirm_optimization(workspace, found, options, options.mesh))


def optimize_and_confirm(workspace: Workspace, options: OptimizeOptions) -> Optimized:
    _given_case(options.mesh)  # before any solver time is spent
    found = optimize(workspace, options)
    if options.no_confirm or not found.to_confirm:
        return found
    return replace(
        found, confirmations=confirm_optimization(workspace, found, options, options.mesh)
    )


def _given_case(mesh: PathLike | None) -> Path | None:
    case = Path(mesh).resolve() if mesh else None
    if case and not (case.is_dir() and (mesh_files(case) or is_meshed_in_parts(case))):
        raise FoamcgmError(f"--mesh: {shown(case)} has no {MESH}. Name a case that is meshed.")
    return case


def confirm_optimization(
    workspace: Workspace, found: Optimized, options: SolverOptions, mesh: PathLike | None
) -> list[Confirmation]:
    aims = (
        [t for t, aim in found.objectives.items() if aim == way] for way in ("minimize", "maximize")
    )
    goal = Goal.parse(
        next(aims), next(aims), found.limits, workspace.settings, list(found.conditions)
    )
    for condition in found.control.runs:
        if workspace.settings.conditions.get(condition) != found.conditions[condition]:
            raise FoamcgmError(
                f"the condition '{condition}' has changed since '{found.name}' was found. Undo "
                "the change, or optimise again."
            )
    confirmer = Confirmer(workspace, options, mesh)
    for run in (run for best in found.to_confirm for run in best.by_condition.values()):
        _refuse_if_redone(workspace, found.name, run)
    own = parameters.own_values(workspace)
    values = {c: own | run.parameters for c, run in found.control.by_condition.items()}
    made = [
        confirmer.against(best.runs or {"": best.design}, values, Claim(goal, found.control, best))
        for best in found.to_confirm
    ]
    write_manifest(found.folder / CONFIRMATION, Confirmations(made))
    return made


def _refuse_if_redone(workspace: Workspace, name: str, best: Confirmed) -> None:
    """The verdict is stored with the optimisation, so it must be about the same runs."""
    set_name, id_ = best.design.split("/")
    record = records.read_record(workspace, set_name, int(id_))
    if record and record.done and not record.extensions:
        shared = record.outputs.keys() & best.outputs.keys()
        if not all(math.isclose(record.outputs[n], best.outputs[n], rel_tol=1e-6) for n in shared):
            raise FoamcgmError(
                f"{best.design} has been solved anew since '{name}' was found. Optimise again, or "
                f"confirm the design by itself: `foamcgm confirm {best.design}`."
            )


class Confirmer:
    def __init__(self, workspace: Workspace, options: SolverOptions, mesh: PathLike | None) -> None:
        self.workspace, self.options = workspace, options
        self.given = _given_case(mesh)
        if not workspace.settings.outputs:
            raise FoamcgmError(f"there is no output to compare. Add `outputs` to {SETTINGS}.")
        ensure_frozen(workspace, options.runner != "local")
        self.reference = ensure_reference(workspace)

    def of_design(self, design: str) -> Confirmation:
        """Against the original at the same parameter values; without a shape, at the case's."""
        design_set, number = self._load(design)
        values = parameters.own_values(self.workspace)
        if design_set.designs.basis:
            values = design_set.designs.values(number)
        named = f"{design_set.name}/{store.design_id(number)}"
        return self.against({"": named}, {"": values}, Claim())

    def against(
        self, designs: Mapping[str, str], values: ByCondition, claim: Claim
    ) -> Confirmation:
        """Both by condition: the design's runs, and the original's parameters."""
        loaded = {condition: self._load(design) for condition, design in designs.items()}
        pairs = {c: [f"{control_set(self.reference, values[c])}/0000", designs[c]] for c in designs}
        first = claim.completed(self._changes(pairs, {}))
        names = verdict.claimed(first, claim.goal) or claim.everything(first)
        tolerances = claim.shares(
            {name: PRECISION * first[name].difference for name in names}, first
        )
        first = claim.completed(self._changes(pairs, tolerances))
        design, cells = next(iter(designs.values())), self.reference.mesh.cells.count
        try:
            # Two meshes that were made apart differ by more than a mesh and its morph do.
            for morphs in (False, True):
                sets = self._second_sets(loaded, values, morphs)
                runs = {c: [f"{one.name}/0000" for one in own] for c, own in sets.items()}
                second = claim.completed(claim.trimmed(self._changes(runs, tolerances)))
                shaped = next(iter(sets.values()))[1]
                if shaped.request.mesh != REMESHED or not verdict.is_undecided(
                    first, second, names
                ):
                    break
        except (CannotFollow, NotSolved) as error:
            doubt = f"{str(error).removesuffix('.')}. {GIVE_A_MESH}"
            return Confirmation(design, "", [cells], [], first, {}, {}, [doubt])
        established, doubts = verdict.judge(first, second, claim.goal)
        for name in list(established):
            gains = claim.shares({name: first[name].difference}, first)
            for c in designs:
                unsettled = unsettled_in_window(self.reference, pairs[c] + runs[c], _at(c, gains))
                established = {n: g for n, g in established.items() if n != name or not unsettled}
                doubts += unsettled.values()
        way, both = (
            str(shaped.request.mesh),
            [cells, on_its_mesh(self.reference, shaped).mesh.cells.count],
        )
        solved = [run for pair in runs.values() for run in pair]
        near = [text for text in verdict.near_misses(second, claim.goal) if text not in doubts]
        return Confirmation(
            design, way, both, solved, first, second, established, doubts, claim.trims, near
        )

    def _load(self, design: str) -> tuple[DesignSet, int]:
        design_set, number = load_design(self.workspace, design)
        name = design_set.name
        record = records.read_record(self.workspace, name, number)
        if record and (changes := self.reference.freshness.run_changes(record)):
            raise FoamcgmError(
                f"the run of {design} is stale: {listed(changes)} changed since. Undo the change, "
                f"or repeat it with `foamcgm run {name} --redo-stale` and optimise again."
            )
        return design_set, number

    def _changes(
        self, pairs: Mapping[str, list[str]], tolerances: Mapping[str, float]
    ) -> dict[str, Change]:
        """Of each output at each condition."""
        changes = {}
        for condition, pair in pairs.items():
            for name, change in self._change(pair, _at(condition, tolerances)).items():
                changes[keyed(condition, name)] = change
        return changes

    def _change(self, designs: list[str], tolerances: Mapping[str, float]) -> dict[str, Change]:
        """From the first to the second, which are solved if need be."""
        runs = solve_together(self.workspace, designs, self.options, tolerances)
        for design, run in zip(designs, runs, strict=True):
            if run.state != DONE:
                on_second = has_own_mesh(self.workspace, design.partition("/")[0])
                raise (NotSolved if on_second else FoamcgmError)(f"{design} {run.remark}")
        return paired(self.workspace, designs, verdict.changes(*runs))

    def _second_sets(
        self, designs: Mapping[str, tuple[DesignSet, int]], values: ByCondition, morphs: bool
    ) -> dict[str, list[DesignSet]]:
        """Of the original and the design at each condition. The first one's meshes serve all."""
        first, *others = designs
        control, shaped = self._first_sets(*designs[first], values[first], morphs)
        sets = {first: [control, shaped]}
        for condition in others:
            design_set, number = designs[condition]
            pairs = (
                (control, _unmorphed(values[condition])),
                (shaped, design_set.designs.take([number])),
            )
            sets[condition] = [
                self._like(one, own, shaped.request.start or None) for one, own in pairs
            ]
        return sets

    def _like(self, other: DesignSet, designs: Designs, start: str | None) -> DesignSet:
        def copy(folder: Path) -> str:
            shutil.copytree(set_folder(self.workspace, other.name) / OWN_MESH, folder)
            return str(other.request.mesh)

        return self._set([other.name, designs.values(0)], designs, copy, start, other.patches)

    def _first_sets(
        self, design_set: DesignSet, number: int, values: Mapping[str, float], morphs: bool
    ) -> list[DesignSet]:
        """Of the original and of the design, which is not meshed afresh if it `morphs`.

        Other designs use the same original.
        """
        workspace, maker = self.workspace, SecondMesh(self.reference, design_set, number)
        first = parameters.own_values(workspace) if workspace.settings.warm else values
        base = self._set(
            [self._state(), design_set.patches, first],
            _unmorphed(first),
            lambda folder: maker.of_original(folder, self.given),
        )
        original, way = on_its_mesh(self.reference, base), str(base.request.mesh)
        way = FINER if morphs else way
        assert isinstance(original, OtherMesh)
        # A solution that is carried to another mesh would disturb the design, and not the original.
        start = base.name if workspace.settings.warm and way != REMESHED else None

        def copy(folder: Path) -> str:
            copy_files(mesh_files(original.folder), folder)
            return way

        control = base
        if start or values != first:
            control = self._set([base.name, values], _unmorphed(values), copy, start)
        shaped = self._set(
            [
                base.name,
                start or way,
                design_set.identity,
                number,
                design_set.designs.values(number),
            ],
            design_set.designs.take([number]),
            lambda folder: maker.of_design(folder, original, way),
            start,
            design_set.patches,
        )
        return [control, shaped]

    def _state(self) -> object:
        """All that the second mesh is made from."""
        current, workspace = self.reference.current, self.workspace
        cases = filter(None, [self.reference.folder, self.given])
        roots = [root for case in cases for root in (case, *processor_folders(case))]
        files = [store.file_digest(path) for root in roots for path in mesh_files(root).values()]
        settings = (
            workspace.settings_inputs("morph", "run/start") | self.reference.freshness.set_inputs()
        )
        places = [
            (str(one), store.digest(one.faces.tobytes())) for one in landmarks_of(self.reference)
        ]
        return files, settings, places, current.preparation and current.preparation.inputs

    def _set(
        self,
        key: list[object],
        designs: Designs,
        make_mesh: Callable[[Path], str],
        start: str | None = None,
        patches: Sequence[str] = (),
    ) -> DesignSet:
        workspace, given = self.workspace, store.digest(repr(key))
        name = f"confirm-{given[:6]}"
        with store.lock(workspace.folder, "meshes", name):
            if set_folder(workspace, name).is_dir():
                return DesignSet.load(workspace, name)
            with scratch_folder(workspace) as scratch:
                way = make_mesh(scratch / OWN_MESH)
                request = Request(
                    origin=NO_SHAPE, given=given, mesh=way, start=start or msgspec.UNSET
                )
                return save_set(
                    workspace,
                    name,
                    request,
                    lambda: designs,
                    list(patches),
                    add_files=lambda folder: (scratch / OWN_MESH).rename(folder / OWN_MESH),
                )


class NotSolved(FoamcgmError):
    """A run on the second mesh has failed."""


def _unmorphed(values: Mapping[str, float]) -> Designs:
    return Designs(1, {name: np.array([value]) for name, value in values.items()})


def _at(condition: str, values: Mapping[str, float]) -> dict[str, float]:
    prefix = keyed(condition, "")
    return {name.removeprefix(prefix): v for name, v in values.items() if name.startswith(prefix)}
