"""The files of a case, each under the name that a run gives it, wherever they lie."""

import mmap
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from foamcgm.errors import FoamcgmError
from foamcgm.foam.dictionary import Dictionary
from foamcgm.foam.expansion import parse_in, without_header
from foamcgm.foam.inputs.trees import copy_files
from foamcgm.foam.reading import Reading, read_text, text_on_disk, write_text

MOST_HANDWRITTEN = 1 << 20  # bytes; a larger file is data, unless it has a macro or an include
PORTABLE = re.compile(r"[\w<]|\./|\.\./\w|\$\{?FOAM_CASE")  # names that hold in a copy of the case


@dataclass(frozen=True)
class CaseFiles:
    root: Path  # the folder that names are relative to
    paths: Mapping[str, Path]
    texts: Mapping[str, str] = field(default_factory=dict)  # that stand in for some of the files
    _surveys: dict[str, tuple[Dictionary | None, Reading]] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    def __contains__(self, name: str) -> bool:
        return name in self.paths or name in self.texts

    def __iter__(self) -> Iterator[str]:
        return iter(sorted({*self.paths, *self.texts}))

    def stored_as(self, name: str) -> str | None:
        """The name, or that of the file which OpenFOAM reads in its place."""
        return next((name + end for end in ("", ".gz") if name + end in self), None)

    def text(self, name: str) -> str:
        return self.texts[name] if name in self.texts else read_text(self.paths[name])

    def with_texts(self, texts: Mapping[str, str]) -> Self:
        return replace(self, texts={**self.texts, **texts}) if texts else self

    def name_of(self, path: Path) -> str | None:
        """None if the path is outside the case."""
        return path.relative_to(self.root).as_posix() if path.is_relative_to(self.root) else None

    def relative(self, path: Path) -> str:
        return os.path.relpath(path, self.root)

    def text_at(self, path: Path) -> str | None:
        name = self.name_of(path)
        return self.text(name) if name and name in self else text_on_disk(path)

    def is_text(self, name: str) -> bool:
        """Whether it may be a dictionary, with macros or includes in it."""
        if name in self.texts:
            return True
        path = self.paths[name]
        if path.stat().st_size == 0 or name.endswith(".gz"):
            return False
        with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as data:
            if data[:2] == b"#!" or data.find(b"\0") >= 0:
                return False
            if len(data) <= MOST_HANDWRITTEN:
                return True
            return b"FoamFile" in data[:4096] and max(map(data.find, (b"$", b"#"))) >= 0

    def dictionary(self, name: str, reading: Reading | None = None) -> Dictionary:
        reading = reading or Reading(self.root, self.text_at)
        return parse_in(reading, self.text(name), self.root / name)

    def survey(self, name: str) -> tuple[Dictionary | None, Reading]:
        """The entries, if it is a dictionary, and what reading it draws on."""
        if name not in self._surveys:
            entries, reading = None, Reading(self.root, self.text_at, survey=True)
            with suppress(FoamcgmError):
                entries = self.dictionary(name, reading) if self.is_text(name) else None
            self._surveys[name] = entries, reading
        return self._surveys[name]

    def inlined(self, path: Path, reading: Reading, outside_only: bool = False) -> str:
        """The file with the text of its includes in their place."""
        text = self.text_at(path) or ""
        includes = {one.span: one for one in reading.includes if one.source == path}
        for (start, end), one in sorted(includes.items(), reverse=True):
            name, found = self.name_of(one.target), self.text_at(one.target) is not None
            if name is None or (found and not outside_only):
                inner = self.inlined(one.target, reading, outside_only) if found else ""
                text = f"{text[:start]}\n{without_header(inner)}\n{text[end:]}"
            elif not (outside_only and self.name_of(path) and PORTABLE.match(one.written)):
                directive = re.split(r'[\s"]', text[start:end])[0]
                text = f'{text[:start]}{directive} "$FOAM_CASE/{name}"{text[end:]}'
        return text

    def write(self, folder: Path) -> None:
        copy_files(self.paths, folder)
        self.write_texts(folder)

    def write_texts(self, folder: Path) -> None:
        for name, text in self.texts.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_text(folder / name, text)
