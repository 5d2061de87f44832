"""What the self-tuning models share: their grids, their folds, and scoring the held-out rows."""

import inspect
import math
from collections.abc import Callable, Collection, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from statrs_py._base.metrics import find_metric
from statrs_py._inputs.parameters import check_integer, require_unmasked
from statrs_py._types import Array, Floats, Integers, Matrix
from statrs_py._warn import warn_caller

_MOST_CANDIDATES = 100_000

_METHODS = ("predict", "decision_function", "predict_proba")


def check_grid(name: str, given: Any, check: Callable[[str, Any], Any], example: str) -> Array:
    """The candidates in the order given, each as ``check(name, candidate)`` returns it."""
    is_list = isinstance(given, Collection) and not isinstance(given, str | bytes | Mapping)
    if not is_list or getattr(given, "ndim", 1) != 1 or len(given) == 0:
        raise ValueError(f"{name} must list candidates, as {example} does; got {given!r}")
    if len(given) > _MOST_CANDIDATES:
        raise ValueError(f"{name} has {len(given)} candidates, over {_MOST_CANDIDATES}")
    require_unmasked(name, given)
    return np.array([check(name, candidate) for candidate in given])


class Fold(NamedTuple):
    """Row numbers. A splitter may repeat a row, leave it out, or put it in both parts."""

    train: Integers
    test: Integers


def make_folds(
    cv: Any, X: Matrix, classes: Array, codes: Array, weights: Floats | None, groups: Any
) -> list[Fold]:
    """The folds that ``GridSearchCV`` would use. Each trains on every class, and has weight.

    ``cv`` is None for five stratified folds, their number, a splitter, or pairs of row numbers.
    """
    from sklearn.model_selection import StratifiedKFold

    if cv is None or isinstance(cv, Integral):
        # By codes or by labels, these folds are the same.
        splitter = StratifiedKFold(5 if cv is None else check_integer("cv", cv, 2))
        splits = splitter.split(codes, codes, groups)
    elif isinstance(cv, str) or not (hasattr(cv, "split") or hasattr(cv, "__iter__")):
        raise TypeError(
            f"cv must be a number of folds, a splitter or a list of (train, test) rows, got {cv!r}"
        )
    else:
        splits = cv.split(X, classes[codes], groups) if hasattr(cv, "split") else cv
    rows = np.arange(len(codes))
    folds = [_check_fold(number, split, rows, weights) for number, split in enumerate(splits)]
    if not folds:
        raise ValueError("cv gave no folds. A generator is used up by one fit: pass a list")
    for number, fold in enumerate(folds):
        counts = np.bincount(codes[fold.train], minlength=len(classes))
        if not counts.all():
            code = counts.argmin()
            raise ValueError(
                f"fold {number} of cv has no training row of the class {classes.tolist()[code]!r}, "
                f"which has {np.count_nonzero(codes == code)} row(s) in all. Use stratified or "
                "shuffled folds, or merge or drop so rare a class"
            )
    return folds


def _check_fold(number: int, split: Any, rows: Integers, weights: Floats | None) -> Fold:
    try:
        train, test = (rows[np.asarray(part) if len(part) else []] for part in split)
        if train.ndim != 1 or test.ndim != 1:
            raise ValueError("they must be vectors")
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(
            f"fold {number} of cv must be a pair (train, test) of row numbers below {len(rows)}: "
            f"{error}"
        ) from None
    for name, part in (("training", train), ("test", test)):
        if len(part) == 0 or (weights is not None and not weights[part].any()):
            lack = "no" if len(part) == 0 else "zero weight on all its"
            raise ValueError(f"fold {number} of cv has {lack} {name} rows")
    return Fold(train, test)


def best_setting(scores: Floats) -> tuple[Floats, tuple[int, ...]]:
    """The means over the last axis, which is the fold; and where the first of the highest is.

    They are summed in the order of ``GridSearchCV``, since their last bits decide ties.
    """
    means = np.ascontiguousarray(scores).mean(axis=-1)
    return means, tuple(map(int, np.unravel_index(np.nanargmax(means), means.shape)))


class Scorer:
    """Scores the held-out rows of a fold as scikit-learn's scorer would, with their weights.

    Parameters
    ----------
    scoring
        None for accuracy, a scorer's name, or a callable ``(model, X, y)``.
    classes, codes, weights
        The labels, each row's index among them, and the checked ``sample_weight``.
    methods
        Those of "predict", "decision_function" and "predict_proba" that the model has.

    Attributes
    ----------
    method : str or None
        Whose responses :meth:`of_responses` needs. If None, use :meth:`of_model`.
    perfect : float
        No score is higher. It is infinite for a scorer that is not known here.
    """

    def __init__(
        self,
        scoring: Any,
        classes: Array,
        codes: Array,
        weights: Floats | None,
        methods: Collection[str] = _METHODS,
    ) -> None:
        self._name = scoring = "accuracy" if scoring is None else scoring
        self._classes, self._codes, self._weights = classes, codes, weights
        self._metric = find_metric(scoring, classes) if isinstance(scoring, str) else None
        self.perfect = self._metric.perfect if self._metric else math.inf
        wanted: str | Collection[str]
        if self._metric:
            wanted = self._metric.method
        else:
            self._scorer = find_scorer(scoring)
            # What `make_scorer` makes only calls this method. Anything else may need a real model.
            wanted = getattr(self._scorer, "_response_method", ())
            if _declines_weights(self._scorer):
                self._weights = None
            elif weights is not None and not _takes_weights(self._scorer):
                message = f"scoring={scoring!r} takes no sample_weight, so its rows count equally"
                warn_caller(message, UserWarning)
                self._weights = None
        choices = [wanted] if isinstance(wanted, str) else list(wanted)
        self.method = next((method for method in choices if method in methods), None)
        if self.method is None and choices == ["predict_proba"]:
            raise ValueError(f"scoring={scoring!r} needs probabilities: set probability=True")

    def of_responses(self, responses: Array, test: Integers) -> Floats:
        """A score for each setting, from what its :attr:`method` returns for the rows ``test``.

        The settings are the first axis. For "predict", the responses are codes, not labels.
        """
        if self._metric is None:
            models = (_Replay(self._classes, str(self.method), each) for each in responses)
            return np.array([self.of_model(model, None, test) for model in models])
        weights = np.ones(len(test)) if self._weights is None else self._weights[test]
        return self._checked(self._metric.score(self._codes[test], responses, weights), test)

    def of_model(self, model: Any, X_test: Matrix, test: Integers) -> float:
        """The score of a fitted model, whose classes are these, on the rows ``test``."""
        if self._metric:
            response = getattr(model, self._metric.method)(X_test)
            if self.method == "predict":
                response = self._classes.searchsorted(response)
            return float(self.of_responses(response[None], test)[0])
        weights = {} if self._weights is None else {"sample_weight": self._weights[test]}
        score = self._scorer(model, X_test, self._classes[self._codes[test]], **weights)
        if np.ndim(score) != 0 or np.asarray(score).dtype.kind not in "biuf":
            raise TypeError(f"scoring must return one number, got {score!r}")
        return float(self._checked(np.asarray(score), test))

    def _checked(self, scores: Floats, test: Integers) -> Floats:
        if not np.isnan(scores).any():
            return scores
        weights = None if self._weights is None else self._weights[test]
        absent = self._classes[np.bincount(self._codes[test], weights, len(self._classes)) == 0]
        cause = f"that lack the class {absent.tolist()[0]!r}" if len(absent) else "of a fold"
        raise ValueError(
            f"scoring={self._name!r} is undefined on the test rows {cause}: use fewer or "
            "stratified folds, or another score"
        )


def find_scorer(scoring: Any) -> Any:
    """scikit-learn's scorer ``(model, X, y)``, from its name or itself."""
    from sklearn.metrics import check_scoring, get_scorer_names

    if isinstance(scoring, str) and scoring not in get_scorer_names():
        raise ValueError(f"scoring={scoring!r} is not among sklearn.metrics.get_scorer_names()")
    if not isinstance(scoring, str) and not callable(scoring):
        raise TypeError(f"scoring must be a scorer's name, a callable or None, got {scoring!r}")
    return check_scoring(scoring=scoring)


def _declines_weights(scorer: Any) -> bool:
    """Whether it was told ``set_score_request(sample_weight=False)``, under metadata routing."""
    from sklearn import get_config
    from sklearn.utils.metadata_routing import get_routing_for_object

    if not get_config()["enable_metadata_routing"]:
        return False
    return get_routing_for_object(scorer).score.requests.get("sample_weight") is False


def _takes_weights(scorer: Any) -> bool:
    return "sample_weight" in inspect.signature(getattr(scorer, "_score_func", scorer)).parameters


class _Replay(ClassifierMixin, BaseEstimator):
    """Stands in for a model whose one response is known."""

    def __init__(self, classes: Array, method: str, response: Array) -> None:
        def respond(X: Matrix) -> Array:
            return classes[response] if method == "predict" else response

        respond.__name__ = method
        self.classes_ = classes
        setattr(self, method, respond)
