"""Has the solver average its fields over the last iterations of a steady run."""

from collections.abc import Sequence

from foamcgm.foam.control import Control
from foamcgm.foam.dictionary import NUMBER, Dictionary

FUNCTION = "foamcgmMeans"
SHARE = 0.2  # of the run
# The window holds any run. Its name keeps the files apart from those of the case's own averages.
EACH = (
    "mean on; prime2Mean off; base iteration; window 1e9; windowType approximate; windowName late;"
)


def mean_of(field: str) -> str:
    """The name under which it is written."""
    return f"{field}Mean_late"


def averaging(fields: Sequence[str], start: float, end: float) -> dict[str, object]:
    """Entries of controlDict, for a run from `start` to `end`."""
    each = " ".join(f"{name} {{ {EACH} }}" for name in fields)
    return _function(
        "type fieldAverage; libs (fieldFunctionObjects); writeControl writeTime; log no; "
        f"restartOnRestart true; fields ( {each} ); {_time_start(start, end)}"
    )


def moved_on(control: Control, start: float, end: float) -> dict[str, object]:
    """The entries for a later end, if the case averages."""
    return {} if _begins(control) is None else _function(_time_start(start, end))


def is_late(control: Control, start: float, end: float) -> bool:
    """Whether the means are of the end alone: a script may have solved for longer than it said."""
    begins = _begins(control)
    return begins is not None and 0 < end - begins <= 1.5 * SHARE * (end - start)


def _begins(control: Control) -> float | None:
    functions = control.entries.section("functions") or Dictionary()
    text = (functions.section(FUNCTION) or Dictionary()).text("timeStart")
    return float(text) if NUMBER.fullmatch(text) else None


def _time_start(start: float, end: float) -> str:
    return f"timeStart {end - SHARE * (end - start):.12g};"


def _function(entries: str) -> dict[str, object]:
    return {"functions": f"{{ {FUNCTION} {{ {entries} }} }}"}
