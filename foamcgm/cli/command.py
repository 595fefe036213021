"""What all commands share: --case, --json, progress, errors and the exit status."""

import errno
import functools
import inspect
import json
import math
import os
import signal
import sys
import warnings
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import click

from foamcgm.cli.options import COMPLETIONS
from foamcgm.cli.progress import progress_display
from foamcgm.errors import FoamcgmError, shown
from foamcgm.report.terminal import as_text
from foamcgm.study import Study
from foamcgm.study.results import Result
from foamcgm.study.workspace import INSIDE

ENDINGS = signal.SIGTERM, signal.SIGINT


class InOrderOfUse(click.Group):
    ORDER = (
        "setup init check sample train run import compare fit predict sensitivity refine optimize "
        "confirm"
    )

    def list_commands(self, ctx: click.Context) -> list[str]:
        first = [name for name in self.ORDER.split() if name in self.commands]
        return first + sorted(self.commands.keys() - set(first))


@click.group(cls=InOrderOfUse, context_settings={"help_option_names": ["-h", "--help", "-help"]})
@click.version_option(package_name="foamcgm")
def main() -> None:
    """Constrained shapes, mesh morphing and surrogate models inside an OpenFOAM case.

    \b
    Example:
      foamcgm init --patch hull
      foamcgm sample -n 80 --name train
      foamcgm run train -j 2
      foamcgm fit --on train
      foamcgm sample -n 20 --name new --seed 1
      foamcgm predict new
    """


def command(
    example: str, name: str | None = None
) -> Callable[[Callable[..., Result]], click.Command]:
    """Makes a command of a function that takes a Study and its options, and returns a result.

    The function is named after the method of Study that it calls, whose defaults it gets.
    """

    def register(function: Callable[..., Result]) -> click.Command:
        @functools.wraps(function)
        def callback(case: Path, as_json: bool, **options: Any) -> None:
            if os.environ.get(INSIDE):
                click.echo("foamcgm: called by a step that foamcgm itself runs, so skipped.")
                return
            for ending in ENDINGS:
                signal.signal(ending, signal.default_int_handler)
            warnings.formatwarning = lambda message, *_, **__: f"foamcgm: {message}\n"
            try:
                with progress_display() as progress:
                    result = function(Study(case, progress), **options)
            except (FoamcgmError, OSError, MemoryError) as error:
                _fail(_explain(error), as_json, 1)
            except KeyboardInterrupt:
                for ending in ENDINGS:  # another one would only add a traceback
                    signal.signal(ending, lambda *_: None)
                _fail(
                    "interrupted. Finished work is kept; repeat the command to go on.", as_json, 130
                )
            else:
                if as_json:
                    click.echo(json.dumps({"ok": result.ok, **_plain(result)}, indent=1))
                else:
                    click.echo(as_text(result.blocks()))
                sys.exit(0 if result.ok else 1)

        made = main.command(name, epilog=f"\b\nExample:\n  foamcgm {example}")(callback)
        declared = inspect.signature(getattr(Study, function.__name__)).parameters
        for parameter in made.params:
            default = declared[parameter.name or ""].default
            if isinstance(default, int | float | str):
                parameter.default = default
            for word, complete in COMPLETIONS.items():
                if word in (parameter.metavar or ""):
                    parameter.shell_complete = functools.partial(complete, parameter)  # type: ignore[method-assign]
        made.params += [
            click.Option(
                ["--case", "-case"],
                type=click.Path(file_okay=False, path_type=Path),
                default=".",
                metavar="DIR",
                help="The case. By default, the current folder.",
            ),
            click.Option(["--json", "as_json"], is_flag=True, help="Print the result as JSON."),
        ]
        return made

    return register


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"out of memory. {error}"
    if not isinstance(error, OSError):
        return str(error)
    place = f"{shown(Path(os.fsdecode(error.filename)))}: " if error.filename else ""
    full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    advice = " Free some space, as with `foamcgm clean`, and repeat the command." if full else ""
    return f"{place}{error.strerror or error}.{advice}"


def _fail(message: str, as_json: bool, status: int) -> None:
    if as_json:
        click.echo(json.dumps({"ok": False, "error": message}))
    click.echo(f"foamcgm: {message}", err=True)
    sys.exit(status)


def _plain(value: Any) -> Any:
    """What JSON can hold, which nan is not."""
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return str(value) if isinstance(value, Path) else value
