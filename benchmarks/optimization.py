"""`optimize` beside other optimisers: optimization.py [PROBLEM | lattice | gradients | fit]...

Flow and adjoint solves count alike. Each search's result is kept, so a repeat goes on.
"""

import json
import math
import statistics
import sys
import time
from itertools import zip_longest

import numpy as np
from harness import WORK
from optimization_adjoint import SET_UPS, with_openfoam
from optimization_cases import PROBLEMS, edit_settings
from optimization_peers import with_cobyqa, with_optuna

from foamcgm.foam.layout import MESH
from foamcgm.foam.mesh import read_mesh

SEEDS, RADII = range(5), (0.25, 0.5, 0.9)
SOLVES = {"bend": 16, "airfoil": 28, "ahmed": 12, "elbow": 24, "diffuser": 24, "cylinder": 24}
SHORTER = (10, 14, 20)  # the best design is trimmed last, so a longer search shows no gain by then


def with_foamcgm(problem, gradients, seed=0, lattice=None, solves=None):
    """The best gain after each solve. Its runs start cold."""
    study = problem.study(f"{problem.name}-foamcgm-{gradients}")
    if lattice:
        edit_settings(study.case, r"lattice .*", f"lattice {lattice};")
    started = time.perf_counter()
    found = study.optimize(
        minimize=problem.objective,
        limits=[f"{problem.held}==reference"] if problem.held else [],
        vary=problem.trim,
        n=solves or SOLVES[problem.name],
        gradients=gradients,
        seed=seed,
        no_confirm=True,
    )
    own = time.perf_counter() - started - _solver_seconds(study.case)
    print(
        f"  {problem.name}, {gradients}: {own / len(found.history):.2f} s a candidate", flush=True
    )
    gains = [0.0] * found.solves
    for solves, design in zip(found.solves_until, found.history, strict=True):
        gain = -found.change(design, problem.objective) if design.feasible else 0.0
        gains[solves - 1 :] = [max(gain, known) for known in gains[solves - 1 :]]
    # The control's trim is beyond -n, and costs a solve all the same.
    return [0.0] * (len(list(study.case.glob("foamcgmStudy/designs/control-*"))) - 1) + gains


def at_any_budget(problem, gradients, seed=0):
    budgets = (*SHORTER, None) if problem.trim else (None,)
    curves = [with_foamcgm(problem, gradients, seed, solves=solves) for solves in budgets]
    return np.maximum.accumulate([max(own) for own in zip_longest(*curves, fillvalue=0)]).tolist()


def _solver_seconds(case):
    """With writing each case."""
    folder = case / "foamcgmStudy"
    records = [*folder.glob("snapshots/[co]*/*/run.json"), *folder.glob("gradients/**/*.json")]
    return sum(json.loads(path.read_text())["seconds"] or 0 for path in records)


def kept(problem, label, search, *arguments, **options):
    path = WORK / "optimization/results" / f"{problem.name}-{label}.json"
    if not path.is_file():
        gains = search(problem, *arguments, **options)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(gains))
    return json.loads(path.read_text())


def solves_for(gain, gains):
    return next((solves for solves, own in enumerate(gains, 1) if own >= gain), math.inf)


def compare(problem):
    steps = SET_UPS[problem.name].first_steps
    curves = {
        "foamcgm": [kept(problem, "auto", at_any_budget, "auto")],
        "foamcgm, no gradients": [
            kept(problem, f"none-{s}", at_any_budget, "none", s) for s in SEEDS
        ],
        "OpenFOAM": [kept(problem, f"openfoam-{step}", with_openfoam, step) for step in steps],
        "Optuna": [kept(problem, f"optuna-{seed}", with_optuna, seed) for seed in SEEDS],
        "COBYQA": [kept(problem, f"cobyqa-{radius}", with_cobyqa, radius) for radius in RADII],
    }
    # The peer's last per cent of its gain may take as many solves as all the rest.
    peers = 0.99 * max(gains[-1] for gains in curves["OpenFOAM"])
    best = max(gains[-1] for own in curves.values() for gains in own)
    print(f"{problem.name}: OpenFOAM's final gain is {peers / 0.99:.2%}, the best known {best:.2%}")
    for name, own in curves.items():
        needs = [[solves_for(gain, gains) for gains in own] for gain in (peers, 0.9 * best)]
        # Settings are chosen, and seeds are not.
        pick = min if name in ("OpenFOAM", "COBYQA") else statistics.median
        finals = ", ".join(f"{gains[-1]:.2%} in {len(gains)}" for gains in own)
        print(f"  {name}: {pick(needs[0])} solves for the first; {finals}")
        print(f"    {pick(needs[1])} for 90% of the second, of {needs[1]}")


def lattices():
    for gradients in ("auto", "none"):
        coarse, fine = (
            kept(PROBLEMS["bend"], f"{gradients}-{size}", with_foamcgm, gradients, lattice=lattice)
            for size, lattice in ((20, "(5 2 1)"), (200, "(20 5 1)"))
        )
        gain = 0.95 * min(coarse[-1], fine[-1])
        needs = [solves_for(gain, gains) for gains in (coarse, fine)]
        print(f"bend, {gradients}: {gain:.1%} takes {needs} solves with 20 and 200 variables")


def differences():
    """Adjoint derivatives beside central differences, along four smooth shapes."""
    for name, problem in PROBLEMS.items():
        study = problem.study(f"{name}-gradients")
        outputs = [problem.objective, *filter(None, [problem.held])]
        study.sample(4, name="drawn")
        variables, table = study.designs("drawn").designs.variables, study.case / "steps.csv"
        steps = 0.1 * np.column_stack(list(variables.values()))
        header = ",".join(variables)
        np.savetxt(table, np.vstack([steps, -steps]), delimiter=",", header=header, comments="")
        study.sample(name="steps", table=table)
        solved = study.run("steps")
        study.run("reference", gradients=outputs)
        points = np.array([read_mesh(solved.folder / run.id / MESH).points for run in solved.runs])
        for path in study.case.glob("foamcgmStudy/gradients/reference/*/*/derivatives.npy"):
            record = json.loads(path.with_name("gradient.json").read_text())
            values = np.array([run.outputs[record["output"]] for run in solved.runs])
            theirs, ours = (
                values[:4] - values[4:],
                np.tensordot(points[:4] - points[4:], np.load(path)),
            )
            miss = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
            print(f"{name}, {record['output']}: {miss:.1%}; damped {record['damped']}", flush=True)


def fits():
    for name, sampling in (("bend", "smooth"), ("bend", "independent"), ("cylinder", "smooth")):
        problem = PROBLEMS[name]
        study = problem.study("fit")
        edit_settings(study.case, r"lattice", f"sampling {sampling}; lattice")
        errors = []
        for seed, count in enumerate((16, 4, 8, 16, 32, 64)):
            label, gradients = f"runs{seed}", problem.objective if seed in (1, 2) else ()
            study.sample(count, name=label, seed=seed)
            study.run(label, jobs=2, gradients=gradients)
            if seed:
                error = study.fit(label, test="runs0")[problem.objective].test_error
                errors.append(f"{count}{f' + {count}' if gradients else ''}: {error:.3f}")
        print(f"{name}, {sampling}; solves and test error/spread: {', '.join(errors)}", flush=True)


if __name__ == "__main__":
    for word in sys.argv[1:] or [
        "bend",
        "airfoil",
        "ahmed",
        "elbow",
        "diffuser",
        "lattice",
        "gradients",
        "fit",
    ]:
        if word in PROBLEMS:
            compare(PROBLEMS[word])
        else:
            {"lattice": lattices, "gradients": differences, "fit": fits}[word]()
