"""The shapes and the runs."""

from collections.abc import Iterator

import numpy as np

from foamcgm.foam import verdict
from foamcgm.foam.logs import residual_history
from foamcgm.report.content import Block, Chart, Series, Table
from foamcgm.study import store
from foamcgm.study.ledger import records
from foamcgm.study.ledger.records import DONE
from foamcgm.study.views.facts import Facts
from foamcgm.study.views.shape_pictures import Shape, shape_scene

SHAPES_SHOWN = 5
SHAPES_CHECKED = 200
LOGS_SHOWN = 3
MOST_LOG_BYTES = 3 << 20  # the end of a longer log is shown
MOST_POINTS = 600


def shapes(facts: Facts) -> Iterator[Block]:
    views = facts.views
    if views is None or views.shapes is None:
        return
    shaped = [c for c in facts.sets.values() if c.designs.basis and c.patches == views.shapes.names]
    names = [run["design"] for found in facts.optimizations for run in found["best"][:1]]
    names += [f"{one.name}/{store.design_id(n)}" for one in shaped[:1] for n in one.numbers(None)]
    chosen: dict[str, Shape] = {}
    for name in names[:SHAPES_SHOWN]:
        one, number = facts.sets.get(name.partition("/")[0]), int(name.partition("/")[2])
        if one in shaped and one and one.designs.basis:
            chosen[name] = one.designs.basis, one.designs.coefficients[number]
    yield shape_scene("Box, lattice and shapes", views, chosen)
    rows, bound, basis = [], {}, None
    for one in shaped:
        assert one.designs.basis is not None
        if basis is None or not basis.same_as(one.designs.basis):
            basis = one.designs.basis
            bound = views.shapes.constraints(basis)
        checked = one.designs.coefficients[:SHAPES_CHECKED]
        errors = (np.abs(constraint(checked)[0]).max(initial=0) for constraint in bound.values())
        rows.append([one.name, len(checked), *(f"{error:.0e}" for error in errors)])
    if bound:
        yield Table("Largest relative error of each constraint", ["set", "shapes", *bound], rows)
    judged = [
        (f"{name}/{store.design_id(number)}", record["quality"])
        for name, found in facts.records.items()
        for number, record in found.items()
        if "quality" in record
    ]
    for key, title in (
        (
            ("non_orthogonality", "non-orthogonality (degrees)"),
            ("skewness", "skewness"),
            ("volume_ratio", "smallest cell volume / unmorphed"),
        )
        if judged
        else ()
    ):
        values, labels = [quality[key] for _, quality in judged], [name for name, _ in judged]
        series = Series("", range(len(values)), values, "points", labels=labels)
        yield Chart(f"Morphed meshes: {key.replace('_', ' ')}", "run", title, [series])


def runs(facts: Facts) -> Iterator[Block]:
    sets = facts.status.sets
    if not sets:
        return
    keys = ("designs", "done", "running", "pending", "failed", "stale", "predicted")
    yield Table(
        "Sets", ["set", *keys], [[s.name, *(getattr(s, key) for key in keys)] for s in sets]
    )
    failures = [
        [f"{s.name}/{r.id}", r.state, r.reason, r.log or ""] for s in sets for r in s.failures
    ]
    if failures:
        yield Table("Failed runs", ["run", "state", "reason", "log"], failures)
    yield from _convergence(facts)
    columns: dict[str, None] = {}
    solved = {}
    for name, found in facts.records.items():
        for number, record in found.items():
            if record["state"] == DONE:
                outputs = {facts.with_unit(key): value for key, value in record["outputs"].items()}
                row = facts.sets[name].designs.values(number) | outputs
                solved[f"{name}/{store.design_id(number)}"] = row | {
                    "time (s)": record.get("seconds", "")
                }
                columns |= dict.fromkeys(row)
    if solved:
        header = [*columns, "time (s)"]
        rows = [[name, *(row.get(key, "") for key in header)] for name, row in solved.items()]
        yield Table("Solved runs", ["run", *header], rows, folded=True)


def _convergence(facts: Facts) -> Iterator[Chart]:
    """Of failed runs first, then of those that ended with the largest residual."""
    every = [
        (name, n, record) for name, found in facts.records.items() for n, record in found.items()
    ]
    every.sort(key=lambda run: (run[2]["state"] == DONE, -(run[2].get("residual") or 0)))
    shown = 0
    for name, number, record in every:
        control, case = facts.workspace.control, records.run_folder(facts.workspace, name, number)
        if shown == LOGS_SHOWN or not (log := verdict.solver_log(case, control.application)):
            continue
        with log.open("rb") as stream:
            stream.seek(max(log.stat().st_size - MOST_LOG_BYTES, 0))
            history = residual_history(stream.read().decode("utf-8", "replace"))
        series = []
        for equation, values in history.items():
            stride = -(-len(values) // MOST_POINTS)
            series.append(Series(equation, list(values)[::stride], list(values.values())[::stride]))
        shown += 1
        if any(len(values) > 1 for values in history.values()):
            title = f"Convergence of {name}/{store.design_id(number)} ({record['state']})"
            x_name = "iteration" if control.steady else "time (s)"
            yield Chart(title, x_name, "initial residual", series, logarithmic=True)
