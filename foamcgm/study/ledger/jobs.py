"""The records of a set's batch jobs. Needs no NumPy.

A job is recorded before it is submitted, and its record goes when it has left the queue.
"""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from foamcgm.study import store
from foamcgm.study.ledger.scheduler import Scheduler
from foamcgm.study.workspace import Workspace


@dataclass(frozen=True)
class Job:
    key: str
    runner: str
    numbers: list[int]
    options: dict[str, bool]
    id: str | None = None  # the scheduler's

    @classmethod
    def load(cls, path: Path) -> Self:
        manifest = store.read_manifest(path)
        return cls(**{key: value for key, value in manifest.items() if key != "format"})

    def path(self, folder: Path, suffix: str = ".json") -> Path:
        return folder / f"{store.checked_name(self.key, 'job')}{suffix}"

    def save(self, folder: Path) -> None:
        store.write_manifest(self.path(folder), asdict(self))


def job_folder(workspace: Workspace, name: str) -> Path:
    return workspace.folder / "jobs" / name


def recorded(folder: Path) -> list[Job]:
    return [Job.load(folder / file) for file in store.names_in(folder) if file.endswith(".json")]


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
