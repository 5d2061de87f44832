"""Models that predict from ``coef_`` and ``intercept_``."""

from typing import Any

from statrs_py._base.export.common import copy_attributes, parameters_of, unfitted_twin
from statrs_py._base.linear_classifier import dense_coefficients


def linear(model: Any, peer: type) -> Any:
    return _copy_fit(model, unfitted_twin(model, peer))


def descent(model: Any, peer: type) -> Any:
    """With the last weights beside their mean, so that ``partial_fit`` can go on."""
    twin = linear(model, peer)
    if model.average:
        has_begun = model.t_ > model.average
        twin._average_coef = twin.coef_ * has_begun
        twin._average_intercept = twin.intercept_ * has_begun
        twin._standard_coef = getattr(model, "_last_coef", twin.coef_).copy()
        twin._standard_intercept = getattr(model, "_last_intercept", twin.intercept_).copy()
    return twin


def logistic(model: Any, peer: type) -> Any:
    twin = _copy_fit(model, unfitted_logistic(model, peer))
    # Cross-validation has a count for every fit on a fold.
    twin.n_iter_ = twin.n_iter_.max(keepdims=True).ravel()
    return twin


def unfitted_logistic(model: Any, peer: type) -> Any:
    """The penalty is spelt as this release of scikit-learn spells it."""
    c, l1_ratio = model._penalty()
    defaults = parameters_of(peer)
    # Under "liblinear", older releases give each class's probability against the rest.
    spelt = {"solver": "saga" if l1_ratio else "lbfgs", "l1_ratio": l1_ratio}
    spelt |= {"alpha": 1 / c} if "alpha" in defaults else {"C": c}
    if defaults.get("penalty") == "l2":
        spelt |= {"penalty": "elasticnet"} if l1_ratio else {"l1_ratio": None}
    unused = {name: defaults.get(name) for name in ("C", "penalty", "dual", "intercept_scaling")}
    return unfitted_twin(model, peer, **unused | spelt)


def _copy_fit(model: Any, twin: Any) -> Any:
    twin.coef_ = dense_coefficients(model.coef_).copy()
    return copy_attributes(model, twin, "classes_ intercept_ n_iter_ t_")
