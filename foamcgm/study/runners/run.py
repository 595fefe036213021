"""`run`: takes a set's designs through a runner, here or in the background."""

import subprocess
import sys

import numpy as np

from foamcgm import plugins
from foamcgm.errors import FoamcgmError
from foamcgm.study import store
from foamcgm.study.case.reference import Reference
from foamcgm.study.designs.sample import baseline_set
from foamcgm.study.designs.sets import BASELINE, DesignSet, default_set, set_folder
from foamcgm.study.ledger import records
from foamcgm.study.ledger.records import DONE
from foamcgm.study.results import Detached, Runs
from foamcgm.study.runners import Runner
from foamcgm.study.runners.disk import refuse_if_too_large
from foamcgm.study.runs.campaign import Campaign, Options
from foamcgm.study.store.spreadsheet import write_table
from foamcgm.study.workspace import Workspace


def run(
    workspace: Workspace,
    name: str | None,
    jobs: int,
    runner: str,
    only: list[str],
    options: Options,
) -> Runs:
    reference, chosen = _open(workspace, name, jobs, options)
    launch: Runner = plugins.load("runner", runner)
    name = chosen.name
    campaign = Campaign(reference, chosen, options)
    settled = {number: campaign.settled(number) for number in chosen.numbers(only)}
    runs = {run.id: run for run in settled.values() if run}
    todo = [number for number, run in settled.items() if run is None]
    if todo and not options.collect_only:
        fresh = sum(not campaign.run_folder(number).exists() for number in todo)
        refuse_if_too_large(reference, name, fresh, solving=not options.prepare_only)
    if todo and campaign.warm and not options.collect_only:
        baseline = run(workspace, BASELINE, 1, runner, [], Options(redo_stale=True)).runs[0]
        if baseline.state != DONE:
            raise FoamcgmError(f"warm runs start from the case as it is, which {baseline.remark}")
    if todo:
        label = f"Running {name}"
        workspace.progress(label, 0, len(todo), "")
        for count, finished in enumerate(launch(campaign, todo, jobs), 1):
            runs[finished.id] = finished
            workspace.progress(label, count, len(todo), f"{finished.id} {finished.remark}")
        write_outputs(workspace, chosen)
    folder = workspace.folder / "runs" / name
    return Runs(name, [runs[id_] for id_ in sorted(runs)], len(todo), folder)


def _open(
    workspace: Workspace, name: str | None, jobs: int, options: Options
) -> tuple[Reference, DesignSet]:
    if jobs < 1:
        raise FoamcgmError("the number of jobs must be 1 or more.")
    if options.prepare_only and options.collect_only:
        raise FoamcgmError("--prepare-only and --collect-only exclude each other.")
    workspace.settings  # noqa: B018 (a mistake there is the first thing to report)
    if name == BASELINE:
        return Reference(workspace), baseline_set(workspace)
    chosen = DesignSet.load(workspace, name or default_set(workspace), options.use_stale)
    return Reference(workspace), chosen


def write_outputs(workspace: Workspace, chosen: DesignSet) -> None:
    """outputs.csv: the parameters and outputs of every finished run, for a spreadsheet."""
    found = records.read_records(workspace, chosen.name)
    done = {
        number: record["outputs"] for number, record in found.items() if record["state"] == DONE
    }
    columns = chosen.designs.take(list(done)).parameters | {
        name: np.array([outputs.get(name, np.nan) for outputs in done.values()])
        for name in workspace.settings.outputs
    }
    path = set_folder(workspace, chosen.name) / "outputs.csv"
    with store.new_file(path) as partial:
        write_table(partial, map(store.design_id, done), columns)


def detach(
    workspace: Workspace,
    name: str | None,
    jobs: int,
    runner: str,
    only: list[str],
    options: Options,
) -> Detached:
    """Start `foamcgm run` again, in a session that outlives this one."""
    chosen = _open(workspace, name, jobs, options)[1]
    name = chosen.name
    chosen.numbers(only)
    log = workspace.folder / "runs" / f"log.{name}"
    log.parent.mkdir(exist_ok=True)
    command = [sys.executable, "-m", "foamcgm", "run", name, "--case", str(workspace.case)]
    arguments = [f"--jobs={jobs}", f"--runner={runner}", *(f"--only={word}" for word in only)]
    arguments += [f"--{key.replace('_', '-')}" for key, wanted in vars(options).items() if wanted]
    with log.open("ab") as output:
        process = subprocess.Popen(
            [*command, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    return Detached(name, process.pid, log)
