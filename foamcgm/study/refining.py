"""`refine`: runs the designs that improve the surrogate most."""

from collections.abc import Sequence

import numpy as np

from foamcgm.errors import FoamcgmError, suggest
from foamcgm.numerics.arrays import Array
from foamcgm.rom.selection import most_informative
from foamcgm.study import store
from foamcgm.study.designs import Designs
from foamcgm.study.fitting import quantities
from foamcgm.study.model import Model
from foamcgm.study.rounds import Plan, Rounds, failures
from foamcgm.study.search_results import Refined, Round
from foamcgm.study.workspace import Workspace

PREFIX = "refine"
CANDIDATES = 700
WANTED = 300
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

    size = max(CANDIDATES, 2 * count), len(keys) + len(rounds.names)
    # Bold designs say more about a trend than mild ones, so both are on offer.
    boldness = rng.choice([1.0, 0.5, 0.2], (size[0], 1))
    offered = designs_at(np.clip(rng.beta(boldness, boldness, size), 0.01, 0.99))
    wanted = designs_at(rng.random((WANTED, size[1])))
    regressors = []
    for name in sorted(errors, key=errors.__getitem__, reverse=True)[:MOST_QUANTITIES]:
        surrogate = model.output(name) if name in model.outputs else model.field(name)
        if surrogate.regressor:
            regressors.append((surrogate.regressor, errors[name] ** 2))
    if not regressors:
        raise FoamcgmError(
            f"{', '.join(errors)}: the same in every run, so there is nothing to learn."
        )
    known = model.encoding(model.rows)
    return offered.take(
        most_informative(regressors, known, model.inputs(offered), model.inputs(wanted), count)
    )
