"""A two-state Gaussian HMM tells calm markets from turbulent ones.

Pass a text file with one daily return, in per cent, per line; otherwise returns are simulated.
"""

import sys

import numpy as np
from matplotlib import pyplot as plt

from statrs_py import plot
from statrs_py.hmm import GaussianHMM

if len(sys.argv) > 1:
    returns = np.loadtxt(sys.argv[1])
else:
    market = GaussianHMM(2)
    market.startprob_, market.transmat_ = [1, 0], [[0.99, 0.01], [0.02, 0.98]]
    market.means_, market.covars_ = [[0.07], [0.0]], [[0.6**2], [1.4**2]]
    returns, _ = market.sample(2500, random_state=0)

model = GaussianHMM(2, random_state=0).fit(returns)
volatility = np.sqrt(model.covars_.ravel())
names = np.where(volatility == volatility.min(), "calm", "turbulent").tolist()
for state in np.argsort(volatility):
    days = 1 / (1 - model.transmat_[state, state])
    print(f"{names[state]}: volatility {volatility[state]:.1f}% a day, lasts {days:.0f} days")

figure, (left, right) = plt.subplots(
    1, 2, figsize=(12, 3.5), width_ratios=[3, 1], layout="constrained"
)
plot.hmm_states(model, returns, names=names, ax=left)
plot.transition_matrix(model, names=names, ax=right)
figure.savefig("market_regimes.png")
print("Wrote market_regimes.png")
