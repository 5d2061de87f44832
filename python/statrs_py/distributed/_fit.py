"""Which models can be fitted on a cluster, and how."""

from contextlib import ExitStack
from typing import Any, TypeVar

from statrs_py._base.estimator import atomic
from statrs_py._progress import Bar
from statrs_py.distributed._cluster import current_client
from statrs_py.distributed._hmm import fit_hmm
from statrs_py.distributed._logistic import fit_logistic
from statrs_py.distributed._naive_bayes import fit_naive_bayes
from statrs_py.hmm import BaseHMM
from statrs_py.linear_model import LogisticRegression
from statrs_py.naive_bayes import BaseNB

Model = TypeVar("Model")


def fit(model: Model, X: Any, y: Any = None, sample_weight: Any = None) -> Model:
    """Fit a model to data that stay on the workers, as its own ``fit`` would on one machine.

    Parameters
    ----------
    model : a naive Bayes model, LogisticRegression or a hidden Markov model
        It is fitted in place. A fit that fails leaves it as it was.
    X : Dask array or data frame of shape (n_samples, n_features)
        For a hidden Markov model, a Dask bag with one sequence in each item.
    y : Dask array or series of shape (n_samples,)
        Matched to ``X`` by position, however it is partitioned. Not for a hidden Markov model.
    sample_weight : Dask array or series of shape (n_samples,), optional
        Likewise.

    Returns
    -------
    model

    Examples
    --------
    >>> import dask.array as da
    >>> from dask.distributed import Client
    >>> from statrs_py import distributed
    >>> from statrs_py.naive_bayes import GaussianNB
    >>> X = da.arange(100, chunks=30)[:, None]
    >>> local = {"host": "tcp://127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    >>> with Client(processes=False, **local):
    ...     model = distributed.fit(GaussianNB(), X, X[:, 0] >= 50)
    >>> model.theta_.tolist()
    [[24.5], [74.5]]
    """
    name = type(model).__name__
    if not isinstance(model, BaseNB | LogisticRegression | BaseHMM):
        raise TypeError(
            f"{name} cannot be fitted on a cluster: only naive Bayes, LogisticRegression and "
            "hidden Markov models can. Fit it on a sample, and use distributed.predict."
        )
    if type(model).fit not in (BaseNB.fit, LogisticRegression.fit, BaseHMM.fit):
        raise TypeError(f"{name} overrides fit, which a fit on a cluster would not call")
    current_client()
    with Bar(), ExitStack() as scope:
        if isinstance(model, BaseNB):
            atomic(fit_naive_bayes)(model, X, y, sample_weight)
        elif isinstance(model, LogisticRegression):
            atomic(fit_logistic)(model, X, y, sample_weight, scope)
        elif y is not None:
            raise ValueError(f"y must be None: on a cluster {name} takes no states or lengths")
        elif sample_weight is not None:
            raise ValueError(f"sample_weight must be None: {name} has no weights")
        else:
            atomic(fit_hmm)(model, X, scope)
    return model
