"""A field as one array: its internal values, then those of each patch that has any."""

from dataclasses import replace

import numpy as np

from foamcgm.foam.boundary import patch_geometry
from foamcgm.foam.fields import Condition, Field, Values, internal_size
from foamcgm.foam.mesh import Mesh, Patch
from foamcgm.numerics.arrays import Array, Index

SLIPPING = ("slip", "symmetry", "symmetryPlane", "wedge")
SYMMETRIC_TO_FULL = [0, 1, 2, 1, 3, 4, 2, 4, 5]
FULL_TO_SYMMETRIC = [0, 1, 2, 4, 5, 8]


def flatten(field: Field, mesh: Mesh, points: Array) -> Array:
    """(values, components). Values that the file leaves to the solver are worked out as it does."""
    if field.location == "point":
        return np.array(field.internal)
    parts = [_on_patch(field, mesh, patch, points) for patch in mesh.valued_patches]
    return np.concatenate([field.internal, *parts])


def patch_slices(mesh: Mesh, location: str) -> dict[Patch, slice]:
    """Where each patch lies in a flattened field on cells or faces."""
    slices, start = {}, internal_size(mesh, location)
    for patch in mesh.valued_patches:
        slices[patch] = slice(start, start + patch.size)
        start += patch.size
    return slices


def unflatten(values: Array, layout: Field, mesh: Mesh) -> Field:
    """A field with these values, and the dimensions and boundary conditions of the layout."""
    conditions = {name: dict(condition) for name, condition in layout.conditions.items()}
    for patch, part in patch_slices(mesh, layout.location).items():
        if "value" in conditions[patch.name]:
            rows = mesh.patch_points(patch) if layout.location == "point" else part
            conditions[patch.name]["value"] = Values(layout.value_kind, values[rows])
    internal = values[: internal_size(mesh, layout.location)]
    return replace(layout, internal=internal, conditions=conditions)


def layout_of(field: Field) -> Field:
    """The field without its values, which makes a small file."""
    zero = np.zeros((1, field.internal.shape[1]))

    def blank(condition: Condition) -> Condition:
        return condition | (
            {"value": Values(field.value_kind, zero)} if "value" in condition else {}
        )

    conditions = {name: blank(condition) for name, condition in field.conditions.items()}
    return replace(field, internal=zero, conditions=conditions)


def weights(mesh: Mesh, location: str, volumes: Array) -> Array:
    """The volume that each value of a flattened field stands for; on a patch, its cell's."""
    cells = mesh.cells
    if location == "point":
        shares = np.repeat(volumes[cells.owner], cells.faces.sizes)
        uses = np.bincount(cells.faces.vertices, minlength=len(mesh.points))
        return np.bincount(cells.faces.vertices, shares, len(mesh.points)) / np.maximum(uses, 1)
    internal: Index = np.arange(cells.count) if location == "vol" else cells.neighbour
    beside = [cells.owner[patch.faces] for patch in mesh.valued_patches]
    return volumes[np.concatenate([internal, *beside])]


def _on_patch(field: Field, mesh: Mesh, patch: Patch, points: Array) -> Array:
    condition = field.conditions[patch.name]
    if isinstance(value := condition.get("value"), Values):
        return value.array
    if condition.get("type") == "noSlip" or field.location == "surface":
        return np.zeros((patch.size, field.internal.shape[1]))
    inner = field.internal[mesh.cells.owner[patch.faces]]
    if condition.get("type") in SLIPPING and inner.shape[1] > 1 and patch.size:
        return _mirror_mean(inner, patch_geometry(mesh, [patch], points)[1])
    return inner


def _mirror_mean(values: Array, normals: Array) -> Array:
    """The mean of vectors or tensors and their mirror images."""
    mirror = np.eye(3) - 2 * normals[:, :, None] * normals[:, None, :]
    if values.shape[1] == 3:
        return (values + (mirror @ values[..., None])[..., 0]) / 2
    symmetric = values.shape[1] == 6
    tensors = (values[:, SYMMETRIC_TO_FULL] if symmetric else values).reshape(-1, 3, 3)
    mean = ((tensors + mirror @ tensors @ mirror) / 2).reshape(-1, 9)
    return mean[:, FULL_TO_SYMMETRIC] if symmetric else mean
