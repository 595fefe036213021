"""What a mesh's boundary demands of any deformation."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from foamcgm.numerics.arrays import Array, Index


@dataclass(frozen=True)
class Plane:
    """A plane, and the points that must stay in it."""

    origin: Array
    normal: Array  # of unit length
    members: Index

    @property
    def flip(self) -> Array:
        """(3, 3): reflects a vector."""
        return np.eye(3) - 2 * np.outer(self.normal, self.normal)

    def height(self, points: Array) -> Array:
        return points @ self.normal - self.origin @ self.normal

    def reflect(self, points: Array) -> Array:
        return points - 2 * np.outer(self.height(points), self.normal)


@dataclass(frozen=True)
class Slice:
    """A mesh one cell thick: two-dimensional, or a wedge if it has a radial direction."""

    sides: tuple[Plane, ...]
    normal: Array
    origin: Array  # midway between the sides; on the axis of a wedge
    radial: Array | None = None

    def flatten(self, points: Array) -> Array:
        return points - np.outer((points - self.origin) @ self.normal, self.normal)

    def slope(self, points: Array) -> Array:
        """Movement along the normal per unit of radial movement that keeps points on their side."""
        assert self.radial is not None
        side = self.sides[0].normal
        tangent = abs(side @ self.radial / (side @ self.normal))
        return tangent * np.sign((points - self.origin) @ self.normal)


@dataclass(frozen=True)
class Restraints:
    fixed: Index = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    mirrors: tuple[Plane, ...] = ()  # symmetry planes, and the axis of a wedge
    slice: Slice | None = None
    # Inside the mesh: their members do not move along the normal, and need not lie in one plane.
    sheets: tuple[Plane, ...] = ()
    symmetry: Plane | None = None  # of a full model, whose deformation is its own mirror image

    def flatten(self, points: Array) -> Array:
        """Points as a deformation sees them: both sides of a slice fall together."""
        return self.slice.flatten(points) if self.slice else points

    def planes(self) -> tuple[Plane, ...]:
        return (self.slice.sides if self.slice else ()) + self.mirrors

    def halving(self) -> list[Plane]:
        """The mirrors that a surface ends on, at right angles to all the others."""
        if self.slice and self.slice.radial is not None:
            return []
        planes = [plane for plane in self.mirrors if len(plane.members)]
        return [p for p in planes if all(q is p or abs(p.normal @ q.normal) < 1e-9 for q in planes)]

    def images(self) -> list[tuple[Array, Array]]:
        """The parts of the whole body, each as points @ flip + shift. The first is the surface."""
        images: list[tuple[Array, Array]] = [(np.eye(3), np.zeros(3))]
        for plane in self.halving():
            images += [(flip @ plane.flip, plane.reflect(shift[None])[0]) for flip, shift in images]
        return images

    def on_both_sides(self, points: Array) -> Array:
        """With their images in the plane of symmetry, if there is one."""
        return np.vstack([points, self.symmetry.reflect(points)]) if self.symmetry else points

    def among(self, points: Index) -> Self:
        """The same restraints for a subset of the points, numbered as in that subset."""

        def local(members: Index) -> Index:
            return np.flatnonzero(np.isin(points, members))

        def narrow(planes: tuple[Plane, ...]) -> tuple[Plane, ...]:
            return tuple(replace(plane, members=local(plane.members)) for plane in planes)

        thin = replace(self.slice, sides=narrow(self.slice.sides)) if self.slice else None
        mirrors, sheets = narrow(self.mirrors), narrow(self.sheets)
        return replace(self, fixed=local(self.fixed), mirrors=mirrors, slice=thin, sheets=sheets)
