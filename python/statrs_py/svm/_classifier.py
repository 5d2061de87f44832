"""Support vector classification."""

import math
from typing import Any, Self

import numpy as np

from statrs_py._base.estimator import atomic
from statrs_py._inputs.parameters import check_real
from statrs_py._types import Array, Matrix, RandomSource
from statrs_py.svm._pairwise import Examples, PairwiseClassifier


class SVC(PairwiseClassifier):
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


class NuSVC(PairwiseClassifier):
    """Support vector classification with a share ``nu`` of margin errors in place of a cost ``C``.

    Parameters
    ----------
    nu : float in (0, 1], default=0.5
        In each pair of classes, at most this share of the weight is inside the margin or beyond
        it, and at least this share is support vectors. It can be at most twice the lighter class's
        share of any pair.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the sample weights. With "balanced", every ``nu`` is feasible.
    kernel, degree, gamma, coef0, shrinking, probability, tol, cache_size, verbose, max_iter
        As for :class:`SVC`.
    decision_function_shape, break_ties, random_state
        As for :class:`SVC`.

    Attributes
    ----------
    classes_, class_weight_, support_, support_vectors_, n_support_, dual_coef_, intercept_
        As for :class:`SVC`. The decision values are scaled so that the margin is at 1.
    coef_, n_iter_, probA_, probB_, converged_, violation_
        As for :class:`SVC`.

    Examples
    --------
    >>> from statrs_py.svm import NuSVC
    >>> model = NuSVC(nu=0.5, kernel="linear").fit([[0], [1], [3], [4]], [0, 0, 1, 1])
    >>> model.predict([[1.9], [2.1]])
    array([0, 1])
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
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
        self.nu = nu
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
        """Fit the model. A weight counts as that many copies of the row."""
        nu = check_real("nu", self.nu, 0, 1, "(]")
        examples = self._check_examples(X, y, sample_weight)
        _require_feasible(nu, self.classes_, examples)
        data = self._fit_kernel(examples.X, examples.sample_weight, self.gamma)
        self._fit_machines(data, examples, 1.0, nu)
        return self


def _require_feasible(nu: float, classes: Array, examples: Examples) -> None:
    """Each class of a pair must supply ``nu / 2`` of the pair's weight."""
    totals = np.bincount(examples.codes, examples.weights, len(classes))
    if not np.isfinite(totals).all():
        raise ValueError("the sum of sample_weight overflows")
    if not totals.any():
        raise ValueError("class_weight and sample_weight leave no row with a non-zero weight")
    lightest, heaviest = np.where(totals > 0, totals, np.inf).argmin(), totals.argmax()
    ratio = float(totals[lightest] / totals[heaviest])
    most = 2 * ratio / (1 + ratio)
    if nu > most * (1 + 1e-10):
        # Rounded down, so that the number shown is feasible.
        step = 10.0 ** (math.floor(math.log10(max(most, 1e-300))) - 3)
        shown = math.floor(most / step * (1 + 1e-12)) * step
        light, heavy = classes[[lightest, heaviest]].tolist()
        raise ValueError(
            f"The specified nu is infeasible: nu={nu:g}, but it can be at most {shown:.4g}, twice "
            f"the share of class {light!r} in its pair with class {heavy!r}. Lower nu, or use "
            "class_weight='balanced'"
        )
