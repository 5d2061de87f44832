"""The perceptron in its primal form."""

from typing import Any

from statrs_py._inputs.parameters import check_real
from statrs_py._types import Matrix, RandomSource
from statrs_py.linear_model import _epochs
from statrs_py.linear_model._epochs import Reports, Split, Targets, Weights
from statrs_py.linear_model._online import OnlineClassifier

# For a fit that cannot end by separating the classes, if the user has set no other end.
_DEFAULT_TOL = 1e-3


class Perceptron(OnlineClassifier):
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

    _REPORT = "Class {}: {} after {} epochs, {} mistakes in the last"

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

    def _learn_all(
        self, X: Matrix, targets: Targets, start: Weights | None, split: Split | None
    ) -> Reports:
        max_epochs = _epochs.check_max_iter(self.max_iter)
        needs_tol = split is not None or (max_epochs is None and any(self._penalty_strengths()))
        tol = _DEFAULT_TOL if self.tol is None and needs_tol else self.tol
        rate = check_real("eta0", self.eta0, 0)
        return self._run_epochs(
            X, targets, start, rate=rate, max_epochs=max_epochs, tol=tol, split=split
        )[1]

    def _learn_piece(self, X: Matrix, targets: Targets, start: Weights | None) -> Reports:
        rate = check_real("eta0", self.eta0, 0)
        return self._run_epochs(X, targets, start, rate=rate, max_epochs=1, tol=self.tol)[1]

    def _warn_unless_converged(self, reports: Reports) -> None:
        _epochs.warn_unless_converged(self, reports, "LogisticRegression")
