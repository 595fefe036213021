"""`sample`: makes a set of designs."""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from foamcgm.errors import FoamcgmError, blaming, shown, suggest
from foamcgm.numerics.arrays import Array
from foamcgm.numerics.sampling import space_filling
from foamcgm.study import store
from foamcgm.study.case import parameters
from foamcgm.study.case.bodies import Body
from foamcgm.study.case.reference import Reference
from foamcgm.study.case.shapes import Shapes
from foamcgm.study.designs.generator import load_generator
from foamcgm.study.designs.sets import (
    BASELINE,
    Designs,
    DesignSet,
    default_set,
    identity_of,
    set_folder,
)
from foamcgm.study.designs.sources import Source, shape_source
from foamcgm.study.ledger.freshness import Freshness
from foamcgm.study.ledger.jobs import in_the_queue
from foamcgm.study.results import Sampled
from foamcgm.study.results.generators import SampledWithNotes
from foamcgm.study.store.spreadsheet import read_table
from foamcgm.study.workspace import SETTINGS, Caseless, Workspace, changed, listed

if TYPE_CHECKING:
    from foamcgm.study.designs.examples import Examples

MOST_DESIGNS = 100_000
DEFAULT_COUNT = 20

Values = Mapping[str, float | Sequence[float]]


def sample(
    workspace: Workspace,
    count: int | None,
    name: str,
    seed: int,
    origin: str,
    values: Values,
    table: Path | None,
    export: str | None,
    overwrite: bool,
    gather: Callable[[], "Examples"] | None = None,
) -> Sampled:
    """`gather` supplies given shapes, which then take the place of the origin."""
    if name == BASELINE:
        raise FoamcgmError(f"'{BASELINE}' is the case as it is. Give the set another name.")
    if not 1 <= (DEFAULT_COUNT if count is None else count) <= MOST_DESIGNS or seed < 0:
        raise FoamcgmError(f"a set has 1 to {MOST_DESIGNS} designs, and a seed of 0 or more.")
    set_folder(workspace, name)
    if export not in (None, "stl", "obj"):
        raise FoamcgmError(f"cannot export as '{export}'. Choose stl or obj.")
    settings, examples = workspace.settings, gather() if gather else None
    source, body, notes = _source(workspace, origin, examples)
    if examples:
        count = count or examples.count
    if source is None and not settings.parameters and not (origin == "none" and count == 1):
        raise FoamcgmError(f"nothing varies. Add `shape` or `parameters` to {SETTINGS}.")
    known = [*settings.parameters, *(source.names if source else [])]
    given = _given_columns(values, table, known)
    drawn = count is not None or not given
    request: dict[str, Any] = {
        "count": count,
        "drawn": drawn and given.keys() <= settings.parameters.keys(),
        "ranges": {
            k: [p.low, p.high] for k, p in settings.parameters.items() if drawn and k not in given
        },
        "seed": seed,
        "from": source.identity if source else "none",
        "given": store.digest(repr({key: column.tolist() for key, column in given.items()})),
    }
    if examples:
        request |= {"drawn": False, "files": examples.files}
    chosen = save_set(
        workspace,
        name,
        request,
        lambda: compose(workspace, source, count, seed, given),
        body.names if body else [],
        overwrite,
    )
    if export or isinstance(workspace, Caseless):
        with blaming("--export"):
            _export(workspace, body or Shapes(Reference(workspace)), chosen, export or "stl")
    residuals = source.residuals(chosen.designs) if source else {}
    folder = set_folder(workspace, name)
    if isinstance(workspace, Caseless):
        notes = [*notes, f"Wrote {shown(folder)}/*.{export or 'stl'}"]
    made = name, chosen.designs.count, folder, list(settings.parameters), residuals
    return SampledWithNotes(*made, notes)


def _source(
    workspace: Workspace, origin: str, examples: "Examples | None"
) -> tuple[Source | None, Body | None, list[str]]:
    """With what it shapes, and what the user should know of it."""
    if examples:
        from foamcgm.study.designs.examples import SurfaceSource  # meshio is slow to import

        if origin != "ffd":
            raise FoamcgmError("take the shapes from one place: drop --from or --surfaces.")
        given = SurfaceSource(examples, f"surfaces {examples.identity}", examples.count)
        return given, examples.body, examples.notes
    if origin in ("ffd", "none"):
        source = shape_source(Reference(workspace), origin)
        return source, source.shapes if source else None, []
    generator = load_generator(workspace, origin)
    collapse = generator.manifest["quality"]["collapse"]
    return generator, generator.shapes, [f"'{origin}' has collapsed: {collapse}."] * bool(collapse)


def compose(
    workspace: Workspace,
    source: Source | None,
    count: int | None,
    seed: int,
    given: Mapping[str, Array],
) -> Designs:
    """With a count, what is not given is sampled, that many times for each given row.

    Without one, it stays as the case has it.
    """
    settings, names = workspace.settings.parameters, source.names if source else []
    rows = len(next(iter(given.values()))) if given else 1
    drawn = count is not None or not given
    repeats = (count or (source and source.count) or DEFAULT_COUNT) if drawn else 1
    total = rows * repeats
    if total > MOST_DESIGNS:
        raise FoamcgmError(f"that makes {total} designs; a set has {MOST_DESIGNS} at most.")
    fixed = {key: np.repeat(column, repeats) for key, column in given.items()}
    free = [key for key in settings if key not in given]
    unit = space_filling(total, len(free) + len(names), seed)
    own = parameters.values_in(workspace.case, settings)
    columns = {
        key: parameters.from_unit(settings[key], unit[:, place])
        if drawn
        else np.full(total, own[key])
        for place, key in enumerate(free)
    }
    columns = {key: (columns | fixed)[key] for key in settings}
    if source is None or not (drawn or fixed.keys() & set(names)):
        return Designs(total, columns)
    variables = source.spread(unit[:, len(free) :]) if drawn else np.zeros((total, len(names)))
    for place, key in enumerate(names):
        variables[:, place] = fixed.get(key, variables[:, place])
    return source.designs(variables, columns, bounded=drawn)


def save_set(
    workspace: Workspace,
    name: str,
    request: dict[str, Any],
    make: Callable[[], Designs],
    patches: list[str],
    overwrite: bool = False,
) -> DesignSet:
    """Asking for the same set again changes nothing. Replacing one takes its results with it."""
    folder, inputs = set_folder(workspace, name), Freshness(workspace).set_inputs()
    with store.lock(workspace.folder, "designs", name):
        if folder.is_dir():
            earlier = DesignSet.load(workspace, name)
            if earlier.identity == identity_of(request, inputs):
                return earlier
            if not overwrite:
                changes = changed(earlier.inputs, inputs)
                cause = f"before {listed(changes)} changed" if changes else "with other options"
                raise FoamcgmError(
                    f"the set '{name}' exists, made {cause}. Choose another --name, or pass "
                    "--overwrite to replace it and delete its runs."
                )
            if in_the_queue(workspace, name):
                raise FoamcgmError(f"'{name}' has jobs in the queue. Cancel them first.")
        chosen = DesignSet(name, make(), patches, request, inputs)
        with store.new_folder(folder) as partial:
            chosen.save(partial)
            for results in ("snapshots", "runs", "predictions", "jobs"):
                store.remove(workspace.folder / results / name)
    return chosen


def set_to_predict(
    workspace: Workspace, name: str | None, values: Values, use_stale: bool
) -> DesignSet:
    """The set, or a new one: the case or that set, with the values."""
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
        base.request.get("count", 0) is None
        and not base.request.get("drawn")
        and not base.designs.basis
    ):
        made = sample(workspace, None, name or label, 0, "ffd", values, None, None, overwrite=False)
        return DesignSet.load(workspace, made.name)
    given = _given_columns(values, None, list(base.designs.parameters))
    repeats = len(next(iter(given.values())))
    designs = base.designs.take(np.repeat(np.arange(base.designs.count), repeats).tolist())
    columns = designs.parameters | {key: np.tile(v, base.designs.count) for key, v in given.items()}
    request = base.request | {"ranges": {}, "given": store.digest(base.identity + repr(values))}
    changed_set = replace(designs, parameters=columns)
    return save_set(
        workspace, f"{base.name[:39]}_{label}", request, lambda: changed_set, base.patches
    )


def baseline_set(workspace: Workspace) -> DesignSet:
    own = parameters.values_in(workspace.case, workspace.settings.parameters)
    designs = Designs(1, {name: np.array([value]) for name, value in own.items()})
    folder = set_folder(workspace, BASELINE)
    # It follows the case, and its run says for itself when it is stale.
    chosen = DesignSet(BASELINE, designs, [], {"from": "none"}, {})
    with store.lock(workspace.folder, "designs", BASELINE), store.new_folder(folder) as partial:
        chosen.save(partial)
    return chosen


def _given_columns(values: Values, table: Path | None, known: list[str]) -> dict[str, Array]:
    """Every row of the table, with every combination of the values."""
    columns = read_table(table, known) if table else {}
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


def _export(workspace: Workspace, body: Body, chosen: DesignSet, suffix: str) -> None:
    from foamcgm.foam.surfaces import write_surface  # meshio is slow to import

    surface, designs = body.surface, chosen.designs
    for number in range(designs.count):
        points = surface.points
        if designs.basis:
            points = designs.basis.deform(points, designs.coefficients[number])
        path = set_folder(workspace, chosen.name) / f"{store.design_id(number)}.{suffix}"
        with store.new_file(path) as partial:
            write_surface(partial, surface, points, body.solids)
        workspace.progress("Exporting", number + 1, designs.count, "")
