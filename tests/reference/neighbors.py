"""Nearest neighbours by measuring every pair."""

import numpy as np


def distances(queries, rows, metric="minkowski", p=2, w=None):
    """The matrix of distances from each query to each row."""
    x = np.asarray(queries, dtype=np.float64)[:, None, :]
    y = np.asarray(rows, dtype=np.float64)[None, :, :]
    if metric == "hamming":
        return (x != y).mean(axis=2)
    if metric == "nan_euclidean":
        squares = (x - y) ** 2
        shared = (~np.isnan(squares)).sum(axis=2)
        scaled = np.nansum(squares, axis=2) / np.maximum(shared, 1) * x.shape[2]
        return np.where(shared > 0, np.sqrt(scaled), np.inf)
    if metric == "cosine":
        products, squares = (x * y).sum(axis=2), (x * x).sum(axis=2) * (y * y).sum(axis=2)
        # Through the square, which for whole numbers is rounded once, so that equal angles tie.
        return 1 - np.sign(products) * np.sqrt(products**2 / np.where(squares > 0, squares, 1))
    if metric == "haversine":
        north, east = np.moveaxis(np.sin((x - y) / 2) ** 2, 2, 0)
        half_chord = north + np.cos(x[..., 0]) * np.cos(y[..., 0]) * east
        return 2 * np.arcsin(np.sqrt(half_chord.clip(0, 1)))
    w = np.ones(x.shape[2]) if w is None else np.asarray(w)
    if p == np.inf:
        return (abs(x - y) * (w > 0)).max(axis=2)
    return (w * abs(x - y) ** p).sum(axis=2) ** (1 / p)


def nearest(matrix, k, skip_diagonal=False):
    """The k smallest of each row, and their columns: the lower column first among equals."""
    order = np.argsort(matrix, axis=1, kind="stable")
    if skip_diagonal:
        order = np.array([row[row != i] for i, row in enumerate(order)])
    return np.take_along_axis(matrix, order[:, :k], axis=1), order[:, :k]


def within(matrix, radius):
    """For each row, the columns that hold at most its radius."""
    return [np.flatnonzero(row) for row in matrix <= np.reshape(radius, (-1, 1))]


def vote_weights(distances, weights):
    """The weights of one query's neighbours."""
    if weights == "uniform":
        return np.ones(len(distances))
    if weights == "distance":
        return 1 / distances if distances.all() else 1.0 * (distances == 0)
    return weights(distances)


def probabilities(distances, codes, n_classes, weights):
    """Each class's share of the votes, from each query's distances and neighbours' classes."""
    lists = zip(distances, codes, strict=True)
    votes = np.array([np.bincount(c, vote_weights(d, weights), n_classes) for d, c in lists])
    return votes / votes.sum(axis=1, keepdims=True)


def means(distances, targets, weights):
    """The weighted mean of each query's neighbours' targets."""
    lists = zip(distances, targets, strict=True)
    return np.array([np.average(y, axis=0, weights=vote_weights(d, weights)) for d, y in lists])


def outlier_factors(rows, k, queries=None):
    """The local outlier factor of each query, or of each row among the others."""
    gaps, near = nearest(distances(rows, rows), k, skip_diagonal=True)
    radii = gaps[:, -1]
    densities = 1 / np.maximum(gaps, radii[near]).mean(axis=1)
    if queries is not None:
        gaps, near = nearest(distances(queries, rows), k)
    return densities[near].mean(axis=1) * np.maximum(gaps, radii[near]).mean(axis=1)


def centroids(rows, codes, centre=np.mean, threshold=0):
    """Each class's shrunken centroid, and each column's deviation within the classes."""
    counts, mean = np.bincount(codes), rows.mean(axis=0)
    centres = np.array([centre(rows[codes == code], axis=0) for code in range(len(counts))])
    spread = np.sqrt(((rows - centres[codes]) ** 2).sum(axis=0) / (len(rows) - len(counts)))
    errors = np.sqrt(1 / counts - 1 / len(rows))[:, None] * (spread + np.median(spread))
    deviations = (centres - mean) / errors
    return mean + errors * np.sign(deviations) * (abs(deviations) - threshold).clip(0), spread


def imputed(queries, rows, k, weights="uniform"):
    """Each NaN replaced by the mean of the k nearest rows that have its column, or else of all."""
    filled, matrix = np.array(queries, float), distances(queries, rows, "nan_euclidean")
    for query, column in np.argwhere(np.isnan(queries)):
        order = np.argsort(matrix[query], kind="stable")
        donors = order[~np.isnan(rows[order, column]) & np.isfinite(matrix[query, order])][:k]
        if len(donors):
            votes = vote_weights(matrix[query, donors], weights)
            filled[query, column] = np.average(rows[donors, column], weights=votes)
        else:
            filled[query, column] = np.nanmean(rows[:, column])
    return filled
