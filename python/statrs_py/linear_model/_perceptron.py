"""The perceptron in its primal form."""

from typing import Any, Self

import numpy as np

from statrs_py._base.estimator import Estimator, atomic
from statrs_py._base.linear_classifier import LinearClassifierMixin, dense_coefficients
from statrs_py._inputs.labels import encode_known_labels, encode_labels, partial_fit_classes
from statrs_py._inputs.parameters import check_choice, check_flag, check_integer, check_real
from statrs_py._inputs.tables import check_rows
from statrs_py._statrs import perceptron as _core
from statrs_py._stats.seeds import estimator_generator
from statrs_py._types import Array, Floats, Matrix, RandomSource
from statrs_py.linear_model import _epochs

# For a fit that cannot end by separating the classes, if the user has set no other end.
_DEFAULT_TOL = 1e-3


class Perceptron(LinearClassifierMixin, Estimator):
    """A linear classifier that learns from its mistakes, one row at a time.

    On each row with ``y * (w @ x + b) <= 0`` it adds ``eta0 * y * x`` to ``w`` and ``eta0 * y`` to
    ``b``. It stops after an epoch without mistakes. More than two classes are learnt one against
    the rest.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet"} or None, default=None
        Shrinks the weights at every step.
    alpha : float, default=0.0001
        The strength of the penalty.
    l1_ratio : float, default=0.15
        The share of L1 in ``penalty="elasticnet"``.
    fit_intercept : bool, default=True
    max_iter : int or None, default=None
        The most epochs. With None, and no ``tol`` or penalty, the rule runs while its mistakes fall
        fast, on standardised columns if they are badly scaled. The fit then seeks separating
        weights directly, and keeps the rule's averaged weights if it finds none. ``coef_`` is
        always in the units of ``X``.
    tol : float or None, default=None
        If given, the fit also ends once ``n_iter_no_change`` epochs in a row have not improved the
        mean loss by ``tol``. None stands for 0.001 with ``early_stopping``, or with a penalty and
        no ``max_iter``.
    shuffle : bool, default=True
        Whether each epoch takes the rows in a new random order.
    verbose : int, default=0
        If positive, prints how each class's fit ended.
    eta0 : float, default=1.0
        The learning rate.
    n_jobs : int or None, default=None
        The most threads; None means all. The result does not depend on it.
    random_state : int, Generator, RandomState or None, default=0
    early_stopping : bool, default=False
        Whether ``tol`` applies to the accuracy on rows that are held out, instead of the loss.
    validation_fraction : float, default=0.1
        The share of each class that ``early_stopping`` holds out.
    n_iter_no_change : int, default=5
    class_weight : dict, "balanced" or None, default=None
        Multiplies the steps on each class's rows. With more than two classes, only the steps of
        that class's own weights.
    warm_start : bool, default=False
        Whether ``fit`` starts from the previous weights.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : ndarray of shape (n_classes,), or (1,) for two classes
    converged_ : bool
        Whether the model predicts every training row, or ``tol`` was met.
    n_iter_ : int
        The most epochs that any class took.
    t_ : float
        One more than the number of rows visited.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if ``X`` had column names.

    Examples
    --------
    >>> from statrs_py.linear_model import Perceptron
    >>> model = Perceptron(shuffle=False).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> model.coef_, model.intercept_, model.converged_
    (array([[1., 1.]]), array([-3.]), True)
    """

    converged_: bool
    n_iter_: int

    def __init__(
        self,
        *,
        penalty: str | None = None,
        alpha: float = 0.0001,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        max_iter: int | None = None,
        tol: float | None = None,
        shuffle: bool = True,
        verbose: int = 0,
        eta0: float = 1.0,
        n_jobs: int | None = None,
        random_state: RandomSource = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: dict[Any, float] | str | None = None,
        warm_start: bool = False,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.eta0 = eta0
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start

    @atomic
    def fit(
        self,
        X: Matrix,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Learn the weights, and warn if mistakes remain.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        coef_init, intercept_init : array-like, optional
            Where to start, in the shapes of ``coef_`` and ``intercept_``.
        sample_weight : array-like of shape (n_samples,), optional
            Multiplies each row's steps. A row of weight 0 never counts as a mistake.

        Returns
        -------
        self
        """
        X = check_rows(self, X, reset=True)
        classes, codes = encode_labels(y, X.shape[0])
        if check_flag("warm_start", self.warm_start) and hasattr(self, "coef_"):
            if not np.array_equal(classes, getattr(self, "classes_", classes)):
                raise ValueError(
                    f"warm_start needs the classes of the last fit, {self.classes_.tolist()}, "
                    f"but y has {classes.tolist()}"
                )
            coef_init = self.coef_ if coef_init is None else coef_init
            intercept_init = self.intercept_ if intercept_init is None else intercept_init
        self.classes_, self.t_ = classes, 1.0
        targets, weighted = _epochs.weighted_targets(self, codes, sample_weight)
        hold_out = check_flag("early_stopping", self.early_stopping)
        start, split = self._start(coef_init, intercept_init), None
        if weighted.n_weighted == 1:
            start = None
        elif hold_out:
            split = self._split(codes)
        if start is not None:
            start = (
                weighted.restrict(start[0], softmax=False),
                weighted.restrict(start[1], softmax=False),
            )
        reports = self._learn(X, targets, start, _epochs.check_max_iter(self.max_iter), split)
        self.coef_, self.intercept_ = weighted.expand(self.coef_, self.intercept_, softmax=False)
        self._print(reports, classes[weighted.has_weight])
        _epochs.warn_unless_converged(self, reports, "LogisticRegression")
        return self

    @atomic
    def partial_fit(
        self, X: Matrix, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Run one epoch over these rows, from the present weights.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        classes : array-like, optional
            Every label that will occur. The first call needs it.
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        if check_flag("early_stopping", self.early_stopping):
            raise ValueError("early_stopping should be False with partial_fit")
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' needs all of y, which partial_fit never sees: pass a dict"
            )
        X = check_rows(self, X, reset="n_features_in_" not in self.__dict__)
        self.classes_ = partial_fit_classes(self, classes)
        codes = encode_known_labels(y, X.shape[0], self.classes_)
        start = self._start(getattr(self, "coef_", None), getattr(self, "intercept_", None))
        targets = _epochs.check_targets(self, codes, sample_weight)
        self._print(self._learn(X, targets, start, max_epochs=1), self.classes_)
        return self

    def _learn(
        self,
        X: Matrix,
        targets: _epochs.Targets,
        start: tuple[Floats, Floats] | None,
        max_epochs: int | None,
        split: tuple[Array, Array] | None = None,
    ) -> _epochs.Reports:
        l1, l2 = self._penalty_strengths()
        needs_tol = split is not None or (l1 + l2 > 0 and max_epochs is None)
        tol = _DEFAULT_TOL if self.tol is None and needs_tol else self.tol
        self.coef_, self.intercept_, reports = _core.fit_primal(
            X,
            targets,
            split=split,
            start=start,
            rate=check_real("eta0", self.eta0, 0),
            l1=l1,
            l2=l2,
            fit_intercept=check_flag("fit_intercept", self.fit_intercept),
            max_epochs=max_epochs,
            tol=None if tol is None else check_real("tol", tol, 0, ends="[)"),
            patience=check_integer("n_iter_no_change", self.n_iter_no_change, 1),
            rng=_epochs.shuffler(self),
            n_jobs=self.n_jobs,
        )
        _epochs.record_ending(self, reports)
        self.t_ = getattr(self, "t_", 1.0) + self.n_iter_ * len(targets.labels)
        return reports

    def _print(self, reports: _epochs.Reports, classes: Array) -> None:
        if self.verbose:
            for label, report in zip(classes[-len(reports) :], reports, strict=True):
                print(
                    "Class {}: {} after {} epochs, {} mistakes in the last".format(label, *report)
                )

    def _penalty_strengths(self) -> tuple[float, float]:
        """The factors on ‖w‖₁ and on ‖w‖² / 2."""
        penalty = check_choice("penalty", self.penalty, (None, "l2", "l1", "elasticnet"))
        alpha = check_real("alpha", self.alpha, 0, ends="[)")
        if penalty == "elasticnet":
            ratio = check_real("l1_ratio", self.l1_ratio, 0, 1, "[]")
            return ratio * alpha, (1 - ratio) * alpha
        return alpha * (penalty == "l1"), alpha * (penalty == "l2")

    def _start(self, coef: Any, intercept: Any) -> tuple[Floats, Floats] | None:
        """The given weights and intercepts, checked, with zeros in place of one that is None."""
        if coef is None and intercept is None:
            return None
        shape = (_epochs.count_outputs(self.classes_), self.n_features_in_)
        coef = np.zeros(shape) if coef is None else np.atleast_2d(dense_coefficients(coef))
        intercept = np.zeros(shape[0]) if intercept is None else np.atleast_1d(intercept)
        if coef.shape != shape or intercept.shape != shape[:1]:
            raise ValueError(
                f"the starting coef and intercept (coef_init, intercept_init or the fitted ones) "
                f"have shapes {coef.shape} and {intercept.shape}, "
                f"but X and y need {shape} and {shape[:1]}"
            )
        return coef, intercept

    def _split(self, codes: Array) -> tuple[Array, Array]:
        """The training and validation rows, with each class shared out in the same proportion."""
        fraction = check_real("validation_fraction", self.validation_fraction, 0, 1)
        rng = estimator_generator(self.random_state)
        counts = np.bincount(codes)
        by_class = np.split(np.argsort(codes, kind="stable"), counts.cumsum()[:-1])
        held_out = np.zeros(len(codes), dtype=bool)
        for rows in by_class:
            count = min(int(np.ceil(fraction * len(rows))), len(rows) - 1)
            held_out[rng.choice(rows, count, replace=False, shuffle=False)] = True
        return np.flatnonzero(~held_out), np.flatnonzero(held_out)
