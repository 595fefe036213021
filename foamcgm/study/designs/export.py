"""Gives the user's own surface files the shape of a design."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError, as_vector, blaming, listed, shown
from foamcgm.foam.surface_files.moving import with_points
from foamcgm.foam.surfaces import SUFFIXES, SurfaceFile, contents_of, read_surface, suffix_of
from foamcgm.geometry.surface import Surface
from foamcgm.study import store
from foamcgm.study.case.reference import Reference
from foamcgm.study.case.shapes import Shapes
from foamcgm.study.case.surface_files import (
    LEAST_SHARE,
    WHOLE,
    moving_wall,
    packed_for,
    read_as_triangles,
    write_split,
)
from foamcgm.study.designs.sets import DesignSet
from foamcgm.study.results.designs import Exported
from foamcgm.study.settings.section import SURFACE_FOLDERS

MOST_MISS = 0.1  # of the move
SNAPPED = 0.03  # of a face's size: how near a mesh lies to its own geometry
UNITS = (1.0, 0.001, 0.01, 0.0254)  # that a mesher may have scaled the case's files by


class TooCoarse(FoamcgmError):
    """The file's triangles are too large to follow the design."""


class Exporter:
    def __init__(self, reference: Reference, design_set: DesignSet, number: int) -> None:
        designs, self.design = design_set.designs, f"{design_set.name}/{store.design_id(number)}"
        if designs.basis is None or not designs.coefficients[number].any():
            raise FoamcgmError(
                f"{self.design} has the case's own shape, so there is nothing to apply."
            )
        shapes = Shapes(reference, design_set.patches)
        self.workspace, self.names = reference.workspace, shapes.names
        self.wall = moving_wall(shapes, designs.basis, designs.coefficients[number])

    def own_files(self, scales: Sequence[float] = UNITS) -> tuple[list[Path], float]:
        """Of the case, that together give what moves, and the first scale at which they do."""
        surfaces = self._surfaces_of_the_case()
        for scale in scales:
            scaled = {path: replace(s, points=scale * s.points) for path, s in surfaces.items()}
            if found := self._covering(scaled):
                return found, scale
        return [], scales[0]

    def _surfaces_of_the_case(self) -> dict[Path, Surface]:
        """Regions of constraints are none of them."""
        shape = self.workspace.settings.shape
        wanted = shape.constraints.values() if shape else ()
        regions = {
            value for one in wanted for value in one.options.values() if isinstance(value, Path)
        }
        folders = (self.workspace.case / folder for folder in SURFACE_FOLDERS)
        paths = [path for folder in folders for path in sorted(folder.glob("[!.]*"))]
        surfaces = {}
        for path in (path for path in paths if suffix_of(path) in SUFFIXES and path not in regions):
            with suppress(FoamcgmError):  # what we cannot read is no geometry of ours
                surfaces[path] = read_surface(path).surface
        return surfaces

    def _covering(self, surfaces: Mapping[Path, Surface]) -> list[Path]:
        covers = {path: self.wall.distances(surface) for path, surface in surfaces.items()}
        # The nearest first, so that a variant or a copy of the same part adds nothing.
        found, covered = [], np.zeros(len(self.wall.points), dtype=bool)
        for path in sorted(
            covers, key=lambda path: np.minimum(covers[path], self.wall.reach).mean()
        ):
            if np.mean((own := covers[path] <= self.wall.reach) & ~covered) >= LEAST_SHARE:
                found.append(path)
                covered |= own
        return found if covered.mean() >= WHOLE else []

    def write(
        self,
        source: Path,
        target: Path,
        scale: float = 1.0,
        split: bool = False,
        force: bool = False,
    ) -> Exported:
        read = read_as_triangles(self.workspace, source) if split else read_surface(source)
        own, surface = read.surface, replace(read.surface, points=scale * read.surface.points)
        with blaming(shown(source)):
            share = self._share_on(surface)
            if not force:
                self._refuse_another(surface, share)
            if split:
                write_split(
                    self.workspace, target, SurfaceFile(surface, read.solids), self.wall, scale
                )
                surface = self.wall.deformation.resolving(surface)[0]
            moves = self.wall.displacement(surface)
            miss = self.wall.miss(surface, moves)
            if not split and miss > MOST_MISS:
                raise TooCoarse(
                    f"its triangles are too large to follow the design, and would miss {miss:.0%} "
                    "of the move. Export a finer surface from CAD, or pass --split."
                )
            if not split:
                points = own.points + moves / scale
                data = with_points(contents_of(source), suffix_of(source), own, points)
                store.write_file(target, packed_for(target, data))
        lengths = np.linalg.norm(moves, axis=1) / scale
        counts = len(lengths), int(np.count_nonzero(lengths))
        return Exported(self.design, source, target, *counts, float(lengths.max()), miss, share)

    def _share_on(self, surface: Surface) -> float:
        share = float(np.mean(self.wall.distances(surface) <= self.wall.reach))
        if share < LEAST_SHARE:
            theirs, ours = (
                f"from {as_vector(points.min(axis=0))} to {as_vector(points.max(axis=0))}"
                for points in (surface.points, self.wall.points)
            )
            raise FoamcgmError(
                f"it reaches {theirs}, and does not lie on the part of {listed(self.names)} that "
                f"moves, {ours}. For other units pass --scale, such as 0.001 for millimetres."
            )
        return share

    def _refuse_another(self, surface: Surface, share: float) -> None:
        """A file of only a part could touch the wall by chance, so it must fit closely."""
        gap, size, move = self.wall.offset(surface)
        if gap > SNAPPED * size and (share < WHOLE or gap > MOST_MISS * move):
            raise FoamcgmError(
                f"it lies about {gap:.2g} off {listed(self.names)}, which the design moves by "
                f"{move:.2g}. Is it another version, or deformed already? If the mesh is only that "
                "rough, `foamcgm export` takes it with --force."
            )


def write_own_surfaces(
    reference: Reference, design_set: DesignSet, number: int, stem: Path
) -> list[str]:
    """The case's own, if it has any, named after the stem. Returns what the user should know."""
    if design_set.designs.basis is None or not design_set.designs.coefficients[number].any():
        return []
    exporter, notes = Exporter(reference, design_set, number), []
    sources, scale = exporter.own_files()
    for source in sources:
        end = f"-{source.name.removesuffix('.gz')}" if len(sources) > 1 else suffix_of(source)
        target, finer = stem.with_name(stem.name + end), ""
        try:
            try:
                exporter.write(source, target, scale)
            except TooCoarse:
                exporter.write(source, target, scale, split=True)
                finer = " and finer triangles"
            notes.append(f"{target.name} is {shown(source)} with that shape{finer}.")
        except FoamcgmError as error:
            notes.append(f"Not exported: {error}")
    return notes
