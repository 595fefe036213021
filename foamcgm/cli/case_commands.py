"""Commands that set a study up and look after it."""

from typing import Any

import click

from foamcgm.cli import options
from foamcgm.cli.command import command
from foamcgm.study import Study
from foamcgm.study.options import SIZES
from foamcgm.study.results import Result


@command("setup")
def setup(study: Study) -> Result:
    """Find OpenFOAM, or install one for this user."""
    return study.setup()


@command("init --patch hull\n  foamcgm init --template airfoil --case myAirfoil")
@click.option("--patch", "patches", multiple=True, help="A patch to shape. May be repeated.")
@click.option(
    "--template",
    metavar="NAME",
    help="Create a case: airfoil, ahmed, duct, bunny, DTCHull, plungingAirfoil, limitCycleAirfoil.",
)
@click.option("--size", type=click.Choice(SIZES), help="Of its mesh.")
@click.option("--surface", type=options.EXISTING_FILE, help="For the bunny: a surface of your own.")
@click.option("--script", metavar="FILE|none", help="What runs the case.  [default: Allrun]")
def init(study: Study, **given: Any) -> Result:
    """Write system/foamcgmDict for this case, or create a case."""
    return study.init(**given)


@command("check")
def check(study: Study) -> Result:
    """Try the largest morphs and one solver step; say what would fail."""
    return study.check()


@command("morph train/0007")
@click.argument("design", metavar="[SET/ID]", required=False)
@click.option("--restore", is_flag=True, help="Put the case's own points back.")
@options.use_stale
def morph(study: Study, **given: Any) -> Result:
    """Morph this case's own mesh in place, as in an Allrun."""
    return study.morph(**given)


@command("status")
def status(study: Study) -> Result:
    """Show what exists, what failed and what is stale."""
    return study.status()


@command("clean train")
@click.argument("sets", metavar="[SET]...", nargs=-1)
@click.option("--failed", is_flag=True, help="Remove failed runs too, with their logs.")
@click.option("--earlier", is_flag=True, help="Remove the results that redone runs have displaced.")
@click.option(
    "--all", "everything", is_flag=True, help="Remove the sets whole; with none named, the study."
)
def clean(study: Study, **given: Any) -> Result:
    """Free disk space: remove collected runs, and keep their snapshots."""
    return study.clean(**given)
