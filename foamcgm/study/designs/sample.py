"""`sample`: makes a set of designs."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from foamcgm.errors import FoamcgmError, blaming, shown, suggest
from foamcgm.foam.grids import DEVIATION
from foamcgm.numerics.arrays import Array, Index
from foamcgm.numerics.sampling import space_filling
from foamcgm.study import store
from foamcgm.study.case import parameters
from foamcgm.study.case.bodies import Body
from foamcgm.study.case.reference import ensure_reference
from foamcgm.study.case.shapes import Shapes
from foamcgm.study.designs.generator import load_generator
from foamcgm.study.designs.real_shapes import crossing_faults, redrawn, refuse_crossing
from foamcgm.study.designs.sets import (
    BASELINE,
    Designs,
    DesignSet,
    baseline_set,
    default_set,
    is_stored,
    refuse_baseline,
    save_set,
    set_folder,
)
from foamcgm.study.designs.sources import FfdSource, Source, shape_source
from foamcgm.study.ledger import latest
from foamcgm.study.manifests.sets import Request
from foamcgm.study.options import (
    FFD,
    MOST_DESIGNS,
    NO_SHAPE,
    USUAL_COUNT,
    Assignments,
    PathLike,
    PredictOptions,
    SampleOptions,
)
from foamcgm.study.results.designs import Sampled
from foamcgm.study.store.spreadsheet import Table, read_table
from foamcgm.study.workspace import SETTINGS, Caseless, Workspace
lazy from foamcgm.foam.surfaces import write_surface
lazy from foamcgm.study.designs.examples import Examples, SurfaceSource, from_surfaces


def sample(workspace: Workspace, options: SampleOptions) -> Sampled:
    name, count, settings = options.name, options.n, workspace.settings
    refuse_baseline(name)
    folder, examples = set_folder(workspace, name), None
    if options.surfaces:
        examples = from_surfaces(workspace, options)
        count = count or examples.count
    source, body, notes = _source(workspace, options.origin, examples)
    if source is None and not settings.parameters and (options.origin, count) != (NO_SHAPE, 1):
        raise FoamcgmError(f"nothing varies. Add `shape` or `parameters` to {SETTINGS}.")
    known = [*settings.parameters, *(source.names if source else [])]
    table = _table(workspace, options.table, known, source) if options.table else Table({}, [])
    given, notes = _given_columns(options.values or {}, table.columns, known), notes + table.notes
    drawn = count is not None or not given
    request = Request(
        origin=source.identity if source else NO_SHAPE,
        given=store.digest(repr({key: column.tolist() for key, column in given.items()})),
        count=count,
        seed=options.seed,
        drawn=drawn and not examples and given.keys() <= settings.parameters.keys(),
        ranges={
            k: [p.low, p.high] for k, p in settings.parameters.items() if drawn and k not in given
        },
        files=examples.files if examples else msgspec.UNSET,
    )
    if isinstance(source, FfdSource) and source.is_smooth and drawn:
        # A set that was drawn with independent moves stays what it is.
        source.is_smooth = options.overwrite or not is_stored(workspace, name, request)
        request = msgspec.structs.replace(request, smooth=source.is_smooth or msgspec.UNSET)
    files = examples.files if examples else []
    design_set = save_set(
        workspace,
        name,
        request,
        lambda: compose(workspace, source, body, count, options.seed, given, files),
        body.names if body else [],
        options.overwrite,
    )
    suffix = options.export or "stl"
    if options.export or isinstance(workspace, Caseless):
        with blaming("--export"):
            _export(workspace, body or Shapes(ensure_reference(workspace)), design_set, suffix)
    if isinstance(workspace, Caseless):
        notes = [*notes, f"Wrote {shown(folder)}/*.{suffix}"]
    residuals = source.residuals(design_set.designs) if source else {}
    return Sampled(
        name, design_set.designs.count, folder, list(settings.parameters), residuals, notes
    )


def _source(
    workspace: Workspace, origin: str, examples: Examples | None
) -> tuple[Source | None, Body | None, list[str]]:
    """With what it shapes, and what the user should know of it."""
    if examples:
        given = SurfaceSource(examples, f"surfaces {examples.identity}", examples.count)
        return given, examples.body, examples.notes
    if origin in (FFD, NO_SHAPE):
        source = shape_source(ensure_reference(workspace), origin)
        return source, source.shapes if source else None, []
    generator = load_generator(workspace, origin)
    collapse = generator.manifest.quality.collapse
    notes = [f"'{origin}' has collapsed: {collapse}."] if collapse else []
    return generator, generator.shapes, notes


def compose(
    workspace: Workspace,
    source: Source | None,
    body: Body | None,
    count: int | None,
    seed: int,
    given: Mapping[str, Array],
    files: Sequence[str] = (),
) -> Designs:
    """With a count, what is not given is sampled, that many times for each given row.

    Without one, it stays as the case has it.
    """
    settings, names = workspace.settings.parameters, source.names if source else []
    rows = len(next(iter(given.values()))) if given else 1
    drawn = count is not None or not given
    repeats = (count or (source and source.count) or USUAL_COUNT) if drawn else 1
    total = rows * repeats
    if total > MOST_DESIGNS:
        raise FoamcgmError(f"that makes {total} designs; a set has {MOST_DESIGNS} at most.")
    fixed = {key: np.repeat(column, repeats) for key, column in given.items()}
    free = [key for key in settings if key not in given]
    unit = space_filling(total, len(free) + len(names), seed)
    own = parameters.own_values(workspace)
    columns = {
        key: parameters.from_unit(settings[key], unit[:, place])
        if drawn
        else np.full(total, own[key])
        for place, key in enumerate(free)
    }
    columns = {key: (columns | fixed)[key] for key in settings}
    if source is None or body is None or not (drawn or fixed.keys() & set(names)):
        return Designs(total, columns)

    def designs_at(points: Array, numbers: Index) -> Designs:
        variables = source.from_unit(points) if drawn else np.zeros(points.shape)
        for place, key in enumerate(names):
            if key in fixed:
                variables[:, place] = fixed[key][numbers]
        values = {key: column[numbers] for key, column in columns.items()}
        return source.designs(variables, values, bounded=drawn)

    points, every = unit[:, len(free) :], np.arange(total)
    designs = designs_at(points, every)
    if crossing_faults(body, designs):
        if drawn and names:
            designs = designs_at(redrawn(body, points, designs_at, seed), every)
        refuse_crossing(body, designs, files)
    return designs


def set_to_predict(workspace: Workspace, options: PredictOptions) -> DesignSet:
    """A set that is made only to be predicted is not the one that a bare `run` solves."""
    known = store.folders_in(workspace.folder / "designs")
    design_set = _set_with_values(workspace, options)
    if design_set.name not in known:
        latest.record(workspace.folder, "designs", design_set.name, first=True)
    return design_set


def _set_with_values(workspace: Workspace, options: PredictOptions) -> DesignSet:
    """The set, or a new one: the case or that set, with the values."""
    name, values, use_stale = options.name, options.values, options.use_stale
    if not values:
        if name == BASELINE:
            return baseline_set(workspace)
        return DesignSet.load(workspace, name or default_set(workspace), use_stale)
    words = (
        f"{key}-{'_'.join(f'{v:g}' for v in np.atleast_1d(value))}" for key, value in values.items()
    )
    label = re.sub(r"[^\w.+-]", "", "_".join(words), flags=re.ASCII)[:60]
    base = (
        DesignSet.load(workspace, name, use_stale)
        if name and set_folder(workspace, name).is_dir()
        else None
    )
    if base is None or (
        base.request.count is None and not base.request.drawn and not base.designs.basis
    ):
        made = sample(workspace, SampleOptions(name=name or label, values=values))
        return DesignSet.load(workspace, made.name)
    given = _given_columns(values, {}, list(base.designs.parameters))
    repeats = len(next(iter(given.values())))
    designs = base.designs.take(np.repeat(np.arange(base.designs.count), repeats).tolist())
    columns = designs.parameters | {key: np.tile(v, base.designs.count) for key, v in given.items()}
    digest = store.digest(base.identity + repr(values))
    request = msgspec.structs.replace(base.request, ranges={}, given=digest)
    changed_set = replace(designs, parameters=columns)
    return save_set(
        workspace, f"{base.name[:39]}_{label}", request, lambda: changed_set, base.patches
    )


def _table(workspace: Workspace, path: PathLike, known: list[str], source: Source | None) -> Table:
    settings = workspace.settings
    return read_table(
        Path(path),
        known,
        {key: (p.low, p.high) for key, p in settings.parameters.items()},
        [name + suffix for name in settings.outputs for suffix in ("", DEVIATION)],
        source.identity if source else NO_SHAPE,
    )


def _given_columns(
    values: Assignments, columns: Mapping[str, Array], known: list[str]
) -> dict[str, Array]:
    """Every row of the table, with every combination of the values."""
    for key in values:
        if key not in known or key in columns:
            cause = "the table gives it too." if key in known else suggest(key, known[:40])
            raise FoamcgmError(f"cannot set '{key}'. {cause}")
    choices = [np.atleast_1d(np.asarray(value, dtype=float)) for value in values.values()]
    rows = len(next(iter(columns.values()))) if columns else 1
    if not 0 < rows * np.prod([float(len(choice)) for choice in choices]) <= MOST_DESIGNS:
        raise FoamcgmError(f"a set has 1 to {MOST_DESIGNS} designs.")
    if not all(np.isfinite(choice).all() for choice in choices):
        raise FoamcgmError("a value to set is not finite.")
    grid = np.array(list(itertools.product(*choices)))
    columns = {key: np.repeat(column, len(grid)) for key, column in columns.items()}
    return columns | {key: np.tile(grid[:, place], rows) for place, key in enumerate(values)}


def _export(workspace: Workspace, body: Body, design_set: DesignSet, suffix: str) -> None:
    surface, designs = body.surface, design_set.designs
    refuse_crossing(body, designs)  # an earlier release may have made the set
    for number in range(designs.count):
        points = surface.points
        if designs.basis:
            points = designs.basis.deform(points, designs.coefficients[number])
        path = set_folder(workspace, design_set.name) / f"{store.design_id(number)}.{suffix}"
        with store.new_file(path) as partial:
            write_surface(partial, surface, points, body.solids)
        workspace.progress("Exporting", number + 1, designs.count, "")
