"""The settings' shape, bound to the reference mesh: its surface, FFD, constraints and morphs."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from safetensors.numpy import save

from foamcgm import plugins
from foamcgm.errors import FoamcgmError, blaming, suggest
from foamcgm.foam.boundary import restraints_of, select_patches, surface_of
from foamcgm.geometry.constraints import Constraint, sliding
from foamcgm.geometry.ffd import Ffd, embed
from foamcgm.geometry.lattice import Box, Lattice
from foamcgm.geometry.morph import Morph
from foamcgm.geometry.projection import Projector
from foamcgm.geometry.quality import QualityGate
from foamcgm.geometry.space import ShapeBasis, ShapeSpace
from foamcgm.geometry.surface import Surface
from foamcgm.numerics.arrays import Index
from foamcgm.study import store
from foamcgm.study.case.reference import Reference
from foamcgm.study.settings.shape import ConstraintSettings, ShapeSettings
from foamcgm.study.store.array_files import load_arrays
from foamcgm.study.workspace import SETTINGS


class Shapes:
    def __init__(self, reference: Reference, patches: Sequence[str] = ()) -> None:
        """`patches` are those of a stored set; by default, those of the settings."""
        self.reference, self.mesh = reference, reference.mesh
        if patches:
            self.patches = select_patches(self.mesh, patches)
        else:
            with blaming(self.settings.places["patches"]):
                self.patches = select_patches(self.mesh, self.settings.patches)
        self.restraints = restraints_of(self.mesh, self.patches)
        self.surface, self.mesh_points = surface_of(self.mesh, self.patches, self.restraints)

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
        ends = np.cumsum([patch.size for patch in self.patches])
        return dict(zip(self.names, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))

    @cached_property
    def ffd(self) -> Ffd:
        with blaming(self.settings.places["box"]):
            box = self.settings.box or Box.around(self.surface)
            return embed(self.surface, Lattice(box, self.settings.reach))

    def constraints(self, basis: ShapeBasis) -> dict[str, Constraint]:
        return bind_constraints(self.settings.constraints, self.surface, basis)

    def projector(self, space: ShapeSpace) -> Projector:
        return Projector(space, self.constraints(space.basis))

    def morph(self, basis: ShapeBasis) -> Morph:
        """Kept on disk: every command that writes a mesh needs it."""
        workspace, radius = self.reference.workspace, self.reference.workspace.settings.radius
        key = repr((self.names, radius)).encode() + basis.moving.tobytes()
        name = f"morph-{store.digest(key + basis.functions.tobytes())}.safetensors"
        path = workspace.folder / "cache" / name
        if path.is_file():
            return Morph(**load_arrays(path))
        driven = self.mesh_points[basis.moving]
        # The rest of the shaped patches stays put too.
        still = np.union1d(self.restraints.fixed, np.setdiff1d(self.mesh_points, driven))
        restraints = replace(self.restraints, fixed=still)
        morph = Morph.build(self.mesh.points, driven, basis.functions, restraints, radius)
        path.parent.mkdir(exist_ok=True)
        store.write_file(path, save(vars(morph)))
        return morph

    def gate(self, morph: Morph) -> QualityGate:
        settings = self.reference.workspace.settings
        limits = settings.most_non_orthogonality, settings.most_skewness
        return QualityGate(self.mesh.points, self.mesh.cells, morph.moved, *limits)


def bind_constraints(
    settings: dict[str, ConstraintSettings], surface: Surface, basis: ShapeBasis
) -> dict[str, Constraint]:
    constraints: dict[str, Constraint] = {}
    if any(len(plane.members) for plane in surface.restraints.mirrors):
        constraints["symmetry"] = sliding(surface, basis)
    for name, wanted in settings.items():
        with blaming(f"{wanted.place}: {name}"):
            make = plugins.load("constraint", wanted.kind)
            _check_options(wanted, list(inspect.signature(make).parameters.values())[2:])
            try:
                constraints[name] = make(surface, basis, **wanted.options)
            except (TypeError, ValueError) as error:
                raise FoamcgmError(f"an option has the wrong form ({error}).") from None
    return constraints


def _check_options(wanted: ConstraintSettings, accepted: list[inspect.Parameter]) -> None:
    names = [option.name for option in accepted]
    for key in wanted.options.keys() - set(names):
        raise FoamcgmError(f"unknown key '{key}'. {suggest(key, names, 'Its keys are')}")
    for option in accepted:
        if option.default is option.empty and option.name not in wanted.options:
            form = f"constraints {{ NAME {{ type {wanted.kind}; {option.name} ...; }} }}"
            if wanted.on_command_line:
                form = f'{wanted.place} "{wanted.kind} {option.name}=..."'
            raise FoamcgmError(f"it needs the key '{option.name}'. Write it as {form}.")
