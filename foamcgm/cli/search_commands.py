"""Commands that choose designs and solve them in rounds."""

from collections.abc import Callable
from typing import Any

import click

from foamcgm.cli import options
from foamcgm.cli.command import command
from foamcgm.errors import FoamcgmError
from foamcgm.study import Study
from foamcgm.study.options import AUTO, NO_GRADIENTS
from foamcgm.study.results import Result

_mesh = click.option(
    "--mesh", type=options.EXISTING_FOLDER, metavar="CASE", help="A finer mesh, to confirm on."
)


def _in_rounds(function: Callable[..., Result]) -> Callable[..., Result]:
    for option in (
        options.runner,
        options.jobs,
        options.seed,
        options.model,
        click.option("--from", "origin", metavar="ffd|none|MODEL", help="Of shapes."),
        click.option(
            "--batch",
            type=int,
            help="Runs that are chosen together.",
        ),
    ):
        function = option(function)
    return function


@command("refine -n 16 --target 0.05 -j 2")
@click.argument("quantities", metavar="[FIELD|OUTPUT]...", nargs=-1)
@click.option("-n", type=int, show_default=True, help="The most runs to add.")
@click.option("--target", type=float, help="Stop at this error over the spread.")
@_in_rounds
def refine(study: Study, **given: Any) -> Result:
    """Run the designs that improve the surrogate most, and fit again."""
    return study.refine(**given)


@command('optimize --minimize drag --limit "lift>=reference" -j 2')
@click.option(
    "--minimize", multiple=True, metavar="EXPRESSION", help='Such as drag, or "mean(drag)".'
)
@click.option("--maximize", multiple=True, metavar="EXPRESSION", help="Two give a Pareto front.")
@click.option("--limit", "limits", multiple=True, help='"drag<=reference", or "lift==0.4" to trim.')
@click.option("-n", type=int, show_default=True, help="The most solves after the control.")
@click.option(
    "--set",
    "values",
    multiple=True,
    callback=options.assignments,
    metavar="KEY=VALUE",
    help="Hold a parameter here, and not at the case's value.",
)
@click.option("--vary", multiple=True, metavar="KEY", help="Search this parameter, or trim it.")
@click.option("--name", show_default=True, help="Of its sets, model and folder.")
@click.option(
    "--gradients",
    type=click.Choice([AUTO, NO_GRADIENTS], False),
    show_default=True,
    help="Use adjoint solves, where they can be had and agree with the runs.",
)
@_mesh
@click.option("--no-confirm", is_flag=True, help="Leave out the runs on a second mesh.")
@_in_rounds
def optimize(study: Study, values: dict[str, list[float]], **given: Any) -> Result:
    """Search for a better design, and confirm it on a second mesh."""
    if any(len(choices) > 1 for choices in values.values()):
        raise FoamcgmError("--set takes one value for each parameter here.")
    return study.optimize(values={key: value for key, (value,) in values.items()}, **given)


@command("confirm optimum -j 2\n  foamcgm confirm train/0007 --mesh ../fine")
@click.argument("design", metavar="[NAME|SET/ID]", required=False)
@_mesh
@options.jobs
@options.runner
def confirm(study: Study, **given: Any) -> Result:
    """Solve a design and the original on a second mesh, and report both gains.

    NAME is that of an optimisation, by default `optimum`.
    """
    return study.confirm(**given)


@command("export optimum --surface body.stl --to better.stl")
@click.argument("design", metavar="[NAME|SET/ID]", required=False)
@click.option(
    "--surface", type=options.EXISTING_FILE, help="Undeformed. By default, the case's own."
)
@click.option("--to", type=click.Path(dir_okay=False), required=True, help="The file to write.")
@click.option("--scale", type=float, help="From the file's units to the mesh's: 0.001 for mm.")
@click.option("--split", is_flag=True, help="Split triangles that are too large to follow.")
@click.option("--force", is_flag=True, help="Take a surface that lies off the mesh.")
@click.option("--overwrite", is_flag=True, help="Replace that file.")
def export(study: Study, **given: Any) -> Result:
    """Apply a design to your own surface: the same triangles, names and orientation."""
    return study.export(**given)
