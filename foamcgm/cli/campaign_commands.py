"""Commands that make designs and solve them."""

from typing import Any

import click

from foamcgm.cli import generator_commands, options
from foamcgm.cli.command import command
from foamcgm.study import Study
from foamcgm.study.options import EXPORTS, USUAL_COUNT
from foamcgm.study.results import Result


@command("sample -n 80 --name train\n  foamcgm sample --set nu=1e-6 --set nu=2e-6 --name two")
@click.option("-n", type=int, help=f"How many designs.  [default: {USUAL_COUNT}]")
@click.option("--name", show_default=True, metavar="SET", help="Of the set.")
@options.seed
@click.option("--from", "origin", metavar="ffd|none|MODEL", help="Where the shapes come from.")
@generator_commands.surfaces
@generator_commands.reference
@generator_commands.preserve
@options.values
@click.option(
    "--table", type=options.EXISTING_FILE, metavar="FILE", help="CSV or .xlsx, one design a row."
)
@click.option("--export", type=click.Choice(EXPORTS, False), help="Write the surfaces too.")
@options.overwrite
def sample(study: Study, **given: Any) -> Result:
    """Make a set of designs that meet the constraints. Solves nothing."""
    return study.sample(**given)


@command("run train -j 2")
@click.argument("name", metavar="[SET]", required=False)
@options.jobs
@options.runner
@options.only
@click.option("--detach", is_flag=True, help="Go on in the background.")
@click.option("--prepare-only", is_flag=True, help="Write the cases, and do not solve them.")
@click.option("--collect-only", is_flag=True, help="Collect prepared cases that you have solved.")
@click.option("--retry-failed", is_flag=True, help="Solve failed runs again.")
@click.option(
    "--redo-stale", is_flag=True, help="Solve again the runs made before the case changed."
)
@click.option(
    "--from-prediction", is_flag=True, help="Start each run from the latest surrogate's fields."
)
@click.option(
    "--gradients",
    multiple=True,
    metavar="OUTPUT|auto",
    help="Solve its adjoint too, for `fit` to learn from.",
)
@click.option("--damped", is_flag=True, help="Start with the adjoint's most robust numerics.")
@options.use_stale
def run(study: Study, **given: Any) -> Result:
    """Morph, solve and collect a set. Repeat it to resume.

    SET is by default the one made last. The set `reference` is the case as it is.
    """
    return study.run(**given)


@command("import ../runs/* --name earlier", name="import")
@click.argument("cases", metavar="CASE...", nargs=-1, required=True, type=options.EXISTING_FOLDER)
@click.option("--name", show_default=True, metavar="SET", help="Of the set.")
@options.overwrite
@options.use_stale
def import_runs(study: Study, **given: Any) -> Result:
    """Take cases already solved on the same mesh as a set of runs."""
    return study.import_runs(**given)
