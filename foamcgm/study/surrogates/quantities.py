"""Fits the surrogates of one snapshot a run: its outputs, and its last or mean fields."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from foamcgm.foam.fields import FRACTION
from foamcgm.numerics.arrays import Array, Index
from foamcgm.rom.fitting import FieldFit, fit_field
from foamcgm.rom.layout.scatter import is_patterned
from foamcgm.rom.methods import AUTO, methods_for
from foamcgm.rom.regressor import Inputs, Methods, Problem
from foamcgm.rom.sloped import ADJOINT, SlopedGpr
from foamcgm.rom.surrogate import fit_surrogate
from foamcgm.rom.transport.fitting import TRANSPORT
from foamcgm.study.manifests.models import FieldRecord, OutputRecord
from foamcgm.study.options import FitOptions
from foamcgm.study.runs.training_data import TrainingData
from foamcgm.study.store.array_files import new_mapped, save_arrays
from foamcgm.study.surrogates.comparable import comparable
from foamcgm.study.surrogates.regions import Regions
from foamcgm.study.surrogates.slopes import FILE, StoredSlopes
from foamcgm.study.surrogates.surrogate_files import save_surrogate
from foamcgm.study.surrogates.unsteady_data import UnsteadyData
from foamcgm.study.workspace import Progress

PAPER_RANK = 3
POSITIVE = re.compile(r"(k|omega|epsilon|nut|nuTilda|alphat|rho|v2|kl|kt)(\..+)?")


class QuantityFitter:
    def __init__(
        self,
        data: TrainingData,
        inputs: Inputs,
        regions: Regions,
        slopes: StoredSlopes,
        options: FitOptions,
    ) -> None:
        self._slopes = slopes
        self._data, self._inputs, self._regions, self._options = data, inputs, regions, options
        self.in_time = UnsteadyData(data) if data.unsteady else None
        runs, columns = inputs.values.shape
        self._problem = Problem(
            patterned=is_patterned(inputs),
            runs=runs,
            columns=columns,
            unsteady=data.unsteady,
            trajectories=False,
        )
        self._methods = self.methods(trajectories=False)

    def methods(self, trajectories: bool) -> Methods:
        problem = replace(self._problem, trajectories=trajectories)
        return methods_for(self._options.method, problem, self._options.paper)

    def fields(self, folder: Path, runs: Index, progress: Progress) -> dict[str, FieldRecord]:
        names, fields = self._data.learnt_fields if self._data.fields else [], {}
        for index, name in enumerate(names):
            progress("Fitting", index, len(names), name)
            fields[name] = self._field(folder / str(index), name, runs)
        progress("Fitting", len(names), len(names), "")
        return fields

    def outputs(self, folder: Path, runs: Index) -> dict[str, OutputRecord]:
        outputs = {}
        for index, name in enumerate(self._data.learnt_outputs):
            solved = self._data.output(name)[runs]
            slopes = self._slopes.of(name) if self._options.method == AUTO else None
            methods = {**self._methods, **({ADJOINT: SlopedGpr} if slopes else {})}
            inputs = replace(self._inputs, slopes=slopes).take(runs)
            surrogate = fit_surrogate(inputs, solved[:, None], methods)
            record = save_surrogate(folder / str(index), surrogate)
            if inputs.slopes and surrogate.score.method == ADJOINT:
                save_arrays(vars(inputs.slopes), folder / str(index) / FILE)
            outputs[name] = OutputRecord(
                **vars(record), solved=solved.tolist(), uncertainty=self._data.uncertainty(name)
            )
        return outputs

    def _field(self, folder: Path, name: str, runs: Index) -> FieldRecord:
        options, histories = self._options, self._data.field(name)
        rows = self.in_time.means(name) if self.in_time else [h[-1].ravel() for h in histories]
        may_move = options.method == TRANSPORT or (options.method == AUTO and not options.paper)
        how = FieldFit(
            weights=self._regions.whole(name),
            regions={} if options.paper else self._regions.of(name),
            rank=options.rank or (PAPER_RANK if options.paper else None),
            bounds=_bounds_of(name, histories),
            allocate=partial(new_mapped, folder / "modes.npy"),
            cloud=self._regions.cloud_of(name) if may_move else None,
            insists=options.method == TRANSPORT,
        )
        is_kept = comparable(
            self._inputs.take(runs),
            [rows[run] for run in runs],
            [self._regions.whole(name), *how.regions.values()],
            [self._data.output(output)[runs] for output in self._data.learnt_outputs],
            [self._data.runs[run].record.extensions for run in runs],
        )
        left_out, runs = [self._data.runs[run].name for run in runs[~is_kept]], runs[is_kept]
        folder.mkdir(parents=True)
        surrogate = fit_field(
            self._inputs.take(runs), [rows[run] for run in runs], self._methods, how
        )
        return FieldRecord(
            **vars(save_surrogate(folder, surrogate)),
            components=histories[0].shape[2],
            left_out=left_out,
        )


def _bounds_of(name: str, histories: Sequence[Array]) -> tuple[float, float]:
    if FRACTION.fullmatch(name):
        return 0.0, 1.0
    if POSITIVE.fullmatch(name):  # zero itself would stop a solver that divides by omega
        return max(min(float(history.min()) for history in histories), 0.0), np.inf
    return -np.inf, np.inf
