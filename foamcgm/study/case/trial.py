"""Runs a case's steps with every solver cut short, which shows what they read and write."""

import filecmp
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError, RunFailure
from foamcgm.foam import control, installation, verdict
from foamcgm.foam.fields import read_field
from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.foam.inputs.meaning import meaning
from foamcgm.foam.inputs.trees import files_under
from foamcgm.foam.layout import existing, time_folders
from foamcgm.foam.mesh import Mesh
from foamcgm.foam.snapshot import flatten
from foamcgm.foam.steps.calls import failure_of
from foamcgm.foam.steps.observer import CUT, Observer, OtherCase
from foamcgm.foam.steps.scratch import Scratch
from foamcgm.study.case.scratch import scratch_folder
from foamcgm.study.workspace import Workspace

TOLERANCE = 1e-5  # of a field's largest value: what a file with six digits keeps


@dataclass(frozen=True)
class Trial:
    observer: Observer
    failure: RunFailure | None

    @property
    def case(self) -> Path:
        return self.observer.case

    @property
    def solving(self) -> list[int]:
        return [call.step for call in self.observer.solver_calls]

    @property
    def has_solved(self) -> bool:
        """A later step may still have failed, as one does that needs the whole run."""
        first = self.observer.solver_calls[:1]
        return self.failure is None or any(failure_of(call) is None for call in first)

    @property
    def result(self) -> Path | None:
        """The last time that a solver wrote."""
        return last_time(self.observer)

    def outcome(self) -> dict[str, str]:
        """A digest of each field and table that came of it."""
        folders = [self.case / "postProcessing", *filter(None, [self.result])]
        paths = {f"{top.name}/{f}": top / f for top in folders for f in files_under(top, ".")}
        return {name: meaning(CaseFiles(self.case, paths), name) for name in paths}


def last_time(observer: Observer) -> Path | None:
    folder = observer.result if observer.result.is_dir() else observer.case
    return next(reversed(time_folders(folder)), None)


@contextmanager
def trial(
    workspace: Workspace,
    files: CaseFiles,
    steps: Sequence[str],
    before: Callable[[Path, int], object] = lambda case, step: None,
) -> Iterator[Trial]:
    """`files` include the mesh. `before` is called with the case, before each step."""
    with scratch_folder(workspace) as folder:
        scratch = Scratch(folder, Path("/trial"))  # as in a run, there is nothing around it
        files.write(scratch.case)
        control.override(scratch.case, CUT)  # for a solver that is started where no one sees it
        observer = Observer(scratch, workspace.processes())
        try:
            limit = workspace.settings.time_limit
            statuses = observer.run(steps, limit, lambda step: before(scratch.case, step))
            failure = _failure(observer, steps, statuses)
        except RunFailure as late:
            failure = late
        except OtherCase as error:
            failure = RunFailure("crashed", str(error))
        yield Trial(observer, failure)


def _failure(observer: Observer, steps: Sequence[str], statuses: list[int]) -> RunFailure | None:
    if failure := next(filter(None, map(failure_of, observer.calls)), None):
        return failure
    try:
        for log in [*observer.scratch.folder.glob("log.*"), *observer.case.glob("log.*")]:
            verdict.check_log(log)
    except RunFailure as failure:
        return failure
    # A solver may abort after its end, which `failure_of` has let pass.
    last = [call.status for call in observer.solver_calls if call.step == len(statuses) - 1]
    if any(statuses) and statuses[-1] not in last and not verdict.has_ended(observer.log):
        reason = f"'{steps[len(statuses) - 1]}' ended with status {statuses[-1]}."
        return RunFailure("crashed", reason, str(observer.log))
    return None


def differing_fields(ours: Path | None, theirs: Path | None, mesh: Mesh) -> list[str]:
    """Of two time folders. Names the time if that differs."""
    if (
        ours is None
        or theirs is None
        or not np.isclose(float(ours.name), float(theirs.name), 1e-5, 0)
    ):
        return ["the time"]
    differing = []
    for path in sorted(filter(Path.is_file, theirs.iterdir())):
        name = path.name.removesuffix(".gz")
        own = existing(ours / name)
        if own is None or not (
            _same_file(own, path) or _same_values(ours / name, theirs / name, mesh)
        ):
            differing.append(name)
    return differing


def _same_file(first: Path, second: Path) -> bool:
    files = CaseFiles(first.parent, {first.name: first, f"other/{second.name}": second})
    return filecmp.cmp(first, second, False) or len({meaning(files, name) for name in files}) == 1


def _same_values(first: Path, second: Path, mesh: Mesh) -> bool:
    try:
        ours, theirs = (
            flatten(read_field(path, mesh), mesh, mesh.points) for path in (first, second)
        )
    except FoamcgmError:
        return False
    return bool(np.abs(ours - theirs).max(initial=0) <= TOLERANCE * np.abs(theirs).max(initial=0))


def can_try(workspace: Workspace) -> bool:
    return workspace.settings.proves and installation.find() is not None
