"""How good the surrogate is, in numbers and on the geometry."""

from collections.abc import Iterator

import numpy as np

from foamcgm.errors import FoamcgmError
from foamcgm.foam.fields import Field
from foamcgm.numerics.arrays import Array
from foamcgm.report.content import Block, Chart, Layer, Series
from foamcgm.rom.surrogate import COVERAGE_WIDTH
from foamcgm.study import store
from foamcgm.study.ledger import records
from foamcgm.study.results.unsteady import DISPLACEMENT
from foamcgm.study.runs import snapshots
from foamcgm.study.runs.cases import CaseWriter
from foamcgm.study.surrogates.model import Model
from foamcgm.study.surrogates.sensitivity import subspace_of
from foamcgm.study.views.facts import Facts
from foamcgm.study.views.mesh_views import Views, unit_of

FIELDS_SHOWN = 3
MODES_SHOWN = 3
OUTPUTS_MAPPED = 3


def surrogate(facts: Facts) -> Iterator[Block]:
    model = facts.model
    if model is None:
        return
    yield from model.fitted.blocks()
    unseen = unseen_runs(facts, model)
    yield from (_against_solved(facts, model, name, unseen) for name in varying_outputs(model))
    spectra = {name: model.field(name).singular_values for name in model.fields}
    series = [Series(n, range(1, len(s) + 1), s / s[0]) for n, s in spectra.items() if len(s)]
    if series:
        title = "POD spectra of the means in time" if model.unsteady else "POD spectra"
        yield Chart(title, "mode", "singular value / first", series, logarithmic=True)
    if facts.views:
        yield from () if model.unsteady else _fields(facts, facts.views, model, unseen)
        yield from _modes(facts.views, model)


def varying_outputs(model: Model) -> list[str]:
    return [name for name in model.outputs if model.output(name).regressor]


def unseen_runs(facts: Facts, model: Model) -> dict[tuple[str, int], Array]:
    """The model's inputs for each solved run that it has not learnt from."""
    learnt, unseen = set(model.manifest.runs), dict[tuple[str, int], Array]()
    for tally in facts.status.sets:
        numbers = [
            number
            for number, record in facts.records[tally.name].items()
            if record.done and f"{tally.name}/{store.design_id(number)}" not in learnt
        ]
        if numbers and not (tally.run_changes or tally.design_changes):
            try:
                model.domain.refuse_other_source(facts.sets[tally.name].request.origin)
                inputs = model.inputs(facts.sets[tally.name].designs.take(numbers))
            except FoamcgmError:  # designs of another kind than the model takes
                continue
            unseen |= {(tally.name, n): point for n, point in zip(numbers, inputs, strict=True)}
    return unseen


def example_run(
    facts: Facts, model: Model, unseen: dict[tuple[str, int], Array]
) -> tuple[str, int, str] | None:
    """A set, a number, and a label: of a run that the model has not seen, if there is one."""
    seen = [(name, int(id_)) for name, id_ in (run.split("/") for run in model.manifest.runs)]
    for name, number in [*sorted(unseen, key=lambda run: -facts.sets[run[0]].designs.count), *seen]:
        if (record := facts.records.get(name, {}).get(number)) and record.done:
            kind = (
                "an unseen run" if (name, number) in unseen else "a training run, which flatters it"
            )
            return name, number, f"{name}/{store.design_id(number)}, {kind}"
    return None


def drawable_fields(views: Views, model: Model) -> dict[str, Field]:
    names = [name for name in model.fields if name != DISPLACEMENT]
    layouts = {n: snapshots.read_layout(model.folder / "fields", n, views.mesh) for n in names}
    return {name: layout for name, layout in layouts.items() if layout.location == "vol"}


def _against_solved(
    facts: Facts, model: Model, name: str, unseen: dict[tuple[str, int], Array]
) -> Chart:
    fitted, runs = model.output(name), model.main_runs
    solved = np.array(model.manifest.outputs[name].solved)[runs]
    names = [model.manifest.runs[run] for run in runs]
    left_out = fitted.validated[:, 0]
    bars = np.full(len(solved), COVERAGE_WIDTH * np.sqrt(np.mean((left_out - solved) ** 2)))
    series = [Series("left out in turn", solved, left_out, "points", bars, labels=names)]
    outputs = {run: facts.records[run[0]][run[1]].outputs for run in unseen}
    if known := [run for run in unseen if name in outputs[run]]:
        inputs = np.array([unseen[run] for run in known])
        bars = COVERAGE_WIDTH * fitted.standard_deviation(inputs)[:, 0]
        labels = [f"{set_name}/{store.design_id(number)}" for set_name, number in known]
        predicted = fitted.predict(inputs)[:, 0]
        series.append(
            Series(
                "unseen",
                [outputs[r][name] for r in known],
                predicted,
                "points",
                bars,
                labels=labels,
            )
        )
    ends = np.quantile(np.concatenate([drawn.x for drawn in series]), [0, 1])
    label = facts.with_unit(name)
    series.append(Series("", ends, ends, "guide"))
    return Chart(f"{name}, with 90% intervals", f"solved {label}", f"predicted {label}", series)


def _fields(
    facts: Facts, views: Views, model: Model, unseen: dict[tuple[str, int], Array]
) -> Iterator[Block]:
    run, layouts = example_run(facts, model, unseen), list(drawable_fields(views, model).items())
    if run is None or not layouts:
        return
    name, number, label = run
    design_set = facts.sets[name]
    inputs = model.inputs(design_set.designs.take([number]))
    points = CaseWriter(views.reference, design_set).points(number)
    folder = records.snapshot_folder(facts.workspace, name, number)
    for place, view in views.places.items():
        shown, layers = view.positions(points), []
        for field, layout in layouts[:FIELDS_SHOWN]:
            truth = snapshots.read_values(folder, field)[-1]
            unit = f"{field} ({unit_of(layout) or '-'})"
            predicted = model.field(field).predict(inputs).reshape(truth.shape)
            solved = Layer(f"{field}: solved", shown, view.colours(truth), unit)
            layers += [
                solved,
                Layer(f"{field}: predicted", shown, view.colours(predicted), unit, solved.range),
                Layer(
                    f"{field}: error",
                    shown,
                    view.colours(predicted - truth),
                    unit,
                    signed=truth.shape[1] == 1,
                ),
            ]
        yield views.scene(f"On the {place} of {label}", view, layers)


def _modes(views: Views, model: Model) -> Iterator[Block]:
    view, layers = next(iter(views.places.values())), []
    shown = view.positions(views.mesh.points)
    for name, layout in list(drawable_fields(views, model).items())[:FIELDS_SHOWN]:
        width = layout.internal.shape[1]
        histories = model.flow.regimes[0].quantities if model.unsteady else {}
        modes = (histories[name].surrogate if histories else model.field(name)).modes
        for number, mode in enumerate(modes[:MODES_SHOWN], 1):
            values = view.colours(mode.reshape(-1, width))
            scaled, unit = values / (np.abs(values).max() or 1), "share of the largest"
            layers.append(Layer(f"{name}: mode {number}", shown, scaled, unit, signed=width == 1))
    if layers:
        yield views.scene("POD modes", view, layers)


def sensitivities(facts: Facts) -> Iterator[Block]:
    model = facts.model
    names = (
        [n for n in varying_outputs(model) if not model.output(n).score.is_useless] if model else []
    )
    maps = {}
    for name in names[:OUTPUTS_MAPPED]:
        assert model is not None
        subspace, step, active = subspace_of(model, name)
        if len(subspace.eigenvalues) < 2:
            continue
        values, (low, high) = subspace.eigenvalues[:8], subspace.bounds[:, :8]
        bars = np.maximum(values - low, 0), np.maximum(high - values, 0)
        series = Series("", range(1, len(values) + 1), values, "points", *bars)
        title = f"{name}: active subspace of dimension {subspace.dimension}"
        yield Chart(
            title, "direction", "eigenvalue, and its range with runs left out", [series], True
        )
        solved = np.array(model.manifest.outputs[name].solved)[model.main_runs]
        labels = [model.manifest.runs[run] for run in model.main_runs]
        series = Series("", active[:, 0], solved, "points", labels=labels)
        yield Chart(
            f"{name} along its active direction",
            "active coordinate",
            facts.with_unit(name),
            [series],
        )
        if (moves := model.domain.displacement(step)) is not None:
            maps[name] = moves
    if maps and facts.views and facts.views.shapes:
        yield from _sensitivity_maps(facts.views, maps)


def _sensitivity_maps(views: Views, maps: dict[str, Array]) -> Iterator[Block]:
    assert views.shapes is not None
    surface, title = views.shapes.surface, "The change of shape that raises each output most"
    if views.across is not None:
        first, second = (axis for axis in range(3) if axis != views.across)
        edges = surface.faces.edges()
        for name, moves in maps.items():
            grown = surface.points + moves * (0.04 * surface.size / np.abs(moves).max())
            ends = (
                np.pad(p[edges], ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, 3)
                for p in (surface.points, grown)
            )
            series = [
                Series(label, points[:, first], points[:, second])
                for label, points in zip(("unmorphed", "changed, enlarged"), ends, strict=True)
            ]
            yield Chart(
                f"What raises {name} most", f"{'xyz'[first]} (m)", f"{'xyz'[second]} (m)", series
            )
        return
    view, layers = views.surface, []
    shown = view.positions(views.mesh.points)
    for name, moves in maps.items():
        along = np.zeros(len(views.mesh.points))
        along[views.shapes.mesh_points] = -np.sum(moves * surface.point_normals, axis=1)
        layers.append(
            Layer(name, shown, view.at_points(along), "move into the fluid (m)", signed=True)
        )
    yield views.scene(title, view, layers)
