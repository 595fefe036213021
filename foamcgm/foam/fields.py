"""Field files, with every macro, include and patch pattern resolved."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError, NotFinite, blaming, shown
from foamcgm.foam.dictionary import Dictionary, Entry
from foamcgm.foam.expansion import parse_dictionary, parse_in
from foamcgm.foam.files import DataFile, open_data, with_header, write_data
from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.foam.lists import WIDTHS, ListFormat, ListReader, binary_list
from foamcgm.foam.mesh import Mesh, Patch
from foamcgm.foam.reading import Reading
from foamcgm.numerics.arrays import Array

FIELD_CLASS = re.compile(r"(vol|surface|point)(Scalar|Vector|S(?:pherical|ymm)Tensor|Tensor)Field")
TYPED_LIST = re.compile(rb"//[^\n]*|/\*.*?\*/|List<(%b)>" % "|".join(WIDTHS).encode(), re.S)
PLACEHOLDER = re.compile(r"List<(\w+)> @(\d+)")
FRACTION = re.compile(r"alpha(\..+|\d)?")  # the name of a phase fraction
CONSTRAINED = re.compile("empty|wedge|symmetry.*|processor.*|cyclic.*|overset")

# An entry of a patch is text, or values for each face together with their type, such as "vector".
Condition = dict[str, "str | Values"]


@dataclass(frozen=True)
class Values:
    kind: str
    array: Array  # (count, components)


@dataclass(frozen=True)
class Field:
    kind: str  # such as volVectorField
    preamble: dict[str, str]  # dimensions, and whether it is oriented
    internal: Array  # (cells, internal faces or points, components)
    conditions: dict[str, Condition]

    @property
    def location(self) -> str:
        """vol, surface or point"""
        return split_class(self.kind)[0]

    @property
    def value_kind(self) -> str:
        return split_class(self.kind)[1]


def split_class(kind: str) -> tuple[str, str]:
    parts = FIELD_CLASS.fullmatch(kind)
    if parts is None:
        raise FoamcgmError(f"it is a {kind or 'file without a class'}, not a field.")
    return parts[1], parts[2][0].lower() + parts[2][1:]


def internal_size(mesh: Mesh, location: str) -> int:
    if location == "vol":
        return mesh.cells.count
    return len(mesh.cells.neighbour) if location == "surface" else len(mesh.points)


def read_field(path: Path, mesh: Mesh) -> Field:
    return field_in(open_data(path), mesh)


def opened_among(files: CaseFiles, name: str) -> tuple[DataFile, Reading]:
    """A file of a case, which may be edited or lie elsewhere, and where its includes are."""
    reading = Reading(files.root, files.text_at)
    if name not in files.texts and not (files.paths[name].is_file() and files.is_text(name)):
        return open_data(files.paths[name]), reading
    text = files.text(name).encode("utf-8", "surrogateescape")
    return with_header(files.root / name, memoryview(text)), reading


def field_among(files: CaseFiles, name: str, mesh: Mesh) -> Field:
    file, reading = opened_among(files, name)
    split_class(file.kind)
    return field_in(file, mesh, reading)


def field_in(file: DataFile, mesh: Mesh, reading: Reading | None = None) -> Field:
    entries, lists = entries_in(file, reading)
    with blaming(shown(file.path)):
        location, value_kind = split_class(file.kind)
        if "internalField" not in entries or entries.section("boundaryField") is None:
            raise FoamcgmError("internalField or boundaryField is missing; it may be truncated.")
        size = internal_size(mesh, location)
        internal = values_of(
            entries.text("internalField"), lists, value_kind, size, "internalField"
        )
        conditions = conditions_in(entries, lists, mesh.patches)
        for patch in mesh.valued_patches:
            text = _entries_for(entries, patch).text("value")
            if text and location != "point":
                values = values_of(
                    text, lists, value_kind, patch.size, f"the value on {patch.name}"
                )
                conditions[patch.name]["value"] = Values(value_kind, values)
    preamble = {key: entries.text(key) for key in ("dimensions", "oriented") if key in entries}
    return Field(file.kind, preamble, internal, conditions)


def entries_in(file: DataFile, reading: Reading | None = None) -> tuple[Dictionary, list[Array]]:
    """The file as a dictionary in which each large list is @N, and those lists."""
    reader, pieces = file.lists(), []
    lists: list[Array] = []
    searched = 0
    with blaming(shown(file.path)):
        while found := TYPED_LIST.search(file.body, searched):
            searched = found.end()
            if found[1]:
                pieces += [bytes(file.body[reader.at : searched]), b" @%d" % len(lists)]
                reader.at = searched
                lists.append(reader.read(bytes(found[1]).decode()))
                searched = reader.at
    text = b"".join([*pieces, file.body[reader.at :]]).decode("utf-8", "surrogateescape")
    return parse_in(reading or Reading(file.path.parent.parent), text, file.path), lists


def conditions_in(
    entries: Dictionary, lists: list[Array], patches: tuple[Patch, ...]
) -> dict[str, Condition]:
    def resolved(entry: Entry) -> str | Values:
        text = entry.value if isinstance(entry.value, str) else f"{{ {entry.value.render()} }}"
        whole = PLACEHOLDER.fullmatch(text.removeprefix("nonuniform").strip())
        if whole and text.startswith("nonuniform"):
            return Values(whole[1], lists[int(whole[2])])
        return PLACEHOLDER.sub(lambda part: _inline(part[1], lists[int(part[2])]), text)

    return {
        patch.name: {key: resolved(entry) for key, entry in _entries_for(entries, patch).items()}
        for patch in patches
    }


def _inline(kind: str, values: Array) -> str:
    """A list inside other text. Without its count, it reads as ASCII in a binary file too."""
    rows = (_tuple(kind, row) for row in values)
    return f"( {' '.join(rows)} )"


def _entries_for(entries: Dictionary, patch: Patch) -> Dictionary:
    """By OpenFOAM's order: the name, then groups, then the patch's own type, then patterns."""
    boundary = entries.section("boundaryField") or Dictionary()
    in_groups = (entry for key, entry in reversed(boundary.items()) if key in patch.groups)
    entry = boundary.get(patch.name) or next(in_groups, None)
    if entry is None and CONSTRAINED.fullmatch(patch.kind):
        return parse_dictionary(f"type {patch.kind};", Path())
    entry = entry or boundary.matching(patch.name)
    if entry is None or isinstance(entry.value, str):
        raise FoamcgmError(f"boundaryField has no entry for the patch '{patch.name}'.")
    return entry.value


def values_of(text: str, lists: list[Array], kind: str, size: int, what: str) -> Array:
    form, rest = re.split(r"\b", text + " .", maxsplit=2)[1:] if text[:1].isalpha() else ("", "")
    rest = rest[:-2].strip()
    if found := PLACEHOLDER.fullmatch(rest):
        values = lists[int(found[2])]
    elif form == "nonuniform":  # without its type, or from an included file
        body = re.sub(r"^List<\w+>", "", rest).encode(errors="replace")
        values = ListReader(memoryview(body), 0, ListFormat()).read(kind)
    else:
        try:
            values = np.array([rest.strip("() \t\r\n").split()], dtype=float)
        except ValueError:
            raise FoamcgmError(
                f"{what} is '{text[:60]}', which only OpenFOAM can evaluate."
            ) from None
    expected = (size if form == "nonuniform" else 1, WIDTHS[kind])
    if values.shape != expected:
        raise FoamcgmError(
            f"{what} has {len(values)} values of {values.shape[1]} components, where the mesh "
            f"needs {expected[0]} of {expected[1]}."
        )
    if not np.isfinite(values).all():
        raise NotFinite(f"{what} holds values that are not finite (nan or inf).")
    return np.broadcast_to(values, (size, WIDTHS[kind]))


def write_field(path: Path, field: Field) -> None:
    pieces: list[bytes | memoryview] = []

    def entry(indent: str, key: str, value: str | Values) -> None:
        pieces.append(f"{indent}{key:<15} ".encode())
        if isinstance(value, str):
            ending = "" if value.startswith("{") else ";"
            pieces.append(f"{value}{ending}\n".encode("utf-8", "surrogateescape"))
        elif len(value.array) and _is_uniform(value.array):
            pieces.append(f"uniform {_tuple(value.kind, value.array[0])};\n".encode())
        else:
            pieces.extend([f"nonuniform List<{value.kind}> ".encode(), *binary_list(value.array)])
            pieces.append(b";\n")

    for key, text in field.preamble.items():
        entry("", key, text)
    entry("\n", "internalField", Values(field.value_kind, field.internal))
    pieces.append(b"\nboundaryField\n{\n")
    for name, condition in field.conditions.items():
        pieces.append(f"    {name}\n    {{\n".encode())
        for key, value in condition.items():
            entry(" " * 8, key, value)
        pieces.append(b"    }\n")
    write_data(path, field.kind, [*pieces, b"}"])


def _is_uniform(values: Array) -> bool:
    return bool(np.all(values[-1] == values[0]) and np.all(values == values[0]))


def _tuple(kind: str, row: Array) -> str:
    text = " ".join(map(repr, row.tolist()))
    return text if kind in ("scalar", "label") else f"({text})"
