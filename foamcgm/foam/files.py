"""Opens and writes OpenFOAM's data files: a header, then lists."""

import gzip
import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError, blaming, shown
from foamcgm.foam.dictionary import Dictionary
from foamcgm.foam.expansion import parse_dictionary
from foamcgm.foam.layout import existing
from foamcgm.foam.lists import GAP, ListFormat, ListReader

MOST_EXPANSION = 200  # times the size of a gzipped file, once past ALWAYS_EXPANDED
ALWAYS_EXPANDED = 1 << 29

HEADER = re.compile(
    rb"(?:\xef\xbb\xbf)?" + GAP + rb'FoamFile\s*\{((?:"[^"]*"|\{[^}]*\}|[^}"])*+)\}', re.S
)


@dataclass(frozen=True)
class DataFile:
    path: Path
    header: Dictionary
    body: memoryview

    @property
    def kind(self) -> str:
        return self.header.text("class")

    def lists(self) -> ListReader:
        return ListReader(self.body, 0, ListFormat.of(self.header))

    def blocks(self, count: int) -> list[DataFile]:
        """The processors' parts of a collated file. Only the first need have a header."""
        with blaming(shown(self.path)):
            reader = ListReader(self.body, 0, ListFormat(binary=True))
            parts = [reader.read_block() for _ in range(count)]
        first = with_header(self.path, parts[0])
        return [first, *(with_header(self.path, part, first.header) for part in parts[1:])]


def open_data(path: Path) -> DataFile:
    found = existing(path)
    if found is None:
        raise FoamcgmError(f"{shown(path)} is missing.")
    # NumPy asks for huge pages, which makes this faster than read_bytes for large files.
    data = gunzip(found) if found.suffix == ".gz" else np.fromfile(found, np.uint8).data
    return with_header(found, memoryview(data))


def gunzip(path: Path) -> bytes:
    limit = max(ALWAYS_EXPANDED, MOST_EXPANSION * path.stat().st_size)
    pieces, size = [], 0
    try:
        with gzip.open(path) as stream:
            while size <= limit and (piece := stream.read(1 << 24)):
                pieces.append(piece)
                size += len(piece)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise FoamcgmError(f"{shown(path)}: truncated or not gzip ({error}).") from None
    if size > limit:
        raise FoamcgmError(f"{shown(path)} expands to more than {limit >> 20} MiB.")
    return b"".join(pieces)


def with_header(path: Path, data: memoryview, inherited: Dictionary | None = None) -> DataFile:
    if found := HEADER.match(data):
        header = parse_dictionary(bytes(found[1]).decode("latin-1"), path)
        return DataFile(path, header, data[found.end() :])
    if inherited is None:
        raise FoamcgmError(f"{shown(path)} has no FoamFile header; it may be empty or truncated.")
    return DataFile(path, inherited, data)


def write_data(
    path: Path, kind: str, pieces: Iterable[bytes | memoryview], binary: bool = True
) -> None:
    """Write a file in place of any plain or gzipped one."""
    header = (
        f"FoamFile\n{{\n    version     2.0;\n    format      {'binary' if binary else 'ascii'};\n"
        '    arch        "LSB;label=32;scalar=64";\n'
        f"    class       {kind};\n    object      {path.name};\n}}\n\n"
    )
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as stream:
        stream.writelines([header.encode(), *pieces, b"\n"])
    partial.replace(path)
    path.with_name(path.name + ".gz").unlink(missing_ok=True)
