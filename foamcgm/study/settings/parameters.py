"""The `parameters` and `conditions` dictionaries of the settings file."""

import keyword
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Self

from foamcgm.errors import suggest
from foamcgm.foam.dictionary import Entry
from foamcgm.foam.expansion import parse_dictionary
from foamcgm.foam.inputs.editing import Slot
from foamcgm.foam.layout import INITIAL_NAMES
from foamcgm.numerics.expression import Expression
from foamcgm.study.settings.outputs import read_expression
from foamcgm.study.settings.section import Section

COMPONENTS = ("x", "y", "z", *map(str, range(9)))
MESH_DICTIONARIES = ("blockMeshDict", "snappyHexMeshDict", "extrudeMeshDict", "polyMesh")
OF_A_SLOT = ("file", "entry", "component")
BRACES = re.compile(r'\{(?:"[^"]*"|[^{}"])*\}')


@dataclass(frozen=True)
class Link:
    """Another number that follows the parameters."""

    slot: Slot
    value: Expression
    place: str


@dataclass(frozen=True)
class Parameter:
    slot: Slot  # as in a run, where the initial fields are in 0
    low: float
    high: float
    logarithmic: bool
    place: str
    links: tuple[Link, ...] = ()

    @classmethod
    def read(cls, name: str, entry: Entry) -> Self:
        section = Section(entry, (*OF_A_SLOT, "range", "scale", "also"))
        slot, (low, high) = _slot(section), section.numbers("range", 2)
        logarithmic = section.word("scale", ("linear", "log")) == "log"
        if not low < high or (logarithmic and low <= 0):
            order = "0 < low < high" if logarithmic else "low < high"
            raise section.wrong("range", f"(low high) with {order}")
        links = tuple(_link(name, one) for one in _listed(section, "also"))
        return cls(slot, low, high, logarithmic, entry.place, links)


def read_parameters(entries: Mapping[str, Entry]) -> dict[str, Parameter]:
    parameters = {name: Parameter.read(name, entry) for name, entry in entries.items()}
    taken = {parameter.slot for parameter in parameters.values()}
    for name, parameter in parameters.items():
        for link in parameter.links:
            for part in set(link.value.names) - parameters.keys():
                raise entries[name].error(f"no parameter '{part}'. {suggest(part, parameters)}")
            if link.slot in taken:
                raise entries[name].error(f"'{link.slot.entry}' in {link.slot.file} is set twice.")
            taken.add(link.slot)
    return parameters


def read_conditions(
    entries: Mapping[str, Entry], parameters: Mapping[str, Parameter]
) -> dict[str, dict[str, float]]:
    conditions = {}
    for name, entry in entries.items():
        if not name.isidentifier() or keyword.iskeyword(name):
            raise entry.error(f"'{name}' cannot stand in an expression. Use a name like cruise_2.")
        section = Section(entry, list(parameters))
        conditions[name] = {
            key: section.number(key, parameters[key].low, parameters[key].high)
            for key in section.entries
        }
    return conditions


def _slot(section: Section) -> Slot:
    file = section.path("file", section.word("file"))
    if any(name in file.as_posix() for name in MESH_DICTIONARIES):
        raise section["file"].error(
            f"{file} makes the mesh, which all designs share. Vary the geometry with `shape`."
        )
    if file.parts[0] in INITIAL_NAMES:
        file = PurePosixPath("0", *file.parts[1:])
    component = None
    if "component" in section:
        word = section.word("component", COMPONENTS)
        component = int(word) if word.isdigit() else COMPONENTS.index(word)
    return Slot(str(file), section.word("entry"), component)


def _link(name: str, entry: Entry) -> Link:
    section = Section(entry, (*OF_A_SLOT, "value"))
    value = Expression.parse(name, [name])
    if "value" in section:
        value = read_expression(section, "value")
    return Link(_slot(section), value, entry.place)


def _listed(section: Section, key: str) -> list[Entry]:
    """The dictionaries of a list; a single one needs no parentheses."""
    if key not in section:
        return []
    entry, text = section[key], section[key].value
    if not isinstance(text, str):
        return [entry]
    if not re.fullmatch(r"\d*\s*\([\s,;]*\)", BRACES.sub("", text)):
        raise section.wrong(key, "a list such as ( { file ...; entry ...; value ...; } )")
    above = "\n" * (entry.line - 1)  # so that a message names about the right line
    return [
        replace(entry, value=parse_dictionary(above + found[1:-1], entry.source))
        for found in BRACES.findall(text)
    ]
