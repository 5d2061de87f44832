"""Rejection, importance sampling and Metropolis on one density, known up to a constant."""

import numpy as np
from matplotlib import pyplot as plt

from statrs_py import mcmc, plot
from statrs_py.distributions import Normal
from statrs_py.montecarlo import summarize
from statrs_py.sampling import RejectionSampler, importance_sample


def log_density(x):
    """Two wells, the right one deeper."""
    return -((x**2 - 1) ** 2) + x / 2


proposal = Normal(0, 1.5)

rejection = RejectionSampler(lambda x: np.exp(log_density(x)), proposal)
draws = rejection.sample(20_000, rng=0)
print(f"Rejection: mean {summarize(draws)}, {rejection.acceptance_rate:.0%} accepted")

weighted = importance_sample(log_density, proposal, 20_000, rng=1)
print(f"Importance sampling: mean {weighted.estimate()}, effective size {weighted.ess:.0f}")

run = mcmc.metropolis(lambda x: log_density(x[0]), [0.0], names=["x"], rng=2)
print(f"Metropolis: mean {run.draws.mean():.4f} ± {mcmc.mcse(run.draws)[0]:.4f}")
print(run.summary())

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 3.5), layout="constrained")
constant = weighted.normalizing_constant.mean
plot.samples(draws, lambda x: np.exp(log_density(x)) / constant, ax=left)
plot.trace(run, ax=middle)
plot.ranks(run, ax=right)
figure.savefig("one_density.png")
print("Wrote one_density.png")
