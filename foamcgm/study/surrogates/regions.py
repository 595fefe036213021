"""Where a field's errors are judged: in the whole domain, at the shaped patches, and as asked."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from foamcgm.errors import FoamcgmError, blaming
from foamcgm.foam.boundary import named_patches, select_patches
from foamcgm.foam.landmarks import zones_in
from foamcgm.foam.layout import MESH
from foamcgm.foam.mesh import Patch
from foamcgm.foam.snapshot import patch_slices, weights
from foamcgm.numerics.arrays import Array, Mask, mask_of
from foamcgm.rom.transport.cloud import Cloud
from foamcgm.rom.transport.fitting import cloud_of
from foamcgm.study.case.reference import Reference
from foamcgm.study.runs import snapshots
from foamcgm.study.runs.training_data import TrainingData
from foamcgm.study.settings.regions import Region
from foamcgm.study.surrogates.playback import refuse_unknown

PATCHES, NEAR = "patches", "near them"
LAYERS = 5  # of cells


class Regions:
    """Weights have one number for each of a flattened snapshot."""

    def __init__(self, reference: Reference, data: TrainingData, patches: Sequence[str]) -> None:
        """Without shaped patches, the walls stand in."""
        self._reference, self._data, self._mesh = reference, data, reference.mesh
        walls = [patch for patch in self._mesh.patches if patch.kind == "wall"]
        self._patches = select_patches(self._mesh, patches) if patches else walls

    def whole(self, name: str) -> Array:
        return self._for(name, weights(self._mesh, self._location(name), self._volumes))

    def of(self, name: str) -> dict[str, Array]:
        """None for a field that is not on the cells."""
        if self._location(name) != "vol":
            return {}
        return {key: self._for(name, own) for key, own in self._regions.items() if own.any()}

    def cloud_of(self, name: str) -> Callable[[], Cloud] | None:
        return (lambda: self._cloud) if self._location(name) == "vol" else None

    @cached_property
    def _cloud(self) -> Cloud:
        """A wedge's sides lie where their cells do, so that it stays flat."""
        geometry, owner = self._reference.geometry, self._mesh.cells.owner
        faces = (
            geometry.centres[:, owner[patch.faces]]
            if patch.kind == "wedge"
            else geometry.face_centres[:, patch.faces]
            for patch in self._mesh.valued_patches
        )
        return cloud_of(np.hstack([geometry.centres, *faces]).T)

    @cached_property
    def _volumes(self) -> Array:
        return np.abs(self._reference.geometry.volumes)

    @cached_property
    def _regions(self) -> dict[str, Array]:
        found = {PATCHES: self._on(self._patches), NEAR: self._in(self._near())}
        for name, region in self._reference.workspace.settings.regions.items():
            with blaming(f"{region.place}: {name}"):
                if region.patches:
                    found[name] = self._on(named_patches(self._mesh, region.patches))
                else:
                    found[name] = self._in(self._volumes * self._cells_of(region))
                if not found[name].any():
                    raise FoamcgmError("the region is empty: it holds no value of a field.")
        return found

    def _near(self) -> Array:
        """These cells count alike: the thinnest of them matter most."""
        cells, inner = self._mesh.cells, len(self._mesh.cells.neighbour)
        near = np.zeros(cells.count, dtype=bool)
        for patch in self._patches:
            near[cells.owner[patch.faces]] = True
        for _ in range(LAYERS - 1):
            touching = near[cells.owner[:inner]] | near[cells.neighbour]
            near[cells.owner[:inner][touching]] = near[cells.neighbour[touching]] = True
        return near.astype(float)

    def _cells_of(self, region: Region) -> Mask:
        count = self._mesh.cells.count
        inside = np.ones(count, dtype=bool)
        if region.box:
            inside &= np.all(
                np.abs(region.box.local(self._reference.geometry.centres.T) - 0.5) <= 0.5, axis=1
            )
        if region.zone:
            zones = zones_in(self._reference.folder / MESH)
            known = {zone.name: zone.labels for zone in zones if zone.of == "cell"}
            refuse_unknown("cell zone", region.zone, known, "the mesh")
            inside &= mask_of(known[region.zone], count)
        if region.field:
            refuse_unknown("field", region.field, self._data.fields, "a run")
            histories = self._data.field(region.field)
            if histories[0].shape[2] > 1 or self._location(region.field) != "vol":
                raise FoamcgmError(f"{region.field} is no scalar on the cells.")
            mean = sum(one[:, :count, 0].mean(axis=0) for one in histories) / len(histories)
            inside &= (mean >= region.low) & (mean <= region.high)
        return inside

    def _on(self, patches: Sequence[Patch]) -> Array:
        found, areas = self._in(0 * self._volumes), self._reference.geometry.face_areas
        for patch, part in patch_slices(self._mesh, "vol").items():
            if patch in patches:
                found[part] = np.linalg.norm(areas[:, patch.faces], axis=0)
        return found

    def _in(self, of_cells: Array) -> Array:
        return np.pad(of_cells, (0, sum(patch.size for patch in self._mesh.valued_patches)))

    def _location(self, name: str) -> str:
        return snapshots.location_of(self._data.runs[0].folder, name, self._mesh)

    def _for(self, name: str, of_values: Array) -> Array:
        return np.repeat(of_values, snapshots.read_values(self._data.runs[0].folder, name).shape[2])
