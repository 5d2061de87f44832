"""Monty Hall, by Bayes' rule and by simulation: should you switch doors?"""

import numpy as np

from statrs_py.distributions import Bernoulli, Categorical
from statrs_py.montecarlo import summarize
from statrs_py.naive_bayes import posterior

# You pick door 0. The host, who never shows the car, opens door 1.
stay, _, switch = posterior(prior=[1 / 3] * 3, likelihood=[1 / 2, 0, 1])
print(f"Bayes' rule: staying wins {stay:.4f}, switching wins {switch:.4f}")

rng, games = np.random.default_rng(0), 100_000
car = Categorical([1 / 3] * 3).sample(games, rng=rng)
opened = np.where(car == 0, 1 + Bernoulli(0.5).sample(games, rng=rng), 3 - car)
for strategy, door in {"staying": 0, "switching": 3 - opened}.items():
    wins = summarize(car == door)
    low, high = wins.interval(0.95)
    print(f"Simulation: {strategy} wins {wins}, 95% interval {low:.4f} to {high:.4f}")
