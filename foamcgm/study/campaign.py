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

lazy from filelock import Timeout

from foamcgm.errors import RunFailure, listed
from foamcgm.foam import verdict
from foamcgm.foam.steps.commands import Step, write_allrun
from foamcgm.foam.steps.parallel import parallel_steps, set_subdomains
from foamcgm.foam.steps.process import Processes
from foamcgm.numerics.arrays import Array
from foamcgm.study import store
from foamcgm.study.case.frozen import Frozen
from foamcgm.study.case.reference import Reference
from foamcgm.study.designs.sets import BASELINE, DesignSet
from foamcgm.study.ledger import records
from foamcgm.study.ledger.earlier import holds_work, new_snapshot, set_aside
from foamcgm.study.ledger.records import BEGUN, MARKER
from foamcgm.study.manifests import read_manifest, write_manifest
from foamcgm.study.manifests.runs import RunMarker, RunRecord, Solution
from foamcgm.study.manifests.sets import Tolerances
from foamcgm.study.options import RunOptions
from foamcgm.study.results import Run
from foamcgm.study.results.runs import DONE
from foamcgm.study.runs import snapshots
from foamcgm.study.runs.adjoint import Adjoints
from foamcgm.study.runs.cases import marker_of
from foamcgm.study.runs.continuing import (
    ends_with_the_run,
    extend,
    may_continue,
    read_tolerances,
    wants_more,
)
from foamcgm.study.runs.other_case import OtherCases, as_another
from foamcgm.study.runs.restarting import is_restartable, remaining_steps
from foamcgm.study.runs.second_mesh_cases import writer_for
from foamcgm.study.runs.starts import Start
from foamcgm.study.runs.steps import Stepper, on_unmorphed_points, steps_of

NEARLY_FULL = 1 << 22
GRACE = 3  # seconds in which a scheduler's signal, having killed the solver, reaches us too


class Campaign:
    def __init__(
        self,
        reference: Reference,
        design_set: DesignSet,
        options: RunOptions,
        starts: Sequence[Start],
        frozen: Frozen | None = None,
        in_job: bool = False,
    ) -> None:
        """Without `starts`, runs start cold. A scheduler may cut off a run that is `in_job`.

        Without a frozen case, runs can be looked at and collected, and not prepared.
        """
        self.reference, self.design_set, self.options = reference, design_set, options
        self.starts, self.frozen, self.in_job = starts, frozen, in_job
        self.workspace, self.freshness = reference.workspace, reference.freshness
        self.writer, self._identity = writer_for(reference, design_set, frozen), design_set.identity
        self._marker = marker_of(reference, design_set, frozen) if frozen else None
        self.solver = frozen.manifest.solver if frozen else reference.current.solver
        self.adjoints = Adjoints(reference, design_set.name, options)
        self.first_steps: list[Step] = []  # that set up the initial fields
        self.steps: list[Step] = []  # from the solver on
        if frozen:
            settings, known = self.workspace.settings, frozen.manifest
            warm = self.workspace.given_steps("warm") if starts else None
            first, serial = steps_of(known.steps, known.proof.solving, self.solver, warm)
            self.first_steps = on_unmorphed_points(first, self.writer.unmorphed_steps)
            self.steps = parallel_steps(
                serial, self.solver, settings.ranks, settings.cluster.launcher
            )

    @cached_property
    def processes(self) -> Processes:
        variables = self.frozen.manifest.environment if self.frozen else {}
        return self.workspace.processes().with_variables(variables)

    def run_folder(self, number: int) -> Path:
        return records.run_folder(self.workspace, self.design_set.name, number)

    def forget_failure(self, number: int) -> None:
        """So that the run counts as not begun."""
        record = self._stored(number)
        if record and not record.done:
            if self._is_discarded(number):
                store.remove(self.run_folder(number) / MARKER)
            store.remove(records.snapshot_folder(self.workspace, self.design_set.name, number))

    def give_up(self, number: int, failure: RunFailure, marker: RunMarker | None = None) -> Run:
        marker = marker or self._marker
        assert marker is not None
        with new_snapshot(self.workspace, self.design_set.name, number) as partial:
            return self._record(number, partial, marker, failure)

    def abandon(self, number: int, failure: RunFailure) -> None:
        """What is left to do for a run. A flow that is done stays so."""
        if self._settled_flow(number):
            self.adjoints.give_up(number, failure.reason)
        else:
            self.give_up(number, failure)

    def settled(self, number: int) -> Run | None:
        """The run, if there is nothing to do for it or nothing that was asked for."""
        run = self._settled_flow(number)
        return None if run and run.state == DONE and self.adjoints.due(number) else run

    def _settled_flow(self, number: int) -> Run | None:
        record = self._stored(number)
        if record is None or record.set != self._identity:
            return None
        is_ours = self._marker and record.solve_inputs == self._marker.solve_inputs
        collecting = self.freshness.collect_changes(record.collect_inputs)
        changes = collecting if is_ours else self.freshness.run_changes(record)
        if not changes and self._would_continue(number, record):
            return None
        if not record.done:
            # It may have failed for an output that is no longer asked for.
            has_changed = changes or record.collect_inputs != self.freshness.collect_inputs
            again = self.options.retry_failed or self.options.collect_only or has_changed
            return None if again else records.as_run(number, record)
        if not changes:
            snapshot = records.snapshot_folder(self.workspace, self.design_set.name, number)
            return records.as_run(number, record) if records.is_whole(snapshot, record) else None
        if self.options.redo_stale or self._is_collectable(number):
            return None
        reason = f"{listed(changes)} changed. Pass --redo-stale to solve it again."
        return Run(store.design_id(number), "stale", reason)

    def _would_continue(self, number: int, record: RunRecord) -> bool:
        asked, on_second_mesh = self._tolerances, bool(self.design_set.request.mesh)
        is_short = record.extensions < asked.extensions and record.converged_at is None
        return (
            not (self.options.collect_only or self.options.prepare_only)
            and (is_short or wants_more(record, asked.outputs, swings_too=on_second_mesh))
            and may_continue(self.workspace, record)
            and (self._is_collectable(number) or self._is_current(self.run_folder(number) / BEGUN))
        )

    @cached_property
    def _is_continuable(self) -> bool:
        if not (self.frozen and self.workspace.control.steady):
            return False
        return is_restartable(self.steps, self.solver) and not ends_with_the_run(self.frozen)

    @cached_property
    def _tolerances(self) -> Tolerances:
        return read_tolerances(self.workspace, self.design_set.name)

    def execute(self, number: int, wait: bool = True) -> Run | None:
        """None if another command is at this design and `wait` is false."""
        guard = store.lock(
            self.workspace.folder, "runs", self.design_set.name, store.design_id(number)
        )
        try:
            guard.acquire(timeout=-1 if wait else 0)
        except Timeout:
            return None
        try:
            run = self._settled_flow(number) or self._execute(number)
            if run.state == DONE and self.adjoints.due(number):
                self.adjoints.solve(number, self.processes, self.writer.points(number))
            return run
        finally:
            guard.release()

    def _execute(self, number: int) -> Run:
        """A run that has not settled is recorded as that, and then continued."""
        run = self._attempt(number)
        for _ in range(self.workspace.settings.extensions):
            case, record = self.run_folder(number), self._stored(number)
            if not (record and self._would_continue(number, record)):
                break
            marker = read_manifest(case / MARKER, RunMarker)
            if not extend(case, float(self.writer.start), marker.extensions):
                break
            write_manifest(case / MARKER, replace(marker, extensions=marker.extensions + 1))
            (case / MARKER).rename(case / BEGUN)
            run = self._attempt(number)
        return run

    def _stored(self, number: int) -> RunRecord | None:
        record = records.read_record(self.workspace, self.design_set.name, number)
        return record and records.as_asked(record, self.workspace)

    def _attempt(self, number: int) -> Run:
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
                    if run := self._collect_found(number, case, points, marker):
                        return run
                except RunFailure:
                    solved_by_us = marker.seconds is not None and not self.options.retry_failed
                    if self.options.collect_only or solved_by_us:
                        raise
                if self.options.prepare_only and marker.seconds is None:  # someone may be at it
                    return Run(id_, "prepared")
            if self.options.collect_only:
                return self._uncollectable(number)
            begun = self._to_take_up(case)
            marker = begun or marker
            if not (begun and self._went_on(case, begun)):
                marker = self._prepare(number, case, points)
                if self.options.prepare_only:
                    return Run(id_, "prepared")
                (case / MARKER).rename(case / BEGUN)
                self._solve(number, case)
            assert marker is not None
            marker = replace(
                marker,
                seconds=(marker.seconds or 0) + time.perf_counter() - started,
                continuable=self._is_continuable,
            )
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

    def _to_take_up(self, case: Path) -> RunMarker | None:
        """Of a run that a scheduler has cut off, or that is being continued."""
        begun = read_manifest(case / BEGUN, RunMarker) if self._is_current(case / BEGUN) else None
        return begun if begun and (self.in_job or begun.extensions) else None

    def _went_on(self, case: Path, begun: RunMarker) -> bool:
        """Whether a run that was cut off could be solved to its end from its last written time."""
        steps = remaining_steps(case, self.reference.mesh, self.steps, self.solver)
        for log in case.glob(f"log.{self.solver}*") if steps else ():
            log.rename(case / f"cut-off.{log.stat().st_mtime_ns}.{log.name}")
        try:
            self._stepper(case).run(steps)
        except RunFailure as failure:
            if failure.kind != "crashed" or begun.extensions:
                raise
            time.sleep(GRACE)
            return False
        return bool(steps)

    def _solve(self, number: int, case: Path) -> None:
        stepper = self._stepper(case)
        stepper.run(self.first_steps)
        self._start(number, case)
        stepper.run(self.steps, before_solver=self.writer.steer)

    def _stepper(self, case: Path) -> Stepper:
        return Stepper(self.processes, case, self.solver, self.workspace.settings.time_limit)

    def _start(self, number: int, case: Path) -> None:
        for start in self.starts:
            start.write(self.writer, number, case / self.writer.start)

    def _solve_changes(self, marker: RunMarker) -> list[str]:
        """The case may be edited while a campaign goes on with the frozen one."""
        if self._marker and marker.solve_inputs == self._marker.solve_inputs:
            return []
        return self.freshness.solve_changes(marker.solve_inputs, marker.set)

    def _is_collectable(self, number: int) -> bool:
        return self._is_current(self.run_folder(number) / MARKER)

    def _uncollectable(self, number: int) -> Run:
        path = self.run_folder(number) / MARKER
        changes = self._solve_changes(read_manifest(path, RunMarker)) if path.is_file() else []
        if not changes:
            return Run(store.design_id(number), "pending", "there is no solved case to collect.")
        reason = f"{listed(changes)} changed since it was prepared. Pass --use-stale to collect it."
        return Run(store.design_id(number), "stale", reason)

    def _is_current(self, path: Path) -> bool:
        if not path.is_file():
            return False
        marker = read_manifest(path, RunMarker)
        takes_stale = self.options.collect_only and self.options.use_stale
        return marker.set == self._identity and (takes_stale or not self._solve_changes(marker))

    def _prepare(self, number: int, case: Path, points: Array) -> RunMarker:
        assert self._marker is not None
        quality = self.writer.quality(number)
        if quality and quality.fault:
            advice = "Lower the amplitude; `foamcgm check` says how far."
            raise RunFailure("rejected", f"in the morphed mesh, {quality.fault}. {advice}")
        marker, steps = replace(self._marker, quality=quality), self.first_steps + self.steps
        with store.new_folder(case) as partial:
            self.writer.write_inputs(partial, number, points)
            if self.workspace.settings.ranks > 1:
                set_subdomains(partial, self.workspace.settings.ranks)
            if self.options.prepare_only and self.starts:
                if self.first_steps:
                    self._stepper(partial).run(self.first_steps)
                self._start(number, partial)
                steps = self.steps
            if self.options.prepare_only:
                self.writer.steer(partial)
            if not (partial / "Allrun").exists():
                write_allrun(partial, [step.command for step in steps], self.solver)
            write_manifest(partial / MARKER, marker)
            if holds_work(case) and not self._is_discarded(number):
                set_aside(self.workspace, case)
        return marker

    def _is_discarded(self, number: int) -> bool:
        """Whether the run's folder holds only our own steps' work, broken off or to be retried."""
        path = self.run_folder(number) / MARKER
        if not path.is_file():
            return True
        record = self._stored(number)
        is_retried = self.options.retry_failed and record is not None and not record.done
        return is_retried and read_manifest(path, RunMarker).seconds is not None

    def _collect_found(
        self, number: int, case: Path, points: Array, marker: RunMarker
    ) -> Run | None:
        """A case that was prepared for someone else may have been edited. None if it is redone."""
        edits = []
        is_by_hand = marker.seconds is None and holds_work(case)
        if is_by_hand and marker.frozen and not self.design_set.request.mesh:
            others = OtherCases(self.reference, Frozen.load(self.workspace, marker.frozen))
            edits = others.edits(case, self.design_set.varied_values(number))
        if edits and self.options.redo_stale:
            return None
        run = self._collect(number, case, points, as_another(marker, edits))
        reason = f"it was solved with another {listed(edits)}. Pass --redo-stale to solve it anew."
        return Run(run.id, "stale", reason) if edits else run

    def _collect(self, number: int, case: Path, points: Array, marker: RunMarker) -> Run:
        with new_snapshot(self.workspace, self.design_set.name, number) as partial:
            values = self.design_set.designs.values(number)
            solution = snapshots.collect(self.reference, case, points, values, partial)
            if not self.starts:
                self.writer.check_filling(case)
            if self.design_set.name == BASELINE or self._starts_others():
                snapshots.save_start(self.reference, case, partial)
            return self._record(number, partial, marker, solution)

    def _starts_others(self) -> bool:
        """Whether it is to a second mesh what the baseline is to the study's own."""
        request = self.design_set.request
        return bool(request.mesh and not request.start and self.workspace.settings.warm)

    def _record(
        self, number: int, folder: Path, marker: RunMarker, outcome: Solution | RunFailure
    ) -> Run:
        record = records.write_record(folder, self.freshness, marker, outcome)
        return records.as_run(number, record)
