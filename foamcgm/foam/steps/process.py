"""Runs a shell command so that nothing it starts outlives foamcgm."""

import os
import re
import signal
import subprocess
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from foamcgm.errors import FoamcgmError

# The command gets a process group of its own, and a watcher in it that waits on a pipe from us.
# However we end, kill -9 included, the pipe closes and the watcher kills the group.
GUARDED = 'exec 3<&0; (read _ <&3; kill -KILL 0) >/dev/null 2>&1 & /bin/sh -c "$1" </dev/null 3<&-'


class Processes:
    """Runs commands, from any thread, until `stop` ends them all."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = dict(environment)
        self._groups: set[int] = set()
        self._lock = threading.Lock()
        self._stopped = False

    def with_variables(self, variables: Mapping[str, str]) -> Processes:
        return Processes({**self.environment, **variables})

    def run(self, command: str, case: Path, log: Path, seconds: float | None = None) -> int | None:
        """The exit status, or None if the time ran out."""
        folder = case.resolve()
        if re.search(r"""[\s'"]""", str(folder)):
            raise FoamcgmError(
                f"OpenFOAM cannot run in {folder}, a path with a space or a quote. Rename it."
            )
        with log.open("wb") as output, self._lock:
            if self._stopped:
                raise KeyboardInterrupt
            process = subprocess.Popen(
                ["/bin/sh", "-c", GUARDED, "sh", command],
                cwd=folder,
                env=self.environment | {"PWD": str(folder)},
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            self._groups.add(process.pid)
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            _kill(process.pid)

        # A wait with a timeout polls, which would add up to 50 ms to every step.
        alarm = threading.Timer(seconds or 0, expire)
        if seconds is not None:
            alarm.start()
        with process:
            try:
                process.wait()
            finally:
                alarm.cancel()
                with self._lock:
                    _kill(process.pid)
                    self._groups.discard(process.pid)
        if self._stopped:
            raise KeyboardInterrupt
        return None if expired.is_set() else process.returncode

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            for group in self._groups:
                _kill(group)


def _kill(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)
