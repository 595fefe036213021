"""Other libraries' surrogates. Each yields its predictions at several settings.

They get inputs in the unit cube, and a field as its POD coefficients, scaled as each prefers.
"""

from contextlib import suppress

import numpy as np

MOST_MODES = 20
MOST_INPUTS_TO_WEIGH = 25  # SMT's kriging takes hours with more, and has KPLS for those


def ezyrb(x, y, new):
    from ezyrb import GPR, RBF

    shaped = [
        RBF(kernel=kernel, epsilon=epsilon, degree=0)
        for kernel in ("gaussian", "multiquadric")
        for epsilon in (0.3, 1, 3)
    ]
    for regressor in (RBF(), RBF(kernel="cubic"), *shaped, GPR(optimization_restart=3)):
        with suppress(ValueError, np.linalg.LinAlgError):  # it needs more runs than inputs
            regressor.fit(x, y)
            yield regressor.predict(new)


def scikit_learn(x, y, new):
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, Matern, WhiteKernel

    lengths, bounds = np.full(x.shape[1], np.sqrt(x.shape[1]) / 2), (1e-2, 1e3)
    for kernel in (RBF(lengths, bounds), Matern(lengths, bounds, nu=2.5), RBF(1.0, bounds)):
        whole = 1.0 * kernel + WhiteKernel(1e-4, (1e-12, 10))
        model = GaussianProcessRegressor(whole, n_restarts_optimizer=2, random_state=0)
        yield model.fit(x, y / y.std()).predict(new) * y.std()


def smt(x, y, new):
    from smt.surrogate_models import KPLS, KRG

    common = {"print_global": False, "n_start": 3}
    makers = [lambda: KPLS(n_comp=min(3, x.shape[1]), theta0=[0.01], **common)]
    if x.shape[1] <= MOST_INPUTS_TO_WEIGH:
        makers += [lambda: KRG(**common), lambda: KRG(corr="matern52", eval_noise=True, **common)]
    for make in makers:
        with suppress(ValueError, np.linalg.LinAlgError):
            model = make()
            model.set_training_values(x, y)
            model.train()
            yield model.predict_values(new)


PEERS = {"EZyRB": ezyrb, "SMT": smt, "scikit-learn": scikit_learn}


def least_error(peer, x, y, new, truth):
    """Over the spread, at the settings that do best on the test runs, which flatters the peer."""
    low, span, mean = x.min(axis=0), np.ptp(x, axis=0), y.mean(axis=0)
    known, truth = ((values - mean).reshape(len(values), -1) for values in (y, truth))
    modes = np.linalg.svd(known, full_matrices=False)[2][: min(MOST_MODES, len(x) - 1)]
    errors = [
        np.linalg.norm(predicted.reshape(len(new), -1)[:, :rank] @ modes[:rank] - truth)
        for predicted in peer((x - low) / span, known @ modes.T, (new - low) / span)
        for rank in range(1, len(modes) + 1)
    ]
    return np.nanmin([np.inf, *errors]) / np.linalg.norm(truth)
