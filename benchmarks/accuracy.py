"""Surrogate errors on unseen runs beside EZyRB's, their intervals, and what `refine` saves.

python benchmarks/accuracy.py [bunny|airfoil|pitzDaily|refine]...
"""

import shutil
import sys
import warnings

import numpy as np
from harness import WORK, reference_of, scratch, template

from foamcgm import Study
from foamcgm.foam import installation
from foamcgm.study.runs.training_data import TrainingData
from foamcgm.study.surrogates.regions import Regions


def solved(study, **counts):
    for seed, (name, count) in enumerate(counts.items()):
        study.sample(count, name=name, seed=seed)
        study.run(name, jobs=2)
    return study


def ezyrb_error(study, name, field):
    """Its best over regressors and ranks, chosen on the test runs, which flatters it."""
    from ezyrb import GPR, POD, RBF, Database, ReducedOrderModel

    reference = reference_of(study)
    known, unseen = (TrainingData.load(reference.workspace, [n], False) for n in (name, "test"))
    root = np.sqrt(Regions(reference, known, []).whole(field))
    (x, y), (new, truth) = (
        (
            np.column_stack(list(data.designs[0].variables.values())),
            np.array([history[-1].ravel() * root for history in data.field(field)]),
        )
        for data in (known, unseen)
    )
    errors = []
    for rank in (3, 10, 30):
        for regressor in (
            RBF(),
            RBF(kernel="gaussian", epsilon=0.1, degree=0),
            GPR(optimization_restart=3),
        ):
            try:
                model = ReducedOrderModel(Database(x, y), POD(rank=rank), regressor).fit()
            except ValueError, np.linalg.LinAlgError:  # its RBF needs more runs than variables
                continue
            errors.append(np.linalg.norm(model.predict(new) - truth))
    return min(errors) / np.linalg.norm(truth - y.mean(axis=0))


def report(study, name):
    fitted = study.fit(name, test="test")
    for one in fitted.quantities:
        theirs = f"; EZyRB {ezyrb_error(study, name, one.name):.3f}" if one.kind == "field" else ""
        print(
            f"{study.case.name}, {fitted.runs} runs, {one.name}: error {one.test_error:.3f}, "
            f"{one.test_coverage:.0%} in the 90% interval{theirs}",
            flush=True,
        )


def bunny():
    study = solved(template("bunny"), train=80, test=60, few=40)
    report(study, "train")
    report(study, "few")


def airfoil():
    report(solved(template("airfoil"), train=40, test=40), "train")


def pitz_daily():
    case = WORK / "pitzDaily"
    if not case.exists():
        shutil.copytree(
            installation.require().tutorials / "incompressible/simpleFoam/pitzDaily", case
        )
    Study(case).init("upperWall")
    report(solved(Study(case), train=40, test=20), "train")


def refine():
    """From 20 runs on; the error of the bunny's field on the same unseen runs."""
    original, counts = solved(template("bunny"), train=80, test=60), (28, 36, 44, 52)
    errors = np.empty((5, 2, len(counts)))
    for seed in range(5):
        study = Study(
            shutil.copytree(
                original.case,
                scratch("refine") / "case",
                ignore=shutil.ignore_patterns("runs", "models"),
            )
        )

        def error(name, count, study=study, seed=seed):
            study.sample(count, name=name, seed=100 + seed)
            study.run(name, jobs=2)
            return study.fit(name, test="test", name=name)["T"].test_error

        error("start", 20)
        for place, count in enumerate(counts):
            study.refine(8, batch=8, quantities="T", model="start", seed=seed, jobs=2)
            errors[seed, 0, place] = study.model("start").fitted["T"].test_error
            errors[seed, 1, place] = error(f"filling{count}", count)
        print(
            f"seed {seed}, runs {counts}: refine, then space-filling\n{errors[seed].round(3)}",
            flush=True,
        )
    for target in (0.1, 0.07):
        needed = np.apply_along_axis(
            lambda e, t=target: np.interp(-np.log(t), -np.log(e), counts), 2, errors
        )
        print(f"Runs to reach {target}: {needed.mean(axis=0).round(1)}\n{needed.T.round(1)}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    studies = {"bunny": bunny, "airfoil": airfoil, "pitzDaily": pitz_daily, "refine": refine}
    for chosen in sys.argv[1:] or studies:
        studies[chosen]()
