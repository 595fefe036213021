"""The user's own surface files: which give the shaped patches, and those with a design's shape."""

import gzip
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.foam.boundary import walls_of
from foamcgm.foam.surfaces import SurfaceFile, contents_of, read_surface, suffix_of, write_surface
from foamcgm.geometry.mapping.deformation import Deformation, face_sizes
from foamcgm.geometry.mapping.following import MovingWall, widened
from foamcgm.geometry.space import ShapeBasis
from foamcgm.geometry.surface import Surface
from foamcgm.numerics.arrays import Array
from foamcgm.study import store
from foamcgm.study.case.scratch import scratch_folder
from foamcgm.study.case.shapes import Shapes
from foamcgm.study.workspace import Workspace

LEAST_SHARE = 0.02  # of the moving points, on a file that counts as their geometry
CUT_CORNER = 0.4  # of a face's size: how far the geometry may stand out from its mesh
LOPSIDED = 0.2  # of the move; a mirrored shape from a file has some, between coarse faces
WHOLE = 0.9  # on all such files together


def moving_wall(shapes: Shapes, basis: ShapeBasis, coefficients: Array) -> MovingWall:
    """It has the box and the symmetry of the settings, if the design keeps to them."""
    walls, numbers, _ = walls_of(shapes.mesh, shapes.boundary)
    moves, surface = np.zeros(walls.points.shape), shapes.surface
    moving = np.searchsorted(numbers, shapes.mesh_points[basis.moving])
    moves[moving] = basis.functions @ coefficients
    own = (surface.points, surface.point_normals, surface.point_areas, face_sizes(surface))
    points, normals, areas, sizes = (values[basis.moving] for values in own)
    deformation, settings = Deformation(walls, moves), shapes.reference.workspace.settings.shape
    box, symmetry = (settings.box, settings.mirror) if settings else (None, None)
    if box:
        is_inside = box.holds(points, surface.restraints.slice).all()
        box = widened(box, surface, CUT_CORNER * float(np.median(sizes))) if is_inside else None
    if symmetry:
        some = slice(None, None, len(points) // 200 + 1)
        image = deformation.at(symmetry.reflect(points[some])) @ symmetry.flip
        if np.linalg.norm(image - moves[moving][some]) > LOPSIDED * np.linalg.norm(image):
            symmetry = None
    restraints = replace(surface.restraints, symmetry=symmetry)
    return MovingWall(points, normals, areas, sizes, moves[moving], deformation, restraints, box)


def read_as_triangles(workspace: Workspace, path: Path) -> SurfaceFile:
    """With the names of its regions, which OpenFOAM reads from formats other than STL."""
    if suffix_of(path) == ".stl":
        return read_surface(path)
    with scratch_folder(workspace) as folder:
        return read_surface(_converted(workspace, path, folder, ".stl"))


def write_split(
    workspace: Workspace, path: Path, read: SurfaceFile, wall: MovingWall, scale: float = 1.0
) -> Surface:
    """Deformed, with its triangles split until they can follow. `read` is scaled to the mesh."""
    surface, parents = wall.deformation.resolving(read.surface)
    points = surface.points + wall.displacement(surface)
    solids = {name: np.flatnonzero(np.isin(parents, own)) for name, own in read.solids.items()}
    with scratch_folder(workspace) as folder:
        written = folder / "deformed.stl"
        write_surface(written, surface, points / scale, solids)
        if suffix_of(path) != ".stl":
            written = _converted(workspace, written, folder, suffix_of(path))
        store.write_file(path, packed_for(path, written.read_bytes()))
    return Surface(points, surface.faces)


def packed_for(path: Path, data: bytes) -> bytes:
    return gzip.compress(data, 1, mtime=0) if path.suffix.lower() == ".gz" else data


def _converted(workspace: Workspace, path: Path, folder: Path, suffix: str) -> Path:
    source, target = folder / f"source{suffix_of(path)}", folder / f"converted{suffix}"
    source.write_bytes(contents_of(path))
    command = shlex.join(["surfaceConvert", "-precision", "12", source.name, target.name])
    workspace.processes().run(command, folder, folder / "converting")
    if not target.is_file():
        raise FoamcgmError(f"{path.name} cannot be converted.")
    return target
