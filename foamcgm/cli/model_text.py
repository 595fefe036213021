"""The results of the modelling commands as text for people."""

from collections.abc import Sequence

from foamcgm.cli import unsteady_text
from foamcgm.cli.text import describe, lines_of, table
from foamcgm.errors import shown
from foamcgm.study import results
from foamcgm.study.workspace import listed

MOST_ROWS = 20


def _useless(names: Sequence[str]) -> list[str]:
    advice = (
        f"No better than the mean: {listed(names, 12)}. Add runs with `foamcgm refine`, use fewer "
        "variables, or converge the runs further: their noise may exceed the effect of the design."
    )
    return [advice] if names else []


@describe.register
def _(result: results.Fitted) -> str:
    tested = any(quantity.test_error is not None for quantity in result.quantities)
    head = ["", "method", "modes", "error/spread", "truncation", "regression", "error/size"]
    rows = [head + ["test error/spread", "in 90% interval"] * tested]
    for one in result.quantities:
        if result.regimes and one.kind == "field":
            continue
        modes = str(one.rank) if one.kind == "field" else ""
        errors = [f"{value:.3g}" for value in (one.error, one.truncation, one.regression)]
        rows.append([one.name, one.method, modes, *errors, f"{one.relative:.2g}"])
        rows[-1] += [f"{one.test_error:.3g}", f"{one.test_coverage:.0%}"] if tested else []
    left_out = f", leaving out {result.left_out} failed or not run" if result.left_out else ""
    return lines_of(
        f"Fitted '{result.name}' to {result.runs} runs of {listed(result.sets)}{left_out}.",
        "Cross-validated errors; error/spread is 0 if perfect, and 1 for the mean of the runs:",
        table(rows) if len(rows) > 1 else [],
        unsteady_text.fitted(result),
        _useless([quantity.name for quantity in result.quantities if quantity.useless]),
    )


@describe.register
def _(result: results.Predicted) -> str:
    names = list(result.designs[0].outputs)
    rows = [
        [one.id, *(f"{one.outputs[name]:.5g} +- {one.deviations[name]:.2g}" for name in names)]
        for one in result.designs[:MOST_ROWS]
    ]
    more = len(result.designs) > MOST_ROWS
    outside = [one for one in result.designs if one.outside]
    return lines_of(
        f"Predicted {len(result.designs)} designs with '{result.model}', in {shown(result.folder)}",
        table([["id", *names], *rows]) + ["  and more, in outputs.csv"] * more if names else [],
        unsteady_text.predicted(result.designs[:MOST_ROWS]),
        [f"Extrapolated: {listed(one.id for one in outside)}; {outside[0].outside}."]
        if outside
        else [],
        (
            f"The mesh of {d.id} is unfit for a solver: {d.mesh_fault}."
            for d in result.designs
            if d.mesh_fault
        ),
        _useless(result.useless),
        [f"Open in ParaView: {shown(result.view)}"] if result.view else [],
    )


@describe.register
def _(result: results.Sensitivities) -> str:
    rows = [["output", "dimension", "leading eigenvalues", "uncertainty", "surface error/spread"]]
    for one in result.outputs:
        leading = " ".join(f"{value:.2g}" for value in one.eigenvalues[:4])
        rows.append(
            [
                one.output,
                str(one.dimension),
                leading,
                f"{one.uncertainty:.2g}",
                f"{one.surface_error:.2g}",
            ]
        )
    return lines_of(table(rows), f"The response surfaces and the map are in {shown(result.folder)}")
