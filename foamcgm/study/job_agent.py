"""The two programs behind a cluster runner: one submits recorded jobs, one is the job."""

import signal
import sys
from dataclasses import replace
from pathlib import Path

from foamcgm.errors import FoamcgmError
from foamcgm.study import store
from foamcgm.study.ledger.jobs import job_folder, recorded
from foamcgm.study.ledger.scheduler import Scheduler
from foamcgm.study.manifests import read_manifest, write_manifest
from foamcgm.study.manifests.runs import Job
from foamcgm.study.workspace import Workspace
lazy from foamcgm.study.campaign import Campaign
lazy from foamcgm.study.case.frozen import Frozen
lazy from foamcgm.study.case.reference import Reference
lazy from foamcgm.study.designs.sets import DesignSet, write_outputs
lazy from foamcgm.study.runners.run import starts_of
lazy from foamcgm.study.runs.freezing import ensure_frozen
lazy from foamcgm.study.runs.second_mesh_cases import on_its_mesh


def submit(workspace: Workspace, name: str) -> None:
    folder, settings = job_folder(workspace, name), workspace.settings
    with store.lock(workspace.folder, "jobs", name):
        waiting = [job for job in recorded(folder) if job.id is None]
        for place, job in enumerate(waiting):
            script, title = job.path(folder, ".sh"), f"foamcgm-{name}-{job.key}"
            try:
                id_ = Scheduler(job.runner, folder).submit(
                    script, title, settings.cluster, settings.ranks
                )
            except FoamcgmError:
                for refused in waiting[place:]:
                    refused.path(folder).unlink()
                raise
            write_manifest(job.path(folder), replace(job, id=id_))


def work(workspace: Workspace, name: str, key: str) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    job = read_manifest(job_folder(workspace, name) / f"{key}.json", Job)
    frozen = Frozen.load(workspace, job.frozen) if job.frozen else ensure_frozen(workspace)
    design_set = DesignSet.load(workspace, name)
    reference = on_its_mesh(Reference(workspace), design_set)
    starts = starts_of(reference, design_set, job.options)
    campaign = Campaign(reference, design_set, job.options, starts, frozen, in_job=True)
    for run in filter(None, map(campaign.execute, job.numbers)):
        print(f"{name}/{run.id} {run.remark}", flush=True)
    write_outputs(workspace, design_set)


def main(action: str, case: str, *words: str) -> None:
    try:
        workspace = Workspace(Path(case), lambda *_: None)
        if action == "submit":
            submit(workspace, *words)
        else:
            work(workspace, *words)
    except (FoamcgmError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("The scheduler ended this job.")


if __name__ == "__main__":
    main(*sys.argv[1:])
