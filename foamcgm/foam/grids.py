"""What steady and unsteady predictions both write: VTK files, and fields of deviations."""

from collections.abc import Mapping
from pathlib import Path

from foamcgm.foam.fields import CONSTRAINED, Condition, Field
from foamcgm.foam.mesh import Mesh, Patch
from foamcgm.foam.snapshot import flatten, patch_slices, unflatten
from foamcgm.foam.vtu import Grid
from foamcgm.numerics.arrays import Array

DEVIATION = "_std"
VOLUME = "internal"


class Grids:
    """The VTK files of a mesh: the volume, and each patch."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh, self.volume = mesh, Grid.of_cells(mesh.cells)
        self.patches = {
            patch: Grid.of_polygons(mesh.polygons(patch), len(mesh.points))
            for patch in mesh.valued_patches
            if patch.size
        }

    @property
    def stems(self) -> list[str]:
        return [VOLUME, *map(_stem, self.patches)]

    def write(
        self, folder: Path, points: Array, fields: Mapping[str, Field], suffix: str = ""
    ) -> None:
        folder.mkdir(exist_ok=True)
        flat = {
            n: flatten(f, self.mesh, points) for n, f in fields.items() if f.location != "point"
        }
        on_points = {n: f.internal for n, f in fields.items() if f.location == "point"}
        on_cells = {n: f.internal for n, f in fields.items() if f.location == "vol"}
        self.volume.write(folder / f"{VOLUME}{suffix}.vtu", points, on_cells, on_points)
        slices = {location: patch_slices(self.mesh, location) for location in ("vol", "surface")}
        for patch, grid in self.patches.items():
            on_faces = {n: values[slices[fields[n].location][patch]] for n, values in flat.items()}
            grid.write(folder / f"{_stem(patch)}{suffix}.vtu", points, on_faces, on_points)


def deviation_field(deviation: Array, layout: Field, mesh: Mesh) -> Field:
    """With the dimensions of the layout, and no boundary conditions of its own."""
    plain = Field(layout.kind, layout.preamble, layout.internal, _calculated(mesh))
    return unflatten(deviation.reshape(-1, layout.internal.shape[1]), plain, mesh)


def _stem(patch: Patch) -> str:
    return f"{VOLUME}Patch" if patch.name == VOLUME else Path(patch.name).name


def _calculated(mesh: Mesh) -> dict[str, Condition]:
    return {
        patch.name: {
            "type": patch.kind if CONSTRAINED.fullmatch(patch.kind) else "calculated",
            "value": "uniform 0",
        }
        if patch.kind != "empty"
        else {"type": "empty"}
        for patch in mesh.patches
    }
