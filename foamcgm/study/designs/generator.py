"""A trained generator of shapes, bound to the body whose constraints it holds."""

import copy
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Final, Self

import numpy as np
from numpy.typing import ArrayLike

from foamcgm import plugins
from foamcgm.errors import FoamcgmError
from foamcgm.generative.encoding import encode
from foamcgm.generative.family import Family
from foamcgm.generative.generator import Generator
from foamcgm.geometry.projection import Projector
from foamcgm.geometry.space import ShapeBasis, ShapeSpace
from foamcgm.numerics.arrays import Array, Index
from foamcgm.study.case.bodies import Body, LooseSurface, written_residuals
from foamcgm.study.case.reference import Reference, ensure_reference
from foamcgm.study.case.shapes import Shapes
from foamcgm.study.designs.real_shapes import redrawn
from foamcgm.study.designs.sets import Designs, DesignSet
from foamcgm.study.ledger.models import find_generator, generator_manifest
from foamcgm.study.store.array_files import load_arrays, save_arrays
from foamcgm.study.workspace import Caseless, Workspace
lazy from foamcgm.foam.surfaces import as_exported, suffix_of
lazy from foamcgm.study.designs.surface_folder import points_like

SURFACE, FAMILY, WEIGHTS = (f"{name}.safetensors" for name in ("surface", "family", "generator"))
CORRECTIONS = 3
TAIL = 1e-3  # of each latent variable's distribution, on either side, lies beyond its ends

ShapeLike = ArrayLike | os.PathLike[str]


class ShapeGenerator[B: Body]:
    """Codes are (..., latent), and shapes the points (..., points, 3) of `shapes.surface`."""

    count: int | None = None
    is_bounded = True

    def __init__(self, workspace: Workspace, folder: Path, body: B) -> None:
        self._workspace = workspace
        self.shapes: Final = body
        self.manifest = generator_manifest(folder)
        self.latent = self.manifest.latent
        self.identity = f"{folder.name} {self.manifest.identity}"
        self.names = [f"z_{number}" for number in range(self.latent)]
        kind = plugins.load("generator", self.manifest.kind)
        self._generator: Generator = kind.restore(load_arrays(folder / WEIGHTS))
        arrays = load_arrays(folder / FAMILY)
        basis = ShapeBasis(arrays["moving"], arrays["functions"])
        space = ShapeSpace(basis, arrays["directions"], arrays["centre"])
        self.family = Family(
            space, arrays["scores"], arrays["scale"].item(), body.constraints(basis)
        )

    def sample(self, n: int, seed: int = 0) -> Array:
        """n independent codes, of shapes that cross no wall."""

        def designs_at(unit: Array, _: Index) -> Designs:
            return self.designs(self.from_unit(unit), {}, bounded=True)

        unit = np.random.default_rng(seed).random((n, self.latent))
        return self.from_unit(redrawn(self.shapes, unit, designs_at, seed))

    def decode(self, codes: ArrayLike) -> Array:
        """The shapes of any codes, with the constraints met."""
        given = np.asarray(codes, dtype=float)
        shapes = self.family.space.coefficients(self._scores(given))
        shapes = shapes.reshape(*given.shape[:-1], *shapes.shape[1:])
        return self.family.space.basis.deform(self.shapes.surface.points, shapes)

    def encode(self, shape: ShapeLike) -> Array:
        """The code of the nearest shape: to points, a design such as "train/0007", or a file."""
        surface, points = self.shapes.surface, self._points(shape)
        moves = points.reshape(-1, *surface.points.shape) - surface.points
        wanted = aim = self.family.scores_of(moves, surface.point_areas)
        for _ in range(CORRECTIONS):  # aims off by what the constraint layer will add
            codes = encode(self._generator, self.latent, aim)
            aim = wanted + self._generator.decode(codes) - self._scores(codes)
        return codes.reshape(*points.shape[:-2], self.latent)

    def interpolate(self, start: ShapeLike, end: ShapeLike, steps: int = 11) -> Array:
        """Shapes (steps, points, 3) along the line between the codes of two, ends included."""
        return self.decode(np.linspace(self.encode(start), self.encode(end), steps))

    @property
    def projector(self) -> Projector:
        return self.family.projector

    @property
    def ends(self) -> Array:
        return self.from_unit(np.outer([TAIL, 1 - TAIL], np.ones(self.latent)))

    def variables_near(self, shape: Array) -> Array:
        return self.encode(self.family.space.basis.deform(self.shapes.surface.points, shape))

    def relaxed(self) -> Self:
        relaxed, held = copy.copy(self), self.projector.without(self.projector.inequalities)
        relaxed.family = replace(self.family, constraints=held.constraints)
        return relaxed

    def from_unit(self, unit: Array) -> Array:
        return self._generator.spread(unit)

    def designs(self, variables: Array, parameters: Mapping[str, Array], bounded: bool) -> Designs:
        """`from_unit` has bounded the codes already."""
        space, named = self.family.space, dict(zip(self.names, variables.T, strict=True))
        shapes = space.coefficients(self._scores(variables))
        return Designs(len(variables), dict(parameters), space.basis, shapes, named)

    def residuals(self, designs: Designs) -> dict[str, float]:
        if designs.basis is None:
            return {}
        constraints = self.family.projector.constraints
        return written_residuals(self.shapes, designs.basis, designs.coefficients, constraints)

    def _scores(self, codes: Array) -> Array:
        if codes.shape[-1:] != (self.latent,) or not np.all(np.abs(codes) < 1e100):
            raise FoamcgmError(f"a code is {self.latent} finite numbers; these are {codes.shape}.")
        return self.family.constrain(self._generator.decode(codes.reshape(-1, self.latent)))

    def _points(self, shape: ShapeLike) -> Array:
        surface = self.shapes.surface
        if isinstance(shape, str) and shape.rpartition("/")[2].isdecimal():
            name, _, number = shape.rpartition("/")
            design_set = DesignSet.load(self._workspace, name, use_stale=None)
            design = design_set.designs.take(design_set.numbers([number]))
            if design.basis is None:
                return surface.points
            return design.basis.deform(surface.points, design.coefficients[0])
        if isinstance(shape, str | os.PathLike):
            stl = suffix_of(Path(shape)) == ".stl"
            form = as_exported(surface, self.shapes.solids) if stl else surface
            return points_like(Path(shape), form, {}, "the model's surface")[: len(surface.points)]
        points = np.asarray(shape, dtype=float)
        if points.shape[-2:] != surface.points.shape or not np.isfinite(points).all():
            raise FoamcgmError(
                f"a shape is {surface.points.shape} finite numbers, not {points.shape}."
            )
        return points


def in_case(reference: Reference, name: str) -> ShapeGenerator[Shapes]:
    folder = find_generator(reference.workspace, name)
    return ShapeGenerator(reference.workspace, folder, Shapes(reference))


def load_generator(workspace: Workspace, name: str | None) -> ShapeGenerator[Body]:
    folder = find_generator(workspace, name)
    if not isinstance(workspace, Caseless):
        return in_case(ensure_reference(workspace), folder.name)
    loose = generator_manifest(folder).surface
    assert loose is not None
    return ShapeGenerator(
        workspace, folder, LooseSurface.load(folder / SURFACE, loose.solids, loose.preserve)
    )


def save_generator(folder: Path, generator: Generator, family: Family) -> None:
    space = family.space
    arrays = {"directions": space.directions, "centre": space.centre, "scores": family.scores}
    save_arrays(arrays | vars(space.basis) | {"scale": np.array([family.scale])}, folder / FAMILY)
    save_arrays(generator.arrays(), folder / WEIGHTS)
