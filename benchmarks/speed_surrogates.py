"""POD, fitting and predicting."""

import numpy as np
from harness import compare, seconds

from foamcgm.numerics.pod import pod
from foamcgm.rom.kernels import Rbf
from foamcgm.rom.regressor import Inputs
from foamcgm.rom.surrogate import fit_surrogate

RANK = 30


def synthetic(values, runs=80, seed=0):
    """Fields that depend smoothly on ten variables: (runs, 10) and (runs, values)."""
    rng = np.random.default_rng(seed)
    variables = rng.uniform(-1, 1, (runs, 10))
    strengths = np.sin(variables @ rng.normal(0, 0.3, (10, runs))) * 0.85 ** np.arange(runs)
    return variables, strengths @ rng.standard_normal((runs, values))


def ezyrb_methods(rank):
    from ezyrb import POD

    return {
        f"EZyRB {name}": POD(name, rank=rank) for name in ("correlation_matrix", "randomized_svd")
    }


def decomposition():
    for values, runs in ((130_000, 80), (1_300_000, 80), (130_000, 800)):
        snapshots = synthetic(values, runs)[1]
        peers = {
            name: seconds(lambda m=method, s=snapshots: m.fit(s.T))
            for name, method in ezyrb_methods(RANK).items()
        }
        ours = seconds(lambda s=snapshots: pod(s, rank=RANK))
        compare(f"POD, {values:,} x {runs}, rank {RANK}", ours, peers)


def surrogate():
    from ezyrb import POD, RBF, Database, ReducedOrderModel

    variables, snapshots = synthetic(1_300_000)
    inputs, new = Inputs.of(variables), variables[:1] / 2
    made = {}

    def ours():
        made["ours"] = fit_surrogate(inputs, snapshots, {"rbf": Rbf}, rank=RANK)

    def theirs():
        reduction = POD("correlation_matrix", rank=RANK)
        made["theirs"] = ReducedOrderModel(Database(variables, snapshots), reduction, RBF()).fit()

    fitted, plain = seconds(ours), seconds(theirs)
    label = f"Fit with 16-fold validation and error fields, 1,300,000 x 80, rank {RANK}"
    compare(label, fitted, {"EZyRB, fit alone": plain})
    validated = plain + seconds(lambda: made["theirs"].kfold_cv_error(16), 1)
    compare(label, fitted, {"EZyRB, fit and 16 folds": validated})
    modes, weights = made["ours"].modes, np.ones(RANK, dtype=np.float32)
    predicted = seconds(lambda: made["ours"].predict(new), 20)
    label = "Predicting one field of 1,300,000 values"
    compare(label, predicted, {"EZyRB": seconds(lambda: made["theirs"].predict(new), 20)})
    compare(label, predicted, {"matrix-vector product": seconds(lambda: weights @ modes, 20)})


BENCHMARKS = [decomposition, surrogate]
