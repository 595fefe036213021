"""`predict`: writes a surrogate's answers as OpenFOAM cases and VTK."""

from dataclasses import replace
from pathlib import Path

from foamcgm.errors import blaming
from foamcgm.foam.grids import DEVIATION, VOLUME
from foamcgm.numerics.arrays import Array
from foamcgm.rom.unsteady.flow import Forecast
from foamcgm.study import store
from foamcgm.study.case.reference import ensure_reference
from foamcgm.study.designs.sample import set_to_predict
from foamcgm.study.designs.sets import DesignSet
from foamcgm.study.manifests import read_manifest, write_manifest
from foamcgm.study.manifests.sets import PREDICTIONS_FILE, PredictionsManifest
from foamcgm.study.options import PredictOptions
from foamcgm.study.results.surrogates import Predicted, PredictedDesign
from foamcgm.study.store.allowance import within_memory
from foamcgm.study.store.spreadsheet import write_table
from foamcgm.study.surrogates.model import Model, open_model, refuse_outside
from foamcgm.study.surrogates.moments import Moments
from foamcgm.study.surrogates.playback import Times, times_for
from foamcgm.study.surrogates.prediction_writer import PredictionWriter, refuse_if_used
from foamcgm.study.workspace import Workspace


def predict(workspace: Workspace, options: PredictOptions) -> Predicted:
    model = open_model(workspace, options.model, options.use_stale)
    design_set = set_to_predict(workspace, options)
    with within_memory(options.memory):
        return _predict(workspace, model, design_set, options)


def _predict(
    workspace: Workspace, model: Model, design_set: DesignSet, options: PredictOptions
) -> Predicted:
    numbers = design_set.numbers(options.only)
    times, extrapolate = options.times, options.extrapolate
    model.domain.refuse_other_source(design_set.request.origin)
    values = model.inputs(design_set.designs)
    reasons = model.domain.outside(design_set.designs, design_set.family)
    if not extrapolate:
        asked = set(numbers)
        refuse_outside([r if n in asked else None for n, r in enumerate(reasons)], "--extrapolate")
    if times is not None or model.unsteady:
        # Nothing is written until every design is known to be predictable at these times.
        for number in numbers:
            _forecast(model, number, values[number], times, extrapolate)
    designs = design_set.designs.take(numbers)
    scalars = model.predict(designs, fields=[], extrapolate=True)
    folder = workspace.folder / "predictions" / design_set.name
    label = f"Predicting {design_set.name}"
    rows = [
        PredictedDesign(
            store.design_id(number),
            {name: float(column[row]) for name, column in scalars.outputs.items()},
            {name: float(column[row]) for name, column in scalars.output_deviations.items()},
            reasons[number],
            None,
        )
        for row, number in enumerate(numbers)
    ]
    with store.lock(workspace.folder, "predictions", design_set.name):
        folder.mkdir(parents=True, exist_ok=True)
        _drop_outdated(folder, model)
        writer = (
            None
            if options.outputs_only or not model.fields
            else PredictionWriter(ensure_reference(workspace), model, design_set)
        )
        for row, number in enumerate(numbers if writer else []):
            assert writer is not None
            moments = Moments(model, values[number])
            if model.unsteady:
                forecast, at = _forecast(model, number, values[number], times, extrapolate)
                moments = replace(moments, forecast=forecast, times=at)
                rows[row] = _in_time(rows[row], model, forecast, at)
            fault = writer.write(folder / rows[row].id, number, moments)
            rows[row] = replace(rows[row], mesh_fault=fault)
            workspace.progress(label, row + 1, len(numbers), "")
        deviations = {
            name + DEVIATION: column for name, column in scalars.output_deviations.items()
        }
        with store.new_file(folder / "outputs.csv") as partial:
            write_table(
                partial,
                map(store.design_id, numbers),
                designs.parameters | scalars.outputs | deviations,
            )
        made = PredictionsManifest(
            model=model.folder.name, identity=model.manifest.identity, count=len(numbers)
        )
        write_manifest(folder / PREDICTIONS_FILE, made)
    kind = "pvd" if model.unsteady else "vtu"
    view = folder / rows[0].id / "VTK" / f"{VOLUME}.{kind}" if writer else None
    return Predicted(design_set.name, model.folder.name, folder, view, rows, model.fitted.useless)


def _forecast(
    model: Model, number: int, point: Array, given: Times, extrapolate: bool
) -> tuple[Forecast, Array]:
    flow = model.flow
    with blaming(f"design {store.design_id(number)}"):
        forecast = flow.forecast(point, extrapolate)
    times = times_for(forecast, given, extrapolate)
    for name in forecast.trajectories:
        forecast.refuse_unknown(name, times)
    return forecast, times


def _in_time(
    design: PredictedDesign, model: Model, forecast: Forecast, times: Array
) -> PredictedDesign:
    sizes = {name: forecast.regime.quantities[name].fluctuation for name in model.fields}
    errors = {name: forecast.error(name, times) / size for name, size in sizes.items() if size > 0}
    return replace(design, times=times.tolist(), period=forecast.period, errors=errors)


def _drop_outdated(folder: Path, model: Model) -> None:
    """Cases of an earlier surrogate must not pass for this one's."""
    manifest = folder / PREDICTIONS_FILE
    if (
        manifest.is_file()
        and read_manifest(manifest, PredictionsManifest).identity != model.manifest.identity
    ):
        for case in filter(Path.is_dir, folder.iterdir()):
            refuse_if_used(case)
            store.remove(case)
