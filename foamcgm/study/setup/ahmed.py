"""The Ahmed body with a slant of 25 degrees, without its stilts (DOI 10.4271/840300)."""

from pathlib import Path

import numpy as np

from foamcgm.foam.surfaces import write_surface
from foamcgm.geometry.polygons import Polygons
from foamcgm.geometry.surface import Surface
from foamcgm.numerics.arrays import Array, Index, renumber

LENGTH, WIDTH, HEIGHT, CLEARANCE = 1.044, 0.389, 0.288, 0.05
NOSE_RADIUS, SLANT, ANGLE = 0.1, 0.222, np.radians(25)
ROOF_END = LENGTH - SLANT * np.cos(ANGLE)


def write_body(path: Path) -> None:
    grid = _grid()
    triangles = _sides(np.arange(grid[..., 0].size).reshape(grid.shape[:3]))
    used, triangles = renumber(triangles, grid[..., 0].size)
    points = grid.reshape(-1, 3)[used].round(9)
    x = points[triangles, 0].mean(axis=1)
    parts = {
        "nose": x < NOSE_RADIUS,
        "middle": (x > NOSE_RADIUS) & (x < ROOF_END),
        "tail": x > ROOF_END,
    }
    path.parent.mkdir(parents=True)
    solids = {name: np.flatnonzero(own) for name, own in parts.items()}
    write_surface(path, Surface(points, Polygons.regular(triangles)), points, solids)


def _grid() -> Array:
    """(along, across, up, 3): the body's rectangular sections, each filled with points."""
    turn = np.linspace(0, np.pi / 2, 12, endpoint=False)
    middle = np.linspace(NOSE_RADIUS, ROOF_END, 48, endpoint=False)
    x = np.concatenate(
        [NOSE_RADIUS * (1 - np.cos(turn)), middle, np.linspace(ROOF_END, LENGTH, 15)]
    )
    inset = np.pad(NOSE_RADIUS * (1 - np.sin(turn)), (0, len(x) - len(turn)))
    roof = CLEARANCE + HEIGHT - inset - np.maximum(x - ROOF_END, 0) * np.tan(ANGLE)
    y = np.linspace(inset - WIDTH / 2, WIDTH / 2 - inset, 25, axis=1)
    z = np.linspace(CLEARANCE + inset, roof, 19, axis=1)
    return np.stack(np.broadcast_arrays(x[:, None, None], y[:, :, None], z[:, None]), axis=-1)


def _sides(numbers: Index) -> Index:
    """The outward triangles of a block of points."""
    triangles = []
    for axis in range(3):
        block = numbers.transpose(np.roll(range(3), -axis))
        for side in (block[0].T, block[-1]):
            a, b, c, d = side[:-1, :-1], side[1:, :-1], side[1:, 1:], side[:-1, 1:]
            triangles.append(np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3))
    return np.vstack(triangles)
