"""A batch scheduler, through psij-python."""

import subprocess
from collections.abc import Collection
from datetime import timedelta
from pathlib import Path
from typing import Any

from foamcgm.errors import FoamcgmError
lazy from foamcgm.study.settings.cluster import ClusterSettings

NEVER = 1e8  # seconds


class Scheduler:
    def __init__(self, name: str, folder: Path) -> None:
        try:
            import psij
            from psij.executors.batch.batch_scheduler_executor import BatchSchedulerExecutorConfig
        except ModuleNotFoundError:
            raise FoamcgmError(
                f"the runner '{name}' needs psij-python: pip install psij-python"
            ) from None
        # psij's own polling calls every job failed when the scheduler is slow to answer.
        config = BatchSchedulerExecutorConfig(
            work_directory=folder, initial_queue_polling_delay=int(NEVER), keep_files=True
        )
        self.name, self.folder = name, folder
        self._executor: Any = psij.JobExecutor.get_instance(name, config=config)

    def submit(self, script: Path, title: str, settings: ClusterSettings, ranks: int) -> str:
        """Returns the scheduler's id of the job. Its output goes beside the script, as .log."""
        import psij

        options = {f"{self.name}.{key}": value for key, value in settings.options.items()}
        spec = psij.JobSpec(
            name=title,
            executable=str(script),
            directory=self.folder,
            stdout_path=script.with_suffix(".log"),
            resources=psij.ResourceSpecV1(
                process_count=ranks, processes_per_node=min(ranks, settings.ranks_per_node or ranks)
            ),
            attributes=psij.JobAttributes(
                duration=timedelta(seconds=settings.wall_time),
                queue_name=settings.queue,
                account=settings.account,
                custom_attributes={"slurm.job-name": title, **options},  # psij leaves the name out
            ),
        )
        job = psij.Job(spec)
        try:
            self._executor.submit(job)
        except (psij.SubmitException, FileNotFoundError) as error:
            cause = " ".join(str(error).split())
            raise FoamcgmError(f"{self.name} did not take the job: {cause}") from None
        return str(job.native_id)

    def live(self, ids: Collection[str]) -> set[str] | None:
        """Those that are queued or running. None if the scheduler does not answer."""
        if not ids:
            return set()
        try:
            answer = subprocess.run(
                self._executor.get_status_command(ids), capture_output=True, text=True
            )
            try:
                states = self._executor.parse_status_output(answer.returncode, answer.stdout)
            except AssertionError:  # a state or reason that psij does not know, of any job
                return set(ids) & set(self._executor.list())
        except OSError, RuntimeError, subprocess.CalledProcessError:
            return None
        return {id_ for id_ in ids if id_ in states and not states[id_].final}
