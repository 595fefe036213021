"""A predicted design, one time after another: a steady one has one."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from foamcgm.numerics.arrays import Array
from foamcgm.numerics.blocks import blocks
from foamcgm.rom.unsteady.flow import Forecast
from foamcgm.study.results.unsteady import DISPLACEMENT
from foamcgm.study.store.spreadsheet.writing import write_rows
from foamcgm.study.surrogates.model import Model


@dataclass(frozen=True)
class Moment:
    fields: dict[str, Array]
    deviations: dict[str, Array]
    displacement: Array | None  # (points, 3), if the mesh moves


@dataclass(frozen=True)
class Moments:
    model: Model
    inputs: Array  # (columns,)
    forecast: Forecast | None = None
    times: Array | None = None

    def __iter__(self) -> Iterator[Moment]:
        model, forecast, times = self.model, self.forecast, self.times
        names = [name for name in model.fields if name != DISPLACEMENT]
        if forecast is None or times is None:
            row = self.inputs[None]
            fields = {name: model.field(name).predict(row) for name in model.fields}
            deviations = {name: model.field(name).standard_deviation(row) for name in names}
            moves = fields.pop(DISPLACEMENT, None)
            yield Moment(fields, deviations, None if moves is None else moves.reshape(-1, 3))
            return
        length = max(len(forecast.bases[name].mean) for name in model.fields)
        for part in blocks(len(times), length // 48):
            played = model.played(forecast, times[part])
            for at, time in enumerate(times[part, None]):
                yield Moment(
                    {name: played.fields[name][at] for name in names},
                    {name: forecast.deviation(name, time) for name in names},
                    None if played.displacement is None else played.displacement[at],
                )

    def write_histories(self, path: Path) -> None:
        assert self.forecast and self.times is not None
        if histories := self.model.played(self.forecast, self.times, []).histories:
            columns = np.column_stack([self.times, *histories.values()])
            write_rows(path, ["time", *histories], columns.tolist())
