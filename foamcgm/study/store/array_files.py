"""The study's arrays on disk. Neither format can hold code."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from foamcgm.errors import FoamcgmError, shown
from foamcgm.numerics.arrays import Array


def save_arrays(arrays: Mapping[str, Any], path: Path) -> None:
    # Written by Python, whose error says which file failed and why.
    path.write_bytes(save({name: np.require(a, requirements="C") for name, a in arrays.items()}))


def load_arrays(path: Path) -> dict[str, NDArray[Any]]:
    with _readable(path):
        return load_file(path)


def map_array(path: Path) -> Array:
    """A .npy file, which is read only as far as it is used."""
    with _readable(path):
        return np.load(path, mmap_mode="r").view(np.ndarray)


def new_mapped(path: Path, shape: tuple[int, ...], precision: type[np.floating[Any]]) -> Array:
    """A .npy file to fill. It is written out first, as a map would die of a full disk."""
    with path.open("wb") as stream:
        header = {"descr": np.dtype(precision).str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(stream, header)
        row = np.zeros(shape[1:], precision)
        for _ in range(shape[0]):
            stream.write(row.data)
    return np.load(path, mmap_mode="r+").view(np.ndarray)


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError, EOFError, SafetensorError:
        raise FoamcgmError(
            f"{shown(path)} is damaged. Remove its folder, and repeat the command that made it."
        ) from None
