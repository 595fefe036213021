"""Commands that fit models and use them."""

from typing import Any

import click

from foamcgm.cli import options
from foamcgm.cli.command import command
from foamcgm.study import Study
from foamcgm.study.options import INPUTS
from foamcgm.study.results import Result


@command("fit --on train --test test")
@click.option("--on", multiple=True, metavar="SET", help="By default, every set with runs.")
@click.option("--test", multiple=True, metavar="SET", help="Solved runs to score on, not to learn.")
@click.option("--name", show_default=True, help="Of the model.")
@click.option(
    "--method",
    metavar="NAME",
    help="auto, gpr, transport, rbf, nn, active, spline, linear, phased, mnvae or a plug-in.",
)
@click.option("--rank", type=int, help="POD modes. By default, all that matter beside the error.")
@click.option(
    "--inputs",
    type=click.Choice(INPUTS),
    help="Compare designs by their shape, or by their control moves or latent codes.",
)
@options.preset
@options.use_stale
@options.memory
def fit(study: Study, **given: Any) -> Result:
    """Fit a surrogate, and print its cross-validated error."""
    return study.fit(**given)


@command("predict new\n  foamcgm predict --set nu=1.5e-6\n  foamcgm predict new --times 2:4:0.01")
@click.argument("name", metavar="[SET]", required=False)
@options.model
@options.values
@options.only
@click.option(
    "--times", metavar="FIRST:LAST:STEP", help="Of unsteady runs. By default, the window."
)
@click.option("--outputs-only", is_flag=True, help="Write the table of outputs, and no cases.")
@click.option("--extrapolate", is_flag=True, help="Accept designs outside the training runs.")
@options.use_stale
@options.memory
def predict(study: Study, **given: Any) -> Result:
    """Write predicted OpenFOAM cases and VTK. Runs no solver."""
    return study.predict(**given)


@command("sensitivity drag")
@click.argument("outputs", metavar="[OUTPUT]...", nargs=-1)
@options.model
@options.use_stale
def sensitivity(study: Study, **given: Any) -> Result:
    """Find an output's active subspace, and map it on the surface."""
    return study.sensitivity(**given)
