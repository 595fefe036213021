"""Brings what a study knows of its case up to date, before a command judges its runs."""

import re
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from foamcgm.errors import FoamcgmError
from foamcgm.foam import installation
from foamcgm.foam.dictionary import Dictionary
from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.foam.inputs.meaning import meaning, statements
from foamcgm.foam.inputs.trees import copy_files
from foamcgm.foam.layout import in_mesh
from foamcgm.foam.steps.commands import program_of
from foamcgm.study import store
from foamcgm.study.case.frozen import Frozen
from foamcgm.study.case.reference import Reference, ensure_reference, is_out_of_date, prepare
from foamcgm.study.case.scratch import scratch_folder
from foamcgm.study.case.trial import differing_fields, trial
from foamcgm.study.designs.sets import BASELINE, DesignSet, baseline_set, write_outputs
from foamcgm.study.ledger import earlier_formats, records
from foamcgm.study.ledger.current import current_case, extra_files, names_of
from foamcgm.study.ledger.earlier import bring_back
from foamcgm.study.ledger.inputs import Reads
from foamcgm.study.ledger.layout import plain_layout
from foamcgm.study.manifests import write_manifest
from foamcgm.study.manifests.case import REFERENCE_FILE, UPGRADE_FILE, Upgrade
from foamcgm.study.runs.earlier_morphs import mark_displacing_runs
from foamcgm.study.runs.freezing import ensure_frozen
from foamcgm.study.runs.later_outputs import add_later_outputs
from foamcgm.study.runs.other_case import OtherCases
from foamcgm.study.workspace import Workspace

# The only programs before the solver that formats 1 and 2 took from a script.
INITIALISERS = re.compile(
    r"set(Expr|ExprBoundary|Turbulence)?Fields|setAlphaField|setWaves|potentialFoam"
    r"|applyBoundaryLayer|boxTurb|createBoxTurb|makeFaMesh"
)


def restore_runs(workspace: Workspace) -> None:
    with suppress(FoamcgmError):  # the command itself says what is wrong with the case
        for name in bring_back(workspace):
            is_baseline = name == BASELINE
            write_outputs(
                workspace,
                baseline_set(workspace) if is_baseline else DesignSet.load(workspace, name),
            )


def catch_up(workspace: Workspace) -> None:
    """Where this fails, what may have changed counts as changed, and the command says so."""
    workspace.settings  # noqa: B018 (a mistake there is the first thing to report)
    reference = current_case(workspace).reference
    if reference is None or installation.find() is None:
        return
    with suppress(FoamcgmError, PermissionError):
        if not reference.upgraded:
            _upgrade(workspace)
        elif is_out_of_date(workspace):
            prepare(workspace)
            restore_runs(workspace)
        if not reference.surveyed:
            mark_displacing_runs(Reference(workspace))
        add_later_outputs(workspace)


def _upgrade(workspace: Workspace) -> None:
    """Finds out, once, which runs of formats 1 and 2 solved another case than this one."""
    old = ensure_reference(workspace)
    before, manifest = earlier_formats.solve_inputs(old.current), old.current.reference
    assert manifest is not None
    with ExitStack() as stack:
        # Their zones and carried files go with the next step.
        folder = stack.enter_context(scratch_folder(workspace))
        copy_files({name: old.folder / name for name in manifest.carried}, folder)
        frozen = ensure_frozen(workspace)
        reference = Reference(workspace)
        everywhere = _as_then(reference, frozen, {name: folder / name for name in manifest.carried})
    others, touched = OtherCases(reference, frozen), {}
    for name in store.folders_in(workspace.folder / "designs"):
        design_set = DesignSet.load(workspace, name)
        found = {*everywhere, *_of_parameters(reference, design_set, frozen)}
        is_first = True
        for number, record in records.read_records(workspace, name).items():
            case = records.run_folder(workspace, name, number)
            if record.done and record.solve_inputs == before and case.is_dir() and not found:
                values = design_set.designs.values(number)
                with suppress(FoamcgmError):  # a parameter is gone, and the set says so
                    found.update(
                        line.partition(" ")[0]
                        for line in others.differences(case, values, thorough=is_first)
                    )
                is_first = False
        if found:
            touched[design_set.identity] = sorted(found)
    upgrade = Upgrade(before=before, after=frozen.manifest.proof.inputs, touched=touched)
    write_manifest(reference.current.frozen_folder / UPGRADE_FILE, upgrade)
    assert reference.current.reference is not None
    write_manifest(
        reference.folder / REFERENCE_FILE, replace(reference.current.reference, upgraded=True)
    )
    current_case.cache_clear()


def _as_then(reference: Reference, frozen: Frozen, carried: Mapping[str, Path]) -> list[str]:
    """Sets the first steps of a run as it was made then beside those of one now."""
    workspace, steps, solver = reference.workspace, frozen.manifest.steps, frozen.manifest.solver
    if not workspace.settings.proves:
        return []
    guessed = [step for step in steps if INITIALISERS.fullmatch(program_of(step))] + [solver]
    then_steps = workspace.given_steps("solve") or guessed
    names = plain_layout(workspace.case) | {n: n for n in extra_files(workspace, then_steps)}
    then = CaseFiles(
        workspace.case, {n: workspace.case / own for n, own in names.items()} | dict(carried)
    )
    now = reference.with_mesh(frozen.files)
    with trial(workspace, then, then_steps) as old, trial(workspace, now, steps) as new:
        found = (
            ["steps"]
            if old.has_solved and differing_fields(old.result, new.result, reference.mesh)
            else []
        )
        found += [
            name
            for name in Reads.of(frozen.manifest.proof.inputs).names
            if in_mesh(name)
            and name in then
            and name in now
            and meaning(then, name) != meaning(now, name)
        ]
    if frozen.manifest.proof.every_step and "residualControl" in now.text("system/fvSolution"):
        found.append("outputs")  # they came from an earlier row than the last
    return found


def _of_parameters(reference: Reference, design_set: DesignSet, frozen: Frozen) -> list[str]:
    """Those that changed a shared include, or did not reach a warm start."""
    current, settings, found = reference.current, reference.workspace.settings, []
    for name in settings.parameters.keys() & set(design_set.varied):
        slot = settings.parameters[name].slot
        file = names_of(slot, current.start, current.twins)[0]
        entry = (frozen.files.survey(file)[0] or Dictionary()).find(slot.entry)
        sharing = [
            n
            for n in frozen.files
            if n != file
            and entry
            and any(one.target == entry.source for one in frozen.files.survey(n)[1].includes)
        ]
        is_shared = bool(entry and entry.source != frozen.files.root / file and sharing)
        lines = (line.partition(" ") for line in frozen.manifest.proof.effects.get(name, ()))
        is_computed = settings.warm and any(
            key.endswith("/value") and "#" in statements(frozen.files.dictionary(n), n)[key]
            for n, _, key in lines
        )
        if is_shared or is_computed:
            found.append(f"parameters/{name}")
    return found
