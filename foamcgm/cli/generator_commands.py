"""Commands that train generators of shapes and judge them."""

from typing import Any

import click

from foamcgm.cli import options
from foamcgm.cli.command import command
from foamcgm.study import Study
from foamcgm.study.options import USUAL_LATENT, USUAL_SET
from foamcgm.study.results import Result

surfaces = click.option(
    "--surfaces",
    type=options.EXISTING_FOLDER,
    metavar="DIR",
    help="Take the shapes from STL, OBJ, PLY or VTK files with matching points.",
)
reference = click.option(
    "--reference",
    type=options.EXISTING_FILE,
    metavar="FILE",
    help="The undeformed surface. By default the one nearest the patches, or else the first.",
)
preserve = click.option(
    "--preserve",
    multiple=True,
    metavar="NAME",
    help='Without a case: a constraint, such as volume or "displacement waterline=0.2".',
)


@command("train vae --on train --latent 10\n  foamcgm train vae --surfaces scans --preserve volume")
@click.argument("kind", metavar="KIND")
@click.option(
    "--on", multiple=True, metavar="SET", help=f"Need not be solved.  [default: {USUAL_SET}]"
)
@surfaces
@reference
@preserve
@click.option("--name", metavar="MODEL", help="By default, the kind.")
@click.option(
    "--latent", type=int, metavar="R", help=f"Latent variables.  [default: up to {USUAL_LATENT}]"
)
@click.option("--epochs", type=int, help="By default, the preset chooses.")
@options.seed
@options.preset
def train(study: Study, **given: Any) -> Result:
    """Train a generator of shapes that meet the constraints. Repeat it to resume.

    KIND is pca, ae, vae, aae, began or a plug-in. Draw from it with `sample --from MODEL`.
    """
    return study.train(**given)


@command("compare train generated")
@click.argument("first", metavar="SET")
@click.argument("second", metavar="SET")
@options.use_stale
def compare(study: Study, **given: Any) -> Result:
    """Measure how differently the solved outputs of two sets are distributed."""
    return study.compare(**given)
