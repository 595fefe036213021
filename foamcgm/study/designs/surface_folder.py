"""A folder of surfaces with matching points."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from foamcgm.errors import FoamcgmError, blaming, shown
from foamcgm.foam.surfaces import SUFFIXES, SurfaceFile, read_surface, suffix_of
from foamcgm.geometry.matching import matching_points
from foamcgm.geometry.surface import Surface
from foamcgm.numerics.arrays import Array, Index
from foamcgm.study import store
from foamcgm.study.workspace import Progress


@dataclass(frozen=True)
class SurfaceFolder:
    files: list[Path]
    first: SurfaceFile  # the reference if one is named, else the first file
    points: Array  # (files, points, 3), numbered as those of `first`

    @classmethod
    def read(cls, folder: Path, reference: Path | None, progress: Progress) -> Self:
        files = surface_files(folder)
        leader = reference or files[0]
        first = read_surface(leader)
        points = np.empty((len(files), *first.surface.points.shape))
        for number, file in enumerate(files):
            points[number] = points_like(file, first.surface, first.solids, leader.name)
            progress("Reading surfaces", number + 1, len(files), "")
        return cls(files, first, points)

    @property
    def digest(self) -> str:
        parts = (self.first.surface.points, self.first.surface.faces.vertices, *self.points)
        return store.digest("".join(store.digest(part.tobytes()) for part in parts))


def surface_files(folder: Path) -> list[Path]:
    """In the order that a person would count them: 2 before 10."""
    if not folder.is_dir():
        raise FoamcgmError(f"{shown(folder)} is not a folder of surfaces.")
    files = [folder / name for name in store.names_in(folder) if suffix_of(Path(name)) in SUFFIXES]
    if not files:
        raise FoamcgmError(f"{shown(folder)} has no file that ends in {', '.join(SUFFIXES)}.")
    return sorted(files, key=lambda f: re.sub(r"\d+", lambda m: m[0].zfill(20), f.name.lower()))


def points_like(file: Path, surface: Surface, solids: dict[str, Index], name: str) -> Array:
    """A file's points, numbered as the surface's. Its named solids may come in any order."""
    read = read_surface(file)
    other, sizes = read.surface, {key: len(faces) for key, faces in solids.items()}
    if len(solids) > 1 and sizes == {key: len(faces) for key, faces in read.solids.items()}:
        ours, theirs = (
            np.concatenate([own[key] for key in solids]) for own in (solids, read.solids)
        )
        other = Surface(other.points, other.faces.take(theirs[np.argsort(ours)]))
    with blaming(shown(file)):
        return matching_points(surface, other, name)
