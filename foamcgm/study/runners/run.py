"""`run`: takes a set's designs through a runner, here or in the background."""

import subprocess
import sys
from dataclasses import fields, replace

from foamcgm import plugins
from foamcgm.errors import FoamcgmError
from foamcgm.study.campaign import Campaign
from foamcgm.study.case.built_in import in_control_dict
from foamcgm.study.case.reference import Reference, ensure_reference
from foamcgm.study.designs.sets import BASELINE, DesignSet, baseline_set, default_set, write_outputs
from foamcgm.study.ledger import records
from foamcgm.study.ledger.gradients import gradients_of
from foamcgm.study.manifests.sets import Tolerances
from foamcgm.study.options import AUTO, RunOptions
from foamcgm.study.results.runs import DONE, Detached, Runs
from foamcgm.study.results.settling import FEWEST_RUNS
from foamcgm.study.runners import Runner
from foamcgm.study.runners.disk import refuse_if_too_large
from foamcgm.study.runs import snapshots
from foamcgm.study.runs.adjoint import outputs_asked
from foamcgm.study.runs.continuing import tolerances_among, wants_more, write_tolerances
from foamcgm.study.runs.freezing import ensure_frozen
from foamcgm.study.runs.second_mesh_cases import on_its_mesh
from foamcgm.study.runs.starts import Start, WarmStart
from foamcgm.study.workspace import Workspace
lazy from foamcgm.study.surrogates.predicted_start import PredictedStart


def run(workspace: Workspace, options: RunOptions) -> Runs:
    """Adjoints come last, when the flows have settled. One that fails is tried again, damped."""
    reference, design_set = _open(workspace, options)
    outputs = outputs_asked(workspace.settings, options.gradients)
    if outputs and design_set.request.mesh:
        raise FoamcgmError(f"'{design_set.name}' is on a second mesh, which has no gradients.")
    runs = _settle(reference, design_set, replace(options, gradients=()))
    done = [run.id for run in runs.runs if run.state == DONE]
    if not (outputs and done):
        return runs
    for damped in dict.fromkeys([options.damped, True]):
        _run(reference, design_set, replace(options, only=done, damped=damped))
    found = gradients_of(reference.freshness, design_set.name, done, outputs)
    return replace(runs, gradients=found, needs_all=AUTO not in options.gradients)


def solve_adjoints(workspace: Workspace, options: RunOptions) -> None:
    """One attempt at each, in runs that are done."""
    _run(*_open(workspace, options), options)


def _settle(reference: Reference, design_set: DesignSet, options: RunOptions) -> Runs:
    """Once the runs show how much their designs differ, those that are too unsure go on."""
    workspace = reference.workspace
    runs = _run(reference, design_set, options)
    done = [run for run in runs.runs if run.state == DONE]
    has_solved = runs.worked_on and not (options.prepare_only or options.collect_only)
    # An optimisation has tolerances of its own, and a part of a set does not show its spread.
    if not has_solved or design_set.request.goal or options.only or len(done) < FEWEST_RUNS:
        return runs
    tolerances = tolerances_among(done)
    write_tolerances(workspace, design_set.name, Tolerances(outputs=tolerances))
    found = records.read_records(workspace, design_set.name)
    unsure = [run.id for run in done if wants_more(found[int(run.id)], tolerances)]
    if not unsure:
        return runs
    going_on = replace(options, retry_failed=False, redo_stale=False, only=unsure)
    again = {run.id: run for run in _run(reference, design_set, going_on).runs}
    return replace(runs, runs=[again.get(run.id, run) for run in runs.runs])


def _run(reference: Reference, design_set: DesignSet, options: RunOptions) -> Runs:
    workspace, reference = reference.workspace, on_its_mesh(reference, design_set)
    launch: Runner = plugins.load("runner", options.runner)
    name = design_set.name
    starts = starts_of(reference, design_set, options)
    campaign = Campaign(reference, design_set, options, starts)
    settled = {number: campaign.settled(number) for number in design_set.numbers(options.only)}
    runs = {run.id: run for run in settled.values() if run}
    todo = [number for number, run in settled.items() if run is None]
    if any(run.state == "stale" for run in runs.values()):
        in_control_dict(reference, reference.current.files)  # a mistake there may be the cause
    if todo and not options.collect_only:
        frozen = ensure_frozen(workspace, options.prepare_only or options.runner != "local")
        reference = on_its_mesh(ensure_reference(workspace), design_set)
        campaign = Campaign(reference, design_set, options, starts, frozen)
        fresh = sum(not campaign.run_folder(number).exists() for number in todo)
        refuse_if_too_large(reference, name, fresh, solving=not options.prepare_only)
        if any(isinstance(start, WarmStart) for start in campaign.starts):
            _solve_baseline(workspace, design_set.request.start or BASELINE, options.runner)
    if todo:
        label = f"Running {name}"
        workspace.progress(label, 0, len(todo), "")
        for count, finished in enumerate(launch(campaign, todo, options.jobs), 1):
            runs[finished.id] = finished
            workspace.progress(label, count, len(todo), f"{finished.id} {finished.remark}")
    if todo or name == BASELINE:  # whose folder is made anew each time
        write_outputs(workspace, design_set)
    folder = workspace.folder / "runs" / name
    return Runs(name, [runs[id_] for id_ in sorted(runs)], len(todo), folder)


def starts_of(reference: Reference, design_set: DesignSet, options: RunOptions) -> list[Start]:
    starts: list[Start] = []
    workspace, request = reference.workspace, design_set.request
    name = (request.start or "") if request.mesh else BASELINE
    if workspace.settings.warm and name not in ("", design_set.name):
        solved_on = Reference(workspace)
        if request.mesh:
            solved_on = on_its_mesh(solved_on, DesignSet.load(workspace, name))
        solution = records.snapshot_folder(workspace, name, 0) / snapshots.START
        starts.append(WarmStart(solved_on, solution))
    if options.from_prediction and not request.mesh:
        starts.append(PredictedStart(reference, design_set))
    return starts


def detach(workspace: Workspace, options: RunOptions) -> Detached:
    """Start `foamcgm run` again, in a session that outlives this one."""
    design_set = _open(workspace, options)[1]
    design_set.numbers(options.only)
    log = workspace.folder / "runs" / f"log.{design_set.name}"
    log.parent.mkdir(exist_ok=True)
    command = [
        sys.executable,
        "-m",
        "foamcgm",
        "run",
        design_set.name,
        "--case",
        str(workspace.case),
    ]
    with log.open("ab") as output:
        process = subprocess.Popen(
            [*command, *_as_words(replace(options, name=None, detach=False))],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    return Detached(design_set.name, process.pid, log)


def _open(workspace: Workspace, options: RunOptions) -> tuple[Reference, DesignSet]:
    workspace.settings  # noqa: B018 (a mistake there is the first thing to report)
    if options.name == BASELINE:
        return ensure_reference(workspace), baseline_set(workspace)
    design_set = DesignSet.load(
        workspace, options.name or default_set(workspace), options.use_stale
    )
    return ensure_reference(workspace), design_set


def _solve_baseline(workspace: Workspace, name: str, runner: str) -> None:
    (baseline,) = run(workspace, RunOptions(name, runner=runner, redo_stale=True)).runs
    if baseline.state != DONE:
        raise FoamcgmError(f"warm runs start from the case as it is, which {baseline.remark}")


def _as_words(options: RunOptions) -> list[str]:
    """The command line's form of the options that differ from their defaults."""
    words = []
    for option in fields(options):
        flag, value = f"--{option.name.replace('_', '-')}", getattr(options, option.name)
        if isinstance(option.default, bool):
            words += [flag] if value else []
        elif value != option.default:
            words += [f"{flag}={item}" for item in (value if isinstance(value, tuple) else [value])]
    return words
