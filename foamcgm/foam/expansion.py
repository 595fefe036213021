"""Splits dictionary text into entries, following #include and #if, and expanding $macros.

foamlib does neither, and refuses forms that ordinary cases use, such as ${name} and #eval{}.
It reads the values once they are found: see Entry.decode.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

from foamcgm.errors import FoamcgmError, shown
from foamcgm.foam.dictionary import Dictionary, Entry
from foamcgm.foam.installation import etc_file
from foamcgm.foam.reading import Include, Reading, are_equal, read_text, truth_of

MOST_DEPTH = 64  # of includes and braces together
MOST_ENTRIES = 200_000
MOST_CHARACTERS = 1 << 26  # of text that includes and macros add

COMMENT = r"//[^\n]*|/\*.*?(?:\*/|\Z)"
STRING = r'"(?:[^"\\]|\\.)*+"'
GAP = re.compile(rf"(?:[\s;]++|{COMMENT})*+", re.S)
SPACE = re.compile(rf"(?:\s++|{COMMENT})*+", re.S)
KEY = re.compile(rf'{STRING}|\$\{{(?:[^\s;{{}}]|\{{\w*\}})*\}}|(?:[^\s{{}};"/]|/(?![/*]))++', re.S)
CODE = r"#\{.*?(?:#\}|\Z)"
INCLUDE = r'(?P<include>#s?include(?:Etc|IfPresent)?)\s+"(?P<name>[^"\n]*)"'
DIRECTIVE = re.compile(r'(?P<include>#\w+)\s+"?(?P<name>(?<=")[^"\n]*|[^\s";]+)"?')
LANDMARK = re.compile(rf"(?P<comment>{COMMENT})|{STRING}|{CODE}|{INCLUDE}|[(){{}};]", re.S)
BRANCH = re.compile(rf"{COMMENT}|{STRING}|{CODE}|(?P<word>#(?:ifeq|if|elif|else|endif)\b)", re.S)
HEADER = re.compile(
    rf"(?:\s++|{COMMENT})*+FoamFile\s*\{{(?:{STRING}|\{{[^}}]*\}}|[^}}\"])*+\}}", re.S
)
MACRO = re.compile(r"#\{.*?(?:#\}|\Z)|\$\{([^{}]*)\}|\$([\w:./]+)", re.S)
REST_OF_LINE = re.compile(r"[^\n]*")
REQUIRED, OPTIONAL = ("#include", "#includeEtc"), ("#includeIfPresent", "#sinclude", "#sincludeEtc")
MODES = ("#default", "#overwrite", "#warn", "#error", "#merge")  # of the entry that follows


def read_dictionary(path: Path, case: Path | None = None) -> Dictionary:
    return parse_dictionary(read_text(path), path, case)


def parse_dictionary(text: str, source: Path, case: Path | None = None) -> Dictionary:
    """`case` is what <case> and $FOAM_CASE stand for; by default the source's grandparent."""
    return parse_in(Reading(case or source.parent.parent), text, source)


def parse_in(reading: Reading, text: str, source: Path) -> Dictionary:
    root = Dictionary()
    _Scanner(text, source, reading).fill(root, 0, opened=None)
    return root


def without_header(text: str) -> str:
    header = HEADER.match(text)
    return text[header.end() :] if header else text


@dataclass
class _Scanner:
    text: str
    source: Path
    reading: Reading
    at: int = 0
    _open: list[bool] = field(default_factory=list)  # for each #if, whether it was decided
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
        start, text = self.at, self._value(key, scope, depth, line)
        origin = _look_up(text.strip("${}"), scope) if text.startswith("$") else None
        if origin and isinstance(origin.value, Dictionary):
            scope.add(Entry(key, self._copy(origin.value, scope), self.source, line))
        else:
            span = (start, self.at) if all(self._open) else None
            scope.add(Entry(key, self._expand(text, scope), self.source, line, span))

    def _value(self, key: str | None, scope: Dictionary, depth: int, line: int) -> str:
        """The text up to the entry's semicolon, without comments. With no key, all that is left."""
        pieces, brackets = [], 0
        for mark in LANDMARK.finditer(self.text, self.at):
            if mark[0] == ";" and brackets == 0 and key:
                pieces.append(self.text[self.at : mark.start()])
                self.at = mark.start()
                return " ".join(pieces).strip()
            if mark["comment"] or mark["include"]:
                pieces.append(self.text[self.at : mark.start()])
                self.at = mark.end()
            if mark["include"] and (inner := self._included(mark, scope, depth)):
                inner._take(HEADER)
                pieces.append(inner._value(None, scope, depth + 1, 1))
            brackets += (mark[0] in "({") - (mark[0] in ")}")
            if brackets < 0 and key:
                break
        if key is None:
            return " ".join([*pieces, self.text[self.at :]])
        cause = "a bracket that is never closed" if brackets > 0 else "no ';' at its end"
        raise self._error(f"the entry '{key[:40]}' has {cause}.", line)

    def _directive(self, name: str, scope: Dictionary, depth: int, line: int) -> None:
        if name in REQUIRED + OPTIONAL:
            self.at -= len(name)
            mark = DIRECTIVE.match(self.text, self.at)
            if mark is None:
                raise self._error(f"{name} names no file.")
            self.at = mark.end()
            if inner := self._included(mark, scope, depth):
                inner._take(HEADER)
                inner.fill(scope, depth + 1, opened=None)
        elif name in ("#if", "#ifeq"):
            self._branch(self._condition(name, scope), scope)
        elif name in ("#else", "#elif", "#endif"):
            self._end_branch(name)
        elif name in MODES:
            self.reading.undecided |= name not in ("#merge", "#error")
        else:
            # Function objects of #includeFunc are found by running them.
            argument = self._take(REST_OF_LINE)
            while argument.count("(") > argument.count(")") and self.at < len(self.text):
                self.at += 1
                argument += self._take(REST_OF_LINE)
            self._other(name, re.sub(COMMENT, "", argument).strip(), scope)

    def _other(self, name: str, argument: str, scope: Dictionary) -> None:
        if name == "#remove" and re.fullmatch(r"[\w\s();]+", argument):
            for key in re.findall(r"\w+", argument):
                scope.pop(key, None)
        elif (name, argument.rstrip("; ")) != ("#inputMode", "merge"):
            self.reading.directives.append(f"{name} {self._expand(argument, scope)}")
            self.reading.undecided |= name not in ("#includeFunc", "#includeModel", "#message")

    def _condition(self, name: str, scope: Dictionary) -> bool | None:
        if name != "#ifeq":
            condition = re.sub(COMMENT, "", self._take(REST_OF_LINE))
            return truth_of(self._expand(condition, scope).strip("; \t\r"))
        sides = []
        for _ in range(2):
            self._take(SPACE)
            side = self._expand(self._take(KEY), scope)
            sides.append('""' if re.fullmatch(r"\$\{?\w+\}?", side) else side)
        return are_equal(*sides)

    def _branch(self, holds: bool | None, scope: Dictionary) -> None:
        """Go to the branch that holds. Where only OpenFOAM can tell, the rest are all read."""
        while holds is False:
            word = self._skip_to("#elif", "#else", "#endif")
            if word == "#endif":
                return
            holds = word == "#else" or self._condition(word, scope)
        self._open.append(holds is not None)
        self.reading.undecided |= holds is None

    def _end_branch(self, name: str) -> None:
        if not self._open:
            raise self._error(f"this {name} follows no #if.")
        if name == "#endif":
            self._open.pop()
        elif self._open[-1]:
            self._skip_to("#endif")
            self._open.pop()
        elif name == "#elif":
            self._take(REST_OF_LINE)

    def _skip_to(self, *words: str) -> str:
        nested = 0
        for mark in BRANCH.finditer(self.text, self.at):
            if mark["word"] in words and not nested:
                self.at = mark.end()
                return mark["word"]
            nested += (mark["word"] in ("#if", "#ifeq")) - (mark["word"] == "#endif")
        raise self._error("this #if has no #endif.")

    def _included(self, mark: re.Match[str], scope: Dictionary, depth: int) -> _Scanner | None:
        if depth >= MOST_DEPTH:
            raise self._error(f"includes and braces nest more than {MOST_DEPTH} deep.")
        reading, name = self.reading, self._expand(mark["name"], scope)
        if mark["include"].endswith("Etc") or name.startswith("<etc>/"):
            path, stock = etc_file(name.removeprefix("<etc>/")) or (None, True)
            if path is None or (stock and reading.survey):
                reading.directives.append(f"#includeEtc {name}")
                return None
        else:
            path = reading.path_of(name, self.source.parent)
        reading.includes.append(Include(self.source, mark.span(), path, mark["name"]))
        text = reading.text_of(path)
        if text is None:
            if mark["include"] in REQUIRED and not reading.survey:
                raise self._error(f"cannot include '{mark['name']}': there is no {shown(path)}.")
            return None
        self._spend(characters=len(text))
        return _Scanner(text, path, reading)

    def _expand(self, text: str, scope: Dictionary) -> str:
        def value_of(macro: re.Match[str]) -> str:
            whole = macro[1] or macro[2] or ""
            # In an expression such as $a/$b, the name ends before the operator.
            for name in (whole, re.split(r"\W", whole)[0] if macro[2] else ""):
                entry = _look_up(name, scope) if name else None
                if entry and isinstance(entry.value, str):
                    self._spend(characters=len(entry.value))
                    return entry.value + whole[len(name) :]
            name = f"${re.split(r'[:./]', whole)[0]}" if macro[2] else macro[0]
            value = self.reading.variable(name, self.source) if whole else None
            return macro[0] if value is None else value + macro[0][len(name) :]

        return MACRO.sub(value_of, text) if "$" in text else text

    def _copy(self, original: Dictionary, scope: Dictionary) -> Dictionary:
        self._spend(entries=original.size())
        return original.copied_into(scope)

    def _spend(self, entries: int = 0, characters: int = 0) -> None:
        self.reading.entries += entries
        self.reading.characters += characters
        if self.reading.entries > MOST_ENTRIES or self.reading.characters > MOST_CHARACTERS:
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
