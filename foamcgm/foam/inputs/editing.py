"""Reads and sets one number in a dictionary, leaving the rest of the case as it is."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from foamcgm.errors import FoamcgmError, suggest
from foamcgm.foam.dictionary import NUMBER, Dictionary, Entry
from foamcgm.foam.inputs.case_files import CaseFiles

DIMENSIONS = re.compile(r"\[[^\]]*\]")


class Slot(NamedTuple):
    """Where a number stands."""

    file: str
    entry: str
    component: int | None


def digits_of(value: float) -> str:
    return repr(float(value)).removesuffix(".0")  # a whole number may have to be a label


def read_number(files: CaseFiles, slot: Slot) -> float:
    return float(_locate(files, slot)[1][0])


def with_numbers(files: CaseFiles, numbers: Mapping[Slot, str]) -> CaseFiles:
    """A number changes in its own file, and so in those that include that file."""

    def includes(slot: Slot) -> int:
        return len(files.survey(slot.file)[1].includes) if slot.file in files else 0

    # Included files come first, so that a file which takes in their text gets their numbers.
    for slot in sorted(numbers, key=includes) if len(numbers) > 1 else numbers:
        files = _with_number(files, slot, numbers[slot])
    return files


def _with_number(files: CaseFiles, slot: Slot, digits: str) -> CaseFiles:
    entry, number = _locate(files, slot)
    if entry.source != files.root / slot.file:  # other files may include the same one
        text = files.inlined(files.root / slot.file, files.survey(slot.file)[1])
        files = files.with_texts({slot.file: text})
        entry, number = _locate(files, slot)
    if entry.source != files.root / slot.file:
        raise _shared(slot, entry)
    assert entry.span and isinstance(entry.value, str)
    edited = entry.value[: number.start()] + digits + entry.value[number.end() :]
    text = files.text(slot.file)
    return files.with_texts({slot.file: text[: entry.span[0]] + edited + text[entry.span[1] :]})


def _locate(files: CaseFiles, slot: Slot) -> tuple[Entry, re.Match[str]]:
    file, path, component = slot
    if files.stored_as(file) is None:
        raise FoamcgmError(f"the case has no file {file}.")
    if file not in files or not files.is_text(file):
        raise FoamcgmError(f"{file} is binary or packed. Keep a plain original in 0.orig.")
    entries = files.dictionary(file)
    entry = entries.find(path)
    if entry is None or not isinstance(entry.value, str):
        known = [key for key, text in entries.leaves() if NUMBER.search(text)]
        known = [key for key in known if not key.startswith("FoamFile")][:30]
        raise FoamcgmError(f"no entry '{path}' in {file}. {suggest(path, known, 'It has')}")
    if entry.span is None:
        raise _shared(slot, entry)
    if "#" in entry.value or "${{" in entry.value:
        raise FoamcgmError(
            f"'{path}' in {file} depends on an #eval or #calc. Vary a plain entry that it is "
            "computed from."
        )
    numbers = list(NUMBER.finditer(DIMENSIONS.sub(lambda d: " " * len(d[0]), entry.value)))
    if (len(numbers) != 1) if component is None else (component >= len(numbers)):
        advice = "Say which with `component x;` or its index." if len(numbers) > 1 else ""
        raise FoamcgmError(
            f"'{path}' in {file} is '{entry.value[:60]}', which holds {len(numbers)} numbers. "
            + advice
        )
    return entry, numbers[component or 0]


def _shared(slot: Slot, entry: Entry) -> FoamcgmError:
    return FoamcgmError(
        f"'{slot.entry}' comes to {slot.file} from {entry.place}, which other entries share or "
        f"an #if decides on. Write it out in {slot.file}."
    )


def without_formulas(files: CaseFiles, names: Iterable[str], word: str) -> CaseFiles:
    """With the word in place of each formula that has it, which would fail even if unused."""
    spans: dict[str, set[tuple[int, int]]] = {}
    waiting = [files.survey(name)[0] or Dictionary() for name in names if name in files]
    while waiting:
        for entry in waiting.pop().values():
            if not isinstance(entry.value, str):
                waiting.append(entry.value)
            elif word in entry.value and re.search(r"#eval|#calc|\$\{\{", entry.value):
                name = files.name_of(entry.source)
                if name and entry.span:
                    spans.setdefault(name, set()).add(entry.span)
    texts = {name: files.text(name) for name in spans}
    for name, found in spans.items():
        for start, end in sorted(found, reverse=True):
            texts[name] = texts[name][:start] + word + texts[name][end:]
    return files.with_texts(texts)
