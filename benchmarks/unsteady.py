"""Unsteady surrogates beside EZyRB, PyDMD and scikit-learn.

    python benchmarks/unsteady.py pod
    python benchmarks/unsteady.py rivals CASE    # after ./Allrun of either moving airfoil
    python benchmarks/unsteady.py speed CASE

The rivals are given every advantage: the best of several settings, judged on the test run itself,
and the same one time shift that our own score may fit.
"""

import sys
import time
import warnings
from functools import partial

import ezyrb
import numpy as np
import pydmd
from scipy.interpolate import CubicSpline
from sklearn.utils.extmath import randomized_svd

from foamcgm import Study
from foamcgm.numerics.pod import leading_pod
from foamcgm.study.case.reference import ensure_reference
from foamcgm.study.runs.training_data import TrainingData
from foamcgm.study.workspace import Workspace

KERNELS = ("thin_plate_spline", "cubic", "quintic")


def timed(work, repeats=1):
    """The result, and the least CPU and wall seconds."""
    seconds = []
    for _ in range(repeats):
        cpu, wall = time.process_time(), time.perf_counter()
        result = work()
        seconds.append((time.process_time() - cpu, time.perf_counter() - wall))
    return result, *np.min(seconds, axis=0)


def pod(values=28_600, count=2_500, rank=100):
    """The paper's size. The singular values fall as 1/n, about as slowly as a wake's do."""
    rng, inner = np.random.default_rng(0), 500
    left = rng.normal(size=(count, inner))
    left = np.linalg.qr(left - left.mean(axis=0)).Q
    right = np.linalg.qr(rng.normal(size=(values, inner))).Q
    sizes = 1 / np.arange(1, inner + 1)
    snapshots = (left * sizes) @ right.T

    def with_ezyrb():
        reduction = ezyrb.POD("randomized_svd", rank=rank)
        reduction.fit(snapshots.T)
        return reduction.modes.T

    def with_sklearn(**options):
        return randomized_svd(snapshots, rank, random_state=0, **options)[2]

    contenders = {
        "foamcgm": lambda: leading_pod([snapshots], rank)[0].modes,
        "EZyRB": with_ezyrb,
        "scikit-learn": with_sklearn,
        "scikit-learn, our sketch size and one iteration": partial(
            with_sklearn, n_oversamples=rank, n_iter=1
        ),
    }
    ours = None
    for name, work in contenders.items():
        modes, cpu, wall = timed(work, 2)
        kept = np.sum((sizes[:, None] * (right.T @ np.linalg.qr(modes.T.astype(float)).Q)) ** 2)
        error = np.sqrt(np.sum(sizes**2) - kept) / np.linalg.norm(sizes[rank:])
        ours = ours or cpu
        print(
            f"{name}: {error:.4f} of the least error; "
            f"{cpu:.2f} s CPU ({cpu / ours:.1f} x), {wall:.2f} s wall"
        )


def velocities(workspace, name, times):
    """The parameter of each run, and its cells' velocities (runs, times, values) at these times."""
    data, cells = (
        TrainingData.load(workspace, [name], False),
        ensure_reference(workspace).mesh.cells.count,
    )
    runs = [
        CubicSpline(run.record.times, history[:, :cells, :2].reshape(len(history), -1))(times)
        for run, history in zip(data.runs, data.field("U"), strict=True)
    ]
    return np.column_stack(list(data.designs[0].parameters.values())), np.array(runs)


def ezyrb_trajectories(known, runs, new, regressor):
    database = ezyrb.Database(known, runs.reshape(len(runs), -1))
    model = ezyrb.ReducedOrderModel(database, ezyrb.POD("svd"), regressor).fit()
    predicted = model.predict(new)
    return getattr(predicted, "snapshots_matrix", predicted).reshape(runs.shape[1:])


def parametric_dmd(known, runs, new, rank, each_its_own):
    dmd = (
        [pydmd.DMD(svd_rank=-1, opt=True) for _ in runs]
        if each_its_own
        else pydmd.DMD(svd_rank=-1, opt=True)
    )
    model = pydmd.ParametricDMD(
        dmd, ezyrb.POD("randomized_svd", rank=rank), ezyrb.RBF(kernel="cubic")
    )
    model.fit(runs.transpose(0, 2, 1), known)
    model.parameters = new
    return model.reconstructed_data[0].T.real


def errors(predicted, truth, times, period):
    """L2 and fluctuation error. Given a period, after the best shift, where the two overlap."""
    error = np.linalg.norm(predicted - truth)
    if period:
        # Inner products give the error at any shift without forming the shifted fields.
        own, mixed, squares = predicted @ predicted.T, predicted @ truth.T, np.sum(truth**2, axis=1)
        curve = CubicSpline(times, np.eye(len(times)))
        for shift in np.linspace(-period / 2, period / 2, 601):
            inside = (times + shift >= times[0]) & (times + shift <= times[-1])
            weights = curve(times[inside] + shift)
            misses = np.vecdot(weights @ own - 2 * mixed.T[inside], weights) + squares[inside]
            error = min(error, np.sqrt(misses.mean() * len(times)))
    return error / np.linalg.norm(truth), error / np.linalg.norm(truth - truth.mean(axis=0))


def rivals(case):
    study = Study(case)
    workspace, model = Workspace(study.case, lambda *_: None), study.model()
    playback = model.play(study.designs("test").designs, fields=["U"])
    times, period = playback.times, playback.period
    known, runs = velocities(workspace, "train", times)
    new, (truth,) = velocities(workspace, "test", times)
    known, new = ((one - known.mean()) / known.std() for one in (known, new))
    ours = playback.fields["U"][:, : truth.shape[1] // 2, :2].reshape(truth.shape)
    contenders = {f"foamcgm, {model.folder.name}": lambda: ours}
    regressors = {kernel: ezyrb.RBF(kernel=kernel) for kernel in KERNELS}
    for name, regressor in (regressors | {"GPR": ezyrb.GPR()}).items():
        contenders[f"EZyRB, {name}"] = partial(ezyrb_trajectories, known, runs, new, regressor)
    for rank in (40, 300):
        for own in (False, True):
            label = f"PyDMD, {rank} modes, {'partitioned' if own else 'monolithic'}"
            contenders[label] = partial(parametric_dmd, known, runs, new, rank, own)
    shifting = model.flow.regimes[0].alignment.by_phase
    for name, work in contenders.items():
        l2, fluctuation = errors(work(), truth, times, period if shifting else None)
        print(f"{name}: L2 {l2:.3%}, fluctuation {fluctuation:.2%}", flush=True)
    if not shifting:
        left_out(model, known, runs)


def left_out(model, known, runs):
    """The L2 error at each inner parameter value, predicted from the other runs."""
    inner = np.argsort(known[:, 0])[1:-1]
    scores = {score.run: score.fields["U"]["l2"] for score in model.fitted.scores}
    rows = {"foamcgm": [scores[model.manifest.runs[run]] for run in inner]}
    # Coordinates that keep every distance make EZyRB's many fits cheap, and change no result.
    flat = np.linalg.qr(runs.reshape(len(runs), -1).T, mode="r").T
    for kernel in KERNELS:
        rows[f"EZyRB, {kernel}"] = row = []
        for run in inner:
            others = np.delete(known, run, axis=0), np.delete(flat, run, axis=0)
            predicted = ezyrb_trajectories(*others, known[[run]], ezyrb.RBF(kernel=kernel))
            row.append(np.linalg.norm(predicted - flat[run]) / np.linalg.norm(flat[run]))
    for name, row in rows.items():
        print(f"left out, {name}:", *(f"{error:.2%}" for error in row))


def speed(case):
    study = Study(case)
    design = study.designs("test").designs
    playback, cpu, wall = timed(lambda: study.model().play(design), 3)
    print(
        f"{len(playback.times)} times in memory, the model loaded anew: "
        f"{cpu:.2f} s CPU, {wall:.2f} s wall"
    )
    _, cpu, wall = timed(lambda: study.predict("test"))
    log = (study.case / "foamcgmStudy/runs/test/0000/log.pimpleFoam").read_text()
    solver = float(log.rpartition("ExecutionTime = ")[2].split()[0])
    print(
        f"with the files: {cpu:.2f} s CPU, {wall:.2f} s wall; "
        f"the solver: {solver:.1f} s CPU ({solver / cpu:.0f} x)"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"pod": pod, "rivals": rivals, "speed": speed}[sys.argv[1]](*sys.argv[2:])
