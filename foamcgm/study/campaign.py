"""One set's runs: prepares, solves and collects each design, and can be cut off at any point.

A run is finished when its snapshot folder exists, and that folder appears by a single rename.
"""

import errno
import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from foamcgm.errors import RunFailure, listed
from foamcgm.foam import scripts, verdict
from foamcgm.foam.parallel import parallel_steps, set_subdomains
from foamcgm.foam.process import Processes
from foamcgm.numerics.arrays import Array
from foamcgm.study import store
from foamcgm.study.case.reference import Reference
from foamcgm.study.designs.sets import BASELINE, DesignSet
from foamcgm.study.ledger import records
from foamcgm.study.manifests import read_manifest, write_manifest
from foamcgm.study.manifests.runs import RunMarker, Solution
from foamcgm.study.options import RunOptions
from foamcgm.study.results import Run
from foamcgm.study.runs import snapshots
from foamcgm.study.runs.cases import CaseWriter
from foamcgm.study.runs.restarting import remaining_steps
from foamcgm.study.runs.starts import Start
from foamcgm.study.runs.steps import run_steps

MARKER = ".foamcgm.json"  # in a run's folder, while no step of ours is at work there
BEGUN = ".foamcgm-begun.json"  # the same, while our steps are at work
NEARLY_FULL = 1 << 22
GRACE = 3  # seconds in which a scheduler's signal, having killed the solver, reaches us too


class Campaign:
    def __init__(
        self,
        reference: Reference,
        design_set: DesignSet,
        options: RunOptions,
        starts: Sequence[Start],
        in_job: bool = False,
    ) -> None:
        """Without `starts`, runs start cold. A scheduler may cut off a run that is `in_job`."""
        self.reference, self.design_set, self.options = reference, design_set, options
        self.starts, self.in_job = starts, in_job
        self.workspace, self.freshness = reference.workspace, reference.freshness
        self.writer = CaseWriter(reference, design_set)
        settings, self.solver = self.workspace.settings, self.workspace.control.application
        serial = self.workspace.steps("warm" if starts else "solve")
        self.steps = parallel_steps(serial, self.solver, settings.ranks, settings.cluster.launcher)
        self._marker = RunMarker(set=design_set.identity, solve_inputs=self.freshness.solve_inputs)

    @cached_property
    def processes(self) -> Processes:
        return self.workspace.processes()

    def run_folder(self, number: int) -> Path:
        return records.run_folder(self.workspace, self.design_set.name, number)

    def forget_failure(self, number: int) -> None:
        """So that the run counts as not begun."""
        record = records.read_record(self.workspace, self.design_set.name, number)
        if record and not record.done:
            store.remove(self.run_folder(number) / MARKER)
            store.remove(records.snapshot_folder(self.workspace, self.design_set.name, number))

    def give_up(self, number: int, failure: RunFailure, marker: RunMarker | None = None) -> Run:
        snapshot = records.snapshot_folder(self.workspace, self.design_set.name, number)
        with store.new_folder(snapshot) as partial:
            return self._record(number, partial, marker or self._marker, failure)

    def settled(self, number: int) -> Run | None:
        """The run, if there is nothing to do for it or nothing that was asked for."""
        record = records.read_record(self.workspace, self.design_set.name, number)
        if record is None or record.set != self._marker.set:
            return None
        changes = self.freshness.run_changes(record)
        if not record.done:
            again = self.options.retry_failed or self.options.collect_only or changes
            return None if again else records.as_run(number, record)
        if not changes:
            return records.as_run(number, record)
        if self.options.redo_stale or self._is_collectable(number):
            return None
        reason = f"{listed(changes)} changed. Pass --redo-stale to solve it again."
        return Run(store.design_id(number), "stale", reason)

    def execute(self, number: int, wait: bool = True) -> Run | None:
        """None if another command is at this design and `wait` is false."""
        from filelock import Timeout

        guard = store.lock(
            self.workspace.folder, "runs", self.design_set.name, store.design_id(number)
        )
        try:
            guard.acquire(timeout=-1 if wait else 0)
        except Timeout:
            return None
        try:
            return self.settled(number) or self._execute(number)
        finally:
            guard.release()

    def _execute(self, number: int) -> Run:
        started, id_ = time.perf_counter(), store.design_id(number)
        case = self.run_folder(number)
        snapshot = records.snapshot_folder(self.workspace, self.design_set.name, number)
        for path in (case, snapshot):
            store.remove_leftovers(path)
        points = self.writer.points(number)
        marker = self._marker
        try:
            if self._is_collectable(number):
                marker = read_manifest(case / MARKER, RunMarker)
                try:
                    return self._collect(number, case, points, marker)
                except RunFailure:
                    solved_by_us = marker.seconds is not None and not self.options.retry_failed
                    if self.options.collect_only or solved_by_us:
                        raise
            if self.options.collect_only:
                return Run(id_, "pending", "there is no solved case to collect.")
            if self.in_job and self._is_current(case / BEGUN) and self._went_on(case):
                marker = read_manifest(case / BEGUN, RunMarker)
            else:
                marker = self._prepare(number, case, points)
                if self.options.prepare_only:
                    return Run(id_, "prepared")
                (case / MARKER).rename(case / BEGUN)
                run_steps(self.processes, self.steps, case, self.workspace.settings.time_limit)
            marker = replace(marker, seconds=time.perf_counter() - started)
            write_manifest(case / MARKER, marker)
            (case / BEGUN).unlink()
            return self._collect(number, case, points, marker)
        except RunFailure as failure:
            if shutil.disk_usage(self.workspace.folder).free < NEARLY_FULL:
                store.remove(case)
                raise OSError(errno.ENOSPC, "No space left on device", str(case)) from None
            if self.options.collect_only and not verdict.solver_log(case, ""):
                return Run(id_, "prepared", failure.reason)
            if self.in_job:
                time.sleep(GRACE)
            (case / BEGUN).unlink(missing_ok=True)
            return self.give_up(number, failure, marker)

    def _went_on(self, case: Path) -> bool:
        """Whether a run that was cut off could be solved to its end from its last written time."""
        steps = remaining_steps(case, self.reference.mesh, self.steps, self.solver)
        for log in case.glob(f"log.{self.solver}*") if steps else ():
            log.rename(case / f"cut-off.{log.stat().st_mtime_ns}.{log.name}")
        try:
            run_steps(self.processes, steps, case, self.workspace.settings.time_limit)
        except RunFailure as failure:
            if failure.kind != "crashed":
                raise
            time.sleep(GRACE)
            return False
        return bool(steps)

    def _is_collectable(self, number: int) -> bool:
        return self._is_current(self.run_folder(number) / MARKER)

    def _is_current(self, path: Path) -> bool:
        if not path.is_file():
            return False
        marker = read_manifest(path, RunMarker)
        return (marker.set, marker.solve_inputs) == (self._marker.set, self._marker.solve_inputs)

    def _prepare(self, number: int, case: Path, points: Array) -> RunMarker:
        quality = self.writer.gate.judge(points) if self.writer.gate else None
        if quality and quality.fault:
            advice = "Lower the amplitude; `foamcgm check` says how far."
            raise RunFailure("rejected", f"in the morphed mesh, {quality.fault}. {advice}")
        marker = replace(self._marker, quality=quality)
        with store.new_folder(case) as partial:
            self.writer.write(partial, number, points)
            for start in self.starts:
                start.write(number, partial / self.writer.start)
            if self.workspace.settings.ranks > 1:
                set_subdomains(partial, self.workspace.settings.ranks)
            if not (partial / "Allrun").exists():
                scripts.write_allrun(partial, self.steps)
            write_manifest(partial / MARKER, marker)
        return marker

    def _collect(self, number: int, case: Path, points: Array, marker: RunMarker) -> Run:
        snapshot = records.snapshot_folder(self.workspace, self.design_set.name, number)
        with store.new_folder(snapshot) as partial:
            solution = snapshots.collect(self.reference, case, points, partial)
            if self.design_set.name == BASELINE:
                snapshots.save_start(self.reference, case, partial)
            return self._record(number, partial, marker, solution)

    def _record(
        self, number: int, folder: Path, marker: RunMarker, outcome: Solution | RunFailure
    ) -> Run:
        record = records.write_record(folder, self.freshness, marker, outcome)
        return records.as_run(number, record)
