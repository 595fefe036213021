"""Typed reading of one dictionary of the settings file."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from foamcgm.errors import FoamcgmError, suggest
from foamcgm.foam.dictionary import Dictionary, Entry

STEP_KEYS = ("script", "mesh", "solve", "warm", "copy")
SURFACE_FOLDERS = ("constant/triSurface", "constant/geometry")
WORD = re.compile(r'"((?:[^"\\]|\\.)*)"|([^\s",]+)', re.S)


class Section:
    """Keys may be typed in any letter case. One that is not among `keys` is an error."""

    def __init__(self, entry: Entry, keys: Sequence[str] | None) -> None:
        if not isinstance(entry.value, Dictionary):
            raise entry.error(f"'{entry.key}' takes {{ ... }}, not a value.")
        self.entry = entry
        self.entries: dict[str, Entry] = {}
        spelling = {key.lower(): key for key in keys or ()}
        for key, child in entry.value.items():
            if keys is not None and key.lower() not in spelling:
                known = suggest(key, keys, f"The keys of {entry.key} are")
                raise child.error(f"unknown key '{key}'.\n{known}")
            self.entries[spelling.get(key.lower(), key)] = child

    def __contains__(self, key: str) -> bool:
        return key in self.entries

    def __getitem__(self, key: str) -> Entry:
        if key not in self.entries:
            raise self.entry.error(f"'{self.entry.key}' needs the key '{key}'.")
        return self.entries[key]

    def section(self, key: str, keys: Sequence[str] | None) -> Section:
        """An empty one if the key is missing."""
        missing = replace(self.entry, key=key, value=Dictionary())
        return Section(self.entries.get(key, missing), keys)

    def value(self, key: str) -> Any:
        entry = self[key]
        if isinstance(entry.value, str):  # (1, 2, 3) can mean only one thing
            entry = replace(entry, value=re.sub(r",\s", " ", entry.value))
        return entry.decode()

    def number(self, key: str, low: float = -math.inf, high: float = math.inf) -> float:
        value = self.value(key)
        if not _is_number(value):
            raise self.wrong(key, "a number")
        if not low <= value <= high:
            limits = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
            raise self.wrong(key, f"a number {limits}")
        return float(value)

    def optional(self, key: str, low: float = -math.inf, high: float = math.inf) -> float | None:
        return self.number(key, low, high) if key in self else None

    def numbers(self, key: str, count: int) -> tuple[float, ...]:
        value = self.value(key)
        listed = hasattr(value, "__len__") and not isinstance(value, str | tuple)
        if not listed or len(value) != count or not all(map(_is_number, value)):
            raise self.wrong(key, f"{count} numbers in parentheses")
        return tuple(map(float, value))

    def words(self, key: str) -> tuple[str, ...]:
        """A list of words or quoted strings; a single one needs no parentheses."""
        text = self[key].value if key in self else "()"
        if not isinstance(text, str):
            raise self.wrong(key, "a list in parentheses")
        listed = re.fullmatch(r"\d*\s*\((.*)\)", text, re.S)
        words = WORD.findall(listed[1] if listed else text)
        if not listed and len(words) != 1:
            raise self.wrong(key, "a word, or a list in parentheses")
        return tuple(bare or quoted.replace('\\"', '"') for quoted, bare in words)

    def word(self, key: str, choices: Sequence[str] = ()) -> str:
        """With choices, the first is the default."""
        if choices and key not in self:
            return choices[0]
        words = self.words(key) if self[key] else ()
        matching = [
            choice for choice in choices if (choice.lower(),) == tuple(map(str.lower, words))
        ]
        if len(words) != 1 or (choices and not matching):
            raise self.wrong(key, " or ".join(choices) or "one word")
        return matching[0] if choices else words[0]

    def path(self, key: str, name: str) -> PurePosixPath:
        """`name` is one of that key's words."""
        path = PurePosixPath(name.replace("\\", "/").removeprefix("<case>/"))
        if path.is_absolute() or ".." in path.parts or not path.parts:
            raise self.wrong(key, "a path inside the case")
        return path

    def wrong(self, key: str, wanted: str) -> FoamcgmError:
        text = self[key].value
        found = " ".join(text.split())[:60] if isinstance(text, str) else "{ ... }"
        hint = " Is a ';' missing?" if isinstance(text, str) and "\n" in text else ""
        return self[key].error(f"'{key}' takes {wanted}, not '{found}'.{hint}")


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def surface_path(case: Path, word: str) -> Path:
    """Of a file that the settings name: from the case, or else from its folder of surfaces."""
    name = re.sub(r"^(<case>|\$\{?FOAM_CASE\}?)/", "", word.strip('"').replace("\\", "/"))
    name = re.sub(r"^<(constant|system)>/", r"\1/", name)
    places = [case / folder / name for folder in (".", *SURFACE_FOLDERS)]
    return next(filter(Path.is_file, places), places[0])
