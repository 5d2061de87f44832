"""Naive Bayes as a textbook has it. Each function gives log P(query | class), rows × classes."""

import numpy as np


def memberships(y, weights):
    """Rows × classes: each row's weight under its own class."""
    return (y[:, None] == np.unique(y)) * weights[:, None]


def log_prior(y, weights, prior_alpha=0.0):
    counts = memberships(y, weights).sum(axis=0) + prior_alpha
    return np.log(counts / counts.sum())


def normalise(log_joint):
    shares = np.exp(log_joint - log_joint.max(axis=1, keepdims=True))
    return shares / shares.sum(axis=1, keepdims=True)


def moments(values, weights):
    mean = np.average(values, weights=weights)
    return mean, np.average((values - mean) ** 2, weights=weights)


def gaussian(X, y, weights, queries, var_smoothing=1e-9):
    """NaN is a missing cell."""
    members = memberships(y, weights)
    result = np.zeros((len(queries), members.shape[1]))
    for column, asked in zip(X.T, queries.T, strict=True):
        present = ~np.isnan(column) & (weights > 0)
        levels = np.unique(column[present])
        if len(levels) < 2:
            continue
        floor = np.diff(levels).min() ** 2 / 12 if len(levels) <= 64 else 0
        pooled = moments(column[present], weights[present])
        for index, own in enumerate(members[present].T):
            mean, variance = moments(column[present], own) if own.any() else pooled
            variance = max(variance, floor) + var_smoothing * pooled[1]
            density = -0.5 * (np.log(2 * np.pi * variance) + (asked - mean) ** 2 / variance)
            result[:, index] += np.where(np.isnan(asked), 0, density)
    return result


def multinomial(X, y, weights, queries, alpha=1.0):
    counts = memberships(y, weights).T @ X + alpha
    return queries @ np.log(counts / counts.sum(axis=1, keepdims=True)).T


def complement(X, y, weights, queries, alpha=1.0, norm=False):
    others = (y[:, None] != np.unique(y)) * weights[:, None]
    counts = others.T @ X + alpha
    scores = -np.log(counts / counts.sum(axis=1, keepdims=True))
    return queries @ (scores / scores.sum(axis=1, keepdims=True) if norm else scores).T


def bernoulli(X, y, weights, queries, alpha=1.0, binarize=0.0):
    members = memberships(y, weights)
    present, absent = members.T @ (binarize < X) + alpha, members.T @ (binarize >= X) + alpha
    total = present + absent
    asked = queries > binarize
    return asked @ np.log(present / total).T + ~asked @ np.log(absent / total).T


def categorical(X, y, weights, queries, alpha=1.0):
    """NaN is a missing cell."""
    members = memberships(y, weights)
    result = np.zeros((len(queries), members.shape[1]))
    for column, asked in zip(X.T, queries.T, strict=True):
        categories = np.unique(column[~np.isnan(column) & (weights > 0)])
        counts = members.T @ (column[:, None] == categories) + alpha
        shares = counts / counts.sum(axis=1, keepdims=True)
        result += (asked[:, None] == categories) @ np.log(shares).T
    return result
