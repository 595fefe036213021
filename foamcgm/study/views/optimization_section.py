"""What `optimize` found."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from foamcgm.report.blocks import Table
from foamcgm.report.content import Block, Chart, Series
from foamcgm.study.results.search import Confirmed, Optimized
from foamcgm.study.views.facts import Facts


def optimizations(facts: Facts) -> Iterator[Block]:
    for found in facts.optimizations:
        for block in found.blocks():
            if isinstance(block, Table):
                block = replace(block, header=list(map(facts.with_unit, block.header)))
            yield block
        for name in found.objectives if found.history else ():
            yield _history(facts, found, name)
        if len(found.objectives) == 2:
            yield _front(facts, found)


def _history(facts: Facts, found: Optimized, name: str) -> Chart:
    level = found.control.outputs[name]
    series = [Series("unmorphed", [0, len(found.history)], [level, level], "guide")]
    for label, feasible in (("candidate", True), ("outside the limits", False)):
        runs = {n: run for n, run in enumerate(found.history, 1) if run.feasible == feasible}
        if runs:
            values = [run.outputs[name] for run in runs.values()]
            labels = [run.design for run in runs.values()]
            series.append(Series(label, list(runs), values, "points", labels=labels))
    return Chart(f"{found.name}: history", "solver run", facts.with_unit(name), series)


def _front(facts: Facts, found: Optimized) -> Chart:
    x, y = found.objectives

    def series(label: str, runs: list[Confirmed], style: Literal["line", "points"]) -> Series:
        along, up = ([run.outputs[name] for run in runs] for name in (x, y))
        return Series(label, along, up, style, labels=[run.design for run in runs])

    drawn = [
        series("front", found.best, "line"),
        series("candidates", found.history, "points"),
        series("unmorphed", [found.control], "points"),
    ]
    return Chart(f"{found.name}: Pareto front", facts.with_unit(x), facts.with_unit(y), drawn)
