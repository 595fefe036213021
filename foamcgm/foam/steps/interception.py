"""Puts a stand-in before every program on PATH, and answers the stand-ins' calls."""

import json
import os
import shlex
import socketserver
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from foamcgm.foam.steps import stand_in

IDLE = "foamcgm-idle"  # no program: it asks the observer whether the script's work has ended
ALWAYS = ("mpirun", "mpiexec", "srun")  # their programs run in serial, so they need not be here


@dataclass
class Order:
    """What a stand-in does. Without words to run, nothing."""

    run: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    capture: list[str] = field(default_factory=list)  # files that get its output and errors first


# Given a call, returns the order and what to do with the exit status. That says whether to go on.
Answer = Callable[[dict[str, Any]], tuple[Order, Callable[[int], bool]]]


@contextmanager
def intercepting(folder: Path, path: str, answer: Answer) -> Iterator[None]:
    """While this lasts, `folder` belongs first on PATH. Calls are answered one at a time."""
    turn, errors = threading.Lock(), []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            try:
                call = json.loads(self.rfile.readline())
                with turn:
                    order, finish = answer(call)
                self.wfile.write(json.dumps(asdict(order)).encode() + b"\n")
                status = self.rfile.readline()
                with turn:
                    go_on = bool(status) and finish(int(status))
                self.wfile.write(b"go on\n" if go_on else b"stop\n")
            except ConnectionError:  # the script was killed
                pass
            except Exception as error:
                errors.append(error)
                with suppress(ConnectionError):
                    self.wfile.write(json.dumps(asdict(Order())).encode() + b"\nstop\n")

    # The name of a socket must be short, which a case's path need not be.
    with tempfile.TemporaryDirectory() as short:
        address = f"{short}/observer"
        _write_stand_ins(folder, path, address)
        with socketserver.ThreadingUnixStreamServer(address, Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
            try:
                yield
            finally:
                server.shutdown()
    for error in errors[:1]:
        raise error


def _write_stand_ins(folder: Path, path: str, address: str) -> None:
    folder.mkdir()
    script = folder / ".stand-in"
    start = shlex.join([sys.executable, "-IS", stand_in.__file__, address])
    script.write_text(f'#!/bin/sh\nexec {start} "$0" "$@"\n')
    script.chmod(0o755)
    names = {*ALWAYS, IDLE}
    for place in filter(os.path.isabs, path.split(os.pathsep)):
        with suppress(OSError), os.scandir(place) as entries:
            names.update(entry.name for entry in entries if not entry.is_dir())
    for name in names - {script.name}:
        os.link(script, f"{folder}/{name}")
