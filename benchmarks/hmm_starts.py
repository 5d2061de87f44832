"""How often a default HMM fit ends in a poor optimum and yet says that it has converged.

    python -m benchmarks.hmm_starts [COUNT [FIRST_SEED]]

Each seed draws a model and a sequence from it. A fit is wrong if its log-likelihood ends more than
``MARGIN`` below that of Baum-Welch started at the true parameters.
"""

import sys
import time
import warnings
from collections import Counter
from typing import Any

import numpy as np
from sklearn.base import clone

from statrs_py import hmm

MARGIN = 5.0

# On fewer rows than this, the best fit of a state follows the noise and not the truth.
LEAST_VISITS = 30

KINDS = ("diag", "full", "poisson", "categorical", "multinomial", "mixture")


def transitions(n: int, rng: np.random.Generator) -> np.ndarray:
    """Chains that stay, for the same time in each state or not, and chains that mostly move on."""
    moves = rng.dirichlet(np.full(n, rng.choice([0.3, 3.0])), n)
    stay = [np.full(n, 0.9), rng.uniform(0.6, 0.98, n), np.zeros(n)][rng.integers(3)]
    return np.diag(stay) + (1 - stay[:, None]) * (0.98 * moves + 0.02 / n)


def true_model(kind: str, n: int, rng: np.random.Generator) -> Any:
    columns = int(rng.integers(2, 6))
    if kind == "categorical":
        model = hmm.CategoricalHMM(n, n_features=3 * n)
        model.emissionprob_ = rng.dirichlet(np.full(3 * n, 0.2), n)
    elif kind == "multinomial":
        model = hmm.MultinomialHMM(n, n_trials=12)
        model.emissionprob_ = rng.dirichlet(np.ones(columns + 2), n)
    elif kind == "poisson":
        model = hmm.PoissonHMM(n)
        model.lambdas_ = rng.lognormal(1.5, 1, (n, columns))
    elif kind == "mixture":
        model = hmm.GMMHMM(n, n_mix=2)
        model.weights_ = rng.dirichlet([5, 5], n)
        model.means_ = rng.normal(0, 3, (n, 2, columns))
        model.covars_ = rng.uniform(0.5, 1.5, (n, 2, columns))
    else:
        model = hmm.GaussianHMM(n, kind)
        model.means_ = rng.normal(0, 2, (n, columns))
        roots = rng.normal(size=(n, columns, 2 * columns))
        matrices = roots @ roots.swapaxes(1, 2) / (2 * columns)
        model.covars_ = matrices if kind == "full" else matrices.diagonal(0, 1, 2)
    model.startprob_, model.transmat_ = np.full(n, 1 / n), transitions(n, rng)
    return model


def problem(seed: int) -> tuple[str, Any, np.ndarray]:
    """The kind of emission, the true model, and 200 steps for each of its states."""
    rng, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    n = int(rng.integers(2, 7 if kind == "mixture" else 13))
    while True:
        truth = true_model(kind, n, rng)
        X, states = truth.sample(200 * n, rng)
        if np.bincount(states, minlength=n).min() >= LEAST_VISITS:
            return kind, truth, X


def main(count: int = 500, first_seed: int = 0) -> None:
    warnings.simplefilter("ignore")
    wrong: Counter[str] = Counter()
    unconverged, seconds = 0, 0.0
    for seed in range(first_seed, first_seed + count):
        kind, truth, X = problem(seed)
        began = time.process_time()
        model = clone(truth).set_params(random_state=seed).fit(X)
        seconds += time.process_time() - began
        shortfall = truth.set_params(init_params="").fit(X).score(X) - model.score(X)
        unconverged += not model.converged_
        if model.converged_ and shortfall > MARGIN:
            wrong[kind] += 1
            print(f"seed {seed}: {kind}, {model.n_components} states, {shortfall:.1f} short")
    print(f"{wrong.total()} of {count} wrong while converged: {dict(wrong)}")
    print(f"{unconverged} did not converge; {seconds / count:.3f} CPU seconds a fit")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
