"""OpenFOAM's large lists, ASCII and binary, to and from NumPy."""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from foamcgm.errors import FoamcgmError
from foamcgm.foam.dictionary import Dictionary
from foamcgm.geometry.polygons import Polygons
from foamcgm.numerics.arrays import offsets_of

WIDTHS = {"label": 1, "scalar": 1, "vector": 3, "sphericalTensor": 1, "symmTensor": 6, "tensor": 9}
MOST_REPEATS = 1 << 31  # of a list written as N{value}; it takes no memory until it is used

GAP = rb"(?:\s++|//[^\n]*+|/\*.*?\*/)*+"
OPENING = re.compile(GAP + rb"(\d{0,19})" + GAP + rb"([({]?)", re.S)
FLAT_END = re.compile(rb"\)")
NESTED_END = re.compile(rb"\)\s*\)")
BRACE_END = re.compile(rb"\}")
EMPTY = re.compile(rb"\s*\)")
NO_BRACKETS = bytes.maketrans(b"()", b"  ")


@dataclass(frozen=True)
class ListFormat:
    binary: bool = False
    label: str = "<i4"
    scalar: str = "<f8"

    @classmethod
    def of(cls, header: Dictionary) -> Self:
        arch = header.text("arch")
        order = ">" if "MSB" in arch else "<"
        label = "i8" if "label=64" in arch else "i4"
        scalar = "f4" if "scalar=32" in arch else "f8"
        return cls(header.text("format") == "binary", order + label, order + scalar)


@dataclass
class ListReader:
    """Reads lists one after another from a file's bytes."""

    data: memoryview
    at: int
    format: ListFormat

    def read(self, kind: str) -> NDArray[Any]:
        """The next list: (count, width), read-only where it is a view of the file."""
        width = WIDTHS[kind]
        stored = np.dtype(self.format.label if kind == "label" else self.format.scalar)
        wanted = np.int64 if kind == "label" else np.float64
        count, bracket = self._open()
        if count == 0:
            return np.empty((0, width), dtype=wanted)
        if bracket == b"{" and count:
            if count > MOST_REPEATS:
                raise FoamcgmError(f"a list claims {count} entries; the limit is {MOST_REPEATS}.")
            repeated = _counted(_numbers(self._until(BRACE_END), wanted), 1, width)
            return np.broadcast_to(repeated, (count, width))
        if self.format.binary and count:
            return self._raw(count, width, stored)
        nested = kind not in ("label", "scalar")
        return _counted(
            _numbers(self._until(NESTED_END if nested else FLAT_END), wanted), count, width
        )

    def read_faces(self, compact: bool) -> Polygons:
        if compact:
            return Polygons(self.read("label")[:, 0], self.read("label")[:, 0])
        count, _ = self._open()
        if self.format.binary:
            rows = [self.read("label")[:, 0] for _ in range(count or 0)]
            return Polygons(offsets_of(np.array([len(row) for row in rows])), np.concatenate(rows))
        # Each "(" becomes -1, which marks where a face's size ends and its vertices begin.
        numbers = _numbers(self._until(NESTED_END).replace(b"(", b" -1 "), np.int64)
        marks = np.flatnonzero(numbers < 0)
        sizes = np.diff(marks, append=len(numbers) + 1) - 2
        if len(marks) != count or not np.array_equal(sizes, numbers[marks - 1]):
            raise FoamcgmError(f"the list does not hold the {count} faces that it announces.")
        is_vertex = numbers >= 0
        is_vertex[marks - 1] = False
        return Polygons(offsets_of(sizes), numbers[is_vertex])

    def read_block(self) -> memoryview:
        """The next processor's part of a collated file."""
        count, _ = self._open()
        return self._raw(count or 0, 1, np.dtype(np.uint8))[:, 0].data if count else memoryview(b"")

    def _open(self) -> tuple[int | None, bytes]:
        opening = OPENING.match(self.data, self.at)
        assert opening is not None
        count, bracket = int(opening[1]) if opening[1] else None, bytes(opening[2])
        self.at = opening.end()
        is_text = bracket == b"(" and not (count and self.format.binary)
        if is_text and (empty := EMPTY.match(self.data, self.at)):
            self.at = empty.end()
            _counted(np.empty(0), count, 1)
            return 0, bracket
        if (not bracket) != (count == 0):
            raise FoamcgmError("a list is missing or malformed; the file may be truncated.")
        return count, bracket

    def _raw(self, count: int, width: int, stored: np.dtype[Any]) -> NDArray[Any]:
        end = self.at + count * width * stored.itemsize
        if end >= len(self.data):
            raise FoamcgmError(f"truncated: the file ends inside a list of {count} entries.")
        if self.data[end] != ord(")"):
            raise FoamcgmError(
                f"a binary list does not end after its {count} entries; the header's arch is wrong."
            )
        values = np.frombuffer(self.data, stored, count * width, self.at).reshape(count, width)
        self.at = end + 1
        return values.astype(
            np.float64 if stored.kind == "f" else stored.newbyteorder("="), copy=False
        )

    def _until(self, closing: re.Pattern[bytes]) -> bytes:
        end = closing.search(self.data, self.at)
        if end is None:
            raise FoamcgmError("truncated: the file ends inside a list.")
        body, self.at = bytes(self.data[self.at : end.end() - 1]), end.end()
        return body


def _numbers(body: bytes, dtype: type) -> NDArray[Any]:
    if b"/" in body:
        body = re.sub(rb"//[^\n]*|/\*.*?\*/", b" ", body, flags=re.S)
    body = body.translate(NO_BRACKETS)
    try:
        return np.empty(0, dtype) if body.isspace() else np.fromstring(body, dtype=dtype, sep=" ")
    except ValueError:
        raise FoamcgmError("a list holds something that is not a number.") from None


def _counted(numbers: NDArray[Any], count: int | None, width: int) -> NDArray[Any]:
    if len(numbers) % width or (count is not None and len(numbers) != count * width):
        raise FoamcgmError(f"a list announces {count} entries and holds {len(numbers) / width:g}.")
    return numbers.reshape(-1, width)


def binary_list(values: NDArray[Any]) -> list[bytes | memoryview]:
    """The pieces of a list of scalars or tuples (count, width), for a binary file."""
    if not len(values):
        return [b"\n0\n"]
    stored = np.ascontiguousarray(values, dtype="<f8" if values.dtype.kind == "f" else "<i4")
    return [b"\n%d\n(" % len(values), stored.data, b")"]
