"""Kernel density estimation, with the interface of ``sklearn.neighbors.KernelDensity``."""

from typing import Any, Self

import numpy as np
from scipy.special import gammainc
from sklearn.utils import Tags, check_random_state

from statrs_py._base.estimator import Estimator, atomic
from statrs_py._inputs.parameters import check_choice, check_flag, check_integer
from statrs_py._inputs.sparse import densified
from statrs_py._inputs.tables import check_rows, require_fitted
from statrs_py._types import Array, Floats, Integers, Matrix
from statrs_py.neighbors._distance import Metric, check_distance
from statrs_py.neighbors._kernel_means import (
    Window,
    check_bandwidth,
    check_kernel,
    check_tolerance,
    require_density_under,
)
from statrs_py.neighbors._tree import BallTree, KDTree, kd_tree_accepts


class KernelDensity(Estimator):
    """A density estimated as the mean of one kernel around each row.

    Parameters
    ----------
    bandwidth : float, "scott" or "silverman"
        The kernel's width, in the units of ``X``. The two rules look only at the shape of ``X``,
        so they suit columns of variance 1.
    algorithm, breadth_first, leaf_size
        Accepted for scikit-learn's sake. They change no result.
    kernel : str
        "gaussian", "exponential", or one that is 0 from one bandwidth on: "tophat",
        "epanechnikov", "linear" or "cosine".
    metric : str or callable
        Any distance of :class:`BallTree` but "nan_euclidean". The density integrates to 1 under
        the Euclidean one.
    atol, rtol : float
        The error allowed to a density is ``atol + rtol * density``. By default it is rounding.
    metric_params : dict, optional
        The distance's parameters, such as ``p``, ``w``, ``V`` or ``VI``.

    Attributes
    ----------
    bandwidth_ : float
    tree_ : KDTree or BallTree
        Holds a copy of the rows and of their weights.

    Examples
    --------
    >>> import numpy as np
    >>> from statrs_py.neighbors import KernelDensity
    >>> model = KernelDensity(kernel="tophat", bandwidth=0.5).fit([[0.0], [0.2], [1.0], [3.0]])
    >>> np.exp(model.score_samples([[0.1], [2.0], [3.2]]))
    array([0.5 , 0.  , 0.25])
    """

    def __init__(
        self,
        *,
        bandwidth: float | str = 1.0,
        algorithm: str = "auto",
        kernel: str = "gaussian",
        metric: Metric = "euclidean",
        atol: float = 0,
        rtol: float = 0,
        breadth_first: bool = True,
        leaf_size: int = 40,
        metric_params: dict[str, Any] | None = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.algorithm = algorithm
        self.kernel = kernel
        self.metric = metric
        self.atol = atol
        self.rtol = rtol
        self.breadth_first = breadth_first
        self.leaf_size = leaf_size
        self.metric_params = metric_params

    @atomic
    def fit(self, X: Matrix, y: Any = None, sample_weight: Any = None) -> Self:
        """Builds the tree. Only the ratios of the weights matter, and ``y`` is ignored."""
        algorithm = check_choice(
            "algorithm", self.algorithm, ("auto", "kd_tree", "ball_tree", "brute")
        )
        check_kernel(self.kernel)
        check_tolerance(self.atol, self.rtol)
        check_flag("breadth_first", self.breadth_first)
        distance = check_distance(self.metric, 2, self.metric_params)
        require_density_under(distance)
        X = self._read(X, reset=True)
        self.bandwidth_ = self._choose_bandwidth(*X.shape)
        tree = KDTree if algorithm != "ball_tree" and kd_tree_accepts(distance) else BallTree
        self.tree_ = tree(X, self.leaf_size, self.metric, sample_weight, **self.metric_params or {})
        return self

    def score_samples(self, X: Matrix) -> Floats:
        """The logarithm of the density at each row; minus infinity where the density is 0."""
        queries = self._read(X, reset=False)
        tolerance = check_tolerance(self.atol, self.rtol)
        return self.tree_._log_densities(queries, self._window(), tolerance)

    def score(self, X: Matrix, y: Any = None) -> float:
        """The log-likelihood of the rows: the sum of :meth:`score_samples`."""
        return float(self.score_samples(X).sum())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Floats:
        """Draws rows: each is a fitted row plus the noise of the Gaussian or the tophat kernel.

        The noise is Euclidean whatever the metric. A seed gives the draws that scikit-learn gives.
        """
        require_fitted(self)
        kernel, bandwidth = self._window()
        if kernel not in ("gaussian", "tophat"):
            raise NotImplementedError(f"sample needs kernel='gaussian' or 'tophat', got {kernel!r}")
        n_samples = check_integer("n_samples", n_samples)
        is_generator = isinstance(random_state, np.random.Generator)
        rng = random_state if is_generator else check_random_state(random_state)
        centres = self.tree_.data[self._rows_at(rng.random(n_samples))]
        noise = rng.standard_normal(centres.shape)
        if kernel == "tophat":
            # The squared length is chi-squared, so its CDF can serve as a share of the ball.
            squares, d = (noise * noise).sum(axis=1, keepdims=True), noise.shape[1]
            noise *= gammainc(d / 2, squares / 2) ** (1 / d) / np.sqrt(squares)
        return centres + bandwidth * noise

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _read(self, X: Matrix, *, reset: bool) -> Array:
        dense: Array = densified("X", check_rows(self, X, reset=reset))
        return dense

    def _choose_bandwidth(self, n_rows: int, n_columns: int) -> float:
        if not isinstance(self.bandwidth, str):
            return check_bandwidth("bandwidth", self.bandwidth)
        rule = check_choice("bandwidth", self.bandwidth, ("scott", "silverman"))
        size = n_rows if rule == "scott" else n_rows * (n_columns + 2) / 4
        return float(size ** (-1 / (n_columns + 4)))

    def _window(self) -> Window:
        return Window(check_kernel(self.kernel), check_bandwidth("bandwidth_", self.bandwidth_))

    def _rows_at(self, levels: Floats) -> Integers:
        """The rows at these quantiles of the weight."""
        weights = self.tree_.sample_weight
        if weights is None:
            return (levels * len(self.tree_.data)).astype(np.int64)
        totals = np.cumsum(weights / weights.max())
        return np.searchsorted(totals, levels * totals[-1], side="right")
