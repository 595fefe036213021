"""Carries fields onto a morph of their mesh, or onto another mesh, where they keep their place."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from foamcgm.foam.boundary import patch_geometry
from foamcgm.foam.fields import Condition, Field, Values, internal_size
from foamcgm.foam.mesh import Mesh, Patch
from foamcgm.geometry.cells import cell_geometry
from foamcgm.geometry.mapping.remap import Remap
from foamcgm.numerics.arrays import Array, Index


def varies(field: Field) -> bool:
    return bool(np.any(field.internal != field.internal[:1]))


def onto_morph(
    remap: Remap, mesh: Mesh, points: Array, fields: Mapping[str, Field]
) -> dict[str, Field]:
    """Of fields on cells, those that change. Values on the patches stay with their faces."""
    cells = mesh.cells
    faces = cells.faces.touching(np.any(points != mesh.points, axis=1))
    moved = np.union1d(cells.owner[faces], cells.neighbour[faces[: len(cells.neighbour)]])
    if not (fields and len(moved)):
        return {}
    geometry = cell_geometry(cells, np.ascontiguousarray(points.T))
    carried, changed = remap.onto(cells, geometry, moved, [f.internal for f in fields.values()]), {}
    for (name, field), values in zip(fields.items(), carried, strict=True):
        differs = np.abs(values - field.internal[moved]) > 1e-10 * np.abs(field.internal).max()
        if differs.any():
            internal = field.internal.copy()
            internal[moved] = np.where(differs, values, internal[moved])
            changed[name] = replace(field, internal=internal)
    return changed


def onto_other(source: Mesh, target: Mesh, fields: Mapping[str, Field]) -> dict[str, Field]:
    """The meshes have the same patches. Fields on faces are left out: a solver works them out."""
    on_cells = {name: f.internal for name, f in fields.items() if f.location == "vol" and varies(f)}
    if on_cells:
        ours, theirs = (
            cell_geometry(mesh.cells, np.ascontiguousarray(mesh.points.T))
            for mesh in (source, target)
        )
        wanted, remap = np.arange(target.cells.count), Remap(source.cells, ours)
        carried = remap.onto(target.cells, theirs, wanted, list(on_cells.values()))
        on_cells = dict(zip(on_cells, carried, strict=True))
    carried_fields = {}
    for name, field in fields.items():
        if field.location == "surface":
            continue
        shape = internal_size(target, field.location), field.internal.shape[1]
        internal = on_cells.get(name, np.broadcast_to(field.internal[:1], shape))
        if field.location == "point" and varies(field):
            internal = field.internal[_nearest(source.points, target.points)]
        conditions = {p.name: _on_patch(field, source, target, p) for p in target.patches}
        carried_fields[name] = replace(field, internal=internal, conditions=conditions)
    return carried_fields


def _on_patch(field: Field, source: Mesh, target: Mesh, patch: Patch) -> Condition:
    """Each face, or point, takes the values of the nearest."""
    condition = field.conditions.get(patch.name, {"type": "zeroGradient"})  # one without faces
    lists = {key: value for key, value in condition.items() if isinstance(value, Values)}
    if not lists:
        return condition
    own = next(other for other in source.patches if other.name == patch.name)
    places = [
        mesh.points[mesh.patch_points(one)]
        if field.location == "point"
        else patch_geometry(mesh, [one], mesh.points)[0]
        for mesh, one in ((source, own), (target, patch))
    ]
    nearest = _nearest(*places)
    return condition | {
        key: Values(values.kind, values.array[nearest])
        for key, values in lists.items()
        if len(values.array) == len(places[0])
    }


def _nearest(known: Array, places: Array) -> Index:
    return np.asarray(KDTree(known).query(places, workers=-1)[1])
