"""Tries init, sample, run, fit and predict on stock tutorials, with no edit of the settings.

    python benchmarks/tutorial_sweep.py [PATTERN]...

Each case is copied and its end time is cut to a few steps. Its largest wall is the shaped patch.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from foamcgm.foam import control, installation

STEADY_STEPS, TRANSIENT_STEPS = 80, 4
REASONS = {
    "multi-region": "multi-region",
    "overset": "overset case",
    "changing topology": "topology",
    "one-dimensional": "one-dimensional",
    "no wall": "no wall",
    "compiles code": r"dynamicCode|codeStream|administrator|wmake",
    "over the time limit": "over the time limit",
    "unconverged when cut short": "unconverged",
}


def foamcgm(case, seconds, *words):
    command = [sys.executable, "-m", "foamcgm", *words, "--json", "--case", str(case)]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        raise RuntimeError(f"{words[0]}: over the time limit") from None
    result = json.loads(done.stdout or "{}")
    if done.returncode:
        failures = [f"{r['state']}: {r['reason']}" for r in result.get("runs", []) if r["reason"]]
        cause = result.get("error") or next(iter(failures), done.stderr[-600:])
        raise RuntimeError(f"{words[0]}: {cause}")
    return result


def shorten(case):
    settings = control.Control.of(case)
    start, step = settings.number("startTime") or 0, settings.number("deltaT") or 1
    steps = STEADY_STEPS if settings.steady else TRANSIENT_STEPS
    end = min(start + steps * step, settings.number("endTime") or float("inf"))
    control.override(case, {"endTime": f"{end:.12g}"})


def study(tutorial, seconds):
    with tempfile.TemporaryDirectory() as folder:
        case = Path(shutil.copytree(tutorial, Path(folder, tutorial.name)))
        shorten(case)
        patches = foamcgm(case, seconds, "init")["patches"]
        sizes = {
            name: (kind == "wall", int(size.split()[0]))
            for name, (kind, size) in ((name, text.split(", ")) for name, text in patches.items())
            if kind in ("wall", "patch") and not size.startswith("0")
        }
        if not sizes:
            raise RuntimeError("no wall")
        (case / "system/foamcgmDict").unlink()
        foamcgm(case, seconds, "init", "--patch", max(sizes, key=sizes.get))
        foamcgm(case, seconds, "sample", "-n", "3")
        foamcgm(case, 2 * seconds, "run")
        foamcgm(case, seconds, "fit")
        foamcgm(case, seconds, "sample", "-n", "1", "--name", "new", "--seed", "1")
        foamcgm(case, seconds, "predict", "new")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["."], help="regular expressions")
    parser.add_argument("--every", type=int, default=1, help="take every Nth tutorial")
    parser.add_argument("--seconds", type=float, default=20, help="the limit for one command")
    options = parser.parse_args()
    root = installation.require().tutorials
    cases = sorted(path.parent.parent for path in root.rglob("system/controlDict"))
    cases = [
        c for c in cases if any(re.search(p, str(c.relative_to(root))) for p in options.patterns)
    ]
    counts = Counter()
    for tutorial in cases[:: options.every]:
        started, outcome, detail = time.perf_counter(), "works", ""
        try:
            study(tutorial, options.seconds)
        except Exception as error:
            detail = " ".join(str(error).split())[:400]
            known = (name for name, pattern in REASONS.items() if re.search(pattern, detail))
            outcome = next(known, "other")
        counts[outcome] += 1
        took = time.perf_counter() - started
        print(f"{tutorial.relative_to(root)} [{outcome}, {took:.0f} s] {detail}", flush=True)
    print(dict(counts.most_common()))


if __name__ == "__main__":
    main()
