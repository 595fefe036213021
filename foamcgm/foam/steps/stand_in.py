"""Takes the place of every program on PATH: asks the observer, runs the real one, reports back.

It is run as a script, by a bare interpreter, and so imports nothing of foamcgm.
"""

import json
import os
import signal
import socket
import stat
import sys
from typing import Any

CALL = "FOAMCGM_CALL"  # tells a program's own calls whose they are
RANKS = ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK")


def stream(descriptor: int) -> list[Any]:
    """Whether it is a pipe, a file or neither; its inode; its size."""
    try:
        found = os.fstat(descriptor)
    except OSError:
        return ["", 0, 0]
    kind = {stat.S_IFIFO: "pipe", stat.S_IFREG: "file"}.get(stat.S_IFMT(found.st_mode), "")
    return [kind, found.st_ino, found.st_size]


def run(order: dict[str, Any]) -> int:
    captured = [
        (os.POSIX_SPAWN_OPEN, descriptor, path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        for descriptor, path in enumerate(order["capture"], 1)
    ]
    # The shell knows how to start a script that has no first line, too.
    child = os.posix_spawn(
        "/bin/sh",
        ["sh", "-c", 'exec "$@"', "sh", *order["run"]],
        os.environ | order["environment"],
        file_actions=captured,
        setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
    )
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return status if status >= 0 else 128 - status


def pass_on(paths: list[str]) -> None:
    for descriptor, path in enumerate(paths, 1):
        try:
            with open(path, "rb") as said, open(descriptor, "wb", closefd=False) as out:  # noqa: PTH123
                out.writelines(line for line in said if b' : name:"' not in line)
        except OSError:  # the reader has gone, as `head` does
            pass


def main(address: str, *words: str) -> int:
    if "-parallel" in words and any(os.environ.get(key, "0") != "0" for key in RANKS):
        return 0  # the first rank does it all
    call = {
        "words": [words[0].rpartition("/")[2], *words[1:]],
        "folder": os.path.realpath("."),
        "environment": dict(os.environ),
        "parent": int(os.environ.get(CALL, -1)),
        "stdin": stream(0),
        "stdout": stream(1),
    }
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(address)
        with link.makefile("rw") as observer:
            print(json.dumps(call), file=observer, flush=True)
            order = json.loads(observer.readline())
            status = run(order) if order["run"] else 0
            pass_on(order["capture"])
            print(status, file=observer, flush=True)
            if observer.readline().strip() != "go on":
                os.killpg(0, signal.SIGKILL)
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
