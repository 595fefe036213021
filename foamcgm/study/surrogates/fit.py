"""`fit`: surrogates of every field and output, with their errors."""

import functools
import json
import re
import shutil
import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from foamcgm import plugins
from foamcgm.errors import FoamcgmError
from foamcgm.foam.snapshot import weights
from foamcgm.geometry import distances
from foamcgm.numerics.arrays import Array, Index
from foamcgm.rom.encoding import Encoding
from foamcgm.rom.mnvae import MOST_INPUTS
from foamcgm.rom.regressor import Inputs
from foamcgm.rom.surrogate import COVERAGE_WIDTH, Score, fit_surrogate
from foamcgm.rom.trajectories import Methods, takes_trajectories
from foamcgm.study import store
from foamcgm.study.case.reference import Reference
from foamcgm.study.case.shapes import Shapes
from foamcgm.study.ledger import models
from foamcgm.study.results import Fitted, Quantity, RegimeSummary, RunScore
from foamcgm.study.runs import snapshots
from foamcgm.study.runs.training_data import TrainingData, solved_sets
from foamcgm.study.store import Manifest
from foamcgm.study.store.array_files import new_mapped, save_arrays
from foamcgm.study.surrogates.domain import Domain
from foamcgm.study.surrogates.model import KIND, Model, save_surrogate
from foamcgm.study.surrogates.unsteady_data import UnsteadyData
from foamcgm.study.surrogates.unsteady_fitting import fit_unsteady, score_unseen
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
        manifest |= {"options": asdict(options), "test": list(test)}
        if unseen:
            _test_all(Model(partial, manifest), reference, unseen)
        store.write_manifest(partial / "model.json", manifest)
    return Fitted(
        options.name,
        folder,
        list(manifest["sets"]),
        len(data.runs),
        data.left_out,
        quantities(manifest),
        regimes(manifest),
        [RunScore(**score) for score in manifest.get("unsteady", {}).get("scores", [])],
    )


def quantities(manifest: Manifest) -> list[Quantity]:
    """Of unsteady runs, a field's errors are those of its history in the largest regime."""
    learnt = [regime.quantities for regime in regimes(manifest) if regime.quantities]
    histories = {one.name: one for one in learnt[0]} if learnt else {}
    return [
        histories[name]
        if kind == "fields" and histories
        else _quantity(name, kind[:-1], entry["score"], entry.get("test", {}))
        for kind in ("fields", "outputs")
        for name, entry in manifest[kind].items()
    ]


def regimes(manifest: Manifest) -> list[RegimeSummary]:
    unsteady, summaries = manifest.get("unsteady", {}), []
    for regime in unsteady.get("regimes", []):
        aligned = regime["alignment"]
        summaries.append(
            RegimeSummary(
                regime["name"],
                [manifest["runs"][run] for run in regime["runs"]],
                aligned and ("phase" if aligned["by_phase"] else "time"),
                [aligned["start"], aligned["end"]] if aligned else [],
                aligned and aligned["period"],
                [
                    _quantity(
                        name, "field", course["score"], unsteady.get("test", {}).get(name, {})
                    )
                    for name, course in regime["courses"].items()
                ],
            )
        )
    return summaries


def _quantity(name: str, kind: str, score: Manifest, test: Manifest) -> Quantity:
    return Quantity(name, kind, **score, useless=Score(**score).is_useless, **test)


def _fit_into(
    folder: Path, reference: Reference, data: TrainingData, options: FitOptions
) -> Manifest:
    workspace, methods = reference.workspace, _methods(options, data)
    in_time = UnsteadyData(data) if data.unsteady else None
    domain, encoding, rows = _encode(reference, data, options)
    inputs, rank = encoding(rows), options.rank or (PAPER_RANK if options.paper else None)
    fields = data.fields
    if fields and data.moving:
        fields.append(snapshots.DISPLACEMENT)
    manifest: Manifest = {"outputs": {}, "fields": {}}
    total = len(fields) + len(data.outputs)
    for index, name in enumerate(fields):
        workspace.progress("Fitting", index, total, "")
        histories, target = data.field(name), folder / "fields" / str(index)
        rows_of_field = _one_row_each(data, in_time, name)
        volume = field_weights(reference, data, name)
        target.mkdir(parents=True)
        on_disk = functools.partial(new_mapped, target / "modes.npy")
        surrogate = fit_surrogate(
            inputs, rows_of_field, methods, volume, rank, bounds_of(name, histories), on_disk
        )
        manifest["fields"][name] = save_surrogate(target, surrogate) | {
            "components": histories[0].shape[2]
        }
        if name != snapshots.DISPLACEMENT:
            shutil.copy(data.runs[0].folder / f"{name}.layout", folder / "fields")
    workspace.progress("Fitting", len(fields), total, "")
    everything = np.arange(len(data.runs))
    manifest["outputs"] = _fit_outputs(folder / "outputs", data, inputs, everything, methods)
    workspace.progress("Fitting", total, total, "")
    if in_time and fields:
        over_time = _trajectory_methods(options, inputs)
        manifest["unsteady"] = fit_unsteady(
            folder, reference, in_time, inputs, over_time, options.rank, options.paper
        )
        for regime in manifest["unsteady"]["regimes"]:
            if regime["alignment"] and len(regime["runs"]) < len(data.runs):
                kind, runs = f"outputs.{regime['name']}", np.array(regime["runs"])
                manifest[kind] = _fit_outputs(folder / kind, data, inputs, runs, methods)
    save_arrays(
        vars(encoding),
        folder / "encoding.safetensors",
    )
    np.save(folder / "rows.npy", rows)
    return manifest | provenance(data, domain.save(folder), manifest)


def _fit_outputs(
    folder: Path, data: TrainingData, inputs: Inputs, runs: Index, methods: Methods
) -> Manifest:
    entries = {}
    for index, name in enumerate(data.outputs):
        solved = data.output(name)[runs]
        surrogate = fit_surrogate(inputs.take(runs), solved[:, None], methods)
        entries[name] = save_surrogate(folder / str(index), surrogate) | {"solved": solved.tolist()}
    return entries


def _one_row_each(data: TrainingData, in_time: UnsteadyData | None, name: str) -> list[Array]:
    """What stands for a run's field: its last time, or its mean over the window."""
    return in_time.means(name) if in_time else [history[-1].ravel() for history in data.field(name)]


def provenance(data: TrainingData, domain: Manifest, scored: Manifest) -> Manifest:
    """What a surrogate was made from."""
    consumed = (
        {key: run.record[key] for key in ("solve_inputs", "collect_inputs")} for run in data.runs
    )
    runs = [run.name for run in data.runs]
    errors = [one.error for one in quantities(scored | {"runs": runs})]
    names = [chosen.name for chosen in data.sets]
    return {
        "kind": KIND,
        "identity": uuid.uuid4().hex,
        "summary": f"{len(data.runs)} runs of {listed(names)}; "
        f"errors up to {max(errors, default=0):.2g} of the spread",
        "sets": {chosen.name: chosen.identity for chosen in data.sets},
        "inputs": next((chosen.inputs for chosen in data.sets if chosen.inputs), {}),
        "records": list({json.dumps(inputs): inputs for inputs in consumed}.values()),
        "runs": runs,
        "times": data.runs[0].record["times"],
        "layout_parameters": data.designs[0].values(0),
        "domain": domain,
    }


def _methods(options: FitOptions, data: TrainingData) -> Methods:
    """For one row a run. A method that needs whole trajectories leaves those to the others."""
    names = [options.method]
    if options.method == "auto" or (
        data.unsteady and takes_trajectories(plugins.load("regressor", options.method))
    ):
        names = ["rbf", "gpr", *["nn"] * (len(data.runs) >= FEWEST_RUNS_FOR_A_NETWORK)]
        names += ["spline"] * data.unsteady
    return _loaded(names, options)


def _trajectory_methods(options: FitOptions, inputs: Inputs) -> Methods:
    if options.method != "auto":
        return _loaded([options.method], options)
    network = ["mnvae"] * (inputs.values.shape[1] <= MOST_INPUTS)
    baselines = ["spline", *["phased"] * (inputs.values.shape[1] == 1), "rbf", "gpr"]
    return _loaded((options.paper and network) or baselines + network, options)


def _loaded(names: list[str], options: FitOptions) -> Methods:
    names = [f"{n}-paper" if n in ("nn", "mnvae") and options.paper else n for n in names]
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


def _test_all(model: Model, reference: Reference, unseen: TrainingData) -> None:
    """Add the errors on runs that the model has not seen to its manifest."""
    values = np.vstack([model.inputs(designs) for designs in unseen.designs])
    if model.unsteady:
        if not unseen.unsteady:
            raise FoamcgmError("a run to test on has only one time. Collect it over the window.")
        score_unseen(
            model.manifest["unsteady"], reference, model.flow, UnsteadyData(unseen), values
        )
    for kind in ("outputs",) if model.unsteady else ("outputs", "fields"):
        for name, entry in model.manifest[kind].items():
            entry["test"] = _test(model, reference, unseen, values, kind, name)


def _test(
    model: Model, reference: Reference, unseen: TrainingData, values: Array, kind: str, name: str
) -> Manifest:
    """The error over the spread, and how often the 90% interval holds."""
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
