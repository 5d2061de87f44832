"""Binomial(10, 0.5) by inverse transform, and the central limit theorem."""

import math

import numpy as np
from matplotlib import pyplot as plt

from statrs_py import plot
from statrs_py.distributions import Binomial, Normal

law, rng = Binomial(10, 0.5), np.random.default_rng(0)
figure, axes = plt.subplots(2, 3, figsize=(12, 6.5), layout="constrained")

for ax, size in zip(axes.flat, (10, 100, 1000, 10_000), strict=False):
    draws = law.ppf(rng.random(size))
    plot.samples(draws, law, ax=ax).set_xlim(-0.5, 10.5)
    gap = max(abs(np.mean(draws <= k) - law.cdf(k)) for k in range(11))
    print(f"{size:6} draws: the empirical cdf is at most {gap:.3f} from the exact one")

# The mean of n draws is nearly normal, with standard deviation sd / √n.
means = law.sample((10_000, 1000), rng=rng).mean(axis=1)
limit = Normal(law.mean(), law.std() / math.sqrt(1000))
print(f"Means of 1000 draws: sd {means.std():.3f}, in theory {limit.std():.3f}")
plot.samples(means, limit, ax=axes[1, 1]).set_title("Means of 1000 draws")
plot.running_estimate(draws, truth=law.mean(), ax=axes[1, 2])

figure.savefig("binomial.png")
print("Wrote binomial.png")
