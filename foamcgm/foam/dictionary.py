"""The entries of an OpenFOAM dictionary, each with the place it came from."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

lazy from foamlib import FoamFile

from foamcgm.errors import FoamcgmError, shown

NUMBER = re.compile(r"(?<![\w.$])[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?![\w.])")


@dataclass(frozen=True)
class Entry:
    key: str
    value: str | Dictionary  # text has its macros expanded and its comments removed
    source: Path
    line: int
    span: tuple[int, int] | None = None  # of the value in the source; None if a macro copied it

    @property
    def place(self) -> str:
        return f"{shown(self.source)}, line {self.line}"

    def error(self, cause: str) -> FoamcgmError:
        return FoamcgmError(f"{self.place}: {cause}")

    def decode(self) -> Any:
        """The value as foamlib reads it: a number, word, switch, list, array or tuple of them."""
        if not isinstance(self.value, str):
            raise self.error(f"'{self.key}' takes a value and a semicolon, not {{ ... }}.")
        try:
            entries: Any = FoamFile.loads(f"value {self.value};")
            return entries["value"]
        except ValueError, RecursionError, OverflowError:
            hint = " Write a decimal point, and no commas." if "," in self.value else ""
            raise self.error(f"cannot read '{self.key} {self.value[:60]}'.{hint}") from None


class Dictionary(dict[str, Entry]):
    def __init__(self, parent: Dictionary | None = None) -> None:
        super().__init__()
        self.parent = parent

    def add(self, entry: Entry) -> None:
        """As OpenFOAM does: a second dictionary merges into the first, a second value wins."""
        earlier = self.section(entry.key)
        if earlier is not None and isinstance(entry.value, Dictionary):
            for child in entry.value.values():
                earlier.add(child)
        else:
            self[entry.key] = entry

    def copied_into(self, parent: Dictionary) -> Dictionary:
        copy = Dictionary(parent)
        for key, entry in self.items():
            value = entry.value if isinstance(entry.value, str) else entry.value.copied_into(copy)
            copy[key] = replace(entry, value=value, span=None)
        return copy

    def size(self) -> int:
        """The number of entries at every depth."""
        return len(self) + sum(
            e.value.size() for e in self.values() if not isinstance(e.value, str)
        )

    def section(self, key: str) -> Dictionary | None:
        value = self[key].value if key in self else None
        return value if isinstance(value, Dictionary) else None

    def text(self, key: str, default: str = "") -> str:
        value = self[key].value if key in self else None
        return value if isinstance(value, str) else default

    def find(self, path: str) -> Entry | None:
        """The entry at a path such as a/b/c or a.b.c. A key may have dots of its own."""
        for key in (path, f'"{path}"'):
            if key in self:
                return self[key]
        for separator in re.finditer(r"[/.]", path):
            head = path[: separator.start()]
            inner = self.section(head) or self.section(f'"{head}"')
            if inner and (entry := inner.find(path[separator.end() :])):
                return entry
        return None

    def matching(self, name: str) -> Entry | None:
        """The last entry whose key is a quoted regular expression that matches the name."""
        for key, entry in reversed(self.items()):
            try:
                if key.startswith('"') and re.fullmatch(key[1:-1], name):
                    return entry
            except re.error as error:
                raise entry.error(f"{key} is no regular expression: {error}.") from None
        return None

    def leaves(self, prefix: str = "") -> Iterator[tuple[str, str]]:
        """Every value with its path."""
        for key, entry in self.items():
            if isinstance(entry.value, str):
                yield prefix + key, entry.value
            else:
                yield from entry.value.leaves(f"{prefix}{key}/")

    def render(self) -> str:
        return " ".join(
            f"{key} {entry.value};"
            if isinstance(entry.value, str)
            else f"{key} {{ {entry.value.render()} }}"
            for key, entry in self.items()
        )
