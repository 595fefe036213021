"""Commands that choose designs and solve them in rounds, and their results as text."""

from collections.abc import Callable
from typing import Any

import click

from foamcgm.cli import options
from foamcgm.cli.command import command
from foamcgm.cli.text import describe, lines_of, table
from foamcgm.errors import FoamcgmError, shown
from foamcgm.study import Study
from foamcgm.study.results import Result
from foamcgm.study.results.search import Optimized, Refined


def _in_rounds(function: Callable[..., Result]) -> Callable[..., Result]:
    for option in (
        options.runner,
        options.jobs,
        options.seed,
        options.model,
        click.option(
            "--from", "origin", default="ffd", metavar="ffd|none|MODEL", help="Of shapes."
        ),
        click.option("--batch", type=int, help="Runs between two fits.  [default: 4, or the jobs]"),
    ):
        function = option(function)
    return function


@command("refine -n 16 --target 0.05 -j 2")
@click.argument("quantities", metavar="[FIELD|OUTPUT]...", nargs=-1)
@click.option("-n", default=8, show_default=True, help="The most runs to add.")
@click.option("--target", type=float, help="Stop at this error over the spread.")
@_in_rounds
def refine(study: Study, **given: Any) -> Result:
    """Run the designs that improve the surrogate most, and fit again."""
    return study.refine(**given)


@command('optimize --minimize drag --limit "lift>=reference" -j 2')
@click.option("--minimize", multiple=True, metavar="OUTPUT", help="An objective.")
@click.option("--maximize", multiple=True, metavar="OUTPUT", help="Two give a Pareto front.")
@click.option("--limit", "limits", multiple=True, help='"lift>=0.4" or "drag<=reference".')
@click.option("-n", default=12, show_default=True, help="The most candidates to solve, in all.")
@click.option(
    "--set",
    "values",
    multiple=True,
    callback=options.assignments,
    metavar="KEY=VALUE",
    help="Hold a parameter here, and not at the case's value.",
)
@click.option("--vary", multiple=True, metavar="KEY", help="Search this parameter with the shape.")
@click.option("--name", default="optimum", show_default=True, help="Of its sets, model and folder.")
@_in_rounds
def optimize(study: Study, values: dict[str, list[float]], **given: Any) -> Result:
    """Search the surrogate for a better design; confirm it with the solver."""
    if any(len(choices) > 1 for choices in values.values()):
        raise FoamcgmError("--set takes one value for each parameter here.")
    return study.optimize(values={key: value for key, (value,) in values.items()}, **given)


@describe.register
def _(result: Refined) -> str:
    rows = [
        [one.set or "before", one.runs, *(f"{e:.3g}" for e in one.errors.values())]
        for one in result.rounds
    ]
    verdict = (
        "is reached." if result.reached else "is not reached; repeat the command for more runs."
    )
    return lines_of(
        f"Cross-validated error/spread of '{result.model}':",
        table([["set", "runs", *result.rounds[0].errors], *rows]),
        (f"Failed: {line}" for line in result.failed),
        [f"The target of {result.target:g} {verdict}"] if result.target else [],
    )


@describe.register
def _(result: Optimized) -> str:
    control = result.control
    rows: list[list[object]] = [["design", *control.parameters, *control.outputs]]
    rows.append(["unmorphed", *control.parameters.values(), *control.outputs.values()])
    for one in result.best:
        changes = (f"{v:.5g} ({result.change(one, name):+.1%})" for name, v in one.outputs.items())
        rows.append([one.design, *one.parameters.values(), *changes])
    if not result.best:
        ending = f"No run meets {' and '.join(result.limits)}. Loosen that, or raise -n."
    elif result.best == [control]:
        ending = "No design is better than the unmorphed one. Raise -n or the amplitude."
    elif len(result.objectives) > 1:
        ending = f"The front's cases and surfaces are in {shown(result.folder)}"
    else:
        files = (
            shown(path) for path in sorted(result.folder.glob("best*")) if path.suffix != ".csv"
        )
        ending = f"The best design: {' and '.join(files)}"
    return lines_of(
        f"The solver's values, after {result.earlier_runs} earlier runs, a control and "
        f"{len(result.history)} candidates:",
        table(rows),
        (f"Failed: {line}" for line in result.failed),
        ending,
    )
