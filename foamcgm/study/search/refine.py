"""`refine`: runs the designs that improve the surrogate most."""

from collections.abc import Sequence

import numpy as np

from foamcgm.errors import FoamcgmError, suggest
from foamcgm.numerics.arrays import Array, Index
from foamcgm.rom.selection import evolve_designs
from foamcgm.study import store
from foamcgm.study.designs.real_shapes import redrawn
from foamcgm.study.designs.sets import Designs
from foamcgm.study.options import RefineOptions
from foamcgm.study.results.search import Refined, Round
from foamcgm.study.search.rounds import FittedRounds, failures, open_rounds
from foamcgm.study.surrogates.model import Model
from foamcgm.study.workspace import Workspace

PREFIX = "refine"
MOST_QUANTITIES = 4  # the worst ones steer the choice


def refine(workspace: Workspace, options: RefineOptions) -> Refined:
    target, names = options.target, options.quantities
    with store.lock(workspace.folder, "rounds", PREFIX):
        rounds = open_rounds(workspace, options, PREFIX)
        rounds.refit([], rounds.model.folder.name)  # if a parameter has been added
        name, history = rounds.model.folder.name, [_state(rounds.model, None, names)]
        # Rounds that an interrupted command chose come first.
        learnt = rounds.model.manifest.sets
        waiting = [
            earlier
            for earlier in rounds.earlier()
            if earlier.request.refines == rounds.model.manifest.identity
            and earlier.name not in learnt
            and rounds.is_current(earlier)
        ]

        def is_reached() -> bool:
            return target is not None and max(history[-1].errors.values()) <= target

        spent, failed = 0, []
        while spent < options.n and not is_reached():
            design_set = waiting.pop() if waiting else None
            if design_set is None:
                designs = choose(rounds, history[-1].errors, options.next_batch(spent))
                design_set = rounds.add(designs, refines=rounds.model.manifest.identity)
            failed += failures(rounds.solve(design_set.name))
            rounds.refit([design_set.name], name)
            history.append(_state(rounds.model, design_set.name, names))
            spent += design_set.designs.count
    return Refined(name, history, failed, target, is_reached())


def _state(model: Model, latest: str | None, names: Sequence[str]) -> Round:
    errors = {quantity.name: quantity.error for quantity in model.fitted.quantities}
    for name in names:
        if name not in errors:
            raise FoamcgmError(f"no field or output '{name}'. {suggest(name, errors)}")
    return Round(latest, len(model.manifest.runs), {n: errors[n] for n in names or errors})


def choose(rounds: FittedRounds, errors: dict[str, float], count: int) -> Designs:
    model, keys = rounds.model, list(rounds.workspace.settings.parameters)
    rng = np.random.default_rng([rounds.options.seed, len(rounds.earlier())])

    def designs_at(unit: Array) -> Designs:
        shape = unit[:, len(keys) :]
        variables = rounds.source.from_unit(shape) if rounds.source else shape
        return rounds.designs(variables, dict(zip(keys, unit.T, strict=False)), {}, bounded=True)

    regressors = []
    for name in sorted(errors, key=errors.__getitem__, reverse=True)[:MOST_QUANTITIES]:
        surrogate = model.output(name) if name in model.outputs else model.field(name)
        if surrogate.regressor:
            regressors.append((surrogate.regressor, errors[name] ** 2))
    if not regressors:
        raise FoamcgmError(
            f"{', '.join(errors)}: the same in every run, so there is nothing to learn."
        )
    picks = evolve_designs(
        regressors,
        model.encoding(model.rows),
        lambda unit: model.inputs(designs_at(unit)),
        (count, len(keys) + len(rounds.names)),
        rng,
        lambda done, total: rounds.workspace.progress("Choosing designs", done, total, ""),
    )
    if rounds.source:

        def with_shape(shape: Array, numbers: Index) -> Designs:
            return designs_at(np.hstack([picks[numbers, : len(keys)], shape]))

        shapes, seed = picks[:, len(keys) :], rounds.options.seed
        picks[:, len(keys) :] = redrawn(rounds.source.shapes, shapes, with_shape, seed)
    return designs_at(picks)
