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

    def flatten(self, points: Array) -> Array:
        """Points as a deformation sees them: both sides of a slice fall together."""
        return self.slice.flatten(points) if self.slice else points

    def planes(self) -> tuple[Plane, ...]:
        return (self.slice.sides if self.slice else ()) + self.mirrors

    def among(self, points: Index) -> Self:
        """The same restraints for a subset of the points, numbered as in that subset."""

        def local(members: Index) -> Index:
            return np.flatnonzero(np.isin(points, members))

        def narrow(planes: tuple[Plane, ...]) -> tuple[Plane, ...]:
            return tuple(replace(plane, members=local(plane.members)) for plane in planes)

        thin = replace(self.slice, sides=narrow(self.slice.sides)) if self.slice else None
        return type(self)(local(self.fixed), narrow(self.mirrors), thin, narrow(self.sheets))
