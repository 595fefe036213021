"""Watches the case's own script and meshing steps at work in a copy of the case."""

import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from foamcgm.errors import RunFailure
from foamcgm.foam.inputs.trees import copy_files
from foamcgm.foam.logs import SHELL, TAIL
from foamcgm.foam.steps.calls import Event
from foamcgm.foam.steps.observer import OtherCase
from foamcgm.foam.steps.plan import whole_calls
from foamcgm.foam.steps.scratch import Scratch
from foamcgm.study.case.clean_copy import copy_case
from foamcgm.study.case.meshing import mesh_files
from foamcgm.study.case.scratch import scratch_folder
from foamcgm.study.case.script_observer import KnownMesh, ScriptObserver
from foamcgm.study.workspace import Workspace


@dataclass(frozen=True)
class Observation:
    observer: ScriptObserver
    sources: dict[str, Path]  # the files that the copy began with
    commands: list[str]
    solved: bool  # by those commands themselves

    @cached_property
    def events(self) -> list[Event]:
        return whole_calls(self.observer.events[: self.observer.script_events])

    @cached_property
    def meshing(self) -> list[Event]:
        """Those that change the mesh before the solver runs."""
        unsolved = itertools.takewhile(lambda event: not event.solves, self.events)
        return [event for event in unsolved if event.meshes]


@contextmanager
def observed(
    workspace: Workspace,
    commands: list[str],
    known: KnownMesh | None,
    texts: Mapping[str, str] = {},
    solves: int = 1,
) -> Iterator[Observation]:
    """`texts` stand in for some of the case's files."""
    with scratch_folder(workspace) as folder:
        scratch = Scratch(folder, workspace.case)
        sources = copy_case(workspace, scratch, commands, texts)
        copy_files(mesh_files(known.case) if known else {}, scratch.case)
        observer = ScriptObserver(scratch, workspace, known, solves)
        _run(observer, commands)
        observer.check_short_cuts()
        solved = len(observer.solver_calls)
        # What was withheld after one run of the solver may have prepared the next.
        if all(before == solved for before, _ in observer.withheld):
            sources |= {name: workspace.case / name for name in scratch.fetched}
            yield Observation(observer, sources, commands, solved > 0)
            return
    with observed(workspace, commands, known, texts, solved) as observation:
        yield observation


def _run(observer: ScriptObserver, commands: list[str]) -> None:
    def before(step: int) -> None:
        meshing = observer.workspace.given_steps("mesh") or []
        if meshing and step and commands[step] not in meshing:
            observer.keep_to_this_mesh()

    statuses = observer.run(commands, before=before)
    observer.script_events = len(observer.events)
    if not observer.mesh.exists():
        observer.keep_mesh()
    missing = _missing(observer)
    if observer.solver_calls and not observer.failure and (observer.known or not missing):
        return
    # A missing program explains what fails after it.
    if missing:
        observer.failure = missing if observer.failure or not observer.known else None
    if any(statuses) and not observer.failure:
        reason = f"{commands[len(statuses) - 1]} ended with status {statuses[-1]}."
        observer.failure = RunFailure("crashed", reason, str(observer.log))
    unseen = (
        e
        for e in observer.events
        if not (e.call and e.call.foam)
        for name in e.written
        if name.endswith("/uniform/time")
    )
    if not observer.solver_calls and next(unseen, None):
        raise OtherCase(
            "the script starts the solver by its full path, where it cannot be watched."
        )


def _missing(observer: ScriptObserver) -> RunFailure | None:
    """A program that the shell did not find before the solver ran."""
    solver = next((call.said for call in observer.solver_calls), None)
    logs = [*observer.scratch.folder.glob("log.*"), *observer.case.glob("log.*")]
    for log in logs:
        early = solver is None or log.stat().st_mtime_ns < solver.stat().st_mtime_ns
        if early and (said := SHELL.search(log.read_text(errors="replace")[-TAIL:])):
            return RunFailure("crashed", f"{said[0].strip()}.", str(log))
    return None
