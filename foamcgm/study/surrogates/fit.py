"""`fit`: surrogates of every field and output, with their errors."""

import shutil
import uuid
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError, listed
from foamcgm.geometry import distances
from foamcgm.numerics.arrays import Array
from foamcgm.rom.encoding import Encoding
from foamcgm.rom.surrogate import held_out_score
from foamcgm.study import store
from foamcgm.study.case.reference import Reference, ensure_reference
from foamcgm.study.case.shapes import Shapes
from foamcgm.study.ledger import models
from foamcgm.study.manifests.models import SURROGATE, FieldRecord, OutputRecord, SurrogateManifest
from foamcgm.study.options import FitOptions
from foamcgm.study.results.surrogates import Fitted
from foamcgm.study.runs import snapshots
from foamcgm.study.runs.training_data import TrainingData, solved_sets
from foamcgm.study.store.allowance import within_memory
from foamcgm.study.store.array_files import save_arrays
from foamcgm.study.store.fingerprints import Fingerprint
from foamcgm.study.surrogates.domain import Domain
from foamcgm.study.surrogates.model import Model
from foamcgm.study.surrogates.quantities import QuantityFitter
from foamcgm.study.surrogates.regions import Regions
from foamcgm.study.surrogates.slopes import StoredSlopes
from foamcgm.study.surrogates.summary import fitted
from foamcgm.study.surrogates.unsteady_data import UnsteadyData
from foamcgm.study.surrogates.unsteady_fitting import fit_unsteady, score_unseen
from foamcgm.study.workspace import Workspace


def fit(workspace: Workspace, options: FitOptions) -> Fitted:
    with within_memory(options.memory):
        return _fit(workspace, options)


def _fit(workspace: Workspace, options: FitOptions) -> Fitted:
    folder, test = models.claim(workspace.folder, options.name, surrogate=True), options.test
    on = options.on or [name for name in solved_sets(workspace) if name not in test]
    if shared := set(on) & set(test):
        raise FoamcgmError(f"{listed(shared)} cannot be both fitted on and tested on.")
    data = TrainingData.load(workspace, on, options.use_stale)
    unseen = TrainingData.load(workspace, test, options.use_stale) if test else None
    reference = ensure_reference(workspace)
    with store.lock(workspace.folder, "models", options.name), store.new_folder(folder) as partial:
        manifest = _fit_into(partial, reference, data, options)
        if unseen:
            manifest = _tested(Model(partial, manifest), reference, unseen)
        manifest = replace(manifest, summary=_summary(fitted(folder, manifest)))
        models.finish(workspace.folder, options.name, partial, manifest)
    return fitted(folder, manifest)


def _fit_into(
    folder: Path, reference: Reference, data: TrainingData, options: FitOptions
) -> SurrogateManifest:
    domain, encoding, rows = _encode(reference, data, options)
    of_shapes = rows[:, : rows.shape[1] - len(domain.parameters)]
    of_shapes = np.round(of_shapes / (np.abs(of_shapes).max(initial=0) or 1), 9)
    shapes = np.unique(of_shapes, axis=0, return_inverse=True)[1].ravel()
    inputs = replace(encoding(rows), typical=data.typical, shapes=shapes)
    progress = reference.workspace.progress
    regions, every, flow = Regions(reference, data, domain.patches), np.arange(len(rows)), None
    slopes = StoredSlopes(reference, data, domain, encoding)
    fitter = QuantityFitter(data, inputs, regions, slopes, options)
    if fitter.in_time and data.fields:
        methods = fitter.methods(trajectories=True)
        flow = fit_unsteady(folder, reference, fitter.in_time, inputs, regions, methods, options)
    if flow and len(flow.regimes) > 1:
        learnt = [regime for regime in flow.regimes if regime.alignment]
        for regime in learnt:
            runs = np.array(regime.runs)
            regime.fields.update(fitter.fields(folder / f"fields.{regime.name}", runs, progress))
            regime.outputs.update(fitter.outputs(folder / f"outputs.{regime.name}", runs))
        fields = _worst([regime.fields for regime in learnt])
        outputs = {
            name: replace(record, solved=data.output(name).tolist())
            for name, record in _worst([regime.outputs for regime in learnt]).items()
        }
    else:
        fields = fitter.fields(folder / "fields", every, progress)
        outputs = fitter.outputs(folder / "outputs", every)
    (folder / "fields").mkdir(exist_ok=True)
    for name in data.fields:
        shutil.copy(data.runs[0].folder / f"{name}.layout", folder / "fields")
    save_arrays(vars(encoding), folder / "encoding.safetensors")
    np.save(folder / "rows.npy", rows)
    return SurrogateManifest(
        kind=SURROGATE,
        identity=uuid.uuid4().hex,
        summary="",
        sets={design_set.name: design_set.identity for design_set in data.sets},
        inputs=_inputs_of(reference, data),
        options=options,
        runs=[run.name for run in data.runs],
        left_out=data.left_out,
        doubts=data.doubts,
        records=data.run_inputs,
        times=data.runs[0].record.times,
        layout_parameters=data.designs[0].values(0),
        domain=domain.save(folder),
        fields=fields,
        outputs=outputs,
        unsteady=flow,
        two_valued=_two_valued(data),
    )


def _two_valued(data: TrainingData) -> list[str]:
    values: dict[str, set[float]] = {}
    for designs in data.designs:
        for name, column in designs.parameters.items():
            values.setdefault(name, set()).update(column)
    return [name for name, own in values.items() if len(own) == 2]


def _worst[Record: (FieldRecord, OutputRecord)](
    regimes: Sequence[dict[str, Record]],
) -> dict[str, Record]:
    """Of each quantity, the record of the regime that knows it least."""
    return {
        name: max((own[name] for own in regimes), key=lambda record: record.score.error)
        for name in regimes[0]
    }


def _summary(result: Fitted) -> str:
    worst = max((quantity.error for quantity in result.quantities), default=0)
    return f"{result.runs} runs of {listed(result.sets)}; errors up to {worst:.2g} of the spread"


def _encode(
    reference: Reference, data: TrainingData, options: FitOptions
) -> tuple[Domain, Encoding, Array]:
    patches = next(
        (design_set.patches for design_set in data.sets if design_set.designs.basis), None
    )
    shapes = Shapes(reference, patches) if patches else None
    areas = shapes.surface.point_areas if shapes else np.empty(0)
    by_variables = options.paper or options.inputs == "variables"
    domain = Domain.of(
        data.sets,
        data.designs,
        data.failures,
        reference.workspace.settings.parameters,
        areas,
        by_variables,
    )
    rows = np.vstack([domain.rows(designs) for designs in data.designs])
    forms: list[Array] = [np.eye(len(domain.variables))] if domain.variables else []
    if shapes and domain.basis and not by_variables:
        mesh, on_cells = reference.mesh, []
        for name in data.fields:
            if snapshots.location_of(data.runs[0].folder, name, mesh) == "vol":
                on_cells.append(data.field(name)[0][-1])
        morph = shapes.morph(domain.basis)
        forms = [distances.along_normals(shapes.surface, domain.basis)]
        forms += distances.in_the_volume(
            mesh.cells, reference.geometry, len(mesh.points), morph, on_cells
        )
    encoding = Encoding.fit(rows, forms)
    return domain, encoding, rows


def _tested(model: Model, reference: Reference, unseen: TrainingData) -> SurrogateManifest:
    """The model's manifest, with its errors on runs that it has not seen."""
    manifest = model.manifest
    for design_set in unseen.sets:
        model.domain.refuse_other_source(design_set.request.origin)
    values = np.vstack([model.inputs(designs) for designs in unseen.designs])
    outputs, fields, flow = dict(manifest.outputs), dict(manifest.fields), manifest.unsteady
    if flow:
        if not unseen.unsteady:
            raise FoamcgmError("a run to test on has only one time. Collect it over the window.")
        flow = score_unseen(flow, reference, model.flow, UnsteadyData(unseen), values)
    for name in outputs:
        test = held_out_score(model.output(name), values, unseen.output(name)[:, None], np.ones(1))
        outputs[name] = replace(outputs[name], test=test)
    for name in () if flow else fields:
        truths = [history[-1].ravel() for history in unseen.field(name)]
        volumes = Regions(reference, unseen, model.domain.patches).whole(name)
        test = held_out_score(model.field(name), values, truths, volumes)
        fields[name] = replace(fields[name], test=test)
    pairs = zip(unseen.designs, unseen.sets, strict=True)
    reasons = [one for designs, own in pairs for one in model.domain.outside(designs, own.family)]
    return replace(
        manifest,
        outputs=outputs,
        fields=fields,
        unsteady=flow,
        beyond=[run.name for run, reason in zip(unseen.runs, reasons, strict=True) if reason],
        doubts=replace(manifest.doubts, runs=manifest.doubts.runs | unseen.doubts.runs),
    )


def _inputs_of(reference: Reference, data: TrainingData) -> Fingerprint:
    """The settings that its sets were sampled with; where they differ, those that are stale."""
    now = reference.freshness.set_inputs()
    every = [item for design_set in data.sets for item in design_set.inputs.items()]
    return dict(sorted(every, key=lambda item: (item[1] != now.get(item[0]), item)))
