"""Writes an unsteady prediction: time folders with the moving mesh, and a VTK series."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from foamcgm.foam.fields import Field, write_field
from foamcgm.foam.grids import DEVIATION, Grids, deviation_field
from foamcgm.foam.mesh import write_points
from foamcgm.foam.snapshot import unflatten
from foamcgm.foam.vtu import write_series
from foamcgm.geometry.quality import QualityGate
from foamcgm.numerics.arrays import Array
from foamcgm.numerics.blocks import blocks
from foamcgm.rom.unsteady.flow import Forecast
from foamcgm.study.store.spreadsheet import write_rows
from foamcgm.study.surrogates.model import Model
from foamcgm.study.surrogates.playback import Playback


@dataclass(frozen=True)
class SeriesWriter:
    model: Model
    forecast: Forecast
    grids: Grids
    layouts: dict[str, Field]  # with the design's own boundary conditions
    points: Array  # at rest

    def write(self, case: Path, times: Array) -> str | None:
        """Returns what is wrong with the mesh where it has moved farthest, if anything."""
        mesh, names = self.grids.mesh, [f"{time:.12g}" for time in times]
        farthest, reach = (self.points, names[0]), 0.0
        for part in blocks(len(times), len(self.points) // 16):
            playback = self.model.played(self.forecast, times[part])
            for row, index in enumerate(range(part.start, part.stop)):
                folder, points = case / names[index], self.points
                folder.mkdir()
                if playback.displacement is not None:
                    points = points + playback.displacement[row]
                    write_points(folder / "polyMesh", points)
                    if (size := float(np.linalg.norm(playback.displacement[row]))) > reach:
                        farthest, reach = (points, names[index]), size
                fields = {
                    name: unflatten(playback.fields[name][row], layout, mesh)
                    for name, layout in self.layouts.items()
                }
                for name, layout in self.layouts.items():
                    deviation = self.forecast.deviation(name, times[[index]])
                    fields[name + DEVIATION] = deviation_field(deviation, layout, mesh)
                for name, field in fields.items():
                    write_field(folder / name, field)
                self.grids.write(case / "VTK", points, fields, f"_{index:05d}")
        for stem in self.grids.stems:
            files = {time: f"{stem}_{index:05d}.vtu" for index, time in enumerate(times.tolist())}
            write_series(case / "VTK" / f"{stem}.pvd", files)
        return self._fault(*farthest) if reach else None

    def _fault(self, points: Array, time: str) -> str | None:
        """Solvers put up with much in a moving mesh, so only inverted cells count."""
        gate = QualityGate(self.points, self.grids.mesh.cells, np.arange(len(points)))
        quality = gate.judge(points)
        return f"at time {time}, {quality.fault}" if quality.inverted else None


def write_histories(path: Path, playback: Playback) -> None:
    if playback.histories:
        columns = np.column_stack([playback.times, *playback.histories.values()])
        write_rows(path, ["time", *playback.histories], columns.tolist())
