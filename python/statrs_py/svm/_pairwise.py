"""What the kernel classifiers share: a machine for each pair of classes, and their vote."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from statrs_py._base.kernel_model import Kernel
from statrs_py._base.scoring import ClassifierMixin
from statrs_py._base.state import State
from statrs_py._inputs.labels import MOST_PAIRED_CLASSES, encode_labels, require_few_classes
from statrs_py._inputs.parameters import check_choice, check_flag, unless_unset
from statrs_py._inputs.weights import check_sample_weight, class_weights
from statrs_py._statrs import svm as _core
from statrs_py._stats.seeds import estimator_generator
from statrs_py._types import Array, Floats, Matrix, RandomSource
from statrs_py.svm._base import KernelMachine, multiplier_bounds


class Examples(NamedTuple):
    """The checked arguments of a fit."""

    X: Matrix
    codes: Array
    sample_weight: Floats | None
    weights: Floats | None
    """Each row's sample weight times its class's."""

    def sample_weight_or_ones(self) -> Floats:
        return np.ones(len(self.codes)) if self.sample_weight is None else self.sample_weight


def _has_probabilities(model: "PairwiseClassifier") -> bool:
    if not unless_unset(model.probability):
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class PairwiseClassifier(ClassifierMixin, KernelMachine):
    probability: bool
    class_weight: Any
    decision_function_shape: str
    break_ties: bool
    random_state: RandomSource

    _predicts_by_sign = True

    def _check_examples(self, X: Matrix, y: Any, sample_weight: Any) -> Examples:
        """Sets the classes, and what is known of ``X``."""
        check_choice("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        check_flag("break_ties", self.break_ties)
        check_flag("probability", unless_unset(self.probability, False))
        X = self._check_training_input(X)
        n_rows = self.shape_fit_[0]
        sample_weight = check_sample_weight(sample_weight, n_rows)
        codes, weights = self._fit_classes(y, sample_weight, n_rows)
        return Examples(X, codes, sample_weight, weights)

    def _fit_machines(
        self, data: tuple[Kernel, Matrix], examples: Examples, C: float, nu: float | None = None
    ) -> None:
        """With ``nu``, each pair finds its own multiple of ``C``."""
        settings, codes = self._settings(), examples.codes
        bounds = multiplier_bounds(C, examples.weights, len(codes))
        calibration = None
        if unless_unset(self.probability):
            calibration = (examples.sample_weight_or_ones(), estimator_generator(self.random_state))
        solution = _core.classify(
            data, settings, len(self.classes_), codes, bounds, nu, calibration
        )
        if len(self.classes_) == 2:
            # Every pair is positive for its first class, but a lone pair for its second.
            solution["coefficients"] *= -1
            solution["intercepts"] *= -1
            solution["solved_weights"][2::3] *= -1
        self._has_weight = np.bincount(codes[bounds > 0], minlength=len(self.classes_)) > 0
        self.probA_, self.probB_ = solution["sigmoids"].reshape(-1, 2).T.copy()
        self._keep_solution(examples.X, solution)

    def _fit_classes(
        self, y: Any, weights: Floats | None, n_rows: int
    ) -> tuple[Array, Floats | None]:
        """Sets the classes. Returns each row's class, and its weight times its class's."""
        classes, codes = encode_labels(y, n_rows)
        if len(classes) < 2:
            raise ValueError("The number of classes has to be greater than one; got 1 class")
        require_few_classes(self, classes, MOST_PAIRED_CLASSES)
        factors = class_weights(self.class_weight, classes, codes, weights)
        if self.class_weight is not None:
            weights = factors[codes] if weights is None else factors[codes] * weights
        self.classes_, self.class_weight_ = classes, factors
        return codes, weights

    @classmethod
    def _migrate(cls, state: State, version: int) -> State:
        if version == 1 and "classes_" in state:
            state["_has_weight"] = np.ones(np.shape(state["classes_"]), dtype=bool)
        return super()._migrate(state, version)

    def predict(self, X: Matrix) -> Array:
        """The class of each row that wins the most pairs."""
        breaks_ties = self._breaks_ties()
        winners = _core.winners(self._decisions(X), len(self.classes_), breaks_ties)
        return self.classes_.take(winners)

    def decision_function(self, X: Matrix) -> Floats:
        """The decision values.

        With two classes there is one per row, positive for ``classes_[1]``. Otherwise "ovo" gives
        one per pair (0, 1), (0, 2), …, positive for the pair's first class; and "ovr" gives each
        class's votes, plus less than a third for its confidence.
        """
        shape = check_choice(
            "decision_function_shape", self.decision_function_shape, ("ovr", "ovo")
        )
        if shape == "ovr" and len(getattr(self, "classes_", ())) > 2:
            return _core.scores(self._decisions(X), len(self.classes_))
        values = self._values(X)
        return values[:, 0] if len(self.classes_) == 2 else values

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Matrix) -> Floats:
        """The calibrated probability of each class. The largest may not be :meth:`predict`'s."""
        decisions = self._decisions(X)
        if np.size(self.probA_) == 0:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        if len(self._has_weight) != len(self.classes_):
            raise ValueError("classes_ does not match the classes that the model was fitted on")
        return _core.probabilities(decisions, self._has_weight, self.probA_, self.probB_)

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Matrix) -> Floats:
        """The logarithm of :meth:`predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _breaks_ties(self) -> bool:
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        return bool(self.break_ties)

    def _sources(self) -> tuple[Any, ...]:
        return self.support_, self.support_vectors_, self.dual_coef_, self.n_support_

    def _groups(self, coefficients: Floats) -> list[tuple[int, list[int]]]:
        return _core.pair_groups(self.n_support_)
