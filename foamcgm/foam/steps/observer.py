"""Runs commands in a scratch copy of a case, and records what they call and what that changes.

Whatever runs in parallel is run in serial, and every solver is cut to its first steps.
"""

import os
import re
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from foamcgm.errors import FoamcgmError, RunFailure, shown
from foamcgm.foam import control
from foamcgm.foam.expansion import read_dictionary
from foamcgm.foam.inputs.trees import files_under
from foamcgm.foam.layout import CONTROL, in_mesh, time_folders
from foamcgm.foam.steps.calls import Call, Event, exported, is_foam_program, serial_words
from foamcgm.foam.steps.commands import log_for, runnable
from foamcgm.foam.steps.interception import IDLE, Order, intercepting
from foamcgm.foam.steps.process import Processes
from foamcgm.foam.steps.scratch import STAND_INS, Scratch
from foamcgm.foam.steps.stand_in import CALL
from foamcgm.foam.steps.watcher import Watcher

FIRST_STEPS = 2
CUT = {"stopAt": "nextWrite", "writeControl": "timeStep", "writeInterval": FIRST_STEPS}
TELLING = {"DebugSwitches": "{ POSIX 1; }"}  # a solver then names each file that it looks for
LOOKED_FOR = re.compile(r'(?m) : name:"([^"]+)"|reading directory "([^"]+)"')
DECOMPOSING = ("decomposePar", "redistributePar", "reconstructPar", "reconstructParMesh")
MOST_ERRORS = 1 << 15  # bytes; more would push the last step out of the part of a log that is read
PATIENCE = 30  # tenths of a second, for a launcher in the background to start its solver
SUBMITTING = ("sbatch", "qsub", "bsub")
NO_SOLVING = {"-postProcess", "-help", "-dry-run", "-dry-run-write"}


class Observer:
    """Subclasses say which calls run, and act before and after them."""

    awaits_background = False

    def __init__(self, scratch: Scratch, processes: Processes) -> None:
        self.scratch, self.case, self.processes = scratch, scratch.case, processes
        self.events: list[Event] = []
        self.calls: list[Call] = []
        self.stopped = False
        self._active: list[Call] = []
        self._step, self._patience = 0, PATIENCE
        self._stand_ins = scratch.folder / "stand-ins"
        self.result = scratch.folder / "result"  # holds the last time that a solver wrote

    def allows(self, call: Call) -> bool:
        return True

    def before_solver(self, call: Call) -> None:
        pass

    def after(self, call: Call) -> None:
        pass

    @property
    def solver_calls(self) -> list[Call]:
        return [call for call in self.calls if call.solves]

    def run(
        self,
        commands: Sequence[str],
        seconds: float | None = None,
        before: Callable[[int], object] = lambda step: None,
    ) -> list[int]:
        """The exit status of each that ran. A command that fails is the last."""
        statuses = []
        commands = [runnable(command, self.case) for command in commands]
        self.scratch.keep_path_in_scripts()
        self.watcher = Watcher(self.scratch.top, self.case)
        path = self.processes.environment["PATH"]
        first = str(self._stand_ins)
        variables = {"PATH": f"{first}{os.pathsep}{path}", STAND_INS: first, "FOAM_APPBIN": first}
        processes = self.processes.with_variables(variables)
        try:
            with intercepting(self._stand_ins, path, self._answer):
                for command in commands:
                    self.log = log_for(command, self.scratch.folder)
                    before(self._step)
                    status = processes.run(self._to_the_end(command), self.case, self.log, seconds)
                    if status is None:
                        raise RunFailure("timeout", f"not done after {seconds:g} s.", str(self.log))
                    self._active.clear()
                    self._note()
                    self._step += 1
                    statuses.append(0 if self.stopped else status)
                    if self.stopped or status:
                        break
        finally:
            self.watcher.close()
            shutil.rmtree(self._stand_ins, ignore_errors=True)
        return statuses

    def _to_the_end(self, command: str) -> str:
        if not (self.awaits_background and command.startswith("./")):
            return command
        return f"({command}\n); status=$?; until {IDLE}; do :; done; exit $status"

    def _answer(self, asked: dict[str, Any]) -> tuple[Order, Callable[[int], bool]]:
        self._note()
        if asked["words"] == [IDLE]:
            return Order(
                ["/bin/sh", "-c", "/bin/sleep 0.1; exit 1"] if self._is_busy() else []
            ), lambda _: not self.stopped
        places = [
            p
            for p in asked["environment"].get("PATH", "").split(os.pathsep)
            if p != str(self._stand_ins)
        ]
        path = os.pathsep.join(places)
        call, program = self._call(asked, path)
        self.calls.append(call)
        if call.program in SUBMITTING and not self.solver_calls:
            raise OtherCase(
                f"the script hands its work to {call.program}, where it cannot be watched."
            )
        if call.program in DECOMPOSING:
            self.scratch.pretend_decomposed()
        runs = program and call.program not in (*DECOMPOSING, "foamcgm") and self.allows(call)
        if not runs or self.stopped:
            return Order(), lambda _: not self.stopped
        order = Order([str(program), *call.words[1:]], {CALL: str(len(self.calls) - 1)})
        if call.foam:
            call.said = self.scratch.folder / f"{len(self.calls)}.{call.program}"
            order.capture = [str(call.said), f"{call.said}.errors"]
            order.environment["PATH"] = path  # what it starts is its own business
        uncut = self._cut(call) if self._may_solve(call) else None
        times = time_folders(self.case)
        self._active.append(call)

        def finish(status: int) -> bool:
            call.status = status
            if uncut is not None:
                self._uncut(call, uncut, times)
            self._note()
            self._active = [other for other in self._active if other is not call]
            if call.said:
                with call.said.open("ab") as log:
                    log.write(Path(order.capture[1]).read_bytes()[-MOST_ERRORS:])
            if call.solves:
                self._keep_result()
            self.after(call)
            return not self.stopped

        return order, finish

    def _is_busy(self) -> bool:
        """Whether a solver is at work in the background, or may be soon."""
        if any(call.foam for call in self._active):
            return True
        self._patience -= 1
        return (
            self._patience > 0
            and not self.solver_calls
            and (self._patience == PATIENCE - 1 or bool(self._active))
        )

    def _call(self, asked: dict[str, Any], path: str) -> tuple[Call, str | None]:
        def program_of(word: str) -> str | None:
            return shutil.which(word if "/" not in word else str(folder / word), path=path)

        def is_foam(word: str) -> bool:
            found = program_of(word)
            return found is not None and is_foam_program(Path(found))

        folder, words = Path(asked["folder"]), asked["words"]
        if folder.is_relative_to(self.scratch.original) and self.scratch.top not in folder.parents:
            raise FoamcgmError(
                f"the script changes to {shown(folder)} by its full path, so it cannot run in a "
                'copy of the case. Let it start with cd "${0%/*}".'
            )
        parallel, known = "-parallel" in words, len(self.scratch.fetched)
        if parallel:  # whatever launches it drops out
            words = words[next((at for at, word in enumerate(words) if is_foam(word)), 0) :]
        foam = is_foam(words[0])
        arguments = (serial_words(words) if foam else words)[1:]
        (kind_in, inode_in, _), (kind_out, inode_out, size) = asked["stdin"], asked["stdout"]
        stdin = self.watcher.file_with(inode_in) if kind_in == "file" else None
        call = Call(
            [words[0], *(self.scratch.argument(word, folder, foam) for word in arguments)],
            os.path.relpath(folder, self.case),
            foam,
            self.calls[asked["parent"]] if 0 <= asked["parent"] < len(self.calls) else None,
            piped=bool(kind_in) and stdin is None,
            asked=kind_out == "pipe",
            stdin=stdin,
            stdout=self.watcher.file_with(inode_out) if kind_out == "file" else None,
            appends=size > 0,
            parallel=parallel,
            step=self._step,
            variables=exported(self.processes.environment, asked["environment"]),
        )
        if fetched := self.scratch.fetched[known:]:
            self.watcher.adopt(*fetched)
        launcher = call.parent
        while foam and launcher:
            launcher.launches, launcher = True, launcher.parent
        return call, program_of(words[0])

    def _may_solve(self, call: Call) -> bool:
        """Whether it steps in time shows only afterwards, so all that may do so are cut."""
        if not call.foam or NO_SOLVING & set(call.words):
            return False
        name = Path(call.program).name
        with suppress(FoamcgmError, OSError):
            entries = read_dictionary(self.case / CONTROL)
            call.solves = name == entries.text("application", "foamRun")
        self.watcher.forget(CONTROL)
        return call.solves or re.search(r"(?<!To)Foam$|^foam(Multi)?Run$", name) is not None

    def _cut(self, call: Call) -> bytes:
        """Returns controlDict as it was."""
        words = call.words
        given = words[words.index("-case") + 1] if "-case" in words[:-1] else "."
        solved = (self.case / call.folder / given).resolve()
        if solved != self.case:
            raise OtherCase(
                f"the script runs {call.program} in {os.path.relpath(solved, self.case)}, which "
                "is another case than this folder."
            )
        self.before_solver(call)
        uncut = (self.case / CONTROL).read_bytes()
        control.override(self.case, CUT | TELLING)
        self.watcher.forget(CONTROL)
        return uncut

    def _uncut(self, call: Call, uncut: bytes, earlier: list[Path]) -> None:
        (self.case / CONTROL).write_bytes(uncut)
        self.watcher.forget(CONTROL)
        assert call.said is not None
        said = call.said.read_text(errors="replace")
        call.solves |= time_folders(self.case) != earlier or "\nTime = " in said
        for file, folder in LOOKED_FOR.findall(said):
            name = os.path.relpath(self.case / (file or folder), self.case)
            call.looked_for.add(f"{name}/" if folder else name.removesuffix(".gz"))

    def _keep_result(self) -> None:
        """Later steps may change or remove what the solver wrote."""
        shutil.rmtree(self.result, ignore_errors=True)
        for latest in time_folders(self.case)[-1:]:
            shutil.copytree(latest, self.result / latest.name)
            self.watcher.forget(*files_under(self.case, latest.name))

    def _note(self) -> None:
        """Puts what has happened since the last time down to the call that is at work."""
        self.scratch.join_decomposed()
        changes = self.watcher.changes()
        foam = (call for call in reversed(self._active) if call.foam)
        call = next(foam, self._active[-1] if self._active else None)
        if not (changes.read or changes.written or changes.removed or (call and call.foam)):
            return
        outputs = {other.stdout for other in self._active if other is not call and other.piped}
        written = {
            name: None if in_mesh(name) or (call and call.solves) else self.scratch.keep(name)
            for name in changes.written
        }
        self.watcher.forget(*filter(written.get, written))
        piped = {name: written.pop(name) for name in changes.written if name in outputs}
        self.events.append(Event(call, changes.read, written, changes.removed))
        if piped:
            self.events.append(Event(None, set(), piped))


class OtherCase(FoamcgmError):
    """A script solves somewhere else than in the copy of the case."""
