"""What `init` suggests from the flow that it sees: outputs, a mirror, and a linked speed."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from foamcgm.errors import FoamcgmError, as_vector
from foamcgm.foam.boundary import snapped
from foamcgm.foam.dictionary import NUMBER, Dictionary
from foamcgm.foam.inputs.case_files import CaseFiles
from foamcgm.foam.inputs.editing import Slot, digits_of, with_numbers
from foamcgm.foam.layout import CONTROL
from foamcgm.geometry.mapping.symmetry import planes_of_symmetry
from foamcgm.geometry.restraints import Plane
from foamcgm.geometry.solid import is_a_body
from foamcgm.numerics.arrays import Array
from foamcgm.study.case.shapes import Shapes
from foamcgm.study.runs.proving.proofs import Prover
from foamcgm.study.runs.proving.stream import Stream
from foamcgm.study.setup.draft import Offer, as_words

ALONG = 1e-3  # the sine of an angle that counts as none
A_VELOCITY = re.compile(r"internalField|boundaryField/.*(/U|[Vv]alue|[Vv]elocity)")  # not an axis
Numbers = set[tuple[str, str, int, float]]  # each with its file, its entry and its place there


def outputs_for(stream: Stream | None, shapes: Shapes | None, files: CaseFiles) -> dict[str, Offer]:
    """The main ones are those that the patches are shaped for."""
    offers, patches = {}, f"patches {as_words(shapes.names)};" if shapes else ""
    is_body = bool(shapes and is_a_body(shapes.surface))
    if stream and stream.speed and shapes:
        along = snapped(np.round(stream.velocity / stream.speed, 6))
        thin = shapes.restraints.slice
        loaded = patches + _ambient(files)
        offers["drag"] = Offer(f"type force; {loaded} direction {as_vector(along)};", is_body)
        if not (thin and thin.radial is not None):
            up, side = _across(along, shapes)
            is_main = is_body and thin is not None
            offers["lift"] = Offer(f"type force; {loaded} direction {as_vector(up)};", is_main)
            centre = as_vector(np.round(shapes.surface.points.mean(axis=0), 3))
            offers["pitch"] = Offer(
                f"type moment; {loaded} axis {as_vector(side)}; point {centre};"
            )
    if stream and stream.inlets and stream.outlets and not is_body:
        inlet, outlet = as_words(stream.inlets), as_words(stream.outlets)
        loss = f"type totalPressureLoss; inlet {inlet}; outlet {outlet};"
        offers["loss"] = Offer(loss, shapes is not None)
        offers["uniformity"] = Offer(f"type uniformity; patches {outlet};")
        offers["flowRate"] = Offer(f"type flowRate; patches {outlet};")
    if shapes and files.stored_as("constant/thermophysicalProperties"):
        offers["heatFlow"] = Offer(f"type heatFlow; {patches}")
    if files.stored_as("0/T"):
        offers["hottest"] = Offer("type max; field T;")
    return offers


def _ambient(files: CaseFiles) -> str:
    """Without it, the force on an open patch is mostly that of the atmosphere."""
    name = files.stored_as("0/p")
    numbers = dict(_leaves(files, name)).get("internalField", [0]) if name else [0]
    return f" pRef {numbers[0]:.9g};" if numbers[0] else ""


def _across(along: Array, shapes: Shapes) -> tuple[Array, Array]:
    """Up and sideways. Up is in the plane of a slice or a half model, and else the nearest to z."""
    restraints = shapes.surface.restraints
    sides = [restraints.slice.normal] if restraints.slice else []
    sides += [plane.normal for plane in restraints.halving()]
    sides += [np.cross(up, along) for up in np.eye(3)[::-1]]
    up = snapped(next(c for side in sides if np.linalg.norm(c := np.cross(along, side)) > 0.5))
    up = up * np.sign(up[np.abs(up).argmax()])
    return up, np.cross(up, along)


def mirror_for(shapes: Shapes, stream: Stream | None) -> Plane | None:
    """One along the flow; of several, that about which the whole mesh lies most evenly."""

    def lopsidedness(plane: Plane) -> float:
        heights = plane.height(shapes.mesh.points)
        return round(float(abs(heights.max() + heights.min()) / np.ptp(heights)), 3)

    along = stream.velocity / stream.speed if stream and stream.speed else np.zeros(3)
    planes = [p for p in planes_of_symmetry(shapes.surface) if abs(p.normal @ along) < ALONG]
    return min(planes, key=lopsidedness, default=None)


@dataclass(frozen=True)
class _Number:
    slot: Slot
    value: float


def speed_for(stream: Stream | None, prover: Prover) -> list[str]:
    """The lines of a parameter that keeps together all that equals the inflow, if that can be told.

    Each number that may be their source is changed in turn, to see which of them follow it. A trial
    then shows whether the inflow does.
    """
    files, start = prover.files, prover.current.start
    velocity = f"{start}/U"
    if not (stream and stream.speed and velocity in files):
        return []
    sizes = [
        stream.speed,
        *(abs(part) for part in stream.velocity if abs(part) > ALONG * stream.speed),
    ]
    left = _giving_the_inflow(files, velocity, stream)
    included = [
        one.target for name in (velocity, CONTROL) for one in files.survey(name)[1].includes
    ]
    names = dict.fromkeys([*filter(None, map(files.name_of, included)), velocity, CONTROL])
    found: list[_Number] = []
    for number in (n for name in names if name in files for n in _numbers(files, name, sizes)):
        with suppress(FoamcgmError):  # a formula, or an entry that others share
            changed = with_numbers(files, {number.slot: digits_of(2 * number.value)})
            if followers := left - _all_numbers(changed, velocity):
                left -= followers
                found.append(number)
    if left or not found:
        return []
    faster = prover.stream_with({one.slot: digits_of(1.5 * one.value) for one in found})
    if not (faster and math.isclose(faster.speed, 1.5 * stream.speed, rel_tol=0.01)):
        return []
    main = max(found, key=lambda one: math.isclose(one.value, stream.speed, rel_tol=ALONG))
    low, high = sorted(float(f"{factor * main.value:.3g}") for factor in (0.5, 1.5))
    lines = [f"{_entries(main.slot, start)} range ({low:g} {high:g});"]
    for other in (one for one in found if one is not main):
        ratio = other.value / main.value
        value = "speed" if ratio == 1 else f"{ratio:.8g}*speed"
        lines.append(f'    {{ {_entries(other.slot, start)} value "{value}"; }}')
    return lines if len(lines) == 1 else [lines[0], "also", "(", *lines[1:], ");"]


def _all_numbers(files: CaseFiles, velocity: str) -> Numbers:
    return {
        (file, key, at, number)
        for file in (velocity, CONTROL)
        for key, numbers in _leaves(files, file)
        for at, number in enumerate(numbers)
    }


def _giving_the_inflow(files: CaseFiles, velocity: str, stream: Stream) -> Numbers:
    """Of the numbers that the solver reads."""
    entries = {
        (velocity, key)
        for key, numbers in _leaves(files, velocity)
        if A_VELOCITY.fullmatch(key)
        and np.allclose(
            numbers, stream.velocity if len(numbers) == 3 else np.inf, 0, ALONG * stream.speed
        )
    }
    if not entries:  # a formula or a flow rate gives it
        return set()
    entries |= {
        (CONTROL, key)
        for key, numbers in _leaves(files, CONTROL)
        if key.endswith("/magUInf") and math.isclose(numbers[0], stream.speed, rel_tol=ALONG)
    }
    return {one for one in _all_numbers(files, velocity) if one[:2] in entries and one[3]}


def _leaves(files: CaseFiles, name: str) -> Iterator[tuple[str, list[float]]]:
    """The entries that are a number or a vector."""
    for key, text in (files.survey(name)[0] or Dictionary()).leaves():
        if len(numbers := NUMBER.findall(text[:200])) in (1, 3):
            yield key, list(map(float, numbers))


def _numbers(files: CaseFiles, name: str, sizes: list[float]) -> Iterator[_Number]:
    for key, numbers in _leaves(files, name):
        for at, number in enumerate(numbers):
            if np.isclose(abs(number), sizes, ALONG, 0).any():
                yield _Number(Slot(name, key, at if len(numbers) == 3 else None), number)


def _entries(slot: Slot, start: str) -> str:
    file = "0" + slot.file.removeprefix(start) if slot.file.startswith(f"{start}/") else slot.file
    entry = '"' + slot.entry.replace('"', "") + '"' if '"' in slot.entry else slot.entry
    component = "" if slot.component is None else f" component {'xyz'[slot.component]};"
    return f'file "{file}"; entry {entry};{component}'
