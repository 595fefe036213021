"""Ways to measure how far apart two shapes are.

Each is a quadratic form (3 functions, 3 functions) in the flattened difference of coefficients.
Which tells most about a result depends on the flow, so a regressor is given all and weighs them.
"""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from foamcgm.geometry.cells import CellGeometry, Cells
from foamcgm.geometry.mapping.remap import outward_faces
from foamcgm.geometry.morph import Morph
from foamcgm.geometry.space import ShapeBasis
from foamcgm.geometry.surface import Surface
from foamcgm.numerics.arrays import Array, Index, mask_of

MOST_CELLS = 15_000  # a seeded sample of the cells that move stands for all


def along_normals(surface: Surface, basis: ShapeBasis) -> Array:
    """Mean square movement along the surface's normal, which ignores sliding."""
    weighted = np.sqrt(surface.point_areas)[:, None] * surface.point_normals
    rows = basis.functions[:, :, None] * weighted[basis.moving, None, :]
    return _form(rows.reshape(len(rows), -1))


def in_the_volume(
    cells: Cells, geometry: CellGeometry, points: int, morph: Morph, fields: Iterable[Array]
) -> list[Array]:
    """How far cells move; how far across the gradients of the fields (cells, components); and
    how much they swell where those gradients are steep."""
    moving = cells.faces.touching(mask_of(morph.moved, points))
    sampled = np.unique(cells.owner[moving])
    if len(sampled) > MOST_CELLS:
        sampled = np.sort(np.random.default_rng(0).choice(sampled, MOST_CELLS, replace=False))
    outward = outward_faces(cells)[sampled]
    faces = np.unique(outward.indices)
    outward = outward[:, faces]
    areas, volumes = geometry.face_areas[:, faces], geometry.volumes[sampled]
    polygons = cells.faces.take(faces)
    face_mean = sparse.csr_array(
        (np.repeat(1 / polygons.sizes, polygons.sizes), polygons.vertices, polygons.offsets),
        shape=(len(faces), points),
    )[:, morph.moved]
    cell_mean = (abs(outward) / abs(outward).sum(axis=1)[:, None]) @ face_mean
    moves = morph.averaged(sparse.csr_array(cell_mean))
    fluxes = (morph.averaged((outward * areas[axis]) @ face_mean)[axis] for axis in range(3))
    swell = sum(fluxes) / volumes[:, None]
    forms = [sum(_form(move * np.sqrt(volumes)[:, None]) for move in moves)]

    steepness = np.zeros((len(sampled), 3, 3))
    for values in fields:
        gradients = _gradients(cells, outward, faces, areas, values) / volumes[:, None, None]
        tensor = gradients @ gradients.mT * volumes[:, None, None]
        steepness += tensor / (np.einsum("cii->", tensor) or 1)
    if steepness.any():
        strengths, directions = np.linalg.eigh(steepness)
        directions *= np.sqrt(np.maximum(strengths, 0))[:, None, :]
        forms.append(
            sum(_form(np.einsum("ca,acv->cv", directions[..., i], moves)) for i in range(3))
        )
        forms.append(_form(swell * np.sqrt(np.maximum(strengths, 0).sum(axis=1))[:, None]))
    return [np.asarray(form) for form in forms]


def _form(rows: Array) -> Array:
    return rows.T @ rows


def _gradients(
    cells: Cells, outward: sparse.csr_array, faces: Index, areas: Array, values: Array
) -> Array:
    """Volume times gradient (sampled, 3, components), by Gauss's theorem on the internal faces."""
    inner = faces[faces < len(cells.neighbour)]
    jumps = np.zeros((len(faces), values.shape[1]))
    jumps[: len(inner)] = (values[cells.neighbour[inner]] - values[cells.owner[inner]]) / 2
    return np.stack([abs(outward) @ (area[:, None] * jumps) for area in areas], axis=1)
