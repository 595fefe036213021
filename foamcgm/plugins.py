"""Finds constraints, generators, regressors and runners, built in or not, by entry point."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from foamcgm.errors import FoamcgmError, suggest


@cache
def installed(kind: str) -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=f"foamcgm.{kind}s")}


def load(kind: str, name: str) -> Any:
    if name not in installed(kind):
        raise FoamcgmError(f"no {kind} '{name}'. {suggest(name, installed(kind))}")
    point = installed(kind)[name]
    try:
        return point.load()
    except Exception as error:  # importing another package can raise anything
        raise FoamcgmError(
            f"the {kind} '{name}' does not load from {point.value}: {error!r}. Install its "
            "package again, or remove it."
        ) from error
