"""Finds a kernel's settings from the runs alone, always from the same start."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from foamcgm.numerics.arrays import Array
from foamcgm.rom.kernel.covariance import OF_INPUTS, RADIAL, SHAPE, TARGET_BEND, Kernel
from foamcgm.rom.kernel.warps import bent_targets

# Of the priors, on the logarithmic settings.
WIDTH, SHAPE_WIDTH, TARGET_BEND_WIDTH = 4.0, 1.5, 0.7
# A group's stretch, bend and amplitude depart from the shared ones by Student's t: not at all
# until the runs ask for it, and then as far as they ask.
DEPARTURE, BEND, FREEDOM = 1.0, 0.45, 3.0
ADDITIVE = -3.0  # the weight that the additive part starts from
SMALLEST_NOISE, OFF = -27.0, -60.0
MOST_STEPS = 120
LESSER_COLUMNS = 3  # a field tells that many times more than its modes' energies suggest

# From what `of_differences` gives and the targets, to a loss and its gradients by the matrix and by
# the targets.
Loss = Callable[[Array, float, Array], tuple[float, Array, Array]]


def leave_one_out(root: Array, determinant: float, targets: Array) -> tuple[float, Array, Array]:
    """n/2 log of the sum of squared leave-one-out errors, which have a closed form."""
    inverse = root.T @ root
    weights, diagonal = inverse @ targets, np.diag(inverse)[:, None]
    errors = weights / diagonal
    squares, pulled = np.sum(errors**2, axis=1), inverse @ (errors / diagonal)
    gradient = (inverse * (squares / diagonal[:, 0])) @ inverse - pulled @ weights.T
    runs, total = len(targets), squares.sum()
    return (
        runs / 2 * np.log(total),
        (gradient + gradient.T) * runs / (2 * total),
        pulled * runs / total,
    )


def likelihood(root: Array, determinant: float, targets: Array) -> tuple[float, Array, Array]:
    """Minus the log marginal likelihood, with the kernel's overall scale at its best."""
    whitened = root @ targets  # through the whole inverse, rounding can make `fit` negative
    weights, fit, freedom = root.T @ whitened, float(np.sum(whitened**2)), len(targets) - 1
    by_targets = freedom / fit * weights
    return (
        (freedom * np.log(fit) + determinant) / 2,
        (root.T @ root - by_targets @ weights.T) / 2,
        by_targets,
    )


def of_differences(factor: Array) -> tuple[Array, float]:
    """From a Cholesky factor: a root of the inverse and the log determinant, for any mean.

    The targets are centred, and a kernel must gain nothing by finding that they add up to zero.
    """
    root = lapack.dtrtri(np.asarray(factor, np.float64), lower=True)[0]
    ones = root.sum(axis=1)
    determinant = 2 * np.log(factor.diagonal()).sum() + np.log(ones @ ones)
    return root - np.outer(ones, ones @ root) / (ones @ ones), determinant


def cholesky(matrix: Array) -> Array:
    """Rounding can spoil a nearly singular matrix; a little more on its diagonal mends it."""
    doubles = np.asarray(matrix, np.float64)
    factor, failed = lapack.dpotrf(doubles, lower=True)
    extra = 1e-14 * float(matrix.trace())
    while failed and extra < np.inf:
        factor, failed = lapack.dpotrf(doubles + extra * np.eye(len(matrix)), lower=True)
        extra *= 100
    return factor


class Tuner:
    """Its variables are the shared settings, and then each group's departures from them."""

    def __init__(
        self,
        kernel: Kernel,
        starts: Sequence[float],
        loss: Loss,
        rich: bool,
        stepped: Sequence[int] = (),
    ) -> None:
        """`starts` are of the terms' weights and of the noise. A rich kernel has extras.

        The lone inputs at the places `stepped` get no bend, and no function of their own.
        """
        self._kernel, self._loss = kernel, loss
        groups, lone = int(kernel.groups.max(initial=-1)) + 1, len(kernel.lone) if rich else 0
        self._split = split = groups + len(starts)
        axes = np.eye(split + rich * (OF_INPUTS + 2 * lone))
        stretches, weights, extras = np.split(axes, [groups, split])
        # Each variable is a direction among the settings, a start, a width and its bounds.
        shared = [(axis, at, WIDTH, -20.0, 8.0) for axis, at in zip(weights, starts, strict=True)]
        shared[-1] = (*shared[-1][:3], SMALLEST_NOISE, 8.0)
        own = []
        if rich:
            bends, amplitudes = extras[OF_INPUTS : OF_INPUTS + lone], extras[OF_INPUTS + lone :]
            if stepped:
                shared.append((amplitudes[list(stepped)].sum(axis=0), OFF, WIDTH, OFF, OFF))
                bends[list(stepped)] = amplitudes[list(stepped)] = 0
            stretches[kernel.groups[kernel.lone]] += amplitudes
            quadratic = shared[1]
            shared[1] = (quadratic[0] + extras[RADIAL], *quadratic[1:])
            length, smoothness = extras[SHAPE]
            shared += [
                (amplitudes.sum(axis=0), ADDITIVE, WIDTH, -20, 8),
                (length, 0, SHAPE_WIDTH, -4, 3),
                (smoothness, 1, SHAPE_WIDTH, -1, 5),
                (extras[TARGET_BEND], 0, TARGET_BEND_WIDTH, -4, 4),
            ]
            own += [(axis, 0.0, BEND, -4.0, 4.0) for axis in bends]
            own += [(axis, 0.0, DEPARTURE, -20.0, 20.0) for axis in amplitudes]
        shared.append((stretches.sum(axis=0), -np.log(max(groups, 1)), WIDTH, -20, 8))
        own += [(axis, 0.0, DEPARTURE, -25.0, 20.0) for axis in stretches]
        columns = map(np.array, zip(*shared, *own, strict=True))
        self._directions, self._start, self._widths, *self._bounds = columns
        self._is_own = np.arange(len(self._start)) >= len(shared)

    @property
    def untuned(self) -> list[Array]:
        return np.split(self._start @ self._directions, [self._split])

    def tune(self, values: Array, targets: Array, bends_targets: bool) -> list[Array]:
        """The settings and the extras. Targets (runs, columns) lie between -1 and 1."""
        energies = np.sum(targets**2, axis=0)
        evidence = energies.sum() ** 2 / np.sum(energies**2)  # as of so many equal columns
        evidence *= min(len(energies), LESSER_COLUMNS)

        def objective(variables: Array) -> tuple[float, Array]:
            loss, gradient = self.misfit(
                values, targets, variables @ self._directions, bends_targets
            )
            away = (variables - self._start) / self._widths
            tails = (FREEDOM + 1) / 2 * np.log1p(away**2 / FREEDOM)
            penalty = np.where(self._is_own, tails, away**2 / 2).sum()
            pull = away * np.where(self._is_own, (FREEDOM + 1) / (FREEDOM + away**2), 1)
            gradient = evidence * self._directions @ gradient + pull / self._widths
            return evidence * loss + penalty, gradient

        steps = {"maxiter": MOST_STEPS, "maxfun": MOST_STEPS + 20, "maxcor": 20}
        best = minimize(
            objective,
            self._start,
            jac=True,
            method="L-BFGS-B",
            bounds=np.transpose(self._bounds),
            options=steps | {"gtol": 0.05, "ftol": 1e-5},
        )  # type: ignore[call-overload]
        return np.split(best.x @ self._directions, [self._split])

    def misfit(
        self, values: Array, targets: Array, together: Array, bends_targets: bool
    ) -> tuple[float, Array]:
        """The loss at the settings and extras, and its gradient by them."""
        settings, extras = together[: self._split], together[self._split :]
        matrix, pull_back = self._kernel.matrix(values, settings, extras)
        cost = 0.0
        if bends_targets:
            targets, slopes, cost, by_cost = bent_targets(targets, extras[TARGET_BEND])
        loss, by_matrix, by_targets = self._loss(*of_differences(cholesky(matrix)), targets)
        gradient = pull_back(by_matrix)
        if bends_targets:
            by_bend = np.vdot(by_targets, slopes) + by_cost
            gradient[self._split + TARGET_BEND] = by_bend
        return loss + cost, gradient
