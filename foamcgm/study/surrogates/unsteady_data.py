"""What a fit needs of unsteady runs besides their fields: periods, time means, output histories."""

import math
from functools import cached_property

import numpy as np

from foamcgm.numerics.arrays import Array
from foamcgm.rom.cycles import Periodicity, mean_weights
from foamcgm.study.results.unsteady import DISPLACEMENT, VELOCITY
from foamcgm.study.runs import snapshots
from foamcgm.study.runs.training_data import TrainingData

PACE_PLACES = 500  # so many of a field's places are enough to find its period
ROWS_PER_SNAPSHOT = 2  # of the outputs' histories, at most


class UnsteadyData:
    def __init__(self, data: TrainingData) -> None:
        self.data = data
        self.times = [np.array(run.record.times) for run in data.runs]

    @cached_property
    def periodicities(self) -> list[Periodicity]:
        """The mesh sets the pace if it moves: its motion is far cleaner than any field."""
        fields = sorted(self.data.fields, key=lambda name: name != VELOCITY)
        name = DISPLACEMENT if self.data.moving else fields[0]
        periodicities = []
        for times, history in zip(self.times, self.data.field(name), strict=True):
            sample = history[:, :: math.ceil(history.shape[1] / PACE_PLACES)]
            periodicities.append(Periodicity.of(times, sample.reshape(len(times), -1)))
        return periodicities

    def means(self, name: str) -> list[Array]:
        """Each run's mean in time, flattened; that of a periodic run is over whole cycles."""
        return [
            mean_weights(times, periodicity.cycle) @ history.reshape(len(times), -1)
            for times, periodicity, history in zip(
                self.times, self.periodicities, self.data.field(name), strict=True
            )
        ]

    @cached_property
    def histories(self) -> list[dict[str, Array]]:
        """Of the outputs that have one in every run."""
        stored = [snapshots.stored_histories(run.folder) for run in self.data.runs]
        names = [name for name in self.data.outputs if all(name in run for run in stored)]
        return [{name: run[name] for name in names} for run in stored]

    @cached_property
    def scales(self) -> dict[str, float]:
        """Which make the outputs count alike."""
        return {
            name: float(np.concatenate([run[name][:, 1] for run in self.histories]).std()) or 1.0
            for name in self.histories[0]
        }

    def outputs_together(self) -> tuple[list[Array], list[Array]]:
        """For each run: even times, and the scaled outputs (times, outputs) at them."""
        all_times: list[Array] = []
        all_values: list[Array] = []
        for written, histories in zip(self.times, self.histories, strict=True):
            count = min(
                max(map(len, histories.values())), ROWS_PER_SNAPSHOT * (len(written) - 1) + 1
            )
            times = np.linspace(written[0], written[-1], count)
            columns = [np.interp(times, *histories[name].T) / s for name, s in self.scales.items()]
            all_times.append(times)
            all_values.append(np.column_stack(columns))
        return all_times, all_values
