"""The `shape` dictionary of the settings file."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from foamcgm import plugins
from foamcgm.errors import suggest
from foamcgm.foam.dictionary import Entry
from foamcgm.geometry.lattice import AXES, Box
from foamcgm.geometry.restraints import Plane
from foamcgm.numerics.arrays import Array, unit_vectors
from foamcgm.study.settings.section import Section, surface_path

KEYS = (
    "patches",
    "box",
    "lattice",
    "amplitude",
    "sampleAmplitude",
    "sampling",
    "pinned",
    "weights",
    "preserve",
    "constraints",
    "mirror",
)
MOST_PER_AXIS = 30
MOST_CONTROL_POINTS = 1000
LAYERS = {
    f"{name}{end}": tuple(index if other == name else slice(None) for other in AXES)
    for name in AXES
    for end, index in (("min", 0), ("max", -1))
}


@dataclass(frozen=True)
class ConstraintSettings:
    kind: str
    options: dict[str, Any]
    place: str
    on_command_line: bool = False  # and not in the settings file


@dataclass(frozen=True)
class ShapeSettings:
    patches: tuple[str, ...]
    box: Box | None
    amplitude: float  # the largest of the three axes'
    is_bounded: bool  # whether it holds for `optimize` too
    is_smooth: bool  # whether shapes are drawn so, and not with independent control moves
    reach: Array  # as in Lattice
    constraints: dict[str, ConstraintSettings]
    mirror: Plane | None
    places: dict[str, str]  # of each key, or of `shape` where the key is missing

    @classmethod
    def read(cls, entry: Entry, case: Path) -> Self:
        section = Section(entry, KEYS)
        patches = section.words("patches")
        if not patches:
            raise section.wrong("patches", "at least one patch")
        key = "amplitude" if "amplitude" in section else "sampleAmplitude"
        amplitude = _per_axis(section.value(key)) if key in section else [0.1] * 3
        if amplitude is None or not 0 < max(amplitude) <= 1:
            raise section.wrong(key, "a fraction above 0 and up to 1, or three as (x y z)")
        return cls(
            patches,
            read_box(section["box"]) if "box" in section else None,
            max(amplitude),
            "amplitude" in section,
            section.word("sampling", ("smooth", "independent")) == "smooth",
            _weights(section) * amplitude,
            _constraints(section, case),
            _mirror(section["mirror"]) if "mirror" in section else None,
            {key: section.entries.get(key, entry).place for key in KEYS},
        )


def read_box(entry: Entry) -> Box:
    section = Section(entry, ("origin", "size", "e1", "e3"))
    origin, size = np.array(section.numbers("origin", 3)), np.array(section.numbers("size", 3))
    if size.min() <= 0:
        raise section.wrong("size", "three lengths above zero")
    e1 = np.array(section.numbers("e1", 3) if "e1" in section else (1.0, 0, 0))
    e3 = np.array(section.numbers("e3", 3) if "e3" in section else (0, 0, 1.0))
    e2 = np.cross(e3, e1)
    if np.linalg.norm(e2) <= 1e-9 * np.linalg.norm(e1) * np.linalg.norm(e3):
        raise entry.error("e1 and e3 of the box must not be parallel or zero.")
    axes = np.array([np.cross(e2, e3), e2, e3])
    return Box(origin, size, axes / np.linalg.norm(axes, axis=1, keepdims=True))


def _mirror(entry: Entry) -> Plane:
    section = Section(entry, ("point", "normal"))
    return Plane(
        np.array(section.numbers("point", 3)),
        read_direction(section, "normal"),
        np.empty(0, dtype=int),
    )


def read_direction(section: Section, key: str) -> Array:
    vector = np.array(section.numbers(key, 3))
    if not vector.any():
        raise section.wrong(key, "a vector that is not zero")
    return unit_vectors(vector)


def read_options(section: Section, case: Path, without: Collection[str]) -> dict[str, Any]:
    """Of a constraint or a geometric quantity, which has yet to say what it takes."""
    options: dict[str, Any] = {}
    for key, entry in section.entries.items():
        if key.lower() == "box":
            options[key] = read_box(entry)
        elif key.lower() == "surface":
            options[key] = surface_path(case, section.word(key))
        elif key.lower() not in without:
            options[key] = section.value(key)
    return options


def _weights(section: Section) -> Array:
    counts = section.numbers("lattice", 3) if "lattice" in section else (5, 5, 5)
    if np.prod(counts) > MOST_CONTROL_POINTS or not all(
        count == int(count) and 1 <= count <= MOST_PER_AXIS for count in counts
    ):
        limits = f"from 1 to {MOST_PER_AXIS}, and {MOST_CONTROL_POINTS} control points at most"
        raise section.wrong("lattice", f"three whole numbers {limits}")
    weights = np.ones((*map(int, counts), 3))
    for item in _items(section, "weights"):
        weight = _per_axis(item[1]) if _is_list(item) and len(item) == 2 else None
        if weight is None:
            raise section.wrong("weights", "pairs such as ((xMax 0.5) ((2 all all) (0 1 0)))")
        weights[_control_points(section, "weights", item[0], counts)] = weight
    for item in _items(section, "pinned"):
        weights[_control_points(section, "pinned", item, counts)] = 0
    return weights


def _items(section: Section, key: str) -> list[Any]:
    value = section.value(key) if key in section else []
    return list(value) if _is_list(value) else [value]


def _control_points(section: Section, key: str, item: Any, counts: tuple[float, ...]) -> Any:
    """A layer's name or a triple of indices, as an index into the lattice."""
    if isinstance(item, str) and item.lower() in LAYERS:
        return LAYERS[item.lower()]
    if _is_list(item) and len(item) == 3:
        fitting = zip(item, counts, strict=True)
        if all(
            str(i).lower() == "all" or (np.isreal(i) and i in range(int(n))) for i, n in fitting
        ):
            return tuple(slice(None) if isinstance(i, str) else int(i) for i in item)
    raise section.wrong(key, "layers such as yMin, or indices from 0 such as (2 all 0), in a list")


def _per_axis(value: Any) -> list[float] | None:
    values = list(value) if _is_list(value) else [value] * 3
    numeric = all(isinstance(v, int | float | np.number) and 0 <= v < np.inf for v in values)
    return [float(v) for v in values] if numeric and len(values) == 3 else None


def _is_list(value: Any) -> bool:
    return isinstance(value, list | np.ndarray)


def _constraints(section: Section, case: Path) -> dict[str, ConstraintSettings]:
    def known(kind: str, entry: Entry) -> str:
        kinds = {name.lower(): name for name in plugins.installed("constraint")}
        if kind.lower() not in kinds:
            raise entry.error(f"no constraint '{kind}'.\n{suggest(kind, kinds.values())}")
        return kinds[kind.lower()]

    constraints = {}
    for word in section.words("preserve"):
        kind = known(word, section["preserve"])
        constraints[kind] = ConstraintSettings(kind, {}, section["preserve"].place)
    for name, entry in section.section("constraints", None).entries.items():
        inner = Section(entry, None)
        typed = [inner.word(key) for key in inner.entries if key.lower() == "type"]
        kind, options = known((*typed, name)[0], entry), read_options(inner, case, ["type"])
        is_bounded = {"min", "max"} & set(map(str.lower, options))
        if name in constraints and (is_bounded or kind != name):
            raise entry.error(f"`preserve` holds {name} already. Drop one of the two.")
        constraints[name] = ConstraintSettings(kind, options, entry.place)
    return constraints
