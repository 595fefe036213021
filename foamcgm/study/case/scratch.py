"""Folders in which a case is tried, and what is kept of a failure there."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from foamcgm.errors import FoamcgmError, RunFailure, shown
from foamcgm.study import store
from foamcgm.study.workspace import Workspace


@contextmanager
def scratch_folder(workspace: Workspace) -> Iterator[Path]:
    workspace.folder.mkdir(exist_ok=True)
    made = tempfile.TemporaryDirectory(".partial", ".scratch.", workspace.folder)
    with made as folder, store.lock(Path(folder), "scratch"):  # so `clean` knows it is in use
        yield Path(folder)


def kept_failure(
    workspace: Workspace, what: str, failure: RunFailure, advice: str = ""
) -> FoamcgmError:
    """With a copy of the log, whose own folder is about to go."""
    see = ""
    if failure.log and Path(failure.log).is_file():
        name = re.sub(r"^(log\.|\d+\.)?", "log.", Path(failure.log).name, count=1)
        kept = workspace.folder / name
        kept.write_bytes(re.sub(rb'(?m)^.* : name:".*\n', b"", Path(failure.log).read_bytes()))
        see = f"\nSee {shown(kept)}."
    return FoamcgmError(f"{what}: {failure.reason}{see} {advice}".rstrip())
