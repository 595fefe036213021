"""Splits dictionary text into entries, following #include and expanding $macros.

foamlib does neither, and refuses forms that ordinary cases use, such as ${name} and #eval{}.
It reads the values once they are found: see Entry.decode.
"""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from foamcgm.errors import FoamcgmError, shown
from foamcgm.foam.dictionary import Dictionary, Entry
from foamcgm.foam.installation import etc_file

MOST_DEPTH = 64  # of includes and braces together
MOST_ENTRIES = 200_000
MOST_CHARACTERS = 1 << 26  # of text that includes and macros add

COMMENT = r"//[^\n]*|/\*.*?(?:\*/|\Z)"
STRING = r'"(?:[^"\\]|\\.)*+"'
GAP = re.compile(rf"(?:[\s;]++|{COMMENT})*+", re.S)
SPACE = re.compile(rf"(?:\s++|{COMMENT})*+", re.S)
KEY = re.compile(rf'{STRING}|\$\{{(?:[^\s;{{}}]|\{{\w*\}})*\}}|(?:[^\s{{}};"/]|/(?![/*]))++', re.S)
LANDMARK = re.compile(rf"(?P<comment>{COMMENT})|{STRING}|#\{{.*?(?:#\}}|\Z)|[(){{}};]", re.S)
MACRO = re.compile(r"#\{.*?(?:#\}|\Z)|\$\{([^{}]*)\}|\$([\w:./]+)", re.S)
REST_OF_LINE = re.compile(r"[^\n]*")
INCLUDES = {"#include": True, "#includeEtc": True, "#includeIfPresent": False, "#sinclude": False}


def read_text(path: Path) -> str:
    """Bytes that are not UTF-8, as old comments have, survive a round trip."""
    return path.read_bytes().decode("utf-8-sig", "surrogateescape")


def write_text(path: Path, text: str) -> None:
    path.write_bytes(text.encode("utf-8", "surrogateescape"))


def read_dictionary(path: Path, case: Path | None = None) -> Dictionary:
    return parse_dictionary(read_text(path), path, case)


def parse_dictionary(text: str, source: Path, case: Path | None = None) -> Dictionary:
    """`case` is what <case> and $FOAM_CASE stand for; by default the source's grandparent."""
    root = Dictionary()
    _Scanner(text, source, _Context(case or source.parent.parent)).fill(root, 0, opened=None)
    return root


def with_included(files: Iterable[Path], case: Path) -> set[Path]:
    """The files, and those that they include, also from inside a list."""
    found, waiting = set(), list(files)
    while waiting:
        path = Path(os.path.normpath(waiting.pop()))
        if path not in found and path.is_file():
            found.add(path)
            names = re.findall(r'#s?include(?:IfPresent)?\s+"([^"]+)"', read_text(path))
            waiting += [_resolve(name, path, case) for name in names]
    return found


def _resolve(name: str, source: Path, case: Path) -> Path:
    name = re.sub(r"^(<case>|\$\{?FOAM_CASE\}?)", lambda _: str(case.absolute()), name)
    name = re.sub(r"^<(system|constant)>", lambda tag: str(case.absolute() / tag[1]), name)
    return source.parent / os.path.expandvars(name)


@dataclass
class _Context:
    case: Path
    entries: int = 0
    characters: int = 0


@dataclass
class _Scanner:
    text: str
    source: Path
    context: _Context
    at: int = 0
    _counted: tuple[int, int] = field(default=(0, 1))  # a position, and its line

    def fill(self, scope: Dictionary, depth: int, opened: int | None) -> None:
        """Read entries to the end of the text, or to the brace closing the one on line `opened`."""
        if depth > MOST_DEPTH:
            raise self._error(f"includes and braces nest more than {MOST_DEPTH} deep.")
        while True:
            self._take(GAP)
            if self.at == len(self.text):
                if opened is not None:
                    raise self._error("this '{' is never closed.", opened)
                return
            if self.text[self.at] == "}" and opened is not None:
                self.at += 1
                return
            line, key = self._line(), self._take(KEY)
            self._spend(entries=1)
            if not key or "\0" in key:
                found = "binary data or UTF-16 text" if key else repr(self.text[self.at])
                raise self._error(f"expected a keyword, found {found}.")
            if key.startswith("#"):
                self._directive(key, scope, depth, line)
            else:
                self._entry(key, scope, depth, line)

    def _entry(self, key: str, scope: Dictionary, depth: int, line: int) -> None:
        self._take(SPACE)
        if key.startswith("$"):
            origin = _look_up(key.strip("${}"), scope)
            if origin and isinstance(origin.value, Dictionary):
                for entry in self._copy(origin.value, scope).values():
                    scope.add(entry)
                return
            key = self._expand(key, scope)
        if self.text.startswith("{", self.at):
            self.at += 1
            inner = scope.section(key) or Dictionary(scope)
            scope[key] = Entry(key, inner, self.source, line)
            self.fill(inner, depth + 1, opened=line)
            return
        start, text = self.at, self._value(key, line)
        origin = _look_up(text.strip("${}"), scope) if text.startswith("$") else None
        if origin and isinstance(origin.value, Dictionary):
            scope.add(Entry(key, self._copy(origin.value, scope), self.source, line))
        else:
            scope.add(Entry(key, self._expand(text, scope), self.source, line, (start, self.at)))

    def _value(self, key: str, line: int) -> str:
        """The text up to the semicolon that ends the entry, without comments."""
        pieces, depth = [], 0
        for mark in LANDMARK.finditer(self.text, self.at):
            if mark["comment"] or (mark[0] == ";" and depth == 0):
                pieces.append(self.text[self.at : mark.start()])
                self.at = mark.end() if mark["comment"] else mark.start()
                if not mark["comment"]:
                    return " ".join(pieces).strip()
            depth += (mark[0] in "({") - (mark[0] in ")}")
            if depth < 0:
                break
        cause = "a bracket that is never closed" if depth > 0 else "no ';' at its end"
        raise self._error(f"the entry '{key[:40]}' has {cause}.", line)

    def _directive(self, name: str, scope: Dictionary, depth: int, line: int) -> None:
        if name not in INCLUDES:
            # Both branches of an #if are read. Function objects are found by running them.
            argument = self._take(REST_OF_LINE)
            while argument.count("(") > argument.count(")") and self.at < len(self.text):
                self.at += 1
                argument += self._take(REST_OF_LINE)
            return
        self._take(SPACE)
        target = self._take(KEY).strip('"')
        path = self._included(name, self._expand(target, scope))
        if path is None or not path.is_file():
            if INCLUDES[name] and path is not None:
                raise self._error(f"cannot include '{target}': there is no {shown(path)}.", line)
            return
        self._spend(characters=path.stat().st_size)
        _Scanner(read_text(path), path, self.context).fill(scope, depth + 1, opened=None)

    def _included(self, directive: str, name: str) -> Path | None:
        if directive == "#includeEtc" or name.startswith("<etc>/"):
            return etc_file(name.removeprefix("<etc>/"))
        return _resolve(name, self.source, self.context.case)

    def _expand(self, text: str, scope: Dictionary) -> str:
        def value_of(macro: re.Match[str]) -> str:
            whole = macro[1] or macro[2] or ""
            # In an expression such as $a/$b, the name ends before the operator.
            for name in (whole, re.split(r"\W", whole)[0] if macro[2] else ""):
                entry = _look_up(name, scope) if name else None
                if entry and isinstance(entry.value, str):
                    self._spend(characters=len(entry.value))
                    return entry.value + whole[len(name) :]
            return macro[0]

        return MACRO.sub(value_of, text) if "$" in text else text

    def _copy(self, original: Dictionary, scope: Dictionary) -> Dictionary:
        self._spend(entries=original.size())
        return original.copied_into(scope)

    def _spend(self, entries: int = 0, characters: int = 0) -> None:
        self.context.entries += entries
        self.context.characters += characters
        if self.context.entries > MOST_ENTRIES or self.context.characters > MOST_CHARACTERS:
            raise self._error(
                f"includes and macros expand to more than {MOST_ENTRIES} entries or "
                f"{MOST_CHARACTERS >> 20} MiB."
            )

    def _take(self, pattern: re.Pattern[str]) -> str:
        found = pattern.match(self.text, self.at)
        self.at = found.end() if found else self.at
        return found[0] if found else ""

    def _line(self) -> int:
        position, line = self._counted
        self._counted = self.at, line + self.text.count("\n", position, self.at)
        return self._counted[1]

    def _error(self, cause: str, line: int | None = None) -> FoamcgmError:
        return FoamcgmError(f"{shown(self.source)}, line {line or self._line()}: {cause}")


def _look_up(name: str, scope: Dictionary) -> Entry | None:
    """A macro's entry: from the top after : or /, else in the nearest scope that has it."""
    chain = [scope]
    while chain[-1].parent is not None:
        chain.append(chain[-1].parent)
    if name[:1] in (":", "/"):
        return chain[-1].find(name[1:])
    dots = re.match(r"(?:\.\./)+|\.+/?|", name)
    assert dots is not None
    up = dots[0].count("../") or max(dots[0].count(".") - 1, 0)
    return next(filter(None, (level.find(name[dots.end() :]) for level in chain[up:])), None)
