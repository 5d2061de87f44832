"""How often a default MCMC run claims to have converged, and is wrong.

    python -m benchmarks.convergence [--sampler nuts] [--seeds 100] [part of a name ...]

Each target has an event of known probability. A run is wrong if its share of draws in that event
misses by more than four standard errors of the 400 effective draws that convergence promises. The
"random" targets are drawn anew for each seed.
"""

import argparse
import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numba import carray, cfunc, float64
from scipy import special, stats

from statrs_py import mcmc


@dataclass(frozen=True)
class Target:
    function: Callable
    """``f(n, x, gradient, data)``, for numba."""

    data: np.ndarray
    starts: Callable[[np.random.Generator], np.ndarray]
    event: Callable[[np.ndarray], np.ndarray]
    probability: float
    bounds: list | None = None


def normal_mixture(n, x, gradient, data):
    """``data`` is the count, then each normal's log-height, mean and precision matrix."""
    values = carray(data, 1 + int(carray(data, 1, float64)[0]) * (1 + n + n * n), float64)
    total = -math.inf
    for first in range(1, len(values), 1 + n + n * n):
        mean, precision = values[first + 1 :], values[first + 1 + n :]
        log, pulls = values[first], np.zeros(n)
        for i in range(n):
            for j in range(n):
                pulls[i] += precision[i * n + j] * (mean[j] - x[j])
            log += pulls[i] * (x[i] - mean[i]) / 2
        total = np.logaddexp(total, log)
        for i in range(n):
            gradient[i] += math.exp(log - total) * (pulls[i] - gradient[i])
    return total


def mixture(weights, means, covariances, starts):
    """The event is that the first normal is the likeliest."""
    laws = [stats.multivariate_normal(*law) for law in zip(means, covariances, strict=True)]
    weights, data = np.divide(weights, sum(weights)), [len(laws)]
    for weight, law in zip(weights, laws, strict=True):
        data += [np.log(weight) + law.logpdf(law.mean), *law.mean, *np.linalg.inv(law.cov).flat]

    def event(x):
        logs = [np.log(weight) + law.logpdf(x) for weight, law in zip(weights, laws, strict=True)]
        return np.argmax(logs, axis=0) == 0

    probability = weights @ [event(law.rvs(20_000, random_state=0)).mean() for law in laws]
    return Target(normal_mixture, np.array(data), starts, event, probability)


def scattered(size, scale=1.0):
    return lambda rng: scale * rng.normal(size=(4, size))


def at(*point):
    return lambda rng: np.array(point, dtype=float)


def nested(size, scales, starts):
    covariances = [scale**2 * np.eye(size) for scale in scales]
    return mixture([1] * len(scales), np.zeros((len(scales), size)), covariances, starts)


def crossed(size, width, angle, starts):
    """Two thin normals through the origin, the second at right angles to the first."""
    axes = np.eye(size)
    axes[:2, :2] = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    covariances = [width**2 * np.eye(size) + np.outer(axis, axis) for axis in axes[:2]]
    return mixture([1, 1], np.zeros((2, size)), covariances, starts)


def separate(means, weights):
    """Standard normals, with a start near each."""
    means = np.array(means, dtype=float)
    covariances, rows = [np.eye(means.shape[1])] * len(means), np.arange(max(4, len(means)))
    centres = means[rows % len(means)]
    return mixture(weights, means, covariances, lambda rng: rng.normal(centres, 2))


def random_covariance(rng, size, least, most):
    """With standard deviations between two powers of ten, along random axes."""
    axes = np.linalg.qr(rng.normal(size=(size, size)))[0]
    return axes * 100 ** rng.uniform(least, most, size) @ axes.T


def random_spike(rng):
    """A narrow normal somewhere inside a wide one, with the start in the narrow."""
    size, share, power = rng.integers(2, 13), rng.uniform(0.25, 0.75), rng.uniform(-2.5, -0.7)
    means = [rng.normal(0, 0.5, size), np.zeros(size)]
    covariances = [random_covariance(rng, size, p - 0.3, p + 0.3) for p in (power, 0)]
    return mixture([share, 1 - share], means, covariances, at(*means[0]))


def random_ridges(rng):
    """Two or three thin normals that cross away from their centres, with the start on one."""
    size, count, width = rng.integers(2, 6), rng.integers(2, 4), 10 ** rng.uniform(-2.5, -1.3)
    axes = rng.normal(size=(count, size))
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    means = axes * rng.normal(0, 0.5, (count, 1))
    covariances = [width**2 * np.eye(size) + np.outer(axis, axis) for axis in axes]
    return mixture(rng.uniform(1, 2, count), means, covariances, at(*axes[0]))


def random_modes(rng):
    """Two to four distant normals, with a start in each."""
    size, count = rng.integers(1, 9), rng.integers(2, 5)
    means = rng.normal(0, 12, (count, size))
    covariances = [random_covariance(rng, size, -0.7, 0.3) for _ in means]
    starts = [rng.multivariate_normal(means[i % count], covariances[i % count]) for i in range(4)]
    return mixture(rng.uniform(1, 3, count), means, covariances, at(*starts))


def peak_on_plateau(n, x, gradient, data):
    """Half the mass is flat on the unit box, and half a normal at 0.3. ``data`` is its widths."""
    widths, log = carray(data, n, float64), 0.0
    for i in range(n):
        log -= ((x[i] - 0.3) / widths[i]) ** 2 / 2 + math.log(widths[i] * math.sqrt(2 * math.pi))
    total = np.logaddexp(0, log)
    for i in range(n):
        gradient[i] = math.exp(log - total) * (0.3 - x[i]) / widths[i] ** 2
    return total


def plateau(widths, start):
    widths = np.array(widths)

    def event(x):
        return (abs(x - 0.3) < 4 * widths).all(axis=-1)

    probability = (1 + np.prod(8 * widths)) / 2
    starts, bounds = at(*[start] * len(widths)), [(0, 1)] * len(widths)
    return Target(peak_on_plateau, widths, starts, event, probability, bounds)


def line_in_noise(n, x, gradient, data):
    """The height and place of a line one channel wide, in 200 channels of unit noise."""
    counts, total = carray(data, 200, float64), 0.0
    for channel in range(max(int(x[1]) - 6, 0), min(int(x[1]) + 8, 200)):
        shape = math.exp(-((channel - x[1]) ** 2) / 2)
        total += x[0] * shape * (counts[channel] - x[0] * shape / 2)
        gradient[0] += shape * (counts[channel] - x[0] * shape)
        gradient[1] += shape * (counts[channel] - x[0] * shape) * x[0] * (channel - x[1])
    return total


def spectral_line(height, seed):
    channels, places = np.arange(200), np.arange(0.01, 199, 0.02)
    noise = np.random.default_rng(seed).normal(size=200)
    noise[116:125] = 0
    counts = height * np.exp(-((channels - 120) ** 2) / 2) + noise
    # At each place, the integral over the height is that of a truncated normal.
    shapes = np.exp(-((channels - places[:, None]) ** 2) / 2)
    norms = np.sqrt((shapes**2).sum(axis=1))
    scores = shapes @ counts / norms
    masses = (
        np.exp(scores**2 / 2) / norms * (special.ndtr(10 * norms - scores) - special.ndtr(-scores))
    )
    probability = masses[abs(places - 120) < 3].sum() / masses.sum()

    def event(x):
        return abs(x[..., 1] - 120) < 3

    return Target(line_in_noise, counts, at(height, 120), event, probability, [(0, 10), (0, 199)])


def funnel(n, x, gradient, data):
    total, gradient[0] = -(x[0] ** 2) / 18, -x[0] / 9
    for i in range(1, n):
        gradient[i] = -x[i] * math.exp(-x[0])
        total += (x[i] * gradient[i] - x[0]) / 2
        gradient[0] -= (x[i] * gradient[i] + 1) / 2
    return total


def banana(n, x, gradient, data):
    offset = x[1] - x[0] ** 2
    gradient[0], gradient[1] = 8 * offset * x[0] - x[0], -4 * offset
    return -(x[0] ** 2) / 2 - 2 * offset**2


def students(n, x, gradient, data):
    total = 0.0
    for i in range(n):
        total -= 2 * math.log1p(x[i] ** 2 / 3)
        gradient[i] = -4 * x[i] / (3 + x[i] ** 2)
    return total


def gammas(n, x, gradient, data):
    total = 0.0
    for i in range(n):
        total += math.log(x[i]) - x[i]
        gradient[i] = 1 / x[i] - 1
    return total


def one_mode(function, starts, law, bounds=None):
    """The event is the lowest fifth of the first parameter's ``law``."""
    return Target(function, np.zeros(1), starts, lambda x: x[..., 0] < law.ppf(0.2), 0.2, bounds)


TARGETS = {
    "nested, d=10": lambda: nested(10, [1, 0.1], scattered(10)),
    "nested, d=10, from the centre": lambda: nested(10, [1, 0.1], at(*[0] * 10)),
    "nested thrice, d=5": lambda: nested(5, [30, 1, 0.03], scattered(5)),
    "nested, d=20": lambda: nested(20, [1, 0.3], scattered(20)),
    "plateau, d=2": lambda: plateau([0.002] * 2, 0.3),
    "plateau, d=2, from the plateau": lambda: plateau([0.01] * 2, 0.7),
    "plateau, d=6": lambda: plateau([0.03, 0.01, 0.01, 1e-3, 1e-4, 1e-5], 0.3),
    "spectral line": lambda: spectral_line(2.8, 0),
    "spectral line, stronger": lambda: spectral_line(3.3, 1),
    "crossed, d=2": lambda: crossed(2, 0.01, 0, at(1, 0)),
    "crossed, d=2, thinner and turned": lambda: crossed(2, 0.001, 0.6, scattered(2)),
    "crossed, d=5": lambda: crossed(5, 0.02, 0, at(1, 0, 0, 0, 0)),
    "separate, d=8": lambda: separate([[-4] * 8, [4] * 8], [1, 3]),
    "separate sixfold, d=3": lambda: separate([*np.eye(3) * 15, *np.eye(3) * -15], [3] + [1] * 5),
    "ordinary normal, d=12": lambda: one_normal(12),
    "ordinary banana, d=2": lambda: one_mode(banana, scattered(2, 3), stats.norm()),
    "ordinary funnel, d=5": lambda: one_mode(funnel, scattered(5), stats.norm(0, 3)),
    "ordinary Student t3s, d=6": lambda: one_mode(students, scattered(6, 10), stats.t(3)),
    "ordinary gammas, d=10": lambda: one_mode(
        gammas, at(*[1] * 10), stats.gamma(2), [(0, None)] * 10
    ),
}


RANDOM_TARGETS = {
    "random spike": random_spike,
    "random ridges": random_ridges,
    "random modes": random_modes,
}


def one_normal(size):
    index = np.arange(size)
    covariance = 0.9 ** abs(index[:, None] - index)
    data = mixture([1], [np.zeros(size)], [covariance], None).data
    return Target(normal_mixture, data, scattered(size, 5), lambda x: x[..., 0] < 0, 0.5)


@cache
def compiled(function, sampler):
    pointer = "CPointer(float64), "
    both = cfunc(f"float64(intc, {2 * pointer}voidptr)", error_model="numpy", cache=True)(function)
    if sampler == "nuts":
        return both
    return cfunc(f"float64(intc, {pointer}voidptr)")(
        lambda n, x, data: both(n, x, np.zeros(n).ctypes, data)
    )


def outcome(target, sampler, seed):
    """Whether the run was right, warned or wrong."""
    rng = np.random.default_rng(seed)
    options = {"bounds": target.bounds, "args": (target.data,), "rng": rng}
    with warnings.catch_warnings(action="ignore", category=mcmc.ConvergenceWarning):
        density = compiled(target.function, sampler)
        result = getattr(mcmc, sampler)(density, target.starts(rng), **options)
    if not result.converged:
        return "warned"
    share = target.event(result.draws[:, :: max(1, result.draws.shape[1] // 1000)]).mean()
    error = math.sqrt(target.probability * (1 - target.probability) / 400)
    return "right" if abs(share - target.probability) < 4 * error else "wrong"


def counts(outcomes):
    return "".join(f"{outcomes.count(kind):8}" for kind in ("right", "warned", "wrong"))


def targets(name, seeds):
    if name in TARGETS:
        return [TARGETS[name]()] * seeds
    return [RANDOM_TARGETS[name](np.random.default_rng([1, seed])) for seed in range(seeds)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=[""])
    parser.add_argument("--sampler", choices=["metropolis", "nuts"], default="metropolis")
    parser.add_argument("--seeds", type=int, default=100)
    options = parser.parse_args()
    print(f"{'':34} right  warned   wrong  ms a run")
    everything = []
    for name in TARGETS | RANDOM_TARGETS:
        if any(part in name for part in options.names):
            runs = targets(name, options.seeds)
            compiled(runs[0].function, options.sampler)
            started = time.process_time()
            outcomes = [outcome(target, options.sampler, seed) for seed, target in enumerate(runs)]
            cost = 1000 * (time.process_time() - started) / options.seeds
            print(f"{name:32}{counts(outcomes)}{cost:10.0f}", flush=True)
            everything += outcomes
    print(f"{'all':32}{counts(everything)}")


if __name__ == "__main__":
    main()
