"""The runners that solve in batch jobs. All they know is on disk, so any command can take over."""

import shlex
import subprocess
import sys
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from foamcgm.errors import FoamcgmError, RunFailure, shown
from foamcgm.study import store
from foamcgm.study.campaign import Campaign
from foamcgm.study.ledger import jobs as job_records
from foamcgm.study.ledger.scheduler import Scheduler
from foamcgm.study.manifests import write_manifest
from foamcgm.study.manifests.runs import Job
from foamcgm.study.results import Run
from foamcgm.study.runners import run_locally
from foamcgm.study.runs.restarting import latest_time

MOST_ATTEMPTS = 3  # jobs in a row that end without taking a run further
AGENT = [sys.executable, "-m", "foamcgm.study.job_agent"]


def run_in_jobs(runner: str, campaign: Campaign, numbers: list[int], jobs: int) -> Iterator[Run]:
    if campaign.options.prepare_only or campaign.options.collect_only:
        yield from run_locally(campaign, numbers, jobs)
        return
    queue = Queue(runner, campaign)
    campaign.writer.morpher  # noqa: B018 (built once here, and not by every job)
    for number in numbers:
        campaign.forget_failure(number)
    waiting = list(numbers)
    while True:
        queue.update(waiting)
        finished = [
            run for run in map(queue.campaign.settled, waiting) if run and run.state != "stale"
        ]
        yield from finished
        ids = {run.id for run in finished}
        waiting = [number for number in waiting if store.design_id(number) not in ids]
        if not waiting:
            return
        time.sleep(campaign.workspace.settings.cluster.poll)


slurm, pbs, lsf = (partial(run_in_jobs, name) for name in ("slurm", "pbs", "lsf"))


class Queue:
    def __init__(self, runner: str, campaign: Campaign) -> None:
        self.runner, self.workspace, self.name = (
            runner,
            campaign.workspace,
            campaign.design_set.name,
        )
        options = replace(campaign.options, retry_failed=False)
        self.campaign = Campaign(
            campaign.reference, campaign.design_set, options, campaign.starts, campaign.frozen
        )
        self.settings = self.workspace.settings.cluster
        self.folder = job_records.job_folder(self.workspace, self.name)
        self.folder.mkdir(parents=True, exist_ok=True)
        Scheduler(runner, self.folder)
        self._attempts: Counter[tuple[int, float]] = Counter()

    def update(self, waiting: list[int]) -> None:
        """Drop the jobs that have ended, and submit what no job has, as far as the limit allows."""
        with store.lock(self.workspace.folder, "jobs", self.name):
            known = job_records.recorded(self.folder)
            live = job_records.still_live(self.folder, known)
            for job in known:
                if job not in live:
                    self._close(job)
            taken = {number for job in live for number in job.numbers}
            free = [n for n in waiting if n not in taken and self.campaign.settled(n) is None]
            size, room = self.settings.runs_per_job, max(self.settings.most_jobs - len(live), 0)
            new = [self._record(free[at : at + size]) for at in range(0, len(free), size)[:room]]
        if any(job.id is None for job in live + new):
            self._submit()

    def _close(self, job: Job) -> None:
        left = [number for number in job.numbers if self.campaign.settled(number) is None]
        if left:
            reached = left[0], latest_time(self.campaign.run_folder(left[0]))
            self._attempts[reached] += 1
            if self._attempts[reached] >= MOST_ATTEMPTS:
                reason = (
                    f"{MOST_ATTEMPTS} jobs, last {job.id}, ended without taking the run further. "
                    "Check the set-up lines, raise wallTime, or write times more often."
                )
                log = shown(job.path(self.folder, ".log"))
                self.campaign.abandon(left[0], RunFailure("timeout", reason, log))
        job.path(self.folder).unlink()

    def _record(self, numbers: list[int]) -> Job:
        key = f"{store.design_id(numbers[0])}-{uuid.uuid4().hex[:6]}"
        job = Job(
            key=key,
            runner=self.runner,
            numbers=numbers,
            options=self.campaign.options,
            frozen=self.campaign.frozen.key if self.campaign.frozen else None,
        )
        script = job.path(self.folder, ".sh")
        work = shlex.join([*AGENT, "work", str(self.workspace.case), self.name, key])
        lines = ["#!/bin/bash", "exec 2>&1", *self.settings.setup, f"exec {work}", ""]
        store.write_file(script, "\n".join(lines).encode())
        script.chmod(0o755)
        write_manifest(job.path(self.folder), job)
        return job

    def _submit(self) -> None:
        # In a session of its own, so that no kill can come between a submission and its record.
        done = subprocess.run(
            [*AGENT, "submit", str(self.workspace.case), self.name],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            start_new_session=True,
        )
        if done.returncode:
            raise FoamcgmError(done.stderr.strip())
