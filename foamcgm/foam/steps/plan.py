"""Divides what a script was seen to do into what is done once, and the steps of every run."""

import filecmp
import itertools
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path, PurePosixPath

from foamcgm.foam.layout import COMMON, in_mesh, in_time_folder, is_output
from foamcgm.foam.steps.calls import Call, Event
from foamcgm.foam.steps.obstacles import cut_times, names_time

# Only these are trusted to copy whatever the file holds. `sed` may do so by chance.
COPIERS = ("cp", "mv", "ln", "cat", "install", "rsync")
RECORDED = "recorded"  # the folder of what the script wrote itself, for steps to put in place

Origin = str | Path  # of a file: the name of one of the case's own, or what the script made


@dataclass
class Plan:
    files: dict[str, Origin]  # as the first step finds them
    steps: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    consumed: set[str] = field(default_factory=set)  # the case's files that shaped this plan
    meshed_from: set[str] = field(default_factory=set)  # those of them that the mesh came from
    needed: set[str] = field(default_factory=set)  # what the steps read
    after_the_solver: list[Event] = field(default_factory=list)  # that are among the steps


def whole_calls(events: Sequence[Event]) -> list[Event]:
    """One event for each call that can be made again as it stands."""
    joined: list[Event] = []
    by_call: dict[Call, Event] = {}
    for event in events:
        call = _repeatable(event.call)
        whole = by_call.get(call) if call else None
        if whole is None:
            whole = Event(call, meanings=event.meanings, skipped_mesher=event.skipped_mesher)
            joined.append(whole)
            if call:
                by_call[call] = whole
        whole.read |= event.read - whole.written.keys()
        if call and call.stdin:  # the shell has opened it beforehand
            whole.read.add(call.stdin)
        whole.written = {k: v for k, v in whole.written.items() if k not in event.removed}
        whole.written |= event.written
        whole.removed = (whole.removed | event.removed) - whole.written.keys()
        whole.meanings |= event.meanings
    # The shell empties a file just before the call whose output goes there.
    for before, event in itertools.pairwise(joined):
        output = event.call and not event.call.appends and event.call.stdout
        if output and before.call is None and output in before.written:
            event.written.setdefault(output, before.written.pop(output))
            before.read.discard(output)
            event.read.discard(output)
    return joined


def _repeatable(call: Call | None) -> Call | None:
    """The outermost call that has this one's work as its own."""
    if call is None or call.foam:
        return call
    chosen = None if call.piped or call.launches else call
    outer = call.parent
    while outer and not outer.launches:
        chosen, outer = chosen if outer.piped else outer, outer.parent
    return chosen


def mesh_inputs(event: Event) -> set[str]:
    """Of what it read, that which can change the mesh."""
    return {
        name
        for name in event.read
        if not (in_mesh(name) or in_time_folder(name) or COMMON.fullmatch(name) or is_output(name))
    }


class Once(Enum):
    """What is done once, and so kept as the script leaves it."""

    MESH = auto()  # fields that are set before the mesh is finished are set anew in each run
    MESHING = auto()  # all until the mesh is finished
    PREPARING = auto()  # all before the solver


def plan(
    events: Sequence[Event], sources: Mapping[str, Path], once: Once, again: Collection[str] = ()
) -> Plan:
    """`sources` are the files that the script started with. Runs repeat the programs `again`."""
    solving = [at for at, event in enumerate(events) if event.solves]
    first, last = (solving[0], solving[-1]) if solving else (len(events), len(events))
    after = _after_the_solver(events[last + 1 :], cut_times(events))
    kept = [*events[: last + 1], *after]
    meshing, repeated = _classify(kept, first, once, again)
    builder = _Builder(sources, once != Once.MESH)
    for event in kept:
        if event in repeated or event in after:
            builder.repeat(event)
        else:
            builder.do_once(event, meshing=event in meshing)
    found = builder.plan
    found.after_the_solver = after
    others = (event.call for event in events[last + 1 :] if event not in after)
    found.left_out = [call.command for call in others if call and call.foam and not call.asked]
    return found


def _after_the_solver(events: Sequence[Event], times: set[str]) -> list[Event]:
    """Those that add results, and those that change what these read."""
    kept: list[Event] = []
    needed: set[str] = set()
    for event in reversed(events):
        if (_adds_results(event) and not names_time(event, times)) or (
            event.changed & needed and not event.meshes
        ):
            kept.insert(0, event)
            needed |= event.read
    return kept


def _adds_results(event: Event) -> bool:
    """After the solver: whether it wrote a table or a field."""
    if not (event.call and event.call.foam and event.call.status == 0) or event.meshes:
        return False
    fields = [name for name in event.written if in_time_folder(name)]
    return any(name.startswith("postProcessing/") for name in event.written) or (
        bool(fields) and not event.removed and not event.read >= set(fields)
    )


def _classify(
    events: Sequence[Event], first: int, once: Once, again: Collection[str]
) -> tuple[set[Event], set[Event]]:
    """Those that the mesh depends on, and those that runs repeat."""
    meshed = max((at for at, event in enumerate(events[:first]) if event.meshes), default=-1)
    done_until = {Once.MESH: -1, Once.MESHING: meshed, Once.PREPARING: first - 1}[once]
    meshing: set[Event] = set()
    repeated: set[Event] = set()
    for_mesh: set[str] = set()
    needed: set[str] = set()
    for at, event in reversed(list(enumerate(events))):
        call, inputs = event.call, set(filter(_is_input, event.changed))
        if at < first and (event.meshes or event.written.keys() & for_mesh):
            meshing.add(event)
            for_mesh |= mesh_inputs(event)
            continue
        around = at < first and any(name.startswith("../") for name in event.read)  # no run has it
        if (at <= done_until or around) and not (call and call.program in again):
            continue
        if (
            event.solves
            or event.changed & needed
            or event.removed & inputs
            or any(map(in_time_folder, inputs))
            or (inputs and first == len(events))  # what the solver reads is not known
            or (at > first and _adds_results(event))
        ):
            repeated.add(event)
            needed |= event.read
    return meshing, repeated


def _is_input(name: str) -> bool:
    return name.startswith(("system/", "constant/")) or in_time_folder(name)


class _Builder:
    """Follows each file through the events."""

    def __init__(self, sources: Mapping[str, Path], fields_once: bool) -> None:
        self.plan = Plan({name: name for name in sources})
        self.fields_once = fields_once
        self._contents = dict(sources)  # of each file, as the script has it by now
        self._written: set[str] = set()  # by the steps so far
        self._read: set[str] = set()
        self._origins: dict[str, Origin] = {}  # before the event in hand

    def do_once(self, event: Event, meshing: bool) -> None:
        copies, self._origins = self._copies(event), dict(self.plan.files)
        for name in event.changed:
            content = event.written.get(name)
            # A meshing program rewrites the fields that it finds, with their macros expanded.
            rewrites = event.meshes and event.call and event.call.foam and in_time_folder(name)
            if in_mesh(name) or (rewrites and not self.fields_once):
                continue
            origin = self.plan.files.get(copies.get(name, "")) or content
            self._place(name, origin)
        self._consume(event, copies, meshing)
        self._follow(event)

    def repeat(self, event: Event) -> None:
        copies, self._origins, call = self._copies(event), dict(self.plan.files), event.call
        if call is not None and not self._only_moves_files(event, copies):
            self._add(_command(call), event.read, event.changed)
        else:
            self._redo_changes(event, copies)
        self._follow(event)

    def _only_moves_files(self, event: Event, copies: Mapping[str, str]) -> bool:
        is_tool = event.call is not None and event.call.program in (*COPIERS, "rm")
        return is_tool and copies.keys() == event.written.keys()

    def _redo_changes(self, event: Event, copies: Mapping[str, str]) -> None:
        """Steps that change the files as the event did. What no earlier step minds is done now."""
        self._consume(event, copies, meshing=False)
        commands = []
        touched = self._written | self._read
        for name, content in sorted(event.written.items()):
            source, target = copies.get(name), shlex.quote(name)
            if content is None or (is_output(name) and "/" not in name):
                continue
            added = None if source else _appended(self._contents.get(name), content)
            if name not in touched and source not in self._written and added is None:
                self._place(name, self.plan.files.get(source or "") or content)
                continue
            if source is None:
                source = f"{RECORDED}/{len(self.plan.steps)}/{name}"
                self.plan.files[source] = added or content
            folder = PurePosixPath(name).parent
            if not any(PurePosixPath(known).parent == folder for known in self._contents):
                commands.append(f"mkdir -p {shlex.quote(str(folder))}")
            quoted = shlex.quote(source)
            commands.append(f"cat {quoted} >> {target}" if added else f"cp {quoted} {target}")
            self._written.add(name)
            self._read.add(source)
        removed = sorted(event.removed & (self._written | self._read))
        for name in event.removed - set(removed):
            self._place(name, None)
        commands += [shlex.join(["rm", "-f", *removed])] if removed else []
        if commands:
            self._add(" && ".join(dict.fromkeys(commands)), set(), set(removed))

    def _add(self, command: str, read: set[str], changed: set[str]) -> None:
        self.plan.steps.append(command)
        self._read |= read
        self._written |= changed
        self.plan.needed |= self._read

    def _place(self, name: str, origin: Origin | None) -> None:
        if origin is None:
            self.plan.files.pop(name, None)
        else:
            self.plan.files[name] = origin

    def _consume(self, event: Event, copies: Mapping[str, str], meshing: bool) -> None:
        call = event.call
        if (
            call
            and call.foam
            and not (event.meshes or call.asked or any(map(_is_input, event.changed)))
        ):
            return  # it only reports, as checkMesh does
        read = mesh_inputs(event) if event.meshes else event.read - set(copies.values())
        if event.meshes and self.fields_once:
            read |= set(filter(in_time_folder, event.read))
        own = {origin for name in read if isinstance(origin := self._origins.get(name), str)}
        own = {name for name in own if not re.match("system/decomposeParDict", name)}
        self.plan.consumed |= own
        if meshing:
            self.plan.meshed_from |= own & {self._origins.get(name) for name in mesh_inputs(event)}

    def _copies(self, event: Event) -> dict[str, str]:
        """For each written file that is a copy, the file that it was copied from."""
        if event.call is None or event.call.program not in COPIERS:
            return {}
        copies = {}
        candidates = [name for name in event.read | event.removed if name in self._contents]
        if event.call.program == "ln":
            candidates = list(self._contents)
        for name, content in event.written.items():
            base = PurePosixPath(name).name
            alike = (
                other
                for other in sorted(candidates, key=lambda o: (PurePosixPath(o).name != base, o))
                if other != name and content and filecmp.cmp(self._contents[other], content, False)
            )
            if source := next(alike, None):
                copies[name] = source
        return copies

    def _follow(self, event: Event) -> None:
        for name in event.removed:
            self._contents.pop(name, None)
        self._contents |= {name: content for name, content in event.written.items() if content}


def _appended(before: Path | None, after: Path) -> Path | None:
    """A file of what was added at the end, if that is all that changed."""
    old, new = before.read_bytes() if before else b"", after.read_bytes()
    if not old or len(new) <= len(old) or not new.startswith(old):
        return None
    added = after.with_name(f"{after.name}.added")
    added.write_bytes(new[len(old) :])
    return added


def _command(call: Call) -> str:
    command = call.command
    if call.stdin:
        command += f" < {shlex.quote(call.stdin)}"
    if call.stdout and (_is_input(call.stdout) or not (call.foam or is_output(call.stdout))):
        command += f" {'>>' if call.appends else '>'} {shlex.quote(call.stdout)}"
    return command
