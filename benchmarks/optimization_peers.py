"""General optimisers on foamcgm's variables. Each returns the best gain after each solve."""

import contextlib

import cobyqa
import numpy as np
import optuna
from optimization_cases import edit_settings
from scipy.optimize import Bounds, NonlinearConstraint

from foamcgm.study.case.parameters import from_unit
from foamcgm.study.case.reference import ensure_reference
from foamcgm.study.designs.sets import save_set
from foamcgm.study.designs.sources import shape_source
from foamcgm.study.manifests.sets import Request
from foamcgm.study.options import FFD, RunOptions
from foamcgm.study.runners.run import run
from foamcgm.study.workspace import Workspace

# They need bounds, which `init` does not set. These hold most of the best gain known.
BOUNDS = {"bend": "(0 0.3 0)", "elbow": "0.25", "cylinder": "0.5"}
FAILED = 1.5  # times the original's value


class OutOfSolves(Exception):
    pass


class Solver:
    """Variables from -1 to 1, put onto the constraints. A spoilt mesh costs no solve."""

    def __init__(self, problem, label):
        study = problem.study(label)
        if problem.name in BOUNDS:
            bound = f"\n    amplitude {BOUNDS[problem.name]};"
            edit_settings(study.case, r"\n +(sampleA|a)mplitude.*", bound)
        self.problem, self.original = problem, study.run("reference").runs[0].outputs
        self.workspace = Workspace(study.case, lambda *_: None)
        self.source = shape_source(ensure_reference(self.workspace), FFD)
        self.names = [*self.source.names, *filter(None, [problem.trim])]
        self.size, self.gains = len(self.names), []
        self._known = {np.zeros(self.size).tobytes(): (1.0, 0.0)}

    def __call__(self, variables):
        """The objective over the original's, and by how much the held output has fallen."""
        key = (np.asarray(variables, float) + 0.0).tobytes()
        if key not in self._known:
            if len(self.gains) >= self.problem.budget or len(self._known) > 5 * self.problem.budget:
                raise OutOfSolves
            self._known[key] = self._solve(np.array([variables], float))
        return self._known[key]

    def _solve(self, variables):
        name, split = f"try-{len(self._known)}", len(self.source.names)
        trims = {
            key: from_unit(parameter, (1 + variables[:, split]) / 2)
            for key, parameter in self.workspace.settings.parameters.items()
        }
        designs = self.source.designs(variables[:, :split], trims, True)
        request = Request(origin=FFD, given=name)
        save_set(self.workspace, name, request, lambda: designs, self.source.shapes.names)
        (done,) = run(self.workspace, RunOptions(name)).runs
        value, fall, held = FAILED, 0.0, self.problem.held
        if done.state == "done":
            value = done.outputs[self.problem.objective] / self.original[self.problem.objective]
            fall = 1 - done.outputs[held] / self.original[held] if held else 0.0
        if done.state != "rejected":
            # A search that closes in on a limit from outside gets a thousandth of slack.
            self.gains.append(max([1 - value if fall <= 1e-3 else 0, *self.gains[-1:], 0]))
        return min(value, FAILED), fall


def with_optuna(problem, seed):
    solver = Solver(problem, f"{problem.name}-optuna-{seed}")
    names = solver.names

    def objective(trial):
        value, fall = solver([trial.suggest_float(name, -1, 1) for name in names])
        trial.set_user_attr("fall", fall)
        return value

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.GPSampler(
        seed=seed,
        n_startup_trials=7,
        deterministic_objective=True,
        constraints_func=(lambda trial: [trial.user_attrs["fall"]]) if problem.held else None,
    )
    search = optuna.create_study(sampler=sampler)
    search.enqueue_trial(dict.fromkeys(names, 0.0))
    with contextlib.suppress(OutOfSolves):
        search.optimize(objective, n_trials=5 * problem.budget)
    return solver.gains


def with_cobyqa(problem, radius):
    """With its smallest start-up design, one point more than there are variables."""
    solver = Solver(problem, f"{problem.name}-cobyqa-{radius}")
    limits = [NonlinearConstraint(lambda x: solver(x)[1], -np.inf, 0)] if problem.held else []
    with contextlib.suppress(OutOfSolves):
        cobyqa.minimize(
            lambda x: solver(x)[0],
            np.zeros(solver.size),
            bounds=Bounds(-np.ones(solver.size), np.ones(solver.size)),
            constraints=limits,
            options={"radius_init": radius, "nb_points": solver.size + 2},
        )
    return solver.gains
