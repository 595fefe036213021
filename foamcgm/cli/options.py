"""Options that several commands take. Their defaults are those of foamcgm.study.options."""

from collections.abc import Callable
from pathlib import Path

import click
from click.shell_completion import CompletionItem

from foamcgm.study import store
from foamcgm.study.options import PRESETS


def assignments(
    _: click.Context, __: click.Parameter, words: tuple[str, ...]
) -> dict[str, list[float]]:
    values: dict[str, list[float]] = {}
    for word in words:
        key, _equals, text = word.partition("=")
        try:
            values.setdefault(key.strip(), []).append(float(text))
        except ValueError:
            raise click.BadParameter(
                f"'{word}' is not KEY=NUMBER. Use a decimal point; repeat --set for more values."
            ) from None
    return values


def _names_in(kind: str) -> Callable[[click.Parameter, click.Context, str], list[CompletionItem]]:
    def complete(_: click.Parameter, context: click.Context, begun: str) -> list[CompletionItem]:
        folder = Path(context.params.get("case") or ".", store.FOLDER, kind)
        return [CompletionItem(name) for name in store.names_in(folder) if name.startswith(begun)]

    return complete


# For shell completion, by the name that a parameter has in the help text.
COMPLETIONS = {"SET": _names_in("designs"), "MODEL": _names_in("models")}
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
EXISTING_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)

values = click.option(
    "--set",
    "values",
    multiple=True,
    callback=assignments,
    metavar="KEY=VALUE",
    help="Fix a parameter or shape variable. Repeat it for every combination of several values.",
)
seed = click.option("--seed", type=int, show_default=True, help="The same seed, the same result.")
jobs = click.option("-j", "--jobs", type=int, show_default=True, help="Runs at a time.")
runner = click.option("--runner", show_default=True, help="Where runs are solved.")
use_stale = click.option(
    "--use-stale", is_flag=True, help="Accept results made before the settings or the case changed."
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace the set, and delete its runs.")
only = click.option("--only", multiple=True, metavar="IDS", help="Designs such as 7, 3-5 or 1,4.")
model = click.option("--model", metavar="MODEL", help="The surrogate. By default, the latest.")
preset = click.option(
    "--preset",
    type=click.Choice(PRESETS),
    help="Ours, or the paper's.",
)
memory = click.option("--memory", type=float, metavar="GB", help="The most to allocate.")
