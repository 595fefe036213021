"""`sensitivity`: the active subspace of an output, and its direction drawn on the surface."""

from dataclasses import replace

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.foam.vtu import Grid
from foamcgm.numerics.arrays import Array
from foamcgm.rom.active import (
    ActiveGpr,
    ActiveSubspace,
    subspace_of_runs,
)
from foamcgm.rom.regressor import Slopes
from foamcgm.rom.standardised import Standardised
from foamcgm.rom.surrogate import fit_surrogate
from foamcgm.study import store
from foamcgm.study.case.reference import ensure_reference
from foamcgm.study.case.shapes import Shapes
from foamcgm.study.options import SensitivityOptions
from foamcgm.study.results.surrogates import Sensitivities, Sensitivity
from foamcgm.study.store.array_files import load_arrays
from foamcgm.study.store.spreadsheet import write_table
from foamcgm.study.surrogates.model import Model, open_model
from foamcgm.study.surrogates.slopes import FILE
from foamcgm.study.workspace import Workspace


def subspace_of(model: Model, output: str) -> tuple[ActiveSubspace, Array, Array]:
    """From the surrogate's gradients at its runs, or at those of its largest regime.

    Also returns the change of a row along the first direction, and the runs' active coordinates.
    """
    rows, surrogate = model.rows[model.main_runs], model.output(output)
    domain = model.domain
    if domain.basis and not domain.variables:
        metric = np.kron(domain.metric(), np.eye(3))
    else:
        metric = np.eye(rows.shape[1] - len(domain.parameters))
    standard = Standardised.of(rows, metric)
    points = standard.coordinates(rows)

    def encode(coordinates: Array) -> Array:
        return model.encoding(standard.rows(coordinates)).values

    solved = np.array(model.manifest.outputs[output].solved)[model.main_runs, None]
    inputs, stored = (
        model.encoding(rows),
        model.folder / "outputs" / str(model.outputs.index(output)) / FILE,
    )
    if stored.is_file():
        inputs = replace(inputs, slopes=Slopes(**load_arrays(stored)))
    subspace = subspace_of_runs(surrogate, inputs, solved, points, encode)
    step = subspace.directions[:, 0] @ standard.to_rows
    return subspace, step, points @ subspace.directions[:, : subspace.dimension]


def sensitivity(workspace: Workspace, options: SensitivityOptions) -> Sensitivities:
    model = open_model(workspace, options.model, options.use_stale)
    outputs = options.outputs or [name for name in model.outputs if model.output(name).regressor]
    if not outputs:
        raise FoamcgmError("the surrogate has no output that varies. Add one to `outputs`.")
    found, maps, domain = [], {}, model.domain
    folder = workspace.folder / "sensitivity" / model.folder.name
    with store.new_folder(folder) as partial:
        columns: dict[str, Array] = {}
        inputs = model.encoding(model.rows[model.main_runs])
        for name in outputs:
            if model.output(name).regressor is None:
                raise FoamcgmError(f"{name} is the same in every run.")
            subspace, step, active = subspace_of(model, name)
            solved = np.array(model.manifest.outputs[name].solved)[model.main_runs]
            surface = fit_surrogate(inputs, solved[:, None], {"active": ActiveGpr})
            split = len(step) - len(domain.parameters)
            found.append(
                Sensitivity(
                    output=name,
                    dimension=subspace.dimension,
                    uncertainty=subspace.uncertainty,
                    eigenvalues=subspace.eigenvalues.tolist(),
                    bounds=subspace.bounds.tolist(),
                    surface_error=surface.score.error,
                    parameters=dict(zip(domain.parameters, step[split:].tolist(), strict=True)),
                )
            )
            columns |= {f"{name}_active_{i}": column for i, column in enumerate(active.T)}
            columns |= {name: solved, f"{name}_surface": surface.predict(inputs.values)[:, 0]}
            if (moves := domain.displacement(step)) is not None:
                maps[name] = moves
        write_table(
            partial / "response.csv", [model.manifest.runs[r] for r in model.main_runs], columns
        )
        if maps:
            surface_ = Shapes(ensure_reference(workspace), domain.patches).surface
            # A patch's normal points out of the fluid, and the map is positive out of the body.
            outward = {
                n: -np.sum(m * surface_.point_normals, axis=1, keepdims=True)
                for n, m in maps.items()
            }
            named = {f"{name}_displacement": move for name, move in maps.items()}
            grid = Grid.of_polygons(surface_.faces, len(surface_.points))
            grid.write(partial / "surface.vtu", surface_.points, {}, outward | named)
    return Sensitivities(folder, found, model.regimes[0].name if len(model.regimes) > 1 else None)
