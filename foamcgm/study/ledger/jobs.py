"""The records of a set's batch jobs. Needs no NumPy.

A job is recorded before it is submitted, and its record goes when it has left the queue.
"""

from pathlib import Path

from foamcgm.study import store
from foamcgm.study.ledger.scheduler import Scheduler
from foamcgm.study.manifests import read_manifest
from foamcgm.study.manifests.runs import Job
from foamcgm.study.workspace import Workspace


def job_folder(workspace: Workspace, name: str) -> Path:
    return workspace.folder / "jobs" / name


def recorded(folder: Path) -> list[Job]:
    files = (file for file in store.names_in(folder) if file.endswith(".json"))
    return [read_manifest(folder / file, Job) for file in files]


def still_live(folder: Path, jobs: list[Job]) -> list[Job]:
    """A job counts as live until its scheduler says otherwise."""
    ended: set[str] = set()
    for runner in {job.runner for job in jobs}:
        ids = {job.id for job in jobs if job.id and job.runner == runner}
        live = Scheduler(runner, folder).live(ids)
        ended |= set() if live is None else ids - live
    return [job for job in jobs if job.id not in ended]


def in_the_queue(workspace: Workspace, name: str) -> set[int]:
    """The designs that a queued or running job has."""
    folder = job_folder(workspace, name)
    live = still_live(folder, recorded(folder))
    return {number for job in live if job.id for number in job.numbers}
