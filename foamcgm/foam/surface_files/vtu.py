"""meshio's reader of .vtu files, for those with several base64 streams in a row.

It counts on decoding to stop at a stream's padding. Python's goes on, out of step.
"""

import re
from base64 import b64decode, b64encode
from itertools import islice
from typing import Any

import meshio
import numpy as np
from meshio.vtu._vtu import VtuReader, vtu_to_numpy_type

STREAM = re.compile(r"[^=]+=*")


def read_vtu(path: str) -> meshio.Mesh:
    reader = _Reader(path)
    return meshio.Mesh(reader.points, reader.cells)


class _Reader(VtuReader):  # type: ignore[misc]
    def read_uncompressed_binary(self, data: str, dtype: Any) -> Any:
        return super().read_uncompressed_binary(b64encode(_decoded(data)), dtype)

    def read_compressed_binary(self, data: str, dtype: Any) -> Any:
        """The header is a stream of its own: three counts, and the size of each block."""
        count = vtu_to_numpy_type[self.header_type]
        count = count.newbyteorder(">" if self.byte_order == "BigEndian" else "<")
        whole = _decoded(data)
        end = count.itemsize * (3 + int(np.frombuffer(whole, count, 1)[0]))
        return super().read_compressed_binary(
            b64encode(whole[:end]) + b64encode(whole[end:]), dtype
        )


def _decoded(text: str) -> bytes:
    """An array is at most two streams, its header and its values. Other arrays may follow."""
    return b"".join(b64decode(found[0]) for found in islice(STREAM.finditer(text), 2))
