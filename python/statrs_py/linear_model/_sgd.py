"""Linear classifiers learnt by stochastic gradient descent."""

from typing import Any

import numpy as np
from scipy.special import log_expit, log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if

from statrs_py._base.linear_classifier import NO_CHANCE, WeightedClasses
from statrs_py._inputs.parameters import check_choice, check_integer, check_real
from statrs_py._statrs import predictor as _core
from statrs_py._types import Floats, Matrix, RandomSource
from statrs_py._warn import warn_caller
from statrs_py.linear_model._epochs import Descent, Reports, Split, Targets, Weights
from statrs_py.linear_model._online import OnlineClassifier

_LOSSES_WITH_PROBABILITIES = ("log_loss", "modified_huber")
_PASSIVE_AGGRESSIVE = ("pa1", "pa2")
_LEARNING_RATES = ("optimal", "constant", "invscaling", "adaptive", *_PASSIVE_AGGRESSIVE)

# Below this score the logistic function is the exponential, to within rounding.
_EXPONENTIAL_TAIL = -40.0


def _has_probabilities(model: "SGDClassifier") -> bool:
    if model.loss not in _LOSSES_WITH_PROBABILITIES:
        raise AttributeError(f"probability estimates are not available for loss={model.loss!r}")
    return True


class SGDClassifier(OnlineClassifier):
    """A linear support vector machine or logistic regression, learnt one row at a time.

    Each row moves the weights down the gradient of its own loss and of the penalty, so
    `partial_fit` can learn from a stream that never fits in memory. More than two classes are
    learnt one against the rest. Standardise the columns first: all of them share one rate.

    Parameters
    ----------
    loss : str, default="hinge"
        "hinge" and "squared_hinge" give a support vector machine, and "log_loss" logistic
        regression. "modified_huber" is a smoothed hinge, and "perceptron" a hinge at 0.
        "squared_error", "huber", "epsilon_insensitive" and "squared_epsilon_insensitive" regress
        on labels of ±1.
    penalty : {"l2", "l1", "elasticnet"} or None, default="l2"
    alpha : float, default=0.0001
        The strength of the penalty, beside the mean loss. It also sets the "optimal" rate.
    l1_ratio : float or None, default=0.15
        The share of L1 in ``penalty="elasticnet"``.
    fit_intercept : bool, default=True
        On sparse rows the intercept takes a hundredth of each step.
    max_iter : int, default=1000
        The most epochs of `fit`.
    tol : float or None, default=0.001
        The fit ends once ``n_iter_no_change`` epochs in a row have not improved the mean loss and
        penalty by ``tol``. With None it runs ``max_iter`` epochs.
    shuffle : bool, default=True
        Whether each epoch takes the rows in a new random order.
    verbose : int, default=0
        If positive, prints how each class's fit ended.
    epsilon : float, default=0.1
        The residual at which "huber" turns linear, and up to which the insensitive losses are 0.
    n_jobs : int or None, default=None
        The most threads; None means all. The result does not depend on it.
    random_state : int, Generator, RandomState or None, default=None
    learning_rate : str, default="optimal"
        The rate on the ``t``-th row visited. "optimal" is ``1 / (alpha * (t + t0))``, "constant"
        ``eta0``, and "invscaling" ``eta0 / t**power_t``. "adaptive" starts at ``eta0`` and is
        divided by 5 whenever ``tol`` is met, down to 1e-6. "pa1" and "pa2" take passive-aggressive
        steps on the hinge loss, with the aggressiveness ``eta0``.
    eta0 : float, default=0.01
    power_t : float, default=0.5
    early_stopping : bool, default=False
        Whether ``tol`` applies to the accuracy on rows that are held out, instead of the loss.
    validation_fraction : float, default=0.1
        The share of each class that ``early_stopping`` holds out.
    n_iter_no_change : int, default=5
    class_weight : dict, "balanced" or None, default=None
        Multiplies the steps on each class's rows. With more than two classes, only the steps of
        that class's own weights.
    warm_start : bool, default=False
        Whether ``fit`` starts from the previous weights. The rate starts anew.
    average : bool or int, default=False
        Whether ``coef_`` and ``intercept_`` are the means of the weights after each row. An
        integer is the number of the first visit that counts.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : ndarray of shape (n_classes,), or (1,) for two classes
    converged_ : bool
        Whether ``tol`` was met.
    n_iter_ : int
        The most epochs that any class took.
    t_ : float
        One more than the number of rows visited.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if ``X`` had column names.

    Examples
    --------
    >>> from statrs_py.linear_model import SGDClassifier
    >>> model = SGDClassifier("log_loss", random_state=0)
    >>> for X, y in [([[-1, -1], [2, 1]], ["a", "b"]), ([[1, 1], [-2, -1]], ["b", "a"])]:
    ...     model = model.partial_fit(X, y, classes=["a", "b"])
    >>> model.predict([[-3, -2], [3, 2]]).tolist(), model.t_
    (['a', 'b'], 5.0)
    """

    loss_functions = (
        *("hinge", "squared_hinge", "perceptron", *_LOSSES_WITH_PROBABILITIES),
        *("squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive"),
    )

    _REPORT = "Class {}: {} after {} epochs"

    # While ``coef_`` and ``intercept_`` are means: the weights from which the descent goes on.
    _last_coef: Floats
    _last_intercept: Floats

    def __init__(
        self,
        loss: str = "hinge",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        n_jobs: int | None = None,
        random_state: RandomSource = None,
        learning_rate: str = "optimal",
        eta0: float = 0.01,
        power_t: float = 0.5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: dict[Any, float] | str | None = None,
        warm_start: bool = False,
        average: bool | int = False,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.epsilon = epsilon
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.average = average

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Matrix) -> Floats:
        """The probability of each class, with the loss "log_loss" or "modified_huber".

        Against the rest, a class with the score ``s`` has ``1 / (1 + exp(-s))`` for the first, and
        ``(1 + clip(s, -1, 1)) / 2`` for the second. Each row is then divided by its sum.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        X, coef, intercept = self._linear_terms(X)
        if self.loss == "log_loss" and len(coef) == 1:
            return _core.probabilities(X, coef, intercept, self.n_jobs, False)
        scores = _core.scores(X, coef, intercept, self.n_jobs)
        shares = _logistic_shares(scores) if self.loss == "log_loss" else _clipped_shares(scores)
        shares /= np.einsum("ij->i", shares)[:, None]
        return shares

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Matrix) -> Floats:
        """The logarithm of `predict_proba`. With "log_loss" it is finite where that underflows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        if self.loss != "log_loss":
            with np.errstate(divide="ignore"):
                return np.log(self.predict_proba(X))
        X, coef, intercept = self._linear_terms(X)
        if len(coef) == 1:
            return _core.probabilities(X, coef, intercept, self.n_jobs, True)
        return log_softmax(log_expit(_core.scores(X, coef, intercept, self.n_jobs)), axis=1)

    def _learn_all(
        self, X: Matrix, targets: Targets, start: Weights | None, split: Split | None
    ) -> Reports:
        max_epochs = check_integer("max_iter", self.max_iter, 1)
        return self._descend(X, targets, start, max_epochs=max_epochs, tol=self.tol, split=split)

    def _learn_piece(self, X: Matrix, targets: Targets, start: Weights | None) -> Reports:
        mean_start = None if self._first_averaged() is None else start
        if mean_start is not None and hasattr(self, "_last_coef"):
            start = self._start(*self._learnt(self._last_coef, self._last_intercept))
        return self._descend(X, targets, start, max_epochs=1, tol=None, mean_start=mean_start)

    def _descend(
        self, X: Matrix, targets: Targets, start: Weights | None, **options: Any
    ) -> Reports:
        descent = self._descent()
        # The optimal rate has no use for eta0, which was 0 by default before scikit-learn 1.8.
        is_optimal = descent.learning_rate == "optimal"
        eta0 = check_real("eta0", self.eta0, 0, ends="[)" if is_optimal else "()")
        mean, reports = self._run_epochs(
            X, targets, start, rate=1.0 if is_optimal else eta0, descent=descent, **options
        )
        if mean is not None:
            self._last_coef, self._last_intercept = self.coef_, self.intercept_
            self.coef_, self.intercept_ = mean
        elif hasattr(self, "_last_coef"):
            del self._last_coef, self._last_intercept
        return reports

    def _descent(self) -> Descent:
        loss = check_choice("loss", self.loss, self.loss_functions)
        learning_rate = check_choice("learning_rate", self.learning_rate, _LEARNING_RATES)
        alpha = check_real("alpha", self.alpha, 0, ends="[)")
        if learning_rate == "optimal" and alpha == 0:
            raise ValueError(
                "alpha must be > 0 with learning_rate='optimal', which divides by it: "
                "for no penalty, set penalty=None"
            )
        if learning_rate in _PASSIVE_AGGRESSIVE and loss != "hinge":
            raise ValueError(f"learning_rate={learning_rate!r} needs loss='hinge', got {loss!r}")
        return Descent(
            loss=loss,
            epsilon=check_real("epsilon", self.epsilon, 0, ends="[)"),
            learning_rate=learning_rate,
            alpha=alpha,
            power=check_real("power_t", self.power_t, 0, ends="[)"),
            first_visit=getattr(self, "t_", 1.0),
            first_averaged=self._first_averaged(),
        )

    def _first_averaged(self) -> int | None:
        if isinstance(self.average, bool | np.bool_):
            return 1 if self.average else None
        return check_integer("average", self.average) or None

    def _restore_classes(self, weighted: WeightedClasses) -> None:
        super()._restore_classes(weighted)
        if hasattr(self, "_last_coef"):
            last = weighted.expand(self._last_coef, self._last_intercept, softmax=False)
            self._last_coef, self._last_intercept = last
        if self.loss in _LOSSES_WITH_PROBABILITIES:
            drops = NO_CHANCE * ~weighted.has_weight
            self.intercept_ = self.intercept_ - (np.diff(drops) if len(drops) == 2 else drops)

    def _warn_unless_converged(self, reports: Reports) -> None:
        if self.tol is not None and not self.converged_:
            warn_caller(
                f"{type(self).__name__} did not converge: it was still improving after "
                f"max_iter={self.max_iter} epochs. Standardise X and set a higher max_iter, "
                "or set tol=None to run just so many.",
                ConvergenceWarning,
            )


def _logistic_shares(scores: Floats) -> Floats:
    """Numbers in the proportions of each row's logistic functions. Overwrites the scores."""
    # Raising all the scores of a row within the tail keeps the proportions, and averts 0 / 0.
    in_tail = np.flatnonzero(scores[:, 0] < _EXPONENTIAL_TAIL)
    excess = scores[in_tail].max(axis=1, keepdims=True) - _EXPONENTIAL_TAIL
    scores[in_tail] -= np.minimum(excess, 0)
    with np.errstate(over="ignore", under="ignore"):
        np.exp(np.negative(scores, out=scores), out=scores)
        scores += 1
        return np.reciprocal(scores, out=scores)


def _clipped_shares(scores: Floats) -> Floats:
    """Numbers in the proportions of the modified Huber loss's estimates, or 1 if all are 0."""
    shares = (np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores).clip(-1, 1) + 1
    shares[~shares.any(axis=1)] = 1
    return shares
