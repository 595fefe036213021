"""The `outputs` dictionary of the settings file."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from foamcgm.errors import blaming, suggest
from foamcgm.foam.builtin.request import COLUMN, FORCES, LOSS, Request
from foamcgm.foam.dictionary import Entry
from foamcgm.geometry.limits.quantities import QUANTITIES
from foamcgm.numerics.expression import Expression
from foamcgm.study.settings.section import Section
from foamcgm.study.settings.shape import ConstraintSettings, read_direction, read_options

STATISTICS = ("mean", "amplitude", "frequency", "rms", "min", "max", "last")
OF_A_HISTORY = ("average", "scale", "drift", "unit", "statistic")
PLACE = ("patches", "patch")
OF_A_FIELD = (*PLACE, "zone", "field", "component")
BUILT_IN = {
    "force": (*PLACE, "direction", "rho", "pRef"),
    "moment": (*PLACE, "axis", "direction", "point", "rho", "pRef"),
    LOSS: ("inlet", "outlet", "rho", "mode"),
    "flowRate": PLACE,
    "uniformity": (*PLACE, "field"),
    "heatFlow": PLACE,
    "mean": OF_A_FIELD,
    "min": OF_A_FIELD,
    "max": OF_A_FIELD,
}
UNDECLARED = ("volume", "area")  # that an expression may name as they are


@dataclass(frozen=True)
class Output:
    """A column that a function object writes."""

    function: str
    column: str
    file: str | None = None
    average: int = 1  # the number of last rows to take the mean of
    scale: float = 1.0
    drift: float | None = None  # the largest that counts as converged
    unit: str = ""
    statistic: str = "last"  # of the history in the window


@dataclass(frozen=True, kw_only=True)
class BuiltIn(Output):
    """One whose function objects foamcgm adds to each run."""

    request: Request
    place: str


@dataclass(frozen=True)
class Geometric:
    wanted: ConstraintSettings
    unit: str = ""


@dataclass(frozen=True)
class Derived:
    """Of parameters, and of outputs before it."""

    expression: Expression
    unit: str = ""


AnyOutput = Output | Geometric | Derived


def outputs_in(
    entries: Mapping[str, Entry],
    parameters: Collection[str],
    case: Path,
    has_window: bool,
    has_shape: bool,
) -> dict[str, AnyOutput]:
    outputs: dict[str, AnyOutput] = {}
    for name, entry in entries.items():
        if name in parameters:
            raise entry.error(f"'{name}' is a parameter too. Give the output another name.")
        given = {key.lower(): key for key in Section(entry, None).entries}
        if "ratio" in given or "expression" in given:
            derived = _derived(entry, "ratio" if "ratio" in given else "expression")
            for part in derived.expression.names:
                if part in UNDECLARED and has_shape and part not in (*entries, *parameters):
                    outputs[part] = Geometric(ConstraintSettings(part, {}, entry.place))
                elif part not in outputs and part not in parameters:
                    known = suggest(part, [*outputs, *parameters])
                    raise entry.error(f"no output '{part}' above, and no such parameter. {known}")
            outputs[name] = derived
        elif "type" not in given:
            outputs[name] = _column(entry, has_window)
        elif (kind := _kind(Section(entry, None), given["type"])) in BUILT_IN:
            outputs[name] = _built_in(entry, kind, has_window)
        elif has_shape:
            outputs[name] = _geometric(entry, kind, case, given.get("unit"))
        else:
            raise entry.error(f"the {kind} is that of the patches in `shape`, which is missing.")
    return outputs


def exact_among(outputs: Mapping[str, AnyOutput], with_parameters: bool = True) -> list[str]:
    """Those that need no solver."""
    exact: list[str] = []
    for name, output in outputs.items():
        parts = output.expression.names if isinstance(output, Derived) else []
        others = [part for part in parts if part in outputs or not with_parameters]
        if not isinstance(output, Output) and set(others) <= set(exact):
            exact.append(name)
    return exact


def solved_parts(outputs: Mapping[str, AnyOutput], names: Iterable[str]) -> list[str]:
    """The outputs that a solver gives, among these and within their expressions."""
    parts = []
    for name in names:
        output = outputs.get(name)
        if isinstance(output, Derived):
            parts += solved_parts(outputs, output.expression.names)
        elif isinstance(output, Output):
            parts.append(name)
    return list(dict.fromkeys(parts))


def _kind(section: Section, key: str) -> str:
    kinds, word = {kind.lower(): kind for kind in (*BUILT_IN, *QUANTITIES)}, section.word(key)
    if word.lower() not in kinds:
        raise section[key].error(f"no type of output '{word}'.\n{suggest(word, kinds.values())}")
    return kinds[word.lower()]


def _derived(entry: Entry, key: str) -> Derived:
    section = Section(entry, (key, "unit"))
    if key == "expression":
        return Derived(read_expression(section, key), _unit(section))
    if len(parts := section.words(key)) != 2:
        raise section.wrong(key, "two outputs, such as (lift drag)")
    return Derived(Expression.ratio(*parts), _unit(section))


def read_expression(section: Section, key: str) -> Expression:
    text = section[key].value
    if not isinstance(text, str):
        raise section.wrong(key, "an expression in quotes")
    with blaming(section[key].place):
        return Expression.parse(text.strip('"'))


def _geometric(entry: Entry, kind: str, case: Path, unit: str | None) -> Geometric:
    section = Section(entry, None)
    if any(key.lower() == "scale" for key in section.entries):
        raise entry.error("a geometric output takes no `scale`. Use an expression.")
    wanted = ConstraintSettings(kind, read_options(section, case, ("type", "unit")), entry.place)
    return Geometric(wanted, section.word(unit) if unit else "")


def _column(entry: Entry, has_window: bool) -> Output:
    others = ("type", "expression", "ratio")  # for the message about a misspelt key
    section = Section(entry, ("function", "column", "file", *OF_A_HISTORY, *others))
    return Output(
        str(section.path("function", section.word("function"))),
        section.word("column"),
        section.word("file") if "file" in section else None,
        **_of_a_history(section, has_window),
    )


def _built_in(entry: Entry, kind: str, has_window: bool) -> BuiltIn:
    section = Section(entry, ("type", *BUILT_IN[kind], *OF_A_HISTORY))
    asked: dict[str, Any] = {"patches": section.words("patches") + section.words("patch")}
    if kind == LOSS:
        asked = {"patches": _some(section, "inlet"), "outlets": _some(section, "outlet")}
        asked["isentropic"] = section.word("mode", ("total", "isentropic")) == "isentropic"
    elif BUILT_IN[kind] != OF_A_FIELD:
        asked["patches"] = asked["patches"] or _some(section, "patches")
    elif asked["patches"] and "zone" in section:
        raise entry.error(f"'{entry.key}' takes patches or a zone, and not both.")
    if kind in FORCES:
        key = "axis" if kind == "moment" and "direction" not in section else "direction"
        asked["direction"] = tuple(read_direction(section, key).tolist())
        asked["ambient"] = section.optional("pRef") or 0.0
    if kind == "moment":
        asked["point"] = section.numbers("point", 3)
    if "field" in BUILT_IN[kind]:
        is_usual = kind == "uniformity" and "field" not in section
        asked["field"] = "U" if is_usual else section.word("field")
    if "component" in section:
        asked["component"] = section.word("component", ("x", "y", "z", "mag"))
    zone = section.word("zone") if "zone" in section else None
    request = Request(kind=kind, zone=zone, density=section.optional("rho", math.ulp(0)), **asked)
    history = _of_a_history(section, has_window)
    return BuiltIn(request.name, COLUMN, **history, request=request, place=entry.place)


def _some(section: Section, key: str) -> tuple[str, ...]:
    if not (section[key] and section.words(key)):
        raise section.wrong(key, "at least one patch")
    return section.words(key)


def _of_a_history(section: Section, has_window: bool) -> dict[str, Any]:
    scale = section.optional("scale")
    return {
        "average": round(section.optional("average", 1) or 1),
        "scale": 1.0 if scale is None else scale,
        "drift": section.optional("drift", 0),
        "unit": _unit(section),
        "statistic": _statistic(section, has_window),
    }


def _unit(section: Section) -> str:
    return section.word("unit") if "unit" in section else ""


def _statistic(section: Section, has_window: bool) -> str:
    if "statistic" not in section:
        return "mean" if has_window and "average" not in section else "last"
    statistic = section.word("statistic", STATISTICS)
    if statistic != "last" and (not has_window or "average" in section):
        raise section["statistic"].error(
            "a statistic is taken over the time window. Add window { start TIME; } to the "
            "settings, and leave out `average`."
        )
    return statistic
