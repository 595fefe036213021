"""The errors a user can cause and mend."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path


class FoamcgmError(Exception):
    """Bad input or a failed step. The message names the place, the cause and the way out."""


class NotFinite(FoamcgmError):
    """A file holds nan or inf, as those of a diverged run do."""


class RunFailure(FoamcgmError):
    """One design gave no usable solution. The rest of a campaign goes on."""

    def __init__(self, kind: str, reason: str, log: str | None = None) -> None:
        super().__init__(f"{kind}: {reason}" + (f" See {log}" if log else ""))
        self.kind, self.reason, self.log = kind, reason, log


class Unsettled(RunFailure):
    """An output is still on its way, so more iterations may mend the run."""

    def __init__(self, reason: str, log: str | None = None) -> None:
        super().__init__("unconverged", reason, log)


def suggest(name: str, known: Iterable[str], heading: str = "There are") -> str:
    """The sentence that follows "no such name": the nearest match, then the choices."""
    by_lower = {choice.lower(): choice for choice in sorted(known)}
    nearest = get_close_matches(name.lower(), by_lower, n=1)
    hint = f"Did you mean '{by_lower[nearest[0]]}'? " if nearest else ""
    return f"{hint}{heading}: {', '.join(by_lower.values()) or 'none'}."


def shown(path: Path) -> str:
    """A path as the user would type it from here."""
    absolute, here = path.absolute(), Path.cwd()
    return str(absolute.relative_to(here) if absolute.is_relative_to(here) else absolute)


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Put the place in front of any error raised inside."""
    try:
        yield
    except RunFailure:
        raise
    except FoamcgmError as error:
        raise type(error)(f"{place}: {error}") from None


def listed(names: Iterable[str], most: int = 4) -> str:
    """The first few names, for a message."""
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def as_vector(values: Iterable[float]) -> str:
    """As the user would type it in a dictionary."""
    return "(" + " ".join(f"{value + 0:.6g}" for value in values) + ")"
