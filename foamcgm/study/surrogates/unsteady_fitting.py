"""The part of `fit` that learns how unsteady runs go in time, and scores it run by run."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError, blaming
from foamcgm.foam.fields import internal_size
from foamcgm.numerics.arrays import Array, Index
from foamcgm.rom.cycles import statistic_of
from foamcgm.rom.regressor import Inputs, Methods
from foamcgm.rom.score import HeldOutScore
from foamcgm.rom.simplex import enclosed
from foamcgm.rom.surrogate import COVERAGE_WIDTH
from foamcgm.rom.unsteady import measures
from foamcgm.rom.unsteady.flow import Flow, Forecast
from foamcgm.rom.unsteady.flow_fitting import FlowFitter
from foamcgm.study.case.reference import Reference
from foamcgm.study.manifests.models import FlowRecord
from foamcgm.study.options import FitOptions
from foamcgm.study.results.unsteady import VELOCITY, RunScore
from foamcgm.study.runs import snapshots
from foamcgm.study.settings.outputs import Output
from foamcgm.study.surrogates import flow_files
from foamcgm.study.surrogates.flow_files import OUTPUTS
from foamcgm.study.surrogates.regions import Regions
from foamcgm.study.surrogates.unsteady_data import UnsteadyData


def fit_unsteady(
    folder: Path,
    reference: Reference,
    runs: UnsteadyData,
    inputs: Inputs,
    regions: Regions,
    methods: Methods,
    options: FitOptions,
) -> FlowRecord:
    workspace, data = reference.workspace, runs.data
    window = workspace.settings.window
    fitter = FlowFitter(inputs, runs.times, runs.periodicities, window.align if window else "auto")
    names = data.learnt_fields
    for done, name in enumerate(names):
        workspace.progress("Fitting histories", done, len(names), name)
        histories = [history.reshape(len(history), -1) for history in data.field(name)]
        fitter.add(
            name, runs.times, histories, methods, options.rank, options.paper, regions.of(name)
        )
    if runs.scales:
        fitter.add(OUTPUTS, *runs.outputs_together(), methods, len(runs.scales))
    workspace.progress("Fitting histories", len(names), len(names), "")
    flow, scorer, scores = fitter.flow, Scorer(reference, runs, runs.scales), []
    for regime in flow.regimes:
        for run, inside in zip(
            regime.runs.tolist(), enclosed(flow.values[regime.runs]), strict=True
        ):
            forecast = fitter.left_out(run)
            if forecast and set(names) & set(forecast.trajectories):
                scores.append(scorer.score(run, forecast, "left out", bool(inside)))
    regimes = flow_files.save_flow(folder / flow_files.FOLDER, flow)
    return FlowRecord(regimes=regimes, scales=runs.scales, scores=scores)


def score_unseen(
    record: FlowRecord, reference: Reference, flow: Flow, runs: UnsteadyData, values: Array
) -> FlowRecord:
    """The record, with the scores of runs that the model has not seen."""
    scorer, scores = Scorer(reference, runs, record.scales), list(record.scores)
    sums: dict[str, Array] = {}
    for run, point in enumerate(values):
        with blaming(f"test run {runs.data.runs[run].name}"):
            forecast = flow.forecast(point, extrapolate=True)
            inside = enclosed(np.vstack([point, flow.values[forecast.regime.runs]]))[0]
            score = scorer.score(run, forecast, "test", bool(inside))
        scores.append(score)
        for name in score.fields:
            sums[name] = sums.get(name, 0) + scorer.sums(
                run, flow, forecast, name, score.shift or 0.0
            )
    test = {name: HeldOutScore.from_sums(*totals) for name, totals in sums.items()}
    return replace(record, scores=scores, test=test)


class Scorer:
    """Compares forecasts with the solver's own snapshots, at the solver's own times."""

    def __init__(self, reference: Reference, runs: UnsteadyData, scales: dict[str, float]) -> None:
        self.reference, self.runs, self.scales = reference, runs, scales
        self.names = runs.data.learnt_fields
        self.parameters = [d.values(n) for d in runs.data.designs for n in range(d.count)]

    def score(self, run: int, forecast: Forecast, role: str, inside: bool) -> RunScore:
        names = [name for name in self.names if name in forecast.trajectories]
        main, shift, unshifted = VELOCITY if VELOCITY in names else names[0], None, None
        if forecast.alignment.by_phase:
            shift = measures.best_shift(forecast, main, *self._truth(run, forecast, main))
            unshifted = self._discrepancy(run, forecast, main, 0.0).l2
        fields = {
            name: asdict(self._discrepancy(run, forecast, name, shift or 0.0)) for name in names
        }
        return RunScore(
            self.runs.data.runs[run].name,
            role,
            self.parameters[run],
            inside,
            fields,
            self._outputs(run, forecast, shift or 0.0),
            shift,
            unshifted,
        )

    def sums(self, run: int, flow: Flow, forecast: Forecast, name: str, shift: float) -> Array:
        """Squared error and spread; values within their 90% interval, and values that vary.

        The intervals allow for timing, so they are judged without the shift.
        """
        times, truth = self._truth(run, forecast, name)
        truth, sums = truth.reshape(len(times), -1), np.zeros(4)
        response = forecast.regime.quantities[name].surrogate.response
        mean = response.predict(flow.values[forecast.regime.runs]).mean(axis=0)
        usual = replace(forecast, trajectories={name: mean})
        for part in measures.time_blocks(truth):
            at = times[part]
            miss, spread = (one.values(name, at + shift) - truth[part] for one in (forecast, usual))
            allowed = COVERAGE_WIDTH * forecast.deviation(name, at)
            within = np.abs(forecast.values(name, at) - truth[part] if shift else miss) <= allowed
            within = within[:, allowed > 1e-6 * allowed.max()]
            sums += np.sum(miss**2), np.sum(spread**2), within.sum(), within.size
        return sums

    def _truth(self, run: int, forecast: Forecast, name: str) -> tuple[Array, Array]:
        times = self.runs.times[run]
        known = np.flatnonzero(forecast.alignment.covers(times) | forecast.alignment.by_phase)
        if not len(known):
            raise FoamcgmError("it has no time inside the window of the runs that were learnt.")
        part = slice(known[0], known[-1] + 1)
        return times[part], snapshots.read_values(self.runs.data.runs[run].folder, name)[part]

    def _discrepancy(
        self, run: int, forecast: Forecast, name: str, shift: float
    ) -> measures.Discrepancy:
        times, truth = self._truth(run, forecast, name)
        location = snapshots.location_of(self.runs.data.runs[run].folder, name, self.reference.mesh)
        inner = slice(internal_size(self.reference.mesh, location))

        def predict(part: slice) -> Array:
            return forecast.values(name, times[part] + shift).reshape(-1, *truth.shape[1:])[
                :, inner
            ]

        return measures.discrepancy(
            times, truth[:, inner], predict, self._probes(location, truth[:, inner])
        )

    def _probes(self, location: str, truth: Array) -> Index:
        """The cells or points nearest to the probes in the mesh at rest. They move with it."""
        probes: Sequence[Sequence[float]] = self.reference.workspace.settings.probes
        if not probes or location == "surface":
            return measures.most_fluctuating(truth)
        places = (
            self.reference.mesh.points if location == "point" else self.reference.geometry.centres.T
        )
        return np.array([np.sum((places - probe) ** 2, axis=1).argmin() for probe in probes])

    def _outputs(self, run: int, forecast: Forecast, shift: float) -> dict[str, list[float]]:
        """Each output's statistic: of the solver's history, and of the predicted one."""
        outputs = {}
        for column, (name, scale) in enumerate(self.scales.items()):
            output = self.reference.workspace.settings.outputs.get(name)
            history = self.runs.histories[run].get(name)
            if (
                history is None
                or not isinstance(output, Output)
                or OUTPUTS not in forecast.trajectories
            ):
                continue
            known = forecast.alignment.covers(history[:, 0]) | forecast.alignment.by_phase
            times, truth = history[known].T
            if len(times):
                predicted = scale * forecast.values(OUTPUTS, times + shift)[:, column]
                outputs[name] = [
                    statistic_of(output.statistic, times, v) for v in (truth, predicted)
                ]
        return outputs
