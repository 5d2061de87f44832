"""Hidden Markov models in log space, and by listing every path."""

import itertools

import numpy as np
from scipy import stats


def log(values):
    with np.errstate(divide="ignore"):
        return np.log(values)


def log_sum(values, axis=None):
    return np.logaddexp.reduce(values, axis=axis)


def path_log_probability(start, transitions, logs, path):
    path = np.asarray(path)
    moves = log(transitions)[path[:-1], path[1:]].sum()
    return log(start)[path[0]] + moves + logs[np.arange(len(path)), path].sum()


def enumerate_paths(start, transitions, logs):
    """Every path, and its joint log-probability with the data."""
    paths = np.array(list(itertools.product(range(len(start)), repeat=len(logs))))
    return paths, np.array([path_log_probability(start, transitions, logs, p) for p in paths])


def forward(start, transitions, logs):
    """The log filter at each step, and the log-likelihood. The filter is None if that is -inf."""
    filtered, predicted, total = np.empty_like(logs), log(start), 0.0
    log_transitions = log(transitions)
    for t, row in enumerate(logs):
        evidence = log_sum(predicted + row)
        if evidence == -np.inf:
            return None, -np.inf
        filtered[t], total = predicted + row - evidence, total + evidence
        predicted = log_sum(filtered[t][:, None] + log_transitions, axis=0)
    return filtered, total


def forward_backward(start, transitions, logs):
    """The log-likelihood, the posteriors, and the expected number of each transition."""
    filtered, total = forward(start, transitions, logs)
    log_transitions, beta = log(transitions), np.zeros(len(start))
    posteriors, counts = np.exp(filtered), np.zeros_like(log_transitions)
    for t in range(len(logs) - 2, -1, -1):
        onward = log_transitions + (logs[t + 1] + beta)
        flow = filtered[t][:, None] + onward
        scale = log_sum(flow)
        flow, beta = np.exp(flow - scale), log_sum(onward, axis=1) - scale
        posteriors[t], counts = flow.sum(axis=1), counts + flow
    return total, posteriors, counts


def best_log_probability(start, transitions, logs):
    best, log_transitions = log(start) + logs[0], log(transitions)
    for row in logs[1:]:
        best = (best[:, None] + log_transitions).max(axis=0) + row
    return best.max()


def expectations(start, transitions, logs, lengths):
    """The log-likelihood, the posteriors, and the updated start and transitions."""
    parts = [
        forward_backward(start, transitions, x) for x in np.split(logs, np.cumsum(lengths)[:-1])
    ]
    totals, posteriors, counts = zip(*parts, strict=True)
    counts = sum(counts)
    visits = counts.sum(axis=1, keepdims=True)
    updated = np.divide(counts, visits, out=np.array(transitions, dtype=float), where=visits > 0)
    first = np.mean([p[0] for p in posteriors], axis=0)
    return sum(totals), np.concatenate(posteriors), first, updated


def gaussian_logs(X, means, covariances):
    """Full matrices. A missing cell is marginalised."""
    logs = np.zeros((len(X), len(means)))
    patterns = ~np.isnan(X)
    for seen in np.unique(patterns[patterns.any(axis=1)], axis=0):
        rows = (patterns == seen).all(axis=1)
        for state, (mean, covariance) in enumerate(zip(means, covariances, strict=True)):
            law = stats.multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)])
            logs[rows, state] = law.logpdf(X[rows][:, seen])
    return logs


def gaussian_update(X, weights, mean, covariance):
    """A new mean and matrix. A missing cell counts by its law given the rest of its row."""
    filled, extra = X.copy(), np.zeros_like(covariance)
    for row, weight in zip(filled, weights, strict=True):
        gap = np.isnan(row)
        slope = np.linalg.solve(covariance[np.ix_(~gap, ~gap)], covariance[np.ix_(~gap, gap)]).T
        row[gap] = mean[gap] + slope @ (row - mean)[~gap]
        conditional = covariance[np.ix_(gap, gap)] - slope @ covariance[np.ix_(~gap, gap)]
        extra[np.ix_(gap, gap)] += weight * conditional
    mean = weights @ filled / weights.sum()
    return mean, ((filled - mean).T * weights @ (filled - mean) + extra) / weights.sum()


def poisson_logs(X, rates):
    return np.nansum(stats.poisson.logpmf(X[:, None, :], rates), axis=2)


def multinomial_logs(X, probabilities, trials):
    """The missing cells of a row are one category."""
    logs = np.zeros((len(X), len(probabilities)))
    for t, row in enumerate(X):
        gap = np.isnan(row)
        counts = np.r_[row[~gap], trials - row[~gap].sum()]
        for state, p in enumerate(probabilities):
            logs[t, state] = stats.multinomial.logpmf(counts, trials, np.r_[p[~gap], p[gap].sum()])
    return logs
