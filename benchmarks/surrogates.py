"""Surrogates of problems with a closed form, beside EZyRB, SMT and scikit-learn.

python benchmarks/surrogates.py [--seeds 5] [--no-peers] [PROBLEM]...
"""

import argparse
import warnings

import numpy as np
from surrogate_peers import PEERS, least_error
from surrogate_problems import PROBLEMS

from foamcgm.rom.arrays import fit_arrays

FIRST_SEED = 3  # lower seeds, and those from 100, have had a part in the method's design


def measured(problem, seed, peers):
    """The test error, the printed one over it, the share in the interval, and the best peer's."""
    x, y, new, truth = problem.draw(seed)
    fitted = fit_arrays(x, y)
    error = np.linalg.norm(fitted.predict(new) - truth) / np.linalg.norm(truth - y.mean(axis=0))
    low, high = fitted.interval(new)
    varies = np.abs(truth - fitted.predict(new)) + (high - low) > 1e-6 * y.std()
    held = np.mean(((low <= truth) & (truth <= high))[varies]) if varies.any() else np.nan
    best = min((least_error(peer, x, y, new, truth) for peer in peers), default=np.nan)
    return error, fitted.error / error, held, best


def learnable_noise(count=100):
    rng, learnt = np.random.default_rng(FIRST_SEED), 0
    for _ in range(count):
        x = rng.random((rng.integers(8, 41), rng.integers(1, 21)))
        learnt += not fit_arrays(x, rng.normal(size=len(x))).score.is_useless
    return learnt / count


def geometric_mean(values):
    return np.exp(np.log(values).mean(axis=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--no-peers", action="store_true")
    given, rows = parser.parse_args(), []
    peers = [] if given.no_peers else PEERS.values()
    print("| Problem | Inputs | Runs | Error | Best peer | Printed over true | In the interval |")
    for problem in PROBLEMS:
        if not given.names or problem.name in given.names:
            seeds = range(FIRST_SEED, FIRST_SEED + given.seeds)
            rows.append(np.array([measured(problem, seed, peers) for seed in seeds]))
            error, _, _, best = geometric_mean(rows[-1] + 1e-300)
            printed = ", ".join(f"{ratio:.2f}" for ratio in rows[-1][:, 1])
            cells = problem.name, len(problem.box), problem.runs, f"{error:.2g}", f"{best:.2g}"
            print("", *cells, printed, f"{rows[-1][:, 2].mean():.0%} |", sep=" | ", flush=True)
    errors, printed, held, best = np.array(rows).T
    over_peer = geometric_mean(errors / best)
    print(
        f"Error over the best peer's: {geometric_mean(over_peer):.2f} in the geometric mean, and "
        f"at most {over_peer.max():.2f}. The printed error is within a factor of 1.5 in "
        f"{np.mean(np.abs(np.log(printed)) < np.log(1.5)):.0%}. The intervals hold "
        f"{np.nanmean(held):.0%}, and at least {np.nanmin(held.mean(axis=0)):.0%} on each problem."
    )
    if not given.names:
        print(f"Pure noise is called learnable in {learnable_noise():.0%}.")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
