"""POD, fitting and predicting."""

import shutil
import time
import tracemalloc
from functools import partial

import numpy as np
from harness import compare, scratch, seconds

from foamcgm.numerics.pod import pod
from foamcgm.rom.kernels import Rbf
from foamcgm.rom.regressor import Inputs
from foamcgm.rom.surrogate import fit_surrogate
from foamcgm.study.store.allowance import within_memory
from foamcgm.study.store.array_files import map_array, new_mapped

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
    label = f"Fit with 10-fold validation and error fields, 1,300,000 x 80, rank {RANK}"
    compare(label, fitted, {"EZyRB, fit alone": plain})
    validated = plain + seconds(lambda: made["theirs"].kfold_cv_error(10), 1)
    compare(label, fitted, {"EZyRB, fit and 10 folds": validated})
    modes, weights = made["ours"].modes, np.ones(RANK, dtype=np.float32)
    predicted = seconds(lambda: made["ours"].predict(new), 20)
    label = "Predicting one field of 1,300,000 values"
    compare(label, predicted, {"EZyRB": seconds(lambda: made["theirs"].predict(new), 20)})
    compare(label, predicted, {"matrix-vector product": seconds(lambda: weights @ modes, 20)})


def out_of_core():
    """Snapshots of 3.9 million values, as U has on the paper's hull; a tenth and ten times."""
    for values, runs in ((390_000, 64), (3_900_000, 64), (39_000_000, 64)):
        folder, (variables, small) = scratch("large"), synthetic(1000, runs)
        for number, row in enumerate(small):
            np.save(folder / f"{number}.npy", np.tile(row, values // 1000))
        mapped = [map_array(folder / f"{number}.npy") for number in range(runs)]
        on_disk, started = partial(new_mapped, folder / "modes.npy"), time.perf_counter()
        tracemalloc.start()
        with within_memory(2):
            found = fit_surrogate(Inputs.of(variables), mapped, {"rbf": Rbf}, allocate=on_disk)
        took, peak = time.perf_counter() - started, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        exact = np.linalg.svd(small - small.mean(axis=0), compute_uv=False) * (values / 1000) ** 0.5
        print(
            f"Fit from disk, {values:,} x {runs} ({values * runs * 8e-9:.3g} GB): {took:.3g} s, "
            f"{peak / 1e6:,.0f} MB allocated; 30 singular values within "
            f"{np.abs(found.singular_values[:30] / exact[:30] - 1).max():.0e}",
            flush=True,
        )
        shutil.rmtree(folder)


BENCHMARKS = [decomposition, surrogate, out_of_core]
