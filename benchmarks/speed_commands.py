"""Whole commands, from the command line and from Python."""

import json
import shutil
import subprocess
import sys
from urllib.request import ProxyHandler, Request, build_opener

from harness import compare, foamcgm, scratch, seconds, shell, template

from foamcgm import Study

STEPS = (
    ("check", lambda study: study.check()),
    ("sample -n 40", lambda study: study.sample(40)),
    ("run train -j 2", lambda study: study.run("train", jobs=2)),
    ("fit", lambda study: study.fit()),
    ("sample -n 20 --name new --seed 1", lambda study: study.sample(20, name="new", seed=1)),
    ("predict new", lambda study: study.predict("new")),
    ("sensitivity", lambda study: study.sensitivity()),
    ("refine -n 4 -j 2", lambda study: study.refine(4, jobs=2)),
    (
        "optimize --minimize I_u -n 4 -j 2 --no-confirm",
        lambda s: s.optimize(minimize="I_u", n=4, jobs=2, no_confirm=True),
    ),
    ("report", lambda study: study.report()),
    ("status", lambda study: study.status()),
    ("clean", lambda study: study.clean()),
)


def meshed_bunny(name, size="small"):
    original = template("bunny", size)
    original.sample(1, name="one")
    case = scratch(name) / "case"
    ignored = shutil.ignore_patterns("designs", "runs", "snapshots", "models", "cache")
    return Study(shutil.copytree(original.case, case, ignore=ignored))


def start_up():
    study = meshed_bunny("start")
    study.sample(80)
    study.run(only=["0-7"], jobs=2)
    bare = seconds(lambda: subprocess.run([sys.executable, "-c", "import numpy, click"]), 10)
    for words in ("--help", "status"):
        ours = seconds(lambda w=words: foamcgm(study.case, w), 10)
        compare(f"foamcgm {words}", ours, {"import numpy, click": bare})


def campaign():
    study = meshed_bunny("campaign")
    for name in ("ours", "theirs"):
        study.sample(80, name=name)
    runs = study.run("theirs", prepare_only=True, jobs=2).folder
    alone = "ls | xargs -P 2 -I @ sh -c 'laplacianFoam -case @ > @/log'"
    theirs = seconds(lambda: shell(runs, alone), 1)
    ours = seconds(lambda: foamcgm(study.case, "run", "ours", "-j", 2), 1)
    compare("run -j 2, 80 small bunnies", ours, {"the solver alone": theirs})
    print(f"  foamcgm adds {(ours - theirs) * 2 / 80:.3f} s to a run")
    study.fit("ours")
    model, designs = study.model(), study.designs("theirs")
    predicted = seconds(lambda: model.predict(designs, deviations=False))
    compare("Predicting 80 bunnies in memory", predicted, {"solving them": theirs})


def many_designs():
    study = meshed_bunny("many")
    print(
        f"sample -n 10000: {seconds(lambda: foamcgm(study.case, 'sample', '-n', 10_000), 1):.3g} s"
    )
    study.run(only=[0])
    first = study.case / "foamcgmStudy/snapshots/train/0000"
    for number in range(1, 10_000):
        (folder := first.with_name(f"{number:04d}")).mkdir()
        shutil.copy(first / "run.json", folder)
    print(f"status of 10,000 runs: {seconds(lambda: foamcgm(study.case, 'status')):.3g} s")


def every_command():
    for size in ("small", "paper"):
        typed, called = meshed_bunny("typed", size), meshed_bunny("called", size)
        print(f"The {size} bunny: command line, its peak memory, and Python")
        for words, method in STEPS:
            peak = []
            line = seconds(
                lambda w=words, p=peak, s=typed: p.append(foamcgm(s.case, *w.split())), 1
            )
            python = seconds(lambda m=method, s=called: m(s), 1)
            print(f"  {words:<48}{line:6.2f} s {peak[0]:6.0f} MB {python:6.2f} s", flush=True)


def viewing():
    """The first call solves 60 small hulls, which takes half an hour."""
    hull, bunny = template("DTCHull"), template("bunny")
    for study, count in ((hull, 60), (bunny, 80)):
        study.sample(count)
        study.run("train", jobs=2)
        if "surrogate" not in [model.name for model in study.status().models]:
            study.fit("train")
        took = seconds(lambda s=study: foamcgm(s.case, "report", "--model", "surrogate"), 1)
        size = (study.case / "foamcgmStudy/report.html").stat().st_size / 1e6
        runs = sum(one.done for one in study.status().sets)
        print(f"report of {runs} runs of {study.case.name}: {took:.3g} s, {size:.3g} MB")
    with hull.explore(model="surrogate", origin="ffd") as server:
        body = json.dumps({"values": [0.3] * 72, "colouring": "U", "place": "slice"}).encode()
        request = Request(server.url + "answer", body, {"Content-Type": "application/json"})
        direct = build_opener(ProxyHandler({}))
        times = sorted(seconds(lambda: direct.open(request).read(), 1) for _ in range(21))
    print(f"explore, small hull: the median answer to a slider takes {times[10] * 1000:.0f} ms")


BENCHMARKS = [start_up, campaign, many_designs, every_command, viewing]
