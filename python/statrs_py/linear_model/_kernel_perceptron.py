"""The perceptron in its dual form."""

from typing import Any, Self

import numpy as np

from statrs_py._base.estimator import atomic
from statrs_py._base.kernel_model import LINEAR, KernelModel
from statrs_py._base.scoring import ClassifierMixin
from statrs_py._inputs.labels import encode_labels
from statrs_py._inputs.parameters import check_flag, check_real
from statrs_py._inputs.tables import require_fitted
from statrs_py._statrs import perceptron as _core
from statrs_py._types import Array, Floats, Matrix, RandomSource
from statrs_py.linear_model import _epochs


class KernelPerceptron(ClassifierMixin, KernelModel):
    """The perceptron on a kernel, with the score ``f(x) = b + Σ alpha[j] y[j] k(X[j], x)``.

    On each row with ``y[i] f(X[i]) <= 0`` it adds ``eta0`` to ``alpha[i]`` and ``eta0 * y[i]`` to
    ``b``. It stops after an epoch without mistakes. More than two classes are learnt one against
    the rest.

    Parameters
    ----------
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        As in `SVC`. With a kernel from ``statrs_py.kernels``, ``X`` is a list of strings.
    degree : int, default=3
    gamma : "scale", "auto" or float, default="scale"
    coef0 : float, default=0.0
        The kernel's parameters, as in `SVC`.
    fit_intercept : bool, default=True
    max_iter : int or None, default=None
        The most epochs. None goes on while the mistakes fall. If they stop falling, the model is
        the mean of ``f`` over all its visits to rows.
    shuffle : bool, default=True
        Whether each epoch takes the rows in a new random order.
    eta0 : float, default=1.0
        The learning rate.
    random_state : int, Generator, RandomState or None, default=0
    class_weight : dict, "balanced" or None, default=None
        As in `Perceptron`.
    cache_size : float, default=200
        Megabytes for rows of the Gram matrix.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    alpha_ : ndarray of shape (n_classes, n_samples), or (n_samples,) for two classes
    support_ : ndarray of shape (n_support,)
        The training rows that were ever mistakes.
    support_vectors_ : array or sparse matrix
        Those rows; empty for a precomputed or callable kernel.
    dual_coef_ : ndarray of shape (n_classes, n_support), or (1, n_support) for two classes
        Their ``alpha * y``.
    intercept_ : ndarray of shape (n_classes,), or (1,) for two classes
    converged_ : bool
        Whether, for every class, the last epoch had no mistakes.
    n_iter_ : int
        The most epochs that any class took.

    Examples
    --------
    >>> from statrs_py.linear_model import KernelPerceptron
    >>> model = KernelPerceptron(kernel="linear", shuffle=False)
    >>> model = model.fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> model.alpha_, model.intercept_
    (array([2., 0., 5.]), array([-3.]))
    """

    converged_: bool
    n_iter_: int

    def __init__(
        self,
        kernel: Any = "rbf",
        *,
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        fit_intercept: bool = True,
        max_iter: int | None = None,
        shuffle: bool = True,
        eta0: float = 1.0,
        random_state: RandomSource = 0,
        class_weight: dict[Any, float] | str | None = None,
        cache_size: float = 200,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.eta0 = eta0
        self.random_state = random_state
        self.class_weight = class_weight
        self.cache_size = cache_size

    @atomic
    def fit(self, X: Matrix, y: Any, sample_weight: Any = None) -> Self:
        """Learn the multipliers, and warn if mistakes remain.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features), or strings
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Multiplies each row's steps. A row of weight 0 never counts as a mistake.

        Returns
        -------
        self
        """
        rate = check_real("eta0", self.eta0, 0)
        X = self._check_training_input(X)
        self.classes_, codes = encode_labels(y, self.shape_fit_[0])
        targets, weighted = _epochs.weighted_targets(self, codes, sample_weight)
        coefficients, intercept, reports = _core.fit_dual(
            self._fit_kernel(X, targets.weights if weighted.n_weighted > 1 else None, self.gamma),
            targets,
            rate=rate,
            fit_intercept=check_flag("fit_intercept", self.fit_intercept),
            max_epochs=_epochs.check_max_iter(self.max_iter),
            rng=_epochs.shuffler(self),
            cache_bytes=int(min(check_real("cache_size", self.cache_size, 0) * 2**20, 2**60)),
        )
        coefficients, self.intercept_ = weighted.expand(coefficients, intercept, softmax=False)
        self._keep_support(X, np.flatnonzero(coefficients.any(axis=0)))
        self.dual_coef_ = coefficients[:, self.support_]
        # Predictions use a prepared copy, which would miss a change made in place.
        self.dual_coef_.flags.writeable = False
        if isinstance(self.support_vectors_, np.ndarray):
            self.support_vectors_.flags.writeable = False
        _epochs.record_ending(self, reports)
        _epochs.warn_unless_converged(self, reports, "SVC")
        return self

    @property
    def alpha_(self) -> Floats:
        """Each training row's multiplier: its mistakes times its step, or the mean of that."""
        require_fitted(self, "support_")
        alpha = np.zeros((len(self.dual_coef_), self.shape_fit_[0]))
        alpha[:, self.support_] = np.abs(self.dual_coef_)
        return alpha[0] if len(alpha) == 1 else alpha

    @property
    def coef_(self) -> Floats:
        """The weight of each column, with a row per output. Only the linear kernel has it."""
        require_fitted(self, "support_")
        if self._kernel != LINEAR:
            raise AttributeError("coef_ is only available when using a linear kernel")
        return self.dual_coef_ @ self.support_vectors_

    def decision_function(self, X: Matrix) -> Floats:
        """The score of each row for each class; for two classes, one that favours the second."""
        X = self._check_queries(X)
        scores = self._expansion().values(X, self.intercept_)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Matrix) -> Array:
        """The class of highest score for each row."""
        scores = self.decision_function(X)
        if len(self.classes_) != (2 if scores.ndim == 1 else scores.shape[1]):
            raise ValueError("dual_coef_ and classes_ do not match in shape")
        return np.take(self.classes_, scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))
