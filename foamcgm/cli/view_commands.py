"""Commands that show a study."""

from contextlib import suppress
from typing import Any

import click

from foamcgm.cli import options
from foamcgm.cli.command import command
from foamcgm.study import Study
from foamcgm.study.results import Result
from foamcgm.study.results.views import Explored


@command("report --png")
@options.model
@click.option("--png", is_flag=True, help="Write each figure as a picture too.")
def report(study: Study, **given: Any) -> Result:
    """Write one HTML file that shows the whole study, offline."""
    return study.report(**given)


@command("explore --from vae")
@options.model
@click.option(
    "--from", "origin", metavar="ffd|none|MODEL", help="By default, the latest generator."
)
@click.option("--port", type=int, help="On 127.0.0.1. By default, a free one.")
def explore(study: Study, **given: Any) -> Result:
    """Serve a page on which sliders move the shape and its prediction."""
    with study.explore(**given) as server, suppress(KeyboardInterrupt):
        click.echo(f"Open {server.url} in a browser. Ctrl-C ends it.", err=True)
        server.wait()
    return Explored(server.url)
