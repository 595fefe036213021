"""Commands that train generators of shapes and judge them, and their results as text."""

from collections.abc import Mapping
from typing import Any

import click

from foamcgm.cli import options
from foamcgm.cli.command import command
from foamcgm.cli.text import describe, lines_of, table
from foamcgm.errors import shown
from foamcgm.study import Study
from foamcgm.study.results import Result, Sampled
from foamcgm.study.results.generators import Compared, Comparison, SampledWithNotes, Trained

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
@click.option("--on", multiple=True, metavar="SET", help="Need not be solved.  [default: train]")
@surfaces
@reference
@preserve
@click.option("--name", metavar="MODEL", help="By default, the kind.")
@click.option("--latent", type=int, metavar="R", help="Latent variables.  [default: up to 10]")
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


def _distances(compared: Mapping[str, Comparison], first: str, second: str) -> list[str]:
    rows = [["", "JS distance", "noise floor", first, second]]
    for name, one in compared.items():
        spreads = (f"{m:.5g} +- {d:.2g}" for m, d in zip(one.means, one.deviations, strict=True))
        rows.append([name, f"{one.distance:.3f}", f"{one.floor:.3f}", *spreads])
    return table(rows) if compared else []


@describe.register
def _(result: Trained) -> str:
    quality = result.quality
    held = ", ".join(f"{name} to {value:.0e}" for name, value in quality.residuals.items())
    return lines_of(
        result.notes,
        f"Trained '{result.name}' on {result.shapes} shapes in {result.seconds:.1f} s, with "
        f"{result.latent} latent variables: {shown(result.folder)}",
        _distances(quality.measures, "training shapes", f"{quality.samples} generated"),
        f"Its shapes have {quality.variance:.0%} of the variance, and come near "
        f"{quality.coverage:.0%} of the training shapes.",
        f"The nearest training shape is typically {quality.nearest:.2g} away: "
        f"{quality.novelty:.2f} times as far as those are from each other.",
        [f"Constraints hold: {held}."] if held else [],
        [f"{quality.valid_meshes} of {quality.meshes} meshes are valid."] if quality.meshes else [],
        f"The model has collapsed: {quality.collapse}. Try another kind, seed or --latent."
        if quality.collapse
        else f"Draw from it with `foamcgm sample --from {result.name} --name SET`.",
    )


@describe.register
def _(result: SampledWithNotes) -> str:
    return lines_of(result.notes, describe.dispatch(Sampled)(result))


@describe.register
def _(result: Compared) -> str:
    first, second = (f"{s} ({n} runs)" for s, n in zip(result.sets, result.runs, strict=True))
    return lines_of(
        _distances(result.outputs, first, second),
        "The floor is the median distance between samples of these sizes that differ by chance.",
    )
