"""`refine`: runs the designs that improve the surrogate most."""

from collections.abc import Sequence

import numpy as np

from foamcgm.errors import FoamcgmError, suggest
from foamcgm.numerics.arrays import Array
from foamcgm.numerics.sampling import space_filling
from foamcgm.rom.selection import as_process, most_informative
from foamcgm.study import store
from foamcgm.study.designs.sets import Designs
from foamcgm.study.results.search import Refined, Round
from foamcgm.study.search.rounds import Plan, Rounds, failures
from foamcgm.study.surrogates.fit import quantities
from foamcgm.study.surrogates.model import Model
from foamcgm.study.workspace import Workspace

PREFIX = "refine"
CANDIDATES = 150
GENERATIONS = 20
MUTATION = 0.15  # the share of a pick's coordinates that is drawn anew
WANTED = 250
MOST_QUANTITIES = 4  # the worst ones steer the choice


def refine(workspace: Workspace, plan: Plan, target: float | None, names: Sequence[str]) -> Refined:
    if target is not None and not target > 0:
        raise FoamcgmError("the target is an error over the spread, above 0, such as 0.05.")
    with store.lock(workspace.folder, "rounds", PREFIX):
        rounds = Rounds(workspace, plan, PREFIX)
        name, history = rounds.model.folder.name, [_state(rounds.model, None, names)]
        # Rounds that an interrupted command chose come first.
        learnt = rounds.model.manifest["sets"]
        waiting = [
            one
            for one in rounds.earlier()
            if one.request.get("refines") == rounds.model.manifest["identity"]
            and one.name not in learnt
            and rounds.is_current(one)
        ]

        def is_reached() -> bool:
            return target is not None and max(history[-1].errors.values()) <= target

        spent, failed = 0, []
        while spent < plan.budget and not is_reached():
            chosen = waiting.pop() if waiting else None
            if chosen is None:
                designs = choose(rounds, history[-1].errors, plan.next_batch(spent))
                chosen = rounds.add(designs, {"refines": rounds.model.manifest["identity"]})
            failed += failures(rounds.solve(chosen.name))
            rounds.refit([chosen.name], name)
            history.append(_state(rounds.model, chosen.name, names))
            spent += chosen.designs.count
    return Refined(name, history, failed, target, is_reached())


def _state(model: Model, latest: str | None, names: Sequence[str]) -> Round:
    errors = {one.name: one.error for one in quantities(model.manifest)}
    for name in names:
        if name not in errors:
            raise FoamcgmError(f"no field or output '{name}'. {suggest(name, errors)}")
    return Round(latest, len(model.manifest["runs"]), {n: errors[n] for n in names or errors})


def choose(rounds: Rounds, errors: dict[str, float], count: int) -> Designs:
    model, keys = rounds.model, list(rounds.workspace.settings.parameters)
    rng = np.random.default_rng([rounds.plan.seed, len(rounds.earlier())])

    def designs_at(unit: Array) -> Designs:
        shape = unit[:, len(keys) :]
        variables = rounds.source.spread(shape) if rounds.source else shape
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
    known, width = model.encoding(model.rows), len(keys) + len(rounds.names)
    regressors = [(as_process(regressor, known), weight) for regressor, weight in regressors]
    wanted = model.inputs(designs_at(space_filling(WANTED, width, int(rng.integers(1 << 30)))))
    offered = rng.random((CANDIDATES + count, width))
    # In many dimensions no random design is a good one, so the picks are bred.
    for generation in range(GENERATIONS):
        rounds.workspace.progress("Choosing designs", generation, GENERATIONS, "")
        inputs = model.inputs(designs_at(offered))
        picks = offered[most_informative(regressors, known, inputs, wanted, count)]
        children = picks[np.arange(CANDIDATES) % count]
        changed = rng.random(children.shape) < max(MUTATION, 1 / width)
        offered = np.vstack([picks, np.where(changed, rng.random(children.shape), children)])
    rounds.workspace.progress("Choosing designs", GENERATIONS, GENERATIONS, "")
    return designs_at(picks)
