"""The settings' shape, bound to the reference mesh: its surface, FFD, constraints and morphs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from safetensors.numpy import save
from scipy.spatial import KDTree

from foamcgm.errors import FoamcgmError, blaming, listed
from foamcgm.foam.boundary import (
    faces_by_patch,
    restraints_of,
    select_patches,
    surface_of,
    walls_of,
)
from foamcgm.foam.landmarks import FIELD, ROTATING, Landmark, holding, sealed_off, surface_label
from foamcgm.geometry.constraints import Constraint
from foamcgm.geometry.crossing import Crossings
from foamcgm.geometry.ffd import Ffd, embed
from foamcgm.geometry.lattice import Box, Lattice
from foamcgm.geometry.mapping.symmetry import with_symmetry
from foamcgm.geometry.morph import Morph
from foamcgm.geometry.projection import Projector
from foamcgm.geometry.quality import QualityGate
from foamcgm.geometry.space import ShapeBasis, ShapeSpace
from foamcgm.numerics.arrays import Array, Index
from foamcgm.study import store
from foamcgm.study.case.binding import bind_constraints
from foamcgm.study.case.reference import Reference
from foamcgm.study.case.survey import ensure_survey, filling_steps, landmarks_of, placed_fields
from foamcgm.study.settings.shape import ShapeSettings
from foamcgm.study.store.array_files import load_arrays
from foamcgm.study.workspace import SETTINGS


class Shapes:
    def __init__(
        self, reference: Reference, patches: Sequence[str] = (), holds_all: bool = False
    ) -> None:
        """`patches` are those of a stored set; by default, those of the settings.

        A stored set may be a queued job's, so for one the case is not surveyed again.
        """
        self.reference, self.mesh = reference, reference.mesh
        if patches:
            self.patches = select_patches(self.mesh, patches)
        else:
            with blaming(self.settings.places["patches"]):
                self.patches = select_patches(self.mesh, self.settings.patches)
            with suppress(FoamcgmError, PermissionError):  # a command that solves reports it
                ensure_survey(reference, solving=False)
        self.boundary = restraints_of(self.mesh, self.patches)
        released = reference.workspace.settings.releases
        landmarks = [
            one
            for one in landmarks_of(reference)
            if not released(one.name) or (holds_all and one.kind != ROTATING)
        ]
        self.restraints, self._held = holding(self.mesh, self.boundary, self.patches, landmarks)
        self.surface, self.mesh_points = surface_of(self.mesh, self.patches, self.restraints)
        if not patches and self.settings.mirror:
            with blaming(self.settings.places["mirror"]):
                self.surface = with_symmetry(self.surface, self.settings.mirror)
        self._crossings: dict[bytes, Crossings] = {}

    @property
    def settings(self) -> ShapeSettings:
        shape = self.reference.workspace.settings.shape
        if shape is None:
            raise FoamcgmError(f"{SETTINGS} has no `shape`. Add shape {{ patches (NAME); }}.")
        return shape

    @property
    def names(self) -> list[str]:
        return [patch.name for patch in self.patches]

    @property
    def solids(self) -> dict[str, Index]:
        """The surface's faces, by patch."""
        return faces_by_patch(self.patches)

    @cached_property
    def ffd(self) -> Ffd:
        with blaming(self.settings.places["box"]):
            lattice = Lattice(self.settings.box or Box.around(self.surface), self.settings.reach)
            try:
                return embed(self.surface, lattice)
            except FoamcgmError:
                # This raises the cause, unless it lies in what is held.
                bare = replace(self.boundary, symmetry=self.surface.restraints.symmetry)
                embed(surface_of(self.mesh, self.patches, bare)[0], lattice)
                pins = [n for n, own in self._held.items() if np.isin(own, self.mesh_points).any()]
                raise FoamcgmError(
                    f"nothing in the box is free to move: {listed(pins or self._held)} pins the "
                    "patches there. Move the box, or name it in morph { release (...); }."
                ) from None

    def constraints(self, basis: ShapeBasis) -> dict[str, Constraint]:
        return bind_constraints(self.settings.constraints, self.surface, basis)

    def projector(self, space: ShapeSpace) -> Projector:
        return Projector(space, self.constraints(space.basis))

    def morph_key(self, basis: ShapeBasis) -> str:
        key = repr((self.names, self.reference.workspace.settings.radius)).encode()
        key += basis.moving.tobytes() + self.restraints.fixed.tobytes()
        key += b"".join(s.normal.tobytes() + s.members.tobytes() for s in self.restraints.sheets)
        return store.digest(key + basis.functions.tobytes())

    def morph(self, basis: ShapeBasis) -> Morph:
        """Kept on disk: every command that writes a mesh needs it."""
        workspace, radius = self.reference.workspace, self.reference.workspace.settings.radius
        path = workspace.folder / "cache" / f"morph-{self.morph_key(basis)}.safetensors"
        if path.is_file():
            return Morph(**load_arrays(path))
        morph = self.new_morph(basis, radius)
        path.parent.mkdir(exist_ok=True)
        store.write_file(path, save(vars(morph)))
        return morph

    def new_morph(
        self, basis: ShapeBasis, radius: float | None, points: Array | None = None
    ) -> Morph:
        """Of the mesh at those points, or else as it is."""
        driven = self.mesh_points[basis.moving]
        # The rest of the shaped patches stays put too.
        still = np.union1d(self.restraints.fixed, np.setdiff1d(self.mesh_points, driven))
        if self._within_reach(basis, radius):
            still = np.union1d(still, sealed_off(self.mesh, still, driven))
        restraints = replace(self.restraints, fixed=still)
        points = self.mesh.points if points is None else points
        return Morph.build(points, driven, basis.functions, restraints, radius)

    def radius(self, basis: ShapeBasis) -> float:
        """Of the morph."""
        extent = np.ptp(self.restraints.flatten(self.surface.points[basis.moving]), axis=0).max()
        return self.reference.workspace.settings.radius or float(extent)

    def gate(self, basis: ShapeBasis, moved: Index) -> QualityGate:
        settings, points = self.reference.workspace.settings, self.mesh.points
        crossings, driven = self.crossings(basis), self.mesh_points[basis.moving]
        return QualityGate(
            points,
            self.mesh.cells,
            moved,
            settings.most_non_orthogonality,
            settings.most_skewness,
            lambda morphed: crossings.fault(morphed[driven] - points[driven]),
        )

    def crossings(self, basis: ShapeBasis) -> Crossings:
        key = basis.moving.tobytes()
        if key not in self._crossings:
            walls, points, faces = walls_of(self.mesh, self.boundary)
            moving = np.searchsorted(points, self.mesh_points[basis.moving])
            others = {name: own for name, own in faces.items() if name not in self.names}
            self._crossings[key] = Crossings(walls, moving, others)
        return self._crossings[key]

    def kept_in_place(self, basis: ShapeBasis) -> list[str]:
        """The landmarks and fields that the morph would otherwise take along."""
        names = self._within_reach(basis)
        fields = (Path(name).name for name in placed_fields(self.reference))
        return names + [f"field {name}" for name in fields if surface_label(name) not in names]

    def unmorphed_steps(self) -> set[int]:
        """Those that fill a region whose surface is held, which they do on the unmorphed mesh.

        A box that ends at a wall would miss the cells that move past that place.
        """
        filling = filling_steps(self.reference).items()
        loose = {step for name, step in filling if surface_label(name) not in self._held}
        return {step for _, step in filling} - loose

    @cached_property
    def filled_while_solving(self) -> list[Landmark]:
        """The held surfaces that are neither stored nor made by a step of their own."""
        stored = (Path(name).name for name in placed_fields(self.reference))
        known = {*stored, *filling_steps(self.reference)}
        return [
            landmark
            for landmark in landmarks_of(self.reference)
            if landmark.kind == FIELD and str(landmark) in self._held and landmark.name not in known
        ]

    def _within_reach(self, basis: ShapeBasis, radius: float | None = None) -> list[str]:
        flatten, radius = self.restraints.flatten, radius or self.radius(basis)
        tree = KDTree(flatten(self.surface.points[basis.moving]))
        gaps = {
            name: tree.query(flatten(self.mesh.points[points]), distance_upper_bound=radius)[0]
            for name, points in self._held.items()
        }
        return [name for name in gaps if np.min(gaps[name]) < radius]
