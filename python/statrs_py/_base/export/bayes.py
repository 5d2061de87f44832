"""Naive Bayes classifiers."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OrdinalEncoder

from statrs_py._base.export.common import agree, copy_attributes, inexact, unfitted_twin
from statrs_py._base.export.tables import plain_levels
from statrs_py._types import Floats

# So wide that a column's term is the same constant in every class, and still within float32.
_FLAT_VARIANCE = 1e30

_PRIOR = "classes_ class_count_ class_log_prior_"


def gaussian(model: Any, peer: type) -> Any:
    twin = unfitted_twin(model, peer)
    copy_attributes(model, twin, "classes_ class_count_ class_prior_ theta_ var_ epsilon_")
    twin.var_[:, ~twin.var_.any(axis=0)] = _FLAT_VARIANCE
    return twin


def multinomial(model: Any, peer: type) -> Any:
    _require_smoothing(model, model.feature_log_prob_)
    names = f"{_PRIOR} feature_count_ feature_log_prob_ feature_all_"
    return copy_attributes(model, unfitted_twin(model, peer), names)


def complement(model: Any, peer: type) -> Any:
    if not model.class_count_.all():
        raise inexact(model, "it could predict a class without weight. Leave that class out")
    return multinomial(model, peer)


def bernoulli(model: Any, peer: type) -> Any:
    """scikit-learn takes an absent feature's probability as one minus a present one's."""
    twin = multinomial(model, peer)
    with np.errstate(divide="ignore"):
        log_odds = twin.feature_log_prob_ - np.log(1 - np.exp(twin.feature_log_prob_))
    _require_smoothing(model, log_odds)
    if not agree(model._get_state()["_log_odds"], log_odds, 1.0):
        raise inexact(model, "probabilities so near to 1 are lost to rounding. Raise alpha")
    return twin


def categorical(model: Any, peer: type) -> Any:
    """An encoder numbers the categories. Any other cell gets a code that adds 0 to every class."""
    other = max(1, *map(len, model.categories_))
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=other)
    encoder.fit(np.zeros((1, model.n_features_in_)))
    # It needs a category in every column.
    encoder.categories_ = [
        plain_levels(own if len(own) else np.zeros(1)) for own in model.categories_
    ]

    def padded(tables: tuple[Floats, ...]) -> list[Floats]:
        return [np.pad(table, [(0, 0), (0, other + 1 - table.shape[1])]) for table in tables]

    twin = copy_attributes(model, unfitted_twin(model, peer, min_categories=None), _PRIOR)
    vars(twin).pop("feature_names_in_", None)
    twin.n_categories_ = np.full(model.n_features_in_, other + 1)
    twin.category_count_ = padded(model.category_count_)
    twin.feature_log_prob_ = padded(model.feature_log_prob_)
    _require_smoothing(model, np.hstack(twin.feature_log_prob_))
    return Pipeline([("ordinalencoder", copy_attributes(model, encoder)), ("categoricalnb", twin)])


def _require_smoothing(model: Any, logs: Floats) -> None:
    if not np.isfinite(logs).all():
        raise inexact(model, "a probability of 0 or 1 gives NaN there. Raise alpha")
