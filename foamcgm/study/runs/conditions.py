"""Boundary conditions: a design's own on another run's fields, and where two cases' differ."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from foamcgm.foam.dictionary import NUMBER
from foamcgm.foam.fields import (
    Condition,
    Field,
    Values,
    conditions_in,
    entries_in,
    opened_among,
    read_field,
    values_of,
)
from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.foam.inputs.meaning import canonical
from foamcgm.foam.inputs.trees import files_under
from foamcgm.foam.layout import existing
from foamcgm.foam.mesh import Mesh
from foamcgm.foam.results import Results
from foamcgm.study.case.reference import Reference

Conditions = dict[str, Condition]  # by patch
DIGITS = 2e-5  # what is lost when a number is written with six digits


def conditions_of(files: CaseFiles, name: str, mesh: Mesh) -> Conditions:
    """As an initial field has them; none if there is no such file."""
    stored = files.stored_as(name)
    if stored is None:
        return {}
    entries, lists = entries_in(*opened_among(files, stored))
    conditions = conditions_in(entries, lists, mesh.patches)
    # Code and expressions may look entries up when they run, so they take those along.
    top = {key: e.value for key, e in entries.items() if isinstance(e.value, str)}
    for patch, condition in conditions.items():
        asked = " ".join(text for text in condition.values() if isinstance(text, str))
        known = {
            key: top[key] for key in re.findall(r"\$[\[{]?(?:\(\w+\))?(\w+)", asked) if key in top
        }
        conditions[patch] = known | condition
    return conditions


def on_disk(folder: Path) -> CaseFiles:
    """The fields of a time folder."""
    names = files_under(folder.parent, folder.name)
    return CaseFiles(folder.parent, {name: folder.parent / name for name in names})


def to_start_from(field: Field, theirs: Conditions, ours: Conditions) -> Field:
    """A field that was solved from the conditions `theirs`, with `ours` in their place."""
    conditions = dict(field.conditions)
    for patch, own in ours.items():
        other, solved = theirs.get(patch, {}), field.conditions[patch]
        if own.keys() == other.keys() and all(_is_same(own[key], other[key]) for key in own):
            continue
        conditions[patch] = dict(own)
        # Unless the design has a value of its own, the solver's is the better start.
        if "value" in own and "value" in solved and _is_same(own["value"], other.get("value")):
            conditions[patch]["value"] = solved["value"]
    return replace(field, conditions=conditions)


def to_show(field: Field, theirs: Conditions, ours: Conditions, mesh: Mesh) -> Field:
    """The same for a prediction, whose values on the patches stay unless they are prescribed."""
    conditions = {patch: dict(condition) for patch, condition in field.conditions.items()}
    for patch in mesh.valued_patches:
        own, solved = ours.get(patch.name, {}), conditions[patch.name]
        for key, text in own.items():
            if not isinstance(text, str) or text == theirs[patch.name].get(key):
                continue
            if key != "value":
                solved[key] = text
            elif own["type"] == solved["type"] == "fixedValue" and "#" not in text:
                array = values_of(
                    text, [], field.value_kind, patch.size, f"the value on {patch.name}"
                )
                solved[key] = Values(field.value_kind, array)
    return replace(field, conditions=conditions)


def differing_conditions(given: Conditions, ours: Field, theirs: Field) -> list[str]:
    """Of two fields that a solver wrote. What it works out itself is not among those `given`."""
    differing = []
    for patch, own in ours.conditions.items():
        keys = (given.get(patch, {}).keys() | {"type"}) - {"value"}
        keys |= {"value"} if own.get("type") == "fixedValue" else set()
        other = theirs.conditions[patch]
        # These hold the solver's state, whatever the initial field says.
        is_state = own.get("type") not in ("fixedGradient", "mixed")
        keys -= {"gradient", "refValue", "refGradient", "valueFraction"} if is_state else set()
        keys = {
            key
            for key in keys
            if key == "value"
            or not (isinstance(own.get(key), Values) and isinstance(other.get(key), Values))
        }
        differing += [
            f"{patch}/{key}" for key in sorted(keys) if not is_close(own.get(key), other.get(key))
        ]
    return differing


def _is_same(first: str | Values | None, second: str | Values | None) -> bool:
    if isinstance(first, Values) and isinstance(second, Values):
        return np.array_equal(first.array, second.array)
    return isinstance(first, str) and first == second


def is_close(first: str | Values | None, second: str | Values | None) -> bool:
    if isinstance(first, Values) and isinstance(second, Values):
        size = np.abs(first.array).max(initial=0)
        return np.allclose(first.array, second.array, rtol=0, atol=DIGITS * size)
    if not (isinstance(first, str) and isinstance(second, str)):
        return first is None and second is None
    words = canonical(first).split(), canonical(second).split()
    return len(words[0]) == len(words[1]) and all(
        a == b
        or (
            NUMBER.fullmatch(a)
            and NUMBER.fullmatch(b)
            and math.isclose(float(a), float(b), rel_tol=DIGITS)
        )
        for a, b in zip(*words, strict=True)
    )


def differing_boundaries(
    reference: Reference, case: Path, ours: Path | None, theirs: Path | Results | None
) -> list[str]:
    """Between the time `ours` that a solver wrote in `case`, and that of another run."""
    mesh, start = reference.mesh, reference.current.start
    if ours is None or theirs is None:
        return []
    other = theirs if isinstance(theirs, Results) else Results(theirs.parent, mesh)
    initial, differing = on_disk(case / start), []
    for name in other.names(other.times[-1]):
        if existing(ours / name) and other.kind(other.times[-1], name).startswith(("vol", "point")):
            given = conditions_of(initial, f"{start}/{name}", mesh)
            if given:
                fields = read_field(ours / name, mesh), other.field(other.times[-1], name)
                differing += [
                    f"{start}/{name} {key}" for key in differing_conditions(given, *fields)
                ]
    return differing
