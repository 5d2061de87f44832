"""Support vector classification."""

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from statrs_py._base.estimator import atomic
from statrs_py._base.kernel_model import Kernel
from statrs_py._base.scoring import ClassifierMixin
from statrs_py._base.state import State
from statrs_py._inputs.labels import MOST_PAIRED_CLASSES, encode_labels, require_few_classes
from statrs_py._inputs.parameters import check_choice, check_flag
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


def _has_probabilities(model: "SVC") -> bool:
    if not model.probability:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class SVC(ClassifierMixin, KernelMachine):
    """Support vector classification, with one machine for each pair of classes.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a margin violation. ``float("inf")`` asks for a hard margin, and raises a
        ``ValueError`` if the classes are not separable.
    kernel : str, string kernel or callable, default="rbf"
        "linear", "poly", "rbf", "sigmoid" or "precomputed"; a kernel from
        :mod:`statrs_py.kernels`, for which ``X`` is a list of strings; or a function from two sets
        of points to their Gram matrix.
    degree : int, default=3
        The degree of "poly".
    gamma : "scale", "auto" or float, default="scale"
        The factor in "rbf", "poly" and "sigmoid". "scale" is one over the sum of the columns'
        variances, and "auto" one over their number.
    coef0 : float, default=0.0
        The constant in "poly" and "sigmoid".
    shrinking : bool, default=True
        Whether to set aside settled rows while solving. It changes only the speed.
    probability : bool, default=False
        Whether to calibrate :meth:`predict_proba`, by five-fold cross-validation.
    tol : float, default=1e-3
        The largest violation of the optimality conditions that is accepted. It is in the units of
        the function, or relative to the range of the function or the targets if that is below 1.
    cache_size : float, default=200
        The most memory for kernel values, in MiB.
    class_weight : dict, "balanced" or None, default=None
        A factor on ``C`` for each class. It moves the boundary, but not the probabilities' level.
    verbose : bool, default=False
        Whether to print a summary of the fit.
    max_iter : int, default=-1
        The most steps per machine. With -1 the solver stops only if it is getting nowhere.
    decision_function_shape : "ovr" or "ovo", default="ovr"
        Whether :meth:`decision_function` has a column per class or per pair of classes.
    break_ties : bool, default=False
        Whether equal votes go to the larger decision value, rather than to the first class.
    random_state : int, Generator, RandomState or None, default=None
        Seeds the folds of ``probability``.

    Attributes
    ----------
    classes_, class_weight_ : ndarray of shape (n_classes,)
    support_ : ndarray of shape (n_SV,)
        The rows that are support vectors, class by class.
    support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
        Those rows, or strings. Empty for a precomputed or callable kernel.
    n_support_ : ndarray of shape (n_classes,)
    dual_coef_ : ndarray or sparse matrix of shape (n_classes - 1, n_SV)
        Each support vector's signed multiplier against each of the other classes.
    intercept_, n_iter_ : ndarray of shape (n_pairs,)
    coef_ : ndarray or sparse matrix of shape (n_pairs, n_features)
        For the linear kernel only.
    probA_, probB_ : ndarray of shape (n_pairs,)
        The sigmoids of ``probability``; otherwise empty.
    converged_ : bool
        Whether every machine met ``tol``. If not, ``fit_status_`` is 1.
    violation_ : float
        The largest remaining violation of the optimality conditions.

    Examples
    --------
    >>> from statrs_py.svm import SVC
    >>> model = SVC(kernel="linear", C=float("inf")).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> model.coef_, model.intercept_
    (array([[0.5, 0.5]]), array([-2.]))
    >>> model.predict([[0, 1], [5, 2]])
    array([-1,  1])
    """

    _predicts_by_sign = True

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: RandomSource = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state

    @atomic
    def fit(self, X: Matrix, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A row's weight multiplies its ``C``; weight 0 leaves it out."""
        examples = self._check_examples(X, y, sample_weight)
        data = self._fit_kernel(examples.X, examples.sample_weight, self.gamma)
        self._fit_machines(data, examples, self.C)
        return self

    def _check_examples(self, X: Matrix, y: Any, sample_weight: Any) -> Examples:
        """Sets the classes, and what is known of ``X``."""
        check_choice("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        check_flag("break_ties", self.break_ties)
        check_flag("probability", self.probability)
        X = self._check_training_input(X)
        n_rows = self.shape_fit_[0]
        sample_weight = check_sample_weight(sample_weight, n_rows)
        codes, weights = self._fit_classes(y, sample_weight, n_rows)
        return Examples(X, codes, sample_weight, weights)

    def _fit_machines(self, data: tuple[Kernel, Matrix], examples: Examples, C: float) -> None:
        settings, codes = self._settings(), examples.codes
        bounds = multiplier_bounds(C, examples.weights, len(codes))
        calibration = None
        if self.probability:
            calibration = (examples.sample_weight_or_ones(), estimator_generator(self.random_state))
        solution = _core.classify(data, settings, len(self.classes_), codes, bounds, calibration)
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
        decisions = self._decisions(X)
        return self.classes_.take(_core.winners(decisions, len(self.classes_), self._breaks_ties()))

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
