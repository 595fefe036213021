"""One set's runs: prepares, solves and collects each design, and can be cut off at any point.

A run is finished when its snapshot folder exists, and that folder appears by a single rename.
"""

import errno
import shutil
import time
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from foamcgm.errors import RunFailure
from foamcgm.foam import scripts, verdict
from foamcgm.foam.fields import read_field, write_field
from foamcgm.foam.parallel import parallel_steps, set_subdomains
from foamcgm.foam.process import Processes
from foamcgm.numerics.arrays import Array
from foamcgm.study import store
from foamcgm.study.case.reference import Reference
from foamcgm.study.designs.sets import BASELINE, DesignSet
from foamcgm.study.ledger import records
from foamcgm.study.ledger.records import DONE
from foamcgm.study.results import Run
from foamcgm.study.runs import snapshots
from foamcgm.study.runs.cases import CaseWriter
from foamcgm.study.runs.restarting import remaining_steps
from foamcgm.study.runs.steps import run_steps
from foamcgm.study.store import Manifest
from foamcgm.study.surrogates.predicted_start import PredictedStart
from foamcgm.study.workspace import changed, listed

MARKER = ".foamcgm.json"  # in a run's folder, while no step of ours is at work there
BEGUN = ".foamcgm-begun.json"  # the same, while our steps are at work
NEARLY_FULL = 1 << 22
GRACE = 3  # seconds in which a scheduler's signal, having killed the solver, reaches us too


@dataclass(frozen=True)
class Options:
    prepare_only: bool = False
    collect_only: bool = False
    retry_failed: bool = False
    redo_stale: bool = False
    use_stale: bool = False
    from_prediction: bool = False
    in_job: bool = False  # of a scheduler, which may cut a run off and start it again


class Campaign:
    def __init__(self, reference: Reference, chosen: DesignSet, options: Options) -> None:
        self.reference, self.chosen, self.options = reference, chosen, options
        self.workspace, self.freshness = reference.workspace, reference.freshness
        self.writer = CaseWriter(reference, chosen)
        self.warm = self.workspace.settings.warm and chosen.name != BASELINE
        self.predicted = PredictedStart(reference, chosen) if options.from_prediction else None
        settings, self.solver = self.workspace.settings, self.workspace.control.application
        serial = self.workspace.steps("warm" if self.warm or self.predicted else "solve")
        self.steps = parallel_steps(serial, self.solver, settings.ranks, settings.cluster.launcher)
        self._inputs = {"set": chosen.identity, "solve_inputs": self.freshness.solve_inputs}

    @cached_property
    def processes(self) -> Processes:
        return self.workspace.processes()

    def run_folder(self, number: int) -> Path:
        return records.run_folder(self.workspace, self.chosen.name, number)

    def forget_failure(self, number: int) -> None:
        """So that the run counts as not begun."""
        record = records.read_record(self.workspace, self.chosen.name, number)
        if record and record["state"] != DONE:
            store.remove(self.run_folder(number) / MARKER)
            store.remove(records.snapshot_folder(self.workspace, self.chosen.name, number))

    def give_up(self, number: int, failure: RunFailure, facts: Manifest | None = None) -> Run:
        snapshot = records.snapshot_folder(self.workspace, self.chosen.name, number)
        with store.new_folder(snapshot) as partial:
            facts = (facts or {}) | records.failed(self.workspace, failure)
            return self._record(number, partial, facts)

    def settled(self, number: int) -> Run | None:
        """The run, if there is nothing to do for it or nothing that was asked for."""
        record = records.read_record(self.workspace, self.chosen.name, number)
        if record is None or record["set"] != self.chosen.identity:
            return None
        changes = self.freshness.run_changes(record)
        if record["state"] != DONE:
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

        guard = store.lock(self.workspace.folder, "runs", self.chosen.name, store.design_id(number))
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
        snapshot = records.snapshot_folder(self.workspace, self.chosen.name, number)
        for path in (case, snapshot):
            store.remove_leftovers(path)
        points = self.writer.points(number)
        facts: dict[str, Any] = {}
        try:
            if self._is_collectable(number):
                facts = store.read_manifest(case / MARKER)["facts"]
                try:
                    return self._collect(number, case, points, facts)
                except RunFailure:
                    solved_by_us = "seconds" in facts and not self.options.retry_failed
                    if self.options.collect_only or solved_by_us:
                        raise
            if self.options.collect_only:
                return Run(id_, "pending", "there is no solved case to collect.")
            if self.options.in_job and self._is_current(case / BEGUN) and self._went_on(case):
                facts = store.read_manifest(case / BEGUN)["facts"]
            else:
                facts = self._prepare(number, case, points)
                if self.options.prepare_only:
                    return Run(id_, "prepared")
                (case / MARKER).rename(case / BEGUN)
                run_steps(self.processes, self.steps, case, self.workspace.settings.time_limit)
            facts["seconds"] = time.perf_counter() - started
            store.write_manifest(case / MARKER, self._inputs | {"facts": facts})
            (case / BEGUN).unlink()
            return self._collect(number, case, points, facts)
        except RunFailure as failure:
            if shutil.disk_usage(self.workspace.folder).free < NEARLY_FULL:
                store.remove(case)
                raise OSError(errno.ENOSPC, "No space left on device", str(case)) from None
            if self.options.collect_only and not verdict.solver_log(case, ""):
                return Run(id_, "prepared", failure.reason)
            time.sleep(GRACE * self.options.in_job)
            (case / BEGUN).unlink(missing_ok=True)
            return self.give_up(number, failure, facts)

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

    def _is_current(self, marker: Path) -> bool:
        if not marker.is_file():
            return False
        manifest = store.read_manifest(marker)
        same_case = not changed(manifest["solve_inputs"], self.freshness.solve_inputs)
        return same_case and manifest["set"] == self.chosen.identity

    def _prepare(self, number: int, case: Path, points: Array) -> dict[str, Any]:
        facts: dict[str, Any] = {}
        if self.writer.gate:
            quality = self.writer.gate.judge(points)
            if quality.fault:
                advice = "Lower the amplitude; `foamcgm check` says how far."
                raise RunFailure("rejected", f"in the morphed mesh, {quality.fault}. {advice}")
            facts["quality"] = asdict(quality)
        with store.new_folder(case) as partial:
            self.writer.write(partial, number, points)
            if self.warm:
                self._start_warm(number, partial)
            if self.predicted:
                self.predicted.write(number, partial / self.writer.start)
            if self.workspace.settings.ranks > 1:
                set_subdomains(partial, self.workspace.settings.ranks)
            if not (partial / "Allrun").exists():
                scripts.write_allrun(partial, self.steps)
            store.write_manifest(partial / MARKER, self._inputs | {"facts": facts})
        return facts

    def _start_warm(self, number: int, case: Path) -> None:
        start = records.snapshot_folder(self.workspace, BASELINE, 0) / snapshots.START
        solved_at = DesignSet.load(self.workspace, BASELINE).designs.values(0)
        for path in start.iterdir():
            field = read_field(path, self.reference.mesh)
            field = self.writer.with_own_conditions(field, path.name, solved_at, number)
            write_field(case / self.writer.start / path.name, field)

    def _collect(self, number: int, case: Path, points: Array, facts: dict[str, Any]) -> Run:
        snapshot = records.snapshot_folder(self.workspace, self.chosen.name, number)
        with store.new_folder(snapshot) as partial:
            solution = snapshots.collect(self.reference, case, points, partial)
            if self.chosen.name == BASELINE:
                snapshots.save_start(self.reference, case, partial)
            return self._record(number, partial, facts | solution)

    def _record(self, number: int, folder: Path, facts: dict[str, Any]) -> Run:
        record = records.write_record(folder, self.freshness, self.chosen.identity, facts)
        return records.as_run(number, record)
