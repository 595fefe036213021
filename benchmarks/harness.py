"""What the benchmarks share: their cases, the clock, and the table."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from foamcgm import Study
from foamcgm.foam import installation
from foamcgm.foam.expansion import parse_dictionary
from foamcgm.study.case.reference import ensure_reference
from foamcgm.study.workspace import SETTINGS, Workspace

WORK = Path(os.environ.get("FOAMCGM_BENCHMARKS") or Path(__file__).parent.parent / "run/benchmarks")


def template(name, size="small"):
    """A study that is kept between benchmarks, so that it is meshed and solved once."""
    study = Study(WORK / f"{name}-{size}")
    study.init(template=name, size=size)
    return study


def scratch(name):
    folder = WORK / "scratch" / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def reference_of(study, *replacements, variant=""):
    """With pairs of old and new text applied to the settings, in memory."""
    text = (study.case / f"{SETTINGS}{variant}").read_text()
    for old, new in replacements:
        assert old in text, old
        text = text.replace(old, new)
    settings = parse_dictionary(text, study.case / SETTINGS)
    return ensure_reference(Workspace(study.case, lambda *_: None, settings))


def shell(case, command):
    environment = installation.require().environment() | {"PWD": str(case)}
    options = {"shell": True, "cwd": case, "env": environment, "check": True, "text": True}
    return subprocess.run(command, stdout=subprocess.PIPE, **options).stdout


def foamcgm(case, *words):
    """Runs a command. Returns its peak memory in MB."""
    command = [sys.executable, "-m", "foamcgm", *map(str, words)]
    with subprocess.Popen(
        command, cwd=case, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as child:
        said = child.stderr.read()
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, said.decode()
    return usage.ru_maxrss / 1024


def seconds(work, repeats=3):
    """The best of some tries; of one, if it is slow."""
    times = []
    while len(times) < repeats and sum(times) < 10:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def compare(work, ours, peers):
    """One row: our seconds beside the fastest peer's."""
    best = min(peers, key=peers.get)
    others = "".join(f"; {name} {peers[name]:.3g} s" for name in peers if name != best)
    print(
        f"{work}: {ours:.3g} s | {best} {peers[best]:.3g} s | {peers[best] / ours:.3g}x{others}",
        flush=True,
    )
