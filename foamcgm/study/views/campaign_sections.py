"""The shapes and the runs."""

from collections.abc import Iterator

import numpy as np

from foamcgm.foam import verdict
from foamcgm.foam.logs import residual_history
from foamcgm.report.blocks import Table
from foamcgm.report.content import Block, Chart, Series
from foamcgm.study import store
from foamcgm.study.case.shapes import Shapes
from foamcgm.study.designs.sets import Designs
from foamcgm.study.ledger import records
from foamcgm.study.ledger.current import current_case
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
    shaped = {
        name: design_set.designs
        for name, design_set in facts.sets.items()
        if design_set.designs.basis and design_set.patches == views.shapes.names
    }
    yield shape_scene("Box, lattice and shapes", views, _shapes_to_show(facts, shaped))
    yield from _constraint_errors(views.shapes, shaped)
    yield from _mesh_qualities(facts)


def _shapes_to_show(facts: Facts, shaped: dict[str, Designs]) -> dict[str, Shape]:
    """The best designs, then the first of the largest set."""
    names = [best.design for found in facts.optimizations for best in found.best[:1]]
    for name, designs in list(shaped.items())[:1]:
        names += [f"{name}/{store.design_id(number)}" for number in range(designs.count)]
    to_show = {}
    for design in names[:SHAPES_SHOWN]:
        name, _, id_ = design.partition("/")
        if name in shaped and (basis := shaped[name].basis):
            to_show[design] = basis, shaped[name].coefficients[int(id_)]
    return to_show


def _constraint_errors(patches: Shapes, shaped: dict[str, Designs]) -> Iterator[Table]:
    rows, bound, basis = [], {}, None
    for name, designs in shaped.items():
        assert designs.basis is not None
        if basis is None or not basis.same_as(designs.basis):
            basis = designs.basis
            bound = patches.constraints(basis)
        checked = designs.coefficients[:SHAPES_CHECKED]
        errors = (np.abs(constraint(checked)[0]).max(initial=0) for constraint in bound.values())
        rows.append([name, len(checked), *(f"{error:.0e}" for error in errors)])
    if bound:
        yield Table("Largest relative error of each constraint", ["set", "shapes", *bound], rows)


def _mesh_qualities(facts: Facts) -> Iterator[Chart]:
    judged = {
        f"{name}/{store.design_id(number)}": record.quality
        for name, found in facts.records.items()
        for number, record in found.items()
        if record.quality
    }
    qualities = judged.values()
    measures = (
        (
            "non orthogonality",
            "non-orthogonality (degrees)",
            [q.non_orthogonality for q in qualities],
        ),
        ("skewness", "skewness", [q.skewness for q in qualities]),
        ("volume ratio", "smallest cell volume / unmorphed", [q.volume_ratio for q in qualities]),
    )
    for name, axis, values in measures if judged else ():
        series = Series("", range(len(values)), values, "points", labels=list(judged))
        yield Chart(f"Morphed meshes: {name}", "run", axis, [series])


def runs(facts: Facts) -> Iterator[Block]:
    if not facts.status.sets:
        return
    yield from facts.status.blocks()
    yield from _convergence(facts)
    columns: dict[str, None] = {}
    solved = {}
    for name, found in facts.records.items():
        for number, record in found.items():
            if record.done:
                outputs = {facts.with_unit(key): value for key, value in record.outputs.items()}
                row = facts.sets[name].designs.values(number) | outputs
                solved[f"{name}/{store.design_id(number)}"] = row | {
                    "time (s)": record.seconds or ""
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
    every.sort(key=lambda run: (run[2].done, -(run[2].residual or 0)))
    shown = 0
    for name, number, record in every:
        control, case = facts.workspace.control, records.run_folder(facts.workspace, name, number)
        if shown == LOGS_SHOWN or not (
            log := verdict.solver_log(case, current_case(facts.workspace).solver)
        ):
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
            title = f"Convergence of {name}/{store.design_id(number)} ({record.state})"
            x_name = "iteration" if control.steady else "time (s)"
            yield Chart(title, x_name, "initial residual", series, logarithmic=True)
