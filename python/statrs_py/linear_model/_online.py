"""What `Perceptron` and `SGDClassifier` share: explicit weights, learnt one row at a time."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from statrs_py._base.estimator import Estimator, atomic
from statrs_py._base.linear_classifier import (
    LinearClassifierMixin,
    WeightedClasses,
    dense_coefficients,
)
from statrs_py._inputs.labels import (
    encode_known_labels,
    encode_labels,
    partial_fit_classes,
    rows_by_class,
)
from statrs_py._inputs.parameters import check_choice, check_flag, check_integer, check_real
from statrs_py._inputs.tables import check_rows
from statrs_py._statrs import perceptron as _core
from statrs_py._stats.seeds import estimator_generator
from statrs_py._types import Array, Matrix, RandomSource
from statrs_py.linear_model import _epochs
from statrs_py.linear_model._epochs import Descent, Reports, Split, Targets, Weights


class OnlineClassifier(LinearClassifierMixin, Estimator, ABC):
    """Takes the data and the starting weights. A subclass chooses the steps and when they end."""

    penalty: str | None
    alpha: float
    l1_ratio: float | None
    fit_intercept: bool
    verbose: int
    random_state: RandomSource
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    class_weight: dict[Any, float] | str | None
    warm_start: bool

    converged_: bool
    n_iter_: int

    # What `verbose` prints for each class.
    _REPORT: ClassVar[str]

    # After a `fit` in which a class had no weight: the rows of ``coef_`` that were made up.
    _unlearnt: Array

    @atomic
    def fit(
        self,
        X: Matrix,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Learn the weights, and warn if the fit does not converge.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        coef_init, intercept_init : array-like, optional
            Where to start, in the shapes of ``coef_`` and ``intercept_``.
        sample_weight : array-like of shape (n_samples,), optional
            Multiplies each row's steps.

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
            coef, intercept = self._learnt(self.coef_, self.intercept_)
            coef_init = coef if coef_init is None else coef_init
            intercept_init = intercept if intercept_init is None else intercept_init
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
        reports = self._learn_all(X, targets, start, split)
        self._restore_classes(weighted)
        self._print(reports, classes[weighted.has_weight])
        self._warn_unless_converged(reports)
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
        present = self._learnt(getattr(self, "coef_", None), getattr(self, "intercept_", None))
        start = self._start(*present)
        targets = _epochs.check_targets(self, codes, sample_weight)
        self._print(self._learn_piece(X, targets, start), self.classes_)
        self.__dict__.pop("_unlearnt", None)
        return self

    @abstractmethod
    def _learn_all(
        self, X: Matrix, targets: Targets, start: Weights | None, split: Split | None
    ) -> Reports:
        """The epochs of `fit`."""

    @abstractmethod
    def _learn_piece(self, X: Matrix, targets: Targets, start: Weights | None) -> Reports:
        """The epoch of `partial_fit`."""

    @abstractmethod
    def _warn_unless_converged(self, reports: Reports) -> None: ...

    def _run_epochs(
        self,
        X: Matrix,
        targets: Targets,
        start: Weights | None,
        *,
        rate: float,
        max_epochs: int | None,
        tol: float | None,
        split: Split | None = None,
        descent: Descent | None = None,
        mean_start: Weights | None = None,
    ) -> tuple[Weights | None, Reports]:
        """Sets the attributes from the last weights. Returns their mean, if `descent` averages."""
        l1, l2 = self._penalty_strengths()
        (self.coef_, self.intercept_), mean, reports = _core.fit_primal(
            X,
            targets,
            split=split,
            start=start,
            mean_start=mean_start,
            rate=rate,
            l1=l1,
            l2=l2,
            fit_intercept=check_flag("fit_intercept", self.fit_intercept),
            descent=descent,
            max_epochs=max_epochs,
            tol=None if tol is None else check_real("tol", tol, 0, ends="[)"),
            patience=check_integer("n_iter_no_change", self.n_iter_no_change, 1),
            rng=_epochs.shuffler(self),
            n_jobs=self.n_jobs,
        )
        _epochs.record_ending(self, reports)
        self.t_ = getattr(self, "t_", 1.0) + self.n_iter_ * len(targets.labels)
        return mean, reports

    def _restore_classes(self, weighted: WeightedClasses) -> None:
        """Gives the classes without weight their rows of ``coef_`` and ``intercept_``."""
        self.coef_, self.intercept_ = weighted.expand(self.coef_, self.intercept_, softmax=False)
        self.__dict__.pop("_unlearnt", None)
        if not weighted.has_weight.all():
            self._unlearnt = ~weighted.has_weight if len(self.coef_) > 1 else np.array([True])

    def _learnt(self, coef: Any, intercept: Any) -> tuple[Any, Any]:
        """With zeros for the made-up rows, from which a class would take too long to come back."""
        if not hasattr(self, "_unlearnt"):
            return coef, intercept
        is_learnt = ~self._unlearnt
        return dense_coefficients(coef) * is_learnt[:, None], intercept * is_learnt

    def _print(self, reports: Reports, classes: Array) -> None:
        if self.verbose:
            for label, report in zip(classes[-len(reports) :], reports, strict=True):
                print(self._REPORT.format(label, *report))

    def _penalty_strengths(self) -> tuple[float, float]:
        """The factors on ‖w‖₁ and on ‖w‖² / 2."""
        penalty = check_choice("penalty", self.penalty, (None, "l2", "l1", "elasticnet"))
        alpha = check_real("alpha", self.alpha, 0, ends="[)")
        if penalty == "elasticnet":
            if self.l1_ratio is None:
                raise ValueError("l1_ratio must be set when penalty is 'elasticnet'")
            ratio = check_real("l1_ratio", self.l1_ratio, 0, 1, "[]")
            return ratio * alpha, (1 - ratio) * alpha
        return alpha * (penalty == "l1"), alpha * (penalty == "l2")

    def _start(self, coef: Any, intercept: Any) -> Weights | None:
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

    def _split(self, codes: Array) -> Split:
        """The training and validation rows, with each class shared out in the same proportion."""
        fraction = check_real("validation_fraction", self.validation_fraction, 0, 1)
        rng = estimator_generator(self.random_state)
        counts = np.bincount(codes)
        by_class = rows_by_class(codes, counts)
        held_out = np.zeros(len(codes), dtype=bool)
        for rows in by_class:
            count = min(int(np.ceil(fraction * len(rows))), len(rows) - 1)
            held_out[rng.choice(rows, count, replace=False, shuffle=False)] = True
        return np.flatnonzero(~held_out), np.flatnonzero(held_out)
