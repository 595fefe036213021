"""Solves the adjoint of a finished run, for one output at a time."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError, shown, suggest
from foamcgm.foam.adjoint.case import SOLVER, write_adjoint
from foamcgm.foam.adjoint.flow import Flow, NoAdjoint
from foamcgm.foam.adjoint.objectives import force_request, objective_of
from foamcgm.foam.adjoint.reading import read_adjoint
from foamcgm.foam.boundary import select_patches
from foamcgm.foam.builtin.request import Request
from foamcgm.foam.control import Control, evaluated
from foamcgm.foam.dictionary import Dictionary
from foamcgm.foam.expansion import parse_dictionary
from foamcgm.foam.layout import CONTROL
from foamcgm.foam.steps.commands import Step
from foamcgm.foam.steps.parallel import parallel_steps, set_subdomains
from foamcgm.foam.steps.process import Processes
from foamcgm.numerics.arrays import Array
from foamcgm.study import store
from foamcgm.study.case.reference import Reference
from foamcgm.study.ledger import records
from foamcgm.study.ledger.gradients import (
    DERIVATIVES,
    RECORD,
    attempts,
    gradient_folder,
    has_solved_case,
)
from foamcgm.study.manifests import write_manifest
from foamcgm.study.manifests.runs import GradientRecord, RunRecord
from foamcgm.study.options import AUTO, NO_GRADIENTS, RunOptions
from foamcgm.study.settings.outputs import BuiltIn, Output, solved_parts
from foamcgm.study.settings.settings import Settings

FEWEST_ITERATIONS = 300
AGREEMENT = 0.02  # of the output's value in the two solvers
OF_TERMS = 0.01  # a loss is a small difference, and the adjoint solver has fluxes of its own
LOG = f"log.{SOLVER}"


def outputs_asked(settings: Settings, asked: Sequence[str]) -> list[str]:
    """For --gradients: an expression stands for the solved outputs in it."""
    names = [name for name in asked if name != NO_GRADIENTS]
    if names and settings.shape is None:
        raise FoamcgmError("gradients are those by the shape, and the settings have no `shape`.")
    for name in names:
        if name not in (AUTO, *settings.outputs):
            raise FoamcgmError(
                f"--gradients: no output '{name}'. {suggest(name, settings.outputs)}"
            )
    return solved_parts(settings.outputs, settings.outputs if AUTO in names else names)


class Adjoints:
    """Those that a command asks for, in one set."""

    def __init__(self, reference: Reference, name: str, options: RunOptions) -> None:
        self._reference, self._name, self._options = reference, name, options
        self._workspace = reference.workspace
        self._outputs = outputs_asked(self._workspace.settings, options.gradients)

    def due(self, number: int) -> dict[str, Path]:
        """By output, with the folder of each. They need the solved case."""
        if not (self._outputs and has_solved_case(self._workspace, self._name, number)):
            return {}
        freshness, record, due = self._reference.freshness, self._record(number), {}
        design = f"{self._name}/{store.design_id(number)}"
        for output in self._outputs:
            folder = gradient_folder(freshness, design, record, output, self._options.damped)
            tried = attempts(freshness, design, record, output)
            if folder in tried and not self._options.retry_failed:
                continue
            # Other numerics may mend a solve that has failed, and nothing else.
            if all(one.reason and (one.seconds or at == folder) for at, one in tried.items()):
                due[output] = folder
        return due

    def solve(self, number: int, processes: Processes, points: Array) -> None:
        case = records.run_folder(self._workspace, self._name, number)
        adjoint = Adjoint(self._reference, processes, case, self._record(number), points)
        for output, folder in self.due(number).items():
            store.remove_leftovers(folder)
            adjoint.solve(output, self._options.damped, folder)

    def give_up(self, number: int, reason: str) -> None:
        for output, target in self.due(number).items():
            with store.new_folder(target) as folder:
                write_manifest(
                    folder / RECORD,
                    GradientRecord(output=output, damped=self._options.damped, reason=reason),
                )

    def _record(self, number: int) -> RunRecord:
        record = records.read_record(self._workspace, self._name, number)
        assert record is not None
        return record


class Adjoint:
    def __init__(
        self,
        reference: Reference,
        processes: Processes,
        run: Path,
        record: RunRecord,
        points: Array,
    ) -> None:
        """`run` is the solved case, and `points` are those of its mesh."""
        self._reference, self._processes, self._run = reference, processes, run
        self._record, self._points, self._settings = record, points, reference.workspace.settings

    def solve(self, name: str, damped: bool, target: Path) -> None:
        """A failure is stored too."""
        with store.new_folder(target) as folder:
            started, log = time.perf_counter(), folder / "case" / LOG
            reason, laminar = "", False
            try:
                flow = Flow(self._run, self._reference.mesh, self._points)
                derivatives, laminar = self._derivatives(flow, name, damped, log), not flow.model
                np.save(folder / DERIVATIVES, derivatives.astype(np.float32))
            except FoamcgmError as error:
                reason = str(error).removesuffix(".")
            seconds = time.perf_counter() - started if log.exists() else None
            if log.exists():
                log.rename(folder / LOG)
                reason = reason and f"{reason} (see {shown(target / LOG)})"
            store.remove(folder / "case")
            write_manifest(
                folder / RECORD,
                GradientRecord(
                    output=name, damped=damped, laminar=laminar, reason=reason, seconds=seconds
                ),
            )

    def _derivatives(self, flow: Flow, name: str, damped: bool, log: Path) -> Array:
        settings, mesh, case = self._settings, self._reference.mesh, log.parent
        output = settings.outputs[name]
        assert isinstance(output, Output) and settings.shape is not None
        request, factor = self._request(output)
        objective, factor = objective_of(request, flow), factor * output.scale
        iterations = round(float(flow.time) / (Control.of(self._run).number("deltaT") or 1))
        shaped = [patch.name for patch in select_patches(mesh, settings.shape.patches)]
        write_adjoint(case, flow, objective, shaped, max(iterations, FEWEST_ITERATIONS), damped)
        if settings.ranks > 1:
            set_subdomains(case, settings.ranks)
        steps = [Step(SOLVER, solves=True)]
        for step in parallel_steps(steps, SOLVER, settings.ranks, settings.cluster.launcher):
            if self._processes.run(step.command, case, log, settings.time_limit) is None:
                raise NoAdjoint("the adjoint solver was not done within the time limit")
        terms, derivatives = read_adjoint(case, flow, objective, log)
        self._check(name, factor * terms)
        return factor * derivatives

    def _request(self, output: Output) -> tuple[Request, float]:
        if isinstance(output, BuiltIn):
            return output.request, 1.0
        entries = parse_dictionary(evaluated(self._run / CONTROL) or "", self._run / CONTROL)
        function = (entries.section("functions") or Dictionary()).section(output.function)
        return force_request(function or Dictionary(), output.column, output.file)

    def _check(self, name: str, terms: Array) -> None:
        """That the adjoint solver's objective is this output."""
        solved, unsure = self._record.outputs[name], self._record.uncertainties.get(name, 0)
        value, allowed = terms.sum(), AGREEMENT * abs(solved) + OF_TERMS * np.abs(terms).max()
        is_close = abs(value - solved) <= allowed + 10 * unsure
        if not (is_close or name in self._record.cancelled):
            raise NoAdjoint(f"the adjoint solver makes it {value:.4g}, and the run {solved:.4g}")
