"""Reads and sets one number in a dictionary, leaving the rest of the file as it is."""

import re
from pathlib import Path

from foamcgm.errors import FoamcgmError, shown, suggest
from foamcgm.foam.dictionary import NUMBER, Entry
from foamcgm.foam.expansion import read_dictionary, read_text, write_text

DIMENSIONS = re.compile(r"\[[^\]]*\]")


def read_number(case: Path, file: str, path: str, component: int | None) -> float:
    return float(_locate(case, file, path, component)[1][0])


def set_number(case: Path, file: str, path: str, component: int | None, value: float) -> None:
    """Changes the file that holds the entry, which may be an included one."""
    entry, number = _locate(case, file, path, component)
    assert entry.span and isinstance(entry.value, str)
    digits = repr(float(value)).removesuffix(".0")  # a whole number may have to be a label
    edited = entry.value[: number.start()] + digits + entry.value[number.end() :]
    text = read_text(entry.source)
    write_text(entry.source, text[: entry.span[0]] + edited + text[entry.span[1] :])


def _locate(case: Path, file: str, path: str, component: int | None) -> tuple[Entry, re.Match[str]]:
    if not (case / file).is_file():
        raise FoamcgmError(f"the case has no file {file}.")
    if re.search(r"^\s*format\s+binary", read_text(case / file)[:2000], re.M):
        raise FoamcgmError(f"{file} is binary. Keep an ASCII original in 0.orig.")
    entries = read_dictionary(case / file, case)
    entry = entries.find(path)
    if entry is None or not isinstance(entry.value, str):
        known = [key for key, text in entries.leaves() if NUMBER.search(text)]
        known = [key for key in known if not key.startswith("FoamFile")][:30]
        raise FoamcgmError(f"no entry '{path}' in {file}. {suggest(path, known, 'It has')}")
    if entry.span is None or not entry.source.resolve().is_relative_to(case.resolve()):
        raise FoamcgmError(
            f"'{path}' comes to {file} from {entry.place}, which other entries or cases share. "
            f"Write it out in {file}."
        )
    if "#" in entry.value or re.search(r"^\s*#if", read_text(entry.source), re.M):
        raise FoamcgmError(
            f"'{path}' in {shown(entry.source)} depends on an #eval, #calc or #if. Vary a plain "
            "entry that it is computed from."
        )
    numbers = list(NUMBER.finditer(DIMENSIONS.sub(lambda d: " " * len(d[0]), entry.value)))
    if (len(numbers) != 1) if component is None else (component >= len(numbers)):
        advice = "Say which with `component x;` or its index." if len(numbers) > 1 else ""
        raise FoamcgmError(
            f"'{path}' in {file} is '{entry.value[:60]}', which holds {len(numbers)} numbers. "
            + advice
        )
    return entry, numbers[component or 0]
