"""What `optimize` found."""

from collections.abc import Iterator, Sequence
from typing import Literal

from foamcgm.report.content import Block, Chart, Series, Table
from foamcgm.study.store import Manifest
from foamcgm.study.views.facts import Facts


def optimizations(facts: Facts) -> Iterator[Block]:
    for found in facts.optimizations:
        control, name = found["control"], found["name"]
        header = ["design", *control["parameters"], *map(facts.with_unit, control["outputs"])]
        rows = [
            [
                "unmorphed" if run is control else run["design"],
                *run["parameters"].values(),
                *run["outputs"].values(),
            ]
            for run in [control, *found["best"]]
        ]
        aims = ", ".join(
            [*(f"{aim} {key}" for key, aim in found["objectives"].items()), *found["limits"]]
        )
        yield Table(f"{name}: {aims}", header, rows)
        for key in found["objectives"] if found["history"] else ():
            yield _history(facts, found, key)
        if len(found["objectives"]) == 2:
            x, y = found["objectives"]
            series = [
                _series("front", found["best"], x, y, "line"),
                _series("candidates", found["history"], x, y, "points"),
                _series("unmorphed", [control], x, y, "points"),
            ]
            yield Chart(f"{name}: Pareto front", facts.with_unit(x), facts.with_unit(y), series)


def _history(facts: Facts, found: Manifest, key: str) -> Chart:
    runs = [
        run | {"outputs": run["outputs"] | {"": n}} for n, run in enumerate(found["history"], 1)
    ]
    level = found["control"]["outputs"][key]
    series = [Series("unmorphed", [0, len(runs)], [level, level], "guide")]
    for label, wanted in (("candidate", True), ("outside the limits", False)):
        if chosen := [run for run in runs if run["feasible"] == wanted]:
            series.append(_series(label, chosen, "", key, "points"))
    return Chart(f"{found['name']}: history", "solver run", facts.with_unit(key), series)


def _series(
    label: str, runs: Sequence[Manifest], x: str, y: str, style: Literal["line", "points"]
) -> Series:
    along, up = ([run["outputs"][key] for run in runs] for key in (x, y))
    return Series(label, along, up, style, labels=[run["design"] for run in runs])
