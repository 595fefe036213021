"""`fit`: surrogates of every field and output, with their errors."""

import json
import re
import shutil
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from foamcgm import plugins
from foamcgm.errors import FoamcgmError
from foamcgm.foam.snapshot import weights
from foamcgm.geometry import distances
from foamcgm.numerics.arrays import Array
from foamcgm.rom.encoding import Encoding
from foamcgm.rom.regressor import Regressor
from foamcgm.rom.surrogate import COVERAGE_WIDTH, Score, fit_surrogate
from foamcgm.study import models, snapshots, store
from foamcgm.study.domain import Domain
from foamcgm.study.model import KIND, Model, save_surrogate
from foamcgm.study.reference import Reference
from foamcgm.study.results import Fitted, Quantity
from foamcgm.study.shapes import Shapes
from foamcgm.study.store import Manifest
from foamcgm.study.training_data import TrainingData, solved_sets
from foamcgm.study.workspace import Workspace, listed

INPUTS = ("shape", "variables")
FEWEST_RUNS_FOR_A_NETWORK = 300  # with fewer, `auto` does not spend time on it
PAPER_RANK = 3
FRACTION = re.compile(r"alpha(\..+|\d)?")
POSITIVE = re.compile(r"(k|omega|epsilon|nut|nuTilda|alphat|rho|v2|kl|kt)(\..+)?")


@dataclass(frozen=True)
class FitOptions:
    name: str = "surrogate"
    method: str = "auto"
    rank: int | None = None
    inputs: str = "shape"
    paper: bool = False
    use_stale: bool = False
    outputs_only: bool = False


def fit(
    workspace: Workspace, on: Sequence[str], test: Sequence[str], options: FitOptions
) -> Fitted:
    if options.inputs not in INPUTS or (options.rank is not None and options.rank < 1):
        raise FoamcgmError(f"the inputs are one of {', '.join(INPUTS)}, and the rank is 1 or more.")
    folder = models.claim(workspace.folder, options.name, surrogate=True)
    on = on or [name for name in solved_sets(workspace) if name not in test]
    if shared := set(on) & set(test):
        raise FoamcgmError(f"{listed(shared)} cannot be both fitted on and tested on.")
    data = TrainingData.load(workspace, on, options.use_stale)
    unseen = TrainingData.load(workspace, test, options.use_stale) if test else None
    reference = Reference(workspace)
    with store.lock(workspace.folder, "models", options.name), store.new_folder(folder) as partial:
        manifest = _fit_into(partial, reference, data, options)
        model = Model(partial, manifest)
        for kind in ("outputs", "fields") if unseen else ():
            for name, entry in manifest[kind].items():
                assert unseen is not None
                entry["test"] = _test(model, reference, unseen, kind, name)
        store.write_manifest(partial / "model.json", manifest)
    return Fitted(
        options.name,
        folder,
        list(manifest["sets"]),
        len(data.runs),
        data.left_out,
        quantities(manifest),
    )


def quantities(manifest: Manifest) -> list[Quantity]:
    return [
        Quantity(
            name,
            kind[:-1],
            **entry["score"],
            useless=Score(**entry["score"]).is_useless,
            **entry.get("test", {}),
        )
        for kind in ("fields", "outputs")
        for name, entry in manifest[kind].items()
    ]


def _fit_into(
    folder: Path, reference: Reference, data: TrainingData, options: FitOptions
) -> Manifest:
    workspace, methods = reference.workspace, _methods(options, len(data.runs))
    domain, encoding, rows = _encode(reference, data, options)
    inputs, rank = encoding(rows), options.rank or (PAPER_RANK if options.paper else None)
    fields = [] if options.outputs_only else data.fields
    if fields and all(run.record["moving"] for run in data.runs):
        fields.append(snapshots.DISPLACEMENT)
    manifest: Manifest = {"outputs": {}, "fields": {}}
    total = len(fields) + len(data.outputs)
    for index, name in enumerate(fields):
        workspace.progress("Fitting", index, total, "")
        histories, target = data.field(name), folder / "fields" / str(index)
        rows_of_field = [history[-1].ravel() for history in histories]
        volume = field_weights(reference, data, name)
        surrogate = fit_surrogate(
            inputs, rows_of_field, methods, volume, rank, bounds_of(name, histories)
        )
        manifest["fields"][name] = save_surrogate(target, surrogate) | {
            "components": histories[0].shape[2]
        }
        if name != snapshots.DISPLACEMENT:
            shutil.copy(data.runs[0].folder / f"{name}.layout", folder / "fields")
    for index, name in enumerate(data.outputs):
        workspace.progress("Fitting", len(fields) + index, total, "")
        surrogate = fit_surrogate(inputs, data.output(name)[:, None], methods)
        manifest["outputs"][name] = save_surrogate(folder / "outputs" / str(index), surrogate)
        manifest["outputs"][name]["solved"] = data.output(name).tolist()
    workspace.progress("Fitting", total, total, "")
    save_file(
        {k: np.ascontiguousarray(a) for k, a in vars(encoding).items()},
        folder / "encoding.safetensors",
    )
    np.save(folder / "rows.npy", rows)
    return manifest | provenance(data, domain.save(folder), manifest)


def provenance(data: TrainingData, domain: Manifest, scored: Manifest) -> Manifest:
    """What a surrogate was made from."""
    consumed = (
        {key: run.record[key] for key in ("solve_inputs", "collect_inputs")} for run in data.runs
    )
    errors = [
        entry["score"]["error"] for kind in ("fields", "outputs") for entry in scored[kind].values()
    ]
    names = [chosen.name for chosen in data.sets]
    return {
        "kind": KIND,
        "identity": uuid.uuid4().hex,
        "summary": f"{len(data.runs)} runs of {listed(names)}; "
        f"errors up to {max(errors, default=0):.2g} of the spread",
        "sets": {chosen.name: chosen.identity for chosen in data.sets},
        "inputs": next((chosen.inputs for chosen in data.sets if chosen.inputs), {}),
        "records": list({json.dumps(inputs): inputs for inputs in consumed}.values()),
        "runs": [run.name for run in data.runs],
        "times": data.runs[0].record["times"],
        "layout_parameters": data.designs[0].values(0),
        "domain": domain,
    }


def _methods(options: FitOptions, runs: int) -> dict[str, type[Regressor]]:
    names = [options.method]
    if options.method == "auto":
        names = ["rbf", "gpr", *["nn"] * (runs >= FEWEST_RUNS_FOR_A_NETWORK)]
    names = ["nn-paper" if name == "nn" and options.paper else name for name in names]
    return {name: plugins.load("regressor", name) for name in names}


def _encode(
    reference: Reference, data: TrainingData, options: FitOptions
) -> tuple[Domain, Encoding, Array]:
    patches = next((chosen.patches for chosen in data.sets if chosen.designs.basis), None)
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
    if name == snapshots.DISPLACEMENT:
        return "point"
    return snapshots.read_layout(data.runs[0].folder, name, reference.mesh).location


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


def _test(
    model: Model, reference: Reference, unseen: TrainingData, kind: str, name: str
) -> Manifest:
    """The error over the spread on runs that the model has not seen, and how often 90% holds."""
    values = np.vstack([model.inputs(designs) for designs in unseen.designs])
    volume: Array
    if kind == "outputs":
        surrogate, truths, volume = (
            model.output(name),
            list(unseen.output(name)[:, None]),
            np.ones(1),
        )
    else:
        surrogate, volume = model.field(name), field_weights(reference, unseen, name)
        truths = [history[-1].ravel() for history in unseen.field(name)]
    error = spread = covered = 0.0
    varying = surrogate.deviation > 0
    for row, truth in zip(values[:, None], truths, strict=True):
        miss = np.abs(truth - surrogate.predict(row)[0])
        error += volume @ miss**2
        spread += volume @ (truth - surrogate.mean) ** 2
        covered += np.sum((miss <= COVERAGE_WIDTH * surrogate.standard_deviation(row)[0])[varying])
    return {
        "test_error": float(np.sqrt(error / spread)) if spread > 0 and surrogate.regressor else 0.0,
        "test_coverage": float(covered / (len(truths) * varying.sum())) if varying.any() else 1.0,
    }
