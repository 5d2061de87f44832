"""Models that hold their rows, which scikit-learn indexes anew."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, issparse
from sklearn import neighbors
from sklearn.metrics.pairwise import nan_euclidean_distances

from statrs_py._base.export.common import (
    agree,
    copy_attributes,
    inexact,
    probed,
    unfitted_twin,
    unnamed,
)
from statrs_py._types import Floats, Matrix

# The distances to so many neighbours are compared.
_PROBED_NEIGHBORS = 8

# What scikit-learn adds to every mean distance of a local outlier factor.
_PADDING = 1e-10

_FAR_FROM_ORIGIN = (
    "it finds other distances, as it does far from the origin. Centre X, and fit again"
)


def searcher(model: Any, peer: type) -> Any:
    """Any estimator that searches: scikit-learn's ``_fit`` builds its index and nothing else."""
    state = model._get_state()
    rows = _double_copy(state["points"])
    settings = _metric_settings(model.effective_metric_, model.effective_metric_params_)
    settings["algorithm"] = _choose_algorithm(model, rows, settings)
    if hasattr(model, "candidates_"):
        settings["n_neighbors"] = model.n_neighbors_
    twin = unfitted_twin(model, peer, **settings)
    targets = None
    if "_codes" in state:
        codes = np.column_stack(state["_codes"]).astype(np.intp)
        targets = codes if model.outputs_2d_ else codes[:, 0]
    elif "_y" in state:
        targets = state["_y"].copy()
    with warnings.catch_warnings(action="ignore"):
        twin._fit(rows, targets)
    twin._n_features_out = twin.n_samples_fit_
    return _same_output(model, copy_attributes(model, twin, "classes_ outlier_label_"))


def outlier_factor(model: Any, peer: type) -> Any:
    """With the neighbours that we found: among equidistant ones, a new fit would take others."""
    if model._padding != _PADDING:
        raise inexact(
            model, f"it adds {_PADDING} to these tiny distances. Scale X up, and fit again"
        )
    twin = searcher(model, peer)
    copy_attributes(model, twin, "n_neighbors_ negative_outlier_factor_ offset_")
    distances, indices = model.kneighbors(n_neighbors=model.n_neighbors_)
    twin._distances_fit_X_ = distances
    twin._lrd = twin._local_reachability_density(distances, indices)
    return twin


def centroids(model: Any, peer: type) -> Any:
    if model.metric == "euclidean":
        spread = model.within_class_std_dev_
        for units in (1.0, np.where(spread > 0, spread, 1)):
            _require_near_origin(model, model.centroids_ / units)
    names = "classes_ class_prior_ centroids_ deviations_ within_class_std_dev_"
    return copy_attributes(model, unfitted_twin(model, peer), names)


def imputer(model: Any, peer: type) -> Any:
    rows, marker = model._get_state()["points"], model._marker()
    if abs(float(rows.dtype.type(marker)) - marker) > 0:
        cause = f"it overlooks missing_values={marker} once float32 has rounded it. Use NaN instead"
        raise inexact(model, cause)
    rows = rows.astype(np.float64)
    if not callable(model.metric):
        _require_near_origin(model, rows)
    twin = unfitted_twin(model, peer, missing_values=marker)
    twin.fit(np.where(np.isnan(rows), twin.missing_values, rows))
    return _same_output(model, copy_attributes(model, twin))


def _require_near_origin(model: Any, rows: Floats) -> None:
    """scikit-learn expands the square of a distance, which is exact enough once centred."""
    rows = rows[probed(len(rows))]
    centre = np.nan_to_num(np.fmin.reduce(rows, axis=0))
    exact, found = (
        np.nan_to_num(nan_euclidean_distances(each, squared=True)) for each in (rows - centre, rows)
    )
    if not agree(exact, found, exact.max() or 1.0):
        raise inexact(model, _FAR_FROM_ORIGIN)


def density(model: Any, peer: type) -> Any:
    rows, weights = np.array(model.tree_.data, dtype=np.float64), model.tree_.sample_weight
    if weights is not None:
        rows, weights = rows[weights > 0], weights[weights > 0]
    twin = unfitted_twin(model, peer, bandwidth=model.bandwidth_, algorithm="auto")
    with _metric_may_be_refused(model):
        twin.fit(rows, sample_weight=weights)
    queries = rows[probed(len(rows))]
    ours, theirs = (
        unnamed(each).set_params(atol=0, rtol=0).score_samples(queries) for each in (model, twin)
    )
    if not agree(ours, theirs, 1.0):
        raise inexact(
            model, f"it finds other densities with kernel={model.kernel!r} here. Try another kernel"
        )
    return copy_attributes(model, twin)


def tree(model: Any, peer: type) -> Any:
    metric, options = model._distance.describe()
    options = {name: copy.deepcopy(value) for name, value in options.items() if value is not None}
    rows, weights = np.array(model.data, dtype=np.float64), model.sample_weight
    weights = None if weights is None else np.array(weights, dtype=np.float64)
    with _metric_may_be_refused(model):
        return peer(rows, metric=metric, sample_weight=weights, **options)


def spatial_tree(model: Any, peer: type) -> Any:
    return peer(np.array(model.data), model.leafsize, boxsize=model.boxsize)


@contextmanager
def _metric_may_be_refused(model: Any) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise inexact(model, f"its tree refuses this metric ({error})") from None


def _same_output(model: Any, twin: Any) -> Any:
    if container := vars(model).get("_sklearn_output_config", {}).get("transform"):
        twin.set_output(transform=container)
    return twin


def _double_copy(rows: Matrix) -> Matrix:
    """From float32 rows, scikit-learn would compute some distances in float32."""
    return (csr_matrix(rows) if issparse(rows) else rows).astype(np.float64)


def _metric_settings(metric: Any, options: dict[str, Any]) -> dict[str, Any]:
    options = {name: value for name, value in options.items() if value is not None}
    p = options.pop("p") if metric == "minkowski" else 2
    return {"metric": metric, "p": p, "metric_params": copy.deepcopy(options) or None}


def _choose_algorithm(model: Any, rows: Matrix, settings: dict[str, Any]) -> str:
    """The first that finds our distances. Brute force loses digits far from the origin."""
    if settings["metric"] == "precomputed" or callable(settings["metric"]):
        # A tree would need the triangle inequality.
        return "brute"
    queries, k = rows[probed(rows.shape[0])], min(_PROBED_NEIGHBORS, rows.shape[0])
    with warnings.catch_warnings(action="ignore"):
        # Not every model has `kneighbors`.
        ours = model._searcher.nearest(queries, k, None, None).distances
    scale = ours[np.isfinite(ours)].max(initial=0) or 1.0
    cause = _FAR_FROM_ORIGIN
    if settings["metric"] == "braycurtis":
        cause = 'it defines "braycurtis" otherwise on negative values'
    for algorithm in ("auto", "ball_tree"):
        search = neighbors.NearestNeighbors(algorithm=algorithm, **settings)
        try:
            with warnings.catch_warnings(action="ignore"):
                theirs = search.fit(rows).kneighbors(queries, k)[0]
        except (TypeError, ValueError) as error:
            if algorithm == "auto":
                cause = f"it refuses this metric on these rows ({error})"
            continue
        if agree(ours**2, theirs**2, scale**2):
            return algorithm
    raise inexact(model, cause)
