"""Sets foamcgm's unmorphed run of each stock tutorial beside the tutorial's own Allrun.

    python benchmarks/same_case.py FOLDER [PATTERN]... [-j N]

Both are cut to three time steps. A tutorial counts if its own Allrun then ends well within a minute
of CPU time. What it runs in parallel is run in serial, since another decomposition alone changes
the first steps. A kind of case that is refused at once is not run.
FOLDER keeps the tutorials' own results, so a second call is quicker.
"""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.foam import control, installation
from foamcgm.foam.fields import FIELD_CLASS, read_field
from foamcgm.foam.files import open_data
from foamcgm.foam.layout import MESH, existing, time_folders
from foamcgm.foam.mesh import read_mesh
from foamcgm.study.case.meshing import refuse_unsupported

STEPS, MINUTE = 3, 60
TOLERANCE = 2e-5  # of a field's largest value; the tutorials write six digits
FAILS = "its Allrun fails"
SERIAL = {
    "decomposePar": "mkdir -p processor0",
    "redistributePar": "mkdir -p processor0",
    "reconstructPar": "true",
    "reconstructParMesh": "true",
    "mpirun": """[ -d processor0/0 ] && rm -rf 0 && mv processor0/0 0
while case $1 in -*|[0-9]*) true;; *) false;; esac; do shift; done
exec $(echo "$@" | sed 's/ -parallel//; s/ -decomposeParDict [^ ]*//; s/ -fileHandler [^ ]*//')""",
}
REASONS = {
    "multi-region": "multi-region",
    "overset": "overset case",
    "changing topology": "topology",
    "solves another folder": "another case than this folder",
    "writes no time": "wrote no time folder",
    "stops at once": "stops after one step",
    "no mesh": "solves without a mesh",
    "stages that cannot be repeated": "runs? of the solver",
}


def copy_cut(tutorial, folder):
    """With its neighbours if it names them, and every controlDict that it has cut short."""
    shutil.rmtree(folder, ignore_errors=True)
    scripts = "".join(path.read_text("latin-1") for path in tutorial.glob("All*") if path.is_file())
    reaches_out = "../" in scripts or any(tutorial.parent.glob("common*"))
    source = tutorial.parent if reaches_out else tutorial
    with suppress(shutil.Error):  # a link to nothing
        shutil.copytree(source, folder / source.name)
    case = folder / source.name / tutorial.relative_to(source)
    own = control.Control.of(case)
    end = (own.number("startTime") or 0) + STEPS * (own.number("deltaT") or 1)
    # Some solvers take another course after a write, so only the last step is written if known.
    every = 1 if own.entries.text("adjustTimeStep") in ("yes", "on", "true") else STEPS
    entries = f"endTime {end:.12g}; writeControl timeStep; writeInterval {every};"
    for path in filter(Path.is_file, case.glob("system/controlDict*")):
        path.write_bytes(path.read_bytes() + f"\n{entries}\n".encode())
    for path in case.glob("system/optimisationDict"):  # the adjoint solver counts for itself
        path.write_text(re.sub(r"nIters\s+\d+", f"nIters {STEPS}", path.read_text()))
    return case


def cpu_seconds(session):
    """Of the processes in a session, and of those that they have waited for."""
    ticks = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = path.read_text().rpartition(")")[2].split()
            ticks += sum(map(int, fields[11:15])) if int(fields[3]) == session else 0
    return ticks / os.sysconf("SC_CLK_TCK")


def limited(command, case, environment, seconds):
    """The output; None if it had to be stopped."""
    with (case.parent / "output").open("w+") as output:
        process = subprocess.Popen(
            ["sh", "-c", f"ulimit -v 9000000; {command}"],
            cwd=case,
            env=environment | {"PWD": str(case)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        deadline = time.monotonic() + 4 * seconds
        while time.monotonic() < deadline and cpu_seconds(process.pid) < seconds:
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)
                output.seek(0)
                return output.read()
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        return None


def set_aside(tutorial):
    """Why a tutorial need not be run at all, if so."""
    try:
        if not control.Control.of(tutorial).application.endswith("Foam"):
            return "names no solver"
        refuse_unsupported(tutorial)
    except FoamcgmError as error:
        return next(
            (f"refused: {name}" for name, words in REASONS.items() if re.search(words, str(error))),
            None,
        )
    return None


def run_own(tutorial, folder, environment):
    """The solved case, or why it does not count."""
    verdict = folder / "verdict.json"
    if not verdict.is_file():
        try:
            case = copy_cut(tutorial, folder)
            solver = control.Control.of(case).application
        except FoamcgmError, OSError:
            return FAILS
        mesh = "./Allrun.pre" if (case / "Allrun.pre").exists() else "blockMesh > log.blockMesh"
        plain = f"{mesh}; [ -d 0 ] || cp -r 0.orig 0; {solver} > log.{solver}"
        said = limited(
            "./Allrun" if (case / "Allrun").exists() else plain, case, environment, MINUTE
        )
        logs = (log.read_text("latin-1") for log in case.glob("log*") if log.is_file())
        ended = any(
            re.search(
                r"(?ms)^Exec +: \w+(?<!potential)(?<!To)Foam\b.*^ *End", log[:9000] + log[-9000:]
            )
            for log in logs
        )
        has_results = len(time_folders(case)) > 1
        outcome = (
            "its Allrun takes too long"
            if said is None
            else str(case)
            if ended and has_results
            else FAILS
        )
        if outcome != str(case):
            shutil.rmtree(folder)
            folder.mkdir()
        verdict.write_text(json.dumps(outcome))
    outcome = json.loads(verdict.read_text())
    return Path(outcome) if outcome.startswith("/") else outcome


def differences(own, run):
    theirs, ours = time_folders(own)[-1], time_folders(run)[-1]
    if not np.isclose(float(theirs.name), float(ours.name), rtol=1e-5, atol=0):
        return [f"time {ours.name} against {theirs.name}"]
    mesh, found = read_mesh(run / MESH), []
    for path in filter(Path.is_file, sorted(ours.iterdir())):
        name = path.name.removesuffix(".gz")
        # A run always writes its last step, which the tutorial may not.
        if existing(theirs / name) and FIELD_CLASS.fullmatch(open_data(ours / name).kind):
            mine, other = (read_field(time / name, mesh).internal for time in (ours, theirs))
            error = np.abs(mine - other).max(initial=0) / (np.abs(other).max(initial=0) or 1)
            found += [f"{name} by {error:.1g}"] if error > TOLERANCE else []
    return found


def judge(tutorial, own, folder):
    case = copy_cut(tutorial, folder)
    command = f"{sys.executable} -m foamcgm"
    said = limited(f"{command} init && {command} run reference", case, dict(os.environ), 8 * MINUTE)
    run = case / "foamcgmStudy/runs/reference/0000"
    if said is None or "Traceback" in said:
        return "BROKEN", (said or "it does not end")[-600:]
    if not (run.is_dir() and len(time_folders(run)) > 1):
        reason = said[said.rfind("foamcgm: ") :] if "foamcgm: " in said else said[-400:]
        known = (name for name, words in REASONS.items() if re.search(words, reason))
        return f"refused: {next(known, 'other')}", reason
    if not any(filter(Path.is_file, time_folders(own)[-1].iterdir())):
        return "writes no field", ""
    try:
        found = differences(own, run)
    except FoamcgmError as error:
        found = [str(error)]
    # Three steps converge nowhere, and the run says so.
    failure = re.search(r"reference/0000 +(?!unconverged)(\w+: .*)", said)
    return ("DIFFERENT", ", ".join(found)) if found else ("equal", failure[1] if failure else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("patterns", nargs="*", default=["."], help="regular expressions")
    parser.add_argument("-j", type=int, default=1, help="tutorials at once")
    parser.add_argument("--own-only", action="store_true", help="only run the tutorials themselves")
    options = parser.parse_args()
    found, folder = installation.require(), options.folder.absolute()
    (folder / "bin").mkdir(parents=True, exist_ok=True)
    for name, body in SERIAL.items():
        if not (folder / "bin" / name).exists():
            (folder / "bin" / name).write_text(f"#!/bin/sh\n{body}\n")
            (folder / "bin" / name).chmod(0o755)
    environment = found.environment()
    environment["PATH"] = f"{folder / 'bin'}:{environment['PATH']}"

    def compare(name):
        tutorial, place = found.tutorials / name, name.replace("/", "_")
        own = set_aside(tutorial) or run_own(tutorial, folder / "own" / place, environment)
        outcome, detail = "runs" if isinstance(own, Path) else own, ""
        if isinstance(own, Path) and not options.own_only:
            outcome, detail = judge(tutorial, own, folder / "ours" / place)
            if outcome == "equal" and not detail:
                shutil.rmtree(folder / "ours" / place)
        print(f"{name} [{outcome}] {' '.join(detail.split())[:500]}", flush=True)
        return outcome

    cases = (path.parent.parent for path in found.tutorials.rglob("system/controlDict"))
    names = sorted(str(case.relative_to(found.tutorials)) for case in cases)
    names = [name for name in names if any(re.search(p, name) for p in options.patterns)]
    with ThreadPoolExecutor(options.j) as pool:
        print(dict(Counter(pool.map(compare, names)).most_common()))


if __name__ == "__main__":
    main()
