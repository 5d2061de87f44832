"""The Metropolis–Hastings step and the convergence diagnostics, as a textbook has them."""

import math
from statistics import NormalDist

import numpy as np


def uniforms(state):
    """The stream of xoshiro256++, as numbers in (0, 1)."""
    a, b, c, d = map(int, state)
    mask = 2**64 - 1

    def rotate(word, bits):
        return (word << bits | word >> (64 - bits)) & mask

    while True:
        word = (rotate((a + d) & mask, 23) + a) & mask
        c, d = c ^ a, d ^ b
        a, b, c, d = a ^ d, b ^ c, c ^ (b << 17) & mask, rotate(d, 45)
        yield ((word >> 12) + 0.5) / 2**52


def metropolis_hastings(log_density, propose, point, uniform_stream, steps):
    """``propose`` returns a point and its log Hastings ratio."""
    path = []
    for _, uniform in zip(range(steps), uniform_stream, strict=False):
        candidate, log_hastings = propose(point)
        if math.log(uniform) < log_density(candidate) - log_density(point) + log_hastings:
            point = candidate
        path.append(point)
    return np.array(path)


def generate(kernel, latent):
    """The point to which a fitted flow maps a latent one."""
    size = len(latent)
    point = kernel["centre"] + np.reshape(kernel["factor"], (size, size)) @ latent
    for index, location, scale, growths in kernel["warps"]:
        y = point[index]
        growth = growths[int(y > 0)]
        curved = min(abs(y), 3.5 if growth > 0 else 1.5)
        distance = math.expm1(growth * curved) / growth
        distance += math.exp(growth * curved) * (abs(y) - curved)
        point[index] = location + scale * math.copysign(distance, y)
    for child, parent, location, scale, (a, b, c), growth in kernel["bends"]:
        t = (point[parent] - location) / scale
        curved = np.clip(t, -5, 5)
        path = a + b * t + c * curved * (2 * t - curved)
        point[child] = path + math.exp(growth * curved) * point[child]
    return point


def log_volume(kernel, latent):
    """The flow's log-Jacobian, by differences."""
    steps = 1e-6 * np.eye(len(latent))
    columns = [generate(kernel, latent + h) - generate(kernel, latent - h) for h in steps]
    return np.linalg.slogdet(np.array(columns) / 2e-6)[1]


def student_density(latent, degrees, scale=1.0):
    size = len(latent)
    constant = math.gamma((degrees + size) / 2) / math.gamma(degrees / 2)
    constant /= (math.pi * degrees * scale**2) ** (size / 2)
    return constant * (1 + latent @ latent / (degrees * scale**2)) ** (-(degrees + size) / 2)


def acceptance(kernel, move, log_density, old, new):
    """The chance of accepting a move between two latent points."""
    degrees = kernel["degrees"]

    def log_weight(latent):
        invariant = 1.0 if move == "walk" else student_density(latent, degrees)
        if move == "independent":
            wide = student_density(latent, max(degrees / 2, 1), 1 + 2 / np.cbrt(len(latent)))
            invariant = 0.94 * invariant + 0.06 * wide
        log_target = log_density(generate(kernel, latent)) + log_volume(kernel, latent)
        return log_target - math.log(invariant)

    return math.exp(min(log_weight(new) - log_weight(old), 0))


def split(chains):
    half = chains.shape[1] // 2
    return np.concatenate([chains[:, :half], chains[:, -half:]])


def normal_scores(chains):
    _, groups, counts = np.unique(chains, return_inverse=True, return_counts=True)
    ranks = np.cumsum(counts) - (counts - 1) / 2
    scores = [NormalDist().inv_cdf((rank - 3 / 8) / (chains.size + 1 / 4)) for rank in ranks]
    return np.array(scores)[groups].reshape(chains.shape)


def plain_rhat(chains):
    length = chains.shape[1]
    within, between = chains.var(axis=1, ddof=1).mean(), chains.mean(axis=1).var(ddof=1)
    return math.sqrt((length - 1) / length + between / within)


def rhat(chains):
    halves = split(chains)
    folded = np.abs(halves - np.median(halves))
    return max(plain_rhat(normal_scores(halves)), plain_rhat(normal_scores(folded)))


def effective_size(chains):
    """Geyer's initial monotone sequence, over the autocorrelations of all the chains together."""
    length = chains.shape[1]
    centred = chains - chains.mean(axis=1, keepdims=True)
    lagged = [np.correlate(chain, chain, "full")[length - 1 :] / length for chain in centred]
    autocovariance = np.mean(lagged, axis=0)
    total = autocovariance[0] + chains.mean(axis=1).var(ddof=1)
    rho = 1 - (autocovariance[0] * length / (length - 1) - autocovariance) / total
    rho[0] = 1
    pairs = rho[: length // 2 * 2].reshape(-1, 2).sum(axis=1)
    used = next(k for k, pair in enumerate(pairs) if pair <= 0 or 2 * k + 4 >= length)
    leftover = rho[2 * used] if pairs[used] >= 0 else max(rho[2 * used], 0)
    time = 2 * np.minimum.accumulate(pairs[:used]).sum() - 1 + leftover
    return chains.size / max(time, 1 / math.log10(chains.size))


def ess_bulk(chains):
    return effective_size(normal_scores(split(chains)))


def ess_tail(chains):
    indicators = [split(chains <= limit) for limit in np.quantile(chains, [0.05, 0.95])]
    return min(effective_size(1.0 * i) if i.min() < i.max() else i.size for i in indicators)


def mcse(chains):
    return chains.std(ddof=1) / math.sqrt(effective_size(split(chains)))
