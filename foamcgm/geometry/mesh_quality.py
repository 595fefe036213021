"""The measures of a morphed mesh. Needs no NumPy, so run records can hold them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MeshQuality:
    """Of the cells that the morph touches."""

    inverted: int  # faces and cells turned inside out that were sound before
    non_orthogonality: float  # degrees
    skewness: float
    volume_ratio: float  # the smallest of morphed over unmorphed cell volume
    fault: str | None  # why the mesh must not be solved on
