"""`fit`: surrogates of every field and output, with their errors."""

import functools
import re
import shutil
import uuid
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from foamcgm.errors import FoamcgmError, listed
from foamcgm.foam.fields import FRACTION
from foamcgm.foam.snapshot import weights
from foamcgm.geometry import distances
from foamcgm.numerics.arrays import Array, Index
from foamcgm.rom.encoding import Encoding
from foamcgm.rom.methods import methods_for
from foamcgm.rom.regressor import Inputs, Methods, Problem
from foamcgm.rom.surrogate import fit_surrogate, held_out_score
from foamcgm.study import store
from foamcgm.study.case.reference import Reference, ensure_reference
from foamcgm.study.case.shapes import Shapes
from foamcgm.study.ledger import models
from foamcgm.study.manifests.models import SURROGATE, FieldRecord, OutputRecord, SurrogateManifest
from foamcgm.study.options import FitOptions
from foamcgm.study.results.surrogates import Fitted
from foamcgm.study.results.unsteady import DISPLACEMENT
from foamcgm.study.runs import snapshots
from foamcgm.study.runs.training_data import TrainingData, solved_sets
from foamcgm.study.store.array_files import new_mapped, save_arrays
from foamcgm.study.store.fingerprints import Fingerprint
from foamcgm.study.surrogates.domain import Domain
from foamcgm.study.surrogates.model import Model
from foamcgm.study.surrogates.summary import fitted
from foamcgm.study.surrogates.surrogate_files import save_surrogate
from foamcgm.study.surrogates.unsteady_data import UnsteadyData
from foamcgm.study.surrogates.unsteady_fitting import fit_unsteady, score_unseen
from foamcgm.study.workspace import Workspace

PAPER_RANK = 3
POSITIVE = re.compile(r"(k|omega|epsilon|nut|nuTilda|alphat|rho|v2|kl|kt)(\..+)?")


def fit(workspace: Workspace, options: FitOptions) -> Fitted:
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
    progress = reference.workspace.progress
    in_time = UnsteadyData(data) if data.unsteady else None
    domain, encoding, rows = _encode(reference, data, options)
    inputs = encoding(rows)
    runs, columns = inputs.values.shape
    problem = Problem(runs=runs, columns=columns, unsteady=data.unsteady, trajectories=False)
    methods = methods_for(options.method, problem, options.paper)
    rank = options.rank or (PAPER_RANK if options.paper else None)
    names, fields = data.learnt_fields if data.fields else [], {}
    total = len(names) + len(data.outputs)
    for index, name in enumerate(names):
        progress("Fitting", index, total, "")
        histories, target = data.field(name), folder / "fields" / str(index)
        # What stands for a run's field: its mean over the window, or its last time.
        one_row_each = in_time.means(name) if in_time else [h[-1].ravel() for h in histories]
        volumes, bounds = field_weights(reference, data, name), bounds_of(name, histories)
        target.mkdir(parents=True)
        on_disk = functools.partial(new_mapped, target / "modes.npy")
        surrogate = fit_surrogate(inputs, one_row_each, methods, volumes, rank, bounds, on_disk)
        record = save_surrogate(target, surrogate)
        fields[name] = FieldRecord(**vars(record), components=histories[0].shape[2])
        if name != DISPLACEMENT:
            shutil.copy(data.runs[0].folder / f"{name}.layout", folder / "fields")
    progress("Fitting", len(names), total, "")
    outputs = _fit_outputs(folder / "outputs", data, inputs, np.arange(runs), methods)
    progress("Fitting", total, total, "")
    flow = None
    if in_time and fields:
        over_time = methods_for(options.method, replace(problem, trajectories=True), options.paper)
        flow = fit_unsteady(folder, reference, in_time, inputs, over_time, options)
        for regime in flow.regimes:
            if regime.alignment and len(regime.runs) < runs:
                target, own = folder / f"outputs.{regime.name}", np.array(regime.runs)
                regime.outputs.update(_fit_outputs(target, data, inputs, own, methods))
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
    )


def _fit_outputs(
    folder: Path, data: TrainingData, inputs: Inputs, runs: Index, methods: Methods
) -> dict[str, OutputRecord]:
    outputs = {}
    for index, name in enumerate(data.outputs):
        solved = data.output(name)[runs]
        surrogate = fit_surrogate(inputs.take(runs), solved[:, None], methods)
        record = save_surrogate(folder / str(index), surrogate)
        outputs[name] = OutputRecord(
            **vars(record), solved=solved.tolist(), uncertainty=data.uncertainty(name)
        )
    return outputs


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
        data.sets, data.designs, reference.workspace.settings.parameters, areas, by_variables
    )
    rows = np.vstack([domain.rows(designs) for designs in data.designs])
    forms: list[Array] = [np.eye(len(domain.variables))] if domain.variables else []
    if shapes and domain.basis and not by_variables:
        mesh, on_cells = reference.mesh, []
        for name in data.fields:
            if location_of(reference, data, name) == "vol":
                on_cells.append(data.field(name)[0][-1])
        morph = shapes.morph(domain.basis)
        forms = [distances.along_normals(shapes.surface, domain.basis)]
        forms += distances.in_the_volume(
            mesh.cells, reference.geometry, len(mesh.points), morph, on_cells
        )
    encoding = Encoding.fit(rows, forms)
    return domain, encoding, rows


def location_of(reference: Reference, data: TrainingData, name: str) -> str:
    return snapshots.location_of(data.runs[0].folder, name, reference.mesh)


def field_weights(reference: Reference, data: TrainingData, name: str) -> Array:
    """One for each number of a flattened snapshot."""
    volumes = weights(
        reference.mesh, location_of(reference, data, name), np.abs(reference.geometry.volumes)
    )
    return np.repeat(volumes, snapshots.read_values(data.runs[0].folder, name).shape[2])


def bounds_of(name: str, histories: Sequence[Array]) -> tuple[float, float]:
    if FRACTION.fullmatch(name):
        return 0.0, 1.0
    if POSITIVE.fullmatch(name):  # zero itself would stop a solver that divides by omega
        return max(min(float(history.min()) for history in histories), 0.0), np.inf
    return -np.inf, np.inf


def _tested(model: Model, reference: Reference, unseen: TrainingData) -> SurrogateManifest:
    """The model's manifest, with its errors on runs that it has not seen."""
    manifest = model.manifest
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
        volumes = field_weights(reference, unseen, name)
        test = held_out_score(model.field(name), values, truths, volumes)
        fields[name] = replace(fields[name], test=test)
    return replace(manifest, outputs=outputs, fields=fields, unsteady=flow)


def _inputs_of(reference: Reference, data: TrainingData) -> Fingerprint:
    """The settings that its sets were sampled with; where they differ, those that are stale."""
    now = reference.freshness.set_inputs()
    every = [item for design_set in data.sets for item in design_set.inputs.items()]
    return dict(sorted(every, key=lambda item: (item[1] != now.get(item[0]), item)))
