"""Makes the second mesh: of the original shape, and of a design."""

import itertools
import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError, listed, shown
from foamcgm.foam.boundary import select_patches
from foamcgm.foam.control import write_bare_system
from foamcgm.foam.files import write_data
from foamcgm.foam.inputs.trees import copy_files
from foamcgm.foam.landmarks import SET, set_in
from foamcgm.foam.layout import MESH
from foamcgm.foam.mesh import Mesh, read_mesh, write_points
from foamcgm.geometry.surface import Surface
from foamcgm.geometry.transfer import restrained
from foamcgm.numerics.arrays import Array, mask_of
from foamcgm.study.case.meshing import mesh_files, mesh_of_case
from foamcgm.study.case.morphing import Morpher
from foamcgm.study.case.other_mesh import SPARE_POINTS, OtherMesh
from foamcgm.study.case.reference import Reference
from foamcgm.study.case.scratch import scratch_folder
from foamcgm.study.case.shapes import Shapes
from foamcgm.study.case.surface_files import moving_wall
from foamcgm.study.case.survey import filling_steps, landmarks_of
from foamcgm.study.confirmation import likeness
from foamcgm.study.confirmation.remeshing import Geometry, Remeshed, meshing_commands, remeshed
from foamcgm.study.designs.sets import DesignSet

# How a second mesh comes about, as the user is told.
GIVEN = "the given mesh, morphed"
REMESHED = "meshed afresh from the deformed surface"
FINER = "meshed afresh with more cells, and morphed"
REFINED = "refined, and morphed"
OTHER_MORPH = "the same mesh, morphed another way"
LEAST_GROWTH = 1.5  # of the cells, in a mesh that counts as finer
MOST_CELLS_TO_REFINE = 1_000_000


class CannotFollow(FoamcgmError):
    """The second mesh cannot be given the design's shape."""


class SecondMesh:
    def __init__(self, reference: Reference, design_set: DesignSet, number: int) -> None:
        """For one design. Each method writes a mesh into a folder, under constant."""
        self.reference, self.workspace = reference, reference.workspace
        self.patches, basis = design_set.patches, design_set.designs.basis
        self.geometry: Geometry | None = None
        if basis and design_set.designs.coefficients[number].any():
            shapes, shape = Shapes(reference, self.patches), design_set.designs.coefficients[number]
            self.geometry = Geometry(moving_wall(shapes, basis, shape))

    def of_original(self, folder: Path, given: Path | None) -> str:
        """Returns how it came about."""
        if given:
            self._take(given, folder)
            return GIVEN
        unmoved = self.geometry and replace(self.geometry, is_deformed=False)
        for commands in meshing_commands(self.workspace):
            with remeshed(self.reference, commands, unmoved) as made:
                if made and self._serves(made.folder, must_be_finer=not made.surfaces):
                    copy_files(mesh_files(made.folder), folder)
                    return REMESHED if made.surfaces else FINER
        if self.reference.mesh.cells.count <= MOST_CELLS_TO_REFINE and self._refine(folder):
            return REFINED
        copy_files(mesh_files(self.reference.folder), folder)
        return OTHER_MORPH

    def of_design(self, folder: Path, original: OtherMesh, way: str) -> str:
        """Returns how it came about, which is by a morph where meshing afresh fails."""
        if way == REMESHED and self.geometry and self._remesh(folder, original):
            return way
        copy_files(mesh_files(original.folder), folder)
        if self.geometry:
            write_points(folder / MESH, self._morphed(original, 0.5 if way == OTHER_MORPH else 1))
            if filling_steps(self.reference):
                write_points((folder / SPARE_POINTS).parent, original.mesh.points)
        return FINER if way == REMESHED else way

    def _take(self, given: Path, folder: Path) -> None:
        with scratch_folder(self.workspace) as scratch:
            found = mesh_of_case(self.workspace, given, scratch / "joined")
            if found is None:
                raise FoamcgmError(f"--mesh: {shown(given)} has no {MESH}. Mesh that case first.")
            other = OtherMesh(self.reference, found)
            if reasons := list(likeness.differences(self.reference, other)):
                raise FoamcgmError(
                    f"--mesh: {shown(given)} is no mesh of this case's original shape: "
                    f"{listed(reasons)}."
                )
            own = self.reference.mesh
            if other.mesh.cells.count <= own.cells.count:
                raise FoamcgmError(
                    f"--mesh: {shown(given)} has {other.mesh.cells.count:,} cells, and the "
                    f"study's mesh {own.cells.count:,}. Name a finer one."
                )
            copy_files(mesh_files(found), folder)

    def _serves(self, folder: Path, must_be_finer: bool) -> bool:
        other = OtherMesh(self.reference, folder)
        try:
            growth = other.mesh.cells.count / self.reference.mesh.cells.count
        except FoamcgmError:  # a mesher broke off
            return False
        is_fine_enough = growth >= (LEAST_GROWTH if must_be_finer else 1 / LEAST_GROWTH)
        return is_fine_enough and not any(likeness.differences(self.reference, other))

    def _refine(self, folder: Path) -> bool:
        """Splits every cell. Sets would not follow, so those of cells are made anew."""
        own = mesh_files(self.reference.folder)
        with scratch_folder(self.workspace) as case, self.workspace.busy("Refining the mesh"):
            copy_files({name: path for name, path in own.items() if "/sets/" not in name}, case)
            write_bare_system(case)
            self.workspace.processes().run("refineMesh -overwrite", case, case / "log.refineMesh")
            self._carry_sets(case)
            if serves := self._serves(case, must_be_finer=True):
                copy_files(mesh_files(case), folder)
        return serves

    def _carry_sets(self, case: Path) -> None:
        reference, fine = self.reference, OtherMesh(self.reference, case)
        for name in (one.name for one in landmarks_of(reference) if one.kind == SET):
            own = set_in(reference.folder / MESH / "sets" / name, name)
            if own.of == "cell":
                inside = mask_of(own.labels, reference.mesh.cells.count)[:, None].astype(float)
                cells = np.arange(fine.mesh.cells.count)
                (share,) = reference.remap.onto(fine.mesh.cells, fine.geometry, cells, [inside])
                text = f"({' '.join(map(str, cells[share[:, 0] > 0.5]))})"
                (case / MESH / "sets").mkdir(exist_ok=True)
                write_data(case / MESH / "sets" / name, "cellSet", [text.encode()], binary=False)

    def _remesh(self, folder: Path, original: OtherMesh) -> bool:
        for commands in meshing_commands(self.workspace):
            with remeshed(self.reference, commands, self.geometry) as made:
                if made and made.surfaces and self._has_the_shape(made, original):
                    copy_files(mesh_files(made.folder), folder)
                    return True
        return False

    def _has_the_shape(self, made: Remeshed, original: OtherMesh) -> bool:
        """The mesher may have read another copy of the surface, or failed half way."""
        assert self.geometry is not None
        try:
            mesh = read_mesh(made.folder / MESH)
            gaps = [self._gap(one, made.surfaces) for one in (mesh, original.mesh)]
        except FoamcgmError:
            return False
        growth = mesh.cells.count / original.mesh.cells.count
        return gaps[0] < gaps[1] and 1 / LEAST_GROWTH < growth < LEAST_GROWTH

    def _gap(self, mesh: Mesh, surfaces: list[Surface]) -> float:
        """The mean distance of the mesh's patches from the surfaces, where they move."""
        assert self.geometry is not None
        points = mesh.points[np.unique(mesh.polygons(*select_patches(mesh, self.patches)).vertices)]
        points = points[self.geometry.wall.deformation.at(points).any(axis=1)]
        if not len(points):
            return math.inf
        return float(np.min([surface.nearest(points)[0] for surface in surfaces], axis=0).mean())

    def _morphed(self, original: OtherMesh, reach: float) -> Array:
        """Even what the settings release is held, unless that spoils the mesh."""
        assert self.geometry is not None
        choices = [True, False] if self.workspace.settings.released else [True]
        for holds_all, share in itertools.product(choices, dict.fromkeys([reach, 2.0])):
            shapes = Shapes(original, self.patches, holds_all)
            moves = self.geometry.wall.deformation.at(shapes.surface.points)
            space, (coefficients,) = restrained(shapes.surface, moves[None])
            morphed = Morpher(shapes, space.basis, share * shapes.radius(space.basis))(coefficients)
            if not (fault := morphed.quality.fault):
                return morphed.points
        raise CannotFollow(f"the second mesh cannot follow the design: {fault}")
