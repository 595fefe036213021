"""What is allowed, spared and kept while a case's script is watched."""

import itertools
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from foamcgm.errors import RunFailure
from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.foam.inputs.meaning import meaning
from foamcgm.foam.inputs.trees import copy_files
from foamcgm.foam.layout import (
    CONTROL,
    MESH,
    MESH_CORE,
    existing,
    has_mesh,
    in_mesh,
    in_time_folder,
)
from foamcgm.foam.steps.calls import Call, Event, failure_of
from foamcgm.foam.steps.observer import Observer, OtherCase
from foamcgm.foam.steps.plan import mesh_inputs
from foamcgm.foam.steps.scratch import Scratch
from foamcgm.study.case.meshing import mesh_files, refuse_unsupported, signature
from foamcgm.study.ledger.layout import plain_layout, start_of
from foamcgm.study.manifests.case import MeshCall
from foamcgm.study.store.fingerprints import Fingerprint
from foamcgm.study.workspace import Workspace

MOST_SOLVER_CALLS = 20
# This list only saves time. A mesher that is not on it runs, and its mesh is then set aside.
SLOW_MESHERS = re.compile(
    r"snappy(Hex|Refine)Mesh|foamy(Hex|Quad)Mesh|cartesian(2D)?Mesh|(p|tet)Mesh"
)
# After the solver a script may plot, copy results away or send mail. Only these run then.
HARMLESS = re.compile(
    r"cp|mv|rm|ln|mkdir|cat|sed|[gm]?awk|[ef]?grep|ls|head|tail|tee|cut|tr|sort|wc|touch|chmod|bc"
    r"|expr|seq|date|echo|printf|test|true|false|dirname|basename|readlink|realpath|g?(un)?zip"
    r"|find|xargs|env|time|nice|(ba|da)?sh"
)


@dataclass(frozen=True)
class KnownMesh:
    """A mesh that is there before the script starts."""

    case: Path  # the folder that holds it, under constant
    spares_slow_meshers: bool = False
    calls: Sequence[MeshCall] | None = None  # that made it, and need not run again
    by_hand_too: bool = False  # whether the script is known to do more to it than those calls


class StartOver(Exception):
    """A short cut does not hold for this script."""


class ScriptObserver(Observer):
    awaits_background = True

    def __init__(
        self, scratch: Scratch, workspace: Workspace, known: KnownMesh | None, solves: int
    ) -> None:
        """Until the solver has run `solves` times, any program may run."""
        super().__init__(scratch, workspace.processes())
        self.workspace, self.known, self.solves = workspace, known, solves
        self.mesh = scratch.folder / "mesh"  # holds the mesh as the solver found it
        self.stages: list[object] = []  # a signature of the mesh after each change
        self.is_substituted = bool(known and known.calls is not None)
        self._is_replay = self.is_substituted
        self.withheld: list[tuple[int, Call]] = []  # each after so many runs of the solver
        self.failure: RunFailure | None = None
        self.script_events = 0  # how many of the events are not those of steps that we add
        self.provided: dict[str, str] = {}
        self._restored_at = 0  # the number of events when the known mesh was last put back
        self._to_skip = list(known.calls or ()) if known else []

    def allows(self, call: Call) -> bool:
        solved = len(self.solver_calls)
        if solved >= self.solves:
            inside = all(self.scratch.is_inside(word, call.folder) for word in call.words[1:])
            follows = call.program == "tail" and any(
                re.match("-\\w*[fF]|--follow", word) for word in call.words
            )
            is_elsewhere = call.foam and (call.folder != "." or "-case" in call.words)
            if (
                follows
                or is_elsewhere
                or not (inside and (call.foam or HARMLESS.fullmatch(call.program)))
            ):
                self.withheld.append((solved, call))
                return False
        if not call.foam or solved:
            return True
        read = self._spared(call)
        if read is not None:
            self.is_substituted = True
            self.events.append(Event(call, set(read), meanings=read, skipped_mesher=True))
        if self.is_substituted:
            self._put_known_mesh(anew=read is not None)
        return read is None

    def _spared(self, call: Call) -> Fingerprint | None:
        """What the call would read, if the known mesh is its result."""
        if self.known is None:
            return None
        if self.known.calls is not None:
            if not self._to_skip or self._to_skip[0].words != call.words:
                return None
            earlier = self._to_skip.pop(0)
            if self._meanings(earlier.read) != earlier.read:
                raise StartOver
            return earlier.read
        if not self.known.spares_slow_meshers:
            return None
        if self.is_substituted and call.program == "renumberMesh":
            return {}
        if not SLOW_MESHERS.fullmatch(call.program) or (
            not self.is_substituted and signature(self.known.case) in self.stages
        ):
            return None
        surfaces = (
            n for n in self.watcher.names() if re.match("constant/.+/", n) and not in_mesh(n)
        )
        named = [word for word in call.words if (self.case / word).is_file()]
        return self._meanings([f"system/{call.program}Dict", "system/meshDict", *named, *surfaces])

    def _meanings(self, names: Iterable[str]) -> Fingerprint:
        files = CaseFiles(self.case, {n: self.case / n for n in names if (self.case / n).is_file()})
        found = {name: meaning(files, name) for name in files}
        included = (one.target for name in files for one in files.survey(name)[1].includes)
        self.watcher.forget(*files, *map(files.relative, included))
        return found

    def _put_known_mesh(self, anew: bool) -> None:
        """Zones and sets that the script adds to it stay, unless it changed the cells too."""
        assert self.known is not None
        since = self.events[self._restored_at :]
        changed = {name for event in since for name in event.changed if in_mesh(name)}
        self._restored_at = len(self.events)
        if changed:
            if anew or any(map(MESH_CORE.fullmatch, changed)):
                shutil.rmtree(self.case / MESH, ignore_errors=True)
            copy_files(mesh_files(self.known.case), self.case)
            self.watcher.forget(*filter(in_mesh, {*self.watcher.names(), *mesh_files(self.case)}))

    def keep_to_this_mesh(self) -> None:
        """The meshing steps have made it. Whatever the script goes on to make is set aside."""
        if not self.is_substituted and has_mesh(self.case):
            self.known = KnownMesh(self.scratch.folder / "made", spares_slow_meshers=True)
            copy_files(mesh_files(self.case), self.known.case)
            self.watcher.forget(*filter(in_mesh, self.watcher.names()))
            self.is_substituted, self._restored_at = True, len(self.events)

    def before_solver(self, call: Call) -> None:
        if len(self.solver_calls) > MOST_SOLVER_CALLS:
            raise OtherCase(f"the script runs the solver more than {MOST_SOLVER_CALLS} times.")
        if len(self.solver_calls) <= call.solves:  # which may be counted already
            self.provide_fields(unless_any=True)
            self.keep_mesh()
            refuse_unsupported(self.case)

    def provide_fields(self, unless_any: bool) -> None:
        """Where the script has not put the initial fields in their place."""
        start = start_of(self.workspace.case)[0]
        layout = plain_layout(self.workspace.case)
        fields = {name: own for name, own in layout.items() if name.startswith(f"{start}/")}
        missing = {name: own for name, own in fields.items() if not existing(self.case / name)}
        if not (unless_any and len(missing) < len(fields)):
            copy_files(
                {
                    name: self.case / own
                    for name, own in missing.items()
                    if (self.case / own).is_file()
                },
                self.case,
            )
            self.watcher.forget(*missing, *missing.values())
            self.provided |= missing

    def keep_mesh(self) -> None:
        if self.is_substituted:
            self._put_known_mesh(anew=False)
        shutil.rmtree(self.mesh, ignore_errors=True)
        copy_files(mesh_files(self.case), self.mesh)
        self.watcher.forget(*filter(in_mesh, self.watcher.names()))

    def after(self, call: Call) -> None:
        if not (call.foam and call.said):
            return
        own = [event for event in self.events if event.call is call]
        failure = failure_of(call)
        if call.solves:
            self.failure, self.stopped = failure, failure is not None
            return
        if self.solver_calls:
            return
        meshes = any(event.meshes for event in own)
        fields = {
            name for event in own for name in event.read | event.changed if in_time_folder(name)
        }
        if meshes and self.is_substituted and (fields or failure or self._is_replay):
            raise StartOver
        if meshes:
            self._drop_included(own)
            own[-1].meanings = self._meanings(
                {name for event in own for name in mesh_inputs(event)}
            )
            if self.known and not self.is_substituted and has_mesh(self.case) and not failure:
                self.stages.append(signature(self.case))
                self.watcher.forget(*filter(in_mesh, self.watcher.names()))
        if failure and self.known and not fields and self.known.spares_slow_meshers:
            self.is_substituted = True  # the case is meshed, and cannot be meshed again
        elif failure:
            self.failure, self.stopped = failure, True

    def _drop_included(self, events: list[Event]) -> None:
        """They count as part of what includes them, and controlDict's not at all."""
        names = {CONTROL, *(name for event in events for name in event.read if not in_mesh(name))}
        files = CaseFiles(self.case, {n: self.case / n for n in names if (self.case / n).is_file()})
        included = {
            files.relative(one.target) for n in files for one in files.survey(n)[1].includes
        }
        self.watcher.forget(*files, *included)
        for event in events:
            event.read -= included

    def check_short_cuts(self) -> None:
        if self.known and self.known.calls is not None:
            by_hand = any(event.meshes and not event.skipped_mesher for event in self._unsolved())
            if self._to_skip or (by_hand and not self.known.by_hand_too):
                raise StartOver
            if self.failure and not self.solver_calls:
                raise StartOver

    def _unsolved(self) -> Iterator[Event]:
        return itertools.takewhile(lambda event: not event.solves, self.events)
