"""`TableEncoder`: standardised numbers, one-hot categories and flags for missing cells."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from statrs_py._base.estimator import Estimator, atomic
from statrs_py._base.state import State
from statrs_py._inputs.frames import Columns
from statrs_py._inputs.kinds import (
    column_position,
    declared_kinds,
    find_categories,
    require_categories,
    undeclared_kind,
    warn_of_dates,
)
from statrs_py._inputs.parameters import check_choice
from statrs_py._inputs.sparse import densified
from statrs_py._inputs.tables import csr_class, read_columns, require_fitted
from statrs_py._inputs.text import are_dates, has_numbers, warn_of_variants
from statrs_py._inputs.unseen import MISSING, UNSEEN, category_codes
from statrs_py._statrs import preprocessing as _core
from statrs_py._types import Array, Floats, Integers, Matrix
from statrs_py._warn import warn_caller
from statrs_py.preprocessing._layout import Layout
from statrs_py.preprocessing._levels import (
    Cap,
    Levels,
    are_identifiers,
    dropped_by_name,
    dropped_by_rule,
)

KINDS = ("numeric", "categorical", "ignore")

_UNKNOWN_RULES = ("ignore", "error", "infrequent_if_exist", "warn")


class _Counted(NamedTuple):
    """A categorical column of the training data."""

    categories: Array
    counts: Integers
    codes: Array


class TableEncoder(TransformerMixin, Estimator):
    """Makes a pandas, polars or Arrow frame, an array or a list of rows ready for a model.

    Numbers are standardised. Strings, categories and booleans are one-hot encoded. A missing cell
    gives zeros, which for a number is its mean, and a 1 in the column's flag; only a column that
    had a missing cell in fitting has a flag. Times, and text that seems to hold numbers, are
    refused unless the column is declared in ``kinds``.

    Parameters
    ----------
    kinds : dict or sequence, optional
        "numeric", "categorical" or "ignore", by column name or position, or one for each column.
        Other columns follow their type.
    drop : {"first", "if_binary"} or dict, optional
        The level that gets no output, as a model without a penalty needs: the first in sorted
        order, of every column or of those with two levels. A dict gives the level by column name
        or position, and the other columns then drop their first.
    min_frequency : int or float, optional
        Levels with fewer rows, or a smaller share of the rows, are pooled into one output.
    max_categories : int, optional
        The most outputs for one column's levels, counting the pool, which takes the rarest.
    handle_unknown : {"ignore", "error", "infrequent_if_exist", "warn"}, default="ignore"
        What a level gives that was not seen in fitting: zeros; an error; the pool's output, if the
        column has one, or else zeros; or that with a warning.
    sparse_output : bool or "auto", default="auto"
        "auto" gives CSR matrices if that is the smaller form of the training data, unless
        `set_output` asks for a frame.
    dtype : {numpy.float64, numpy.float32}, default=numpy.float64

    Attributes
    ----------
    kinds_ : ndarray of shape (n_features,)
        How each column is encoded. Most attributes below follow the order of one kind's columns.
    has_missing_ : ndarray of shape (n_features,)
        Whether each column has a flag.
    mean_, scale_ : ndarray of shape (n_numeric,)
        The mean and standard deviation of the cells that are not missing. A constant column has
        an infinite scale, and so always gives 0.
    categories_ : list of ndarray
        Each categorical column's sorted levels. A column without any value, or of identifiers,
        has none.
    infrequent_categories_ : list of ndarray or None
        Each categorical column's pooled levels, if it has any.
    drop_idx_ : ndarray of shape (n_categorical,) or None
        The index of each dropped level, or None for a column without one.
    sparse_output_ : bool
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if ``X`` had column names.

    Examples
    --------
    >>> from statrs_py.preprocessing import TableEncoder
    >>> rows = [[20, "rents"], [40, "owns"], [None, "owns"]]
    >>> encoder = TableEncoder(sparse_output=False).fit(rows)
    >>> encoder.get_feature_names_out(["age", "home"]).tolist()
    ['age', 'age_missing', 'home_owns', 'home_rents']
    >>> encoder.transform([[50, "rents"], [None, "lodges"]]).tolist()
    [[2.0, 0.0, 0.0, 1.0], [0.0, 1.0, 0.0, 0.0]]
    """

    kinds_: Array
    has_missing_: Array
    mean_: Floats
    scale_: Floats
    sparse_output_: bool
    _layout: Layout

    def __init__(
        self,
        *,
        kinds: Any = None,
        drop: str | Mapping[Any, Any] | None = None,
        min_frequency: float | None = None,
        max_categories: int | None = None,
        handle_unknown: str = "ignore",
        sparse_output: bool | str = "auto",
        dtype: Any = np.float64,
    ) -> None:
        self.kinds = kinds
        self.drop = drop
        self.min_frequency = min_frequency
        self.max_categories = max_categories
        self.handle_unknown = handle_unknown
        self.sparse_output = sparse_output
        self.dtype = dtype

    @property
    def categories_(self) -> list[Array]:
        """Each categorical column's sorted levels."""
        return [known.values for known in self._layout.known]

    @property
    def infrequent_categories_(self) -> list[Array | None]:
        """Each categorical column's pooled levels, or None."""
        pools = [own.categories[own.is_infrequent] for own in self._layout.levels.values()]
        return [pool if len(pool) > 0 else None for pool in pools]

    @property
    def drop_idx_(self) -> Array | None:
        """The index of each categorical column's dropped level, or None."""
        dropped = [own.dropped for own in self._layout.levels.values()]
        return None if self.drop is None else np.array(dropped, dtype=object)

    @atomic
    def fit(self, X: Matrix, y: Any = None) -> Self:
        """Learn each column's kind, and its mean and scale or its levels.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
        y : ignored
        """
        self._learn(self._read(X, reset=True))
        return self

    @atomic
    def fit_transform(self, X: Matrix, y: Any = None) -> Matrix:
        """`fit` and then `transform`, which here need not read the columns again."""
        table = self._read(X, reset=True)
        return self._encode(table, *self._learn(table))

    def transform(self, X: Matrix) -> Matrix:
        """Encode rows that have the columns seen in fitting.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray, CSR matrix or data frame of shape (n_samples, n_features_out)
        """
        table = self._read(X, reset=False)
        return self._encode(table, _numbers(table, self._layout.numeric), self._codes(table))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The outputs' names: such as "age", "age_missing", "town_Oslo" and "town_infrequent".

        A name that would occur again gets "_2", "_3", … appended.

        Parameters
        ----------
        input_features : array-like of str, optional
            The names of the columns, if ``X`` had none. They default to "x0", "x1", …
        """
        require_fitted(self)
        return self._layout.names(OneToOneFeatureMixin.get_feature_names_out(self, input_features))

    def _read(self, X: Matrix, *, reset: bool) -> Columns:
        # Centring would fill a sparse matrix anyway.
        return read_columns(self, densified("X", X), reset=reset)

    def _learn(self, X: Columns) -> tuple[Matrix, Matrix]:
        """Returns the numbers and the codes of ``X``."""
        check_choice("handle_unknown", self.handle_unknown, _UNKNOWN_RULES)
        cap = Cap.checked(self.min_frequency, self.max_categories, X.n_rows)
        declared = declared_kinds(X, self.kinds, KINDS)
        kinds = [declared.get(j) or _kind_for(X, j) for j in X.chosen]
        n_present = np.full(len(kinds), X.n_rows)

        numeric = [j for j, kind in enumerate(kinds) if kind == "numeric"]
        numbers = _numbers(X, numeric)
        n_present[numeric], means, scales = _moments(X.select(numeric), numbers)
        has_values = n_present[numeric] > 0
        self.mean_, self.scale_ = means[has_values], scales[has_values]
        if not has_values.all():
            # The type of a column without values is an accident of the reader. It has only a flag.
            kinds = [kind if n_present[j] else "categorical" for j, kind in enumerate(kinds)]
            numbers = _numbers(X, [j for j in numeric if n_present[j]])

        counted = {}
        for j in [j for j, kind in enumerate(kinds) if kind == "categorical"]:
            column = _count_levels(X, j, is_declared=j in declared)
            n_present[j] = column.counts.sum()
            is_guess = j not in declared and not cap.is_set
            if is_guess and are_identifiers(column.counts) and X.kind(j) != "category":
                column = _without_identifiers(column, X.name(j))
            elif j not in declared and are_dates(column.categories):
                warn_of_dates(X, j, column.categories)
            warn_of_variants(column.categories, column.counts.copy, X.name(j))
            if len(column.categories) > 0 or n_present[j] < X.n_rows:
                counted[j] = column
            else:
                kinds[j] = "ignore"

        levels = self._choose_levels(X, counted, cap)
        self.kinds_, self.has_missing_ = np.array(kinds), n_present < X.n_rows
        self._layout = Layout(kinds, self.has_missing_.tolist(), levels)
        self.sparse_output_ = self._choose_sparse(X.n_rows, n_present, counted)
        return numbers, [column.codes for column in counted.values()] or None

    def _choose_levels(self, X: Columns, counted: dict[int, _Counted], cap: Cap) -> list[Levels]:
        rule, named = self.drop, {}
        if isinstance(rule, Mapping):
            named = {column_position(X, key, "drop"): level for key, level in rule.items()}
            rule = "first"
        elif rule is not None and not (isinstance(rule, str) and rule in ("first", "if_binary")):
            raise ValueError(f"drop must be None, 'first', 'if_binary' or a dict; got {rule!r}")
        for j in named.keys() - counted.keys():
            raise ValueError(f"drop names a level of {X.name(j)}, which is not categorical")

        levels = []
        for j, (categories, counts, _) in counted.items():
            is_infrequent = cap.infrequent(counts)
            dropped = dropped_by_rule(rule, is_infrequent)
            if j in named:
                dropped = dropped_by_name(named[j], categories, is_infrequent, X.name(j))
            levels.append(Levels(categories, is_infrequent, dropped))
        return levels

    def _choose_sparse(
        self, n_rows: int, n_present: Integers, counted: dict[int, _Counted]
    ) -> bool:
        width = self._checked_dtype().itemsize
        if isinstance(self.sparse_output, bool | np.bool_):
            return bool(self.sparse_output)
        if not (isinstance(self.sparse_output, str) and self.sparse_output == "auto"):
            raise ValueError(
                f"sparse_output must be True, False or 'auto'; got {self.sparse_output!r}"
            )
        layout = self._layout
        n_entries = (n_rows - n_present).sum()
        n_entries += n_present[layout.numeric][np.isfinite(self.scale_)].sum()
        for j, own in layout.levels.items():
            counts = counted[j].counts
            n_entries += (counts if own.dropped is None else counts[own.outputs() >= 0]).sum()
        # CSR takes four more bytes for each entry and for each row.
        return (width + 4) * int(n_entries) + 4 * (n_rows + 1) < width * n_rows * layout.n_outputs

    def _checked_dtype(self) -> np.dtype[Any]:
        for dtype in map(np.dtype, "df"):
            if self.dtype is not None and dtype == self.dtype:
                return dtype
        raise ValueError(f"dtype must be numpy.float64 or numpy.float32; got {self.dtype!r}")

    def _codes(self, X: Columns) -> Matrix:
        """The categorical columns' codes, after the rule for unseen levels; or None."""
        rule, layout = self.handle_unknown, self._layout
        check_choice("handle_unknown", rule, _UNKNOWN_RULES)
        if not layout.categorical:
            return None
        X = X.select(layout.categorical)
        codes = category_codes(X, layout.known, expects_unseen=rule != "ignore")
        if rule == "ignore":
            return codes
        columns = codes if isinstance(codes, list) else list(codes.T)
        for index, own in enumerate(layout.levels.values()):
            is_unseen = columns[index] == UNSEEN
            if len(own.categories) == 0 or not is_unseen.any():
                continue
            if rule != "infrequent_if_exist":
                _report_unseen(X, index, int(is_unseen.argmax()), is_error=rule == "error")
            if own.is_infrequent.any():
                columns[index] = np.where(is_unseen, own.is_infrequent.argmax(), columns[index])
        return columns

    def _encode(self, X: Columns, numbers: Matrix, codes: Matrix) -> Matrix:
        layout, dtype, is_sparse = self._layout, self._checked_dtype(), self._gives_sparse()
        shape = X.n_rows, layout.n_outputs
        if layout.n_outputs == 0:
            return csr_class()(shape, dtype=dtype) if is_sparse else np.zeros(shape, dtype)
        try:
            encoded = _core.encode(
                numbers, codes, layout, self.mean_, self.scale_, is_sparse, dtype.itemsize == 4
            )
        except ValueError:
            X.select(layout.numeric).require_no_infinity()
            raise
        if not is_sparse:
            return encoded
        values, columns, offsets = encoded
        n_entries = offsets[-1]
        if n_entries < 2**31:
            offsets = offsets.astype(np.int32)
        return csr_class()((values[:n_entries], columns[:n_entries], offsets), shape=shape)

    def _gives_sparse(self) -> bool:
        """A frame is dense."""
        if not self.sparse_output_:
            return False
        own = vars(self).get("_sklearn_output_config", {}).get("transform")
        container = own or get_config()["transform_output"]
        if container != "default" and self.sparse_output != "auto":
            raise ValueError(
                f"{container.capitalize()} output does not support sparse data: leave "
                "sparse_output at 'auto', or call set_output(transform='default')"
            )
        return container == "default"

    def _get_state(self) -> State:
        state = dict(vars(self))
        if (layout := state.pop("_layout", None)) is not None:
            state["levels"] = list(map(list, layout.levels.values()))
        return state

    def _set_state(self, state: State) -> None:
        self.__dict__.update(state)
        if (levels := self.__dict__.pop("levels", None)) is not None:
            kinds, has_missing = self.kinds_.tolist(), self.has_missing_.tolist()
            self._layout = Layout(kinds, has_missing, [Levels(*own) for own in levels])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _kind_for(X: Columns, index: int) -> str:
    return "numeric" if undeclared_kind(X, index) == "number" else "categorical"


def _numbers(X: Columns, positions: list[int]) -> Matrix:
    return X.select(positions).numbers("is taken as numeric") if positions else None


def _moments(X: Columns, numbers: Matrix) -> tuple[Floats, Floats, Floats]:
    """Each column's number of values, mean and scale."""
    moments = np.zeros((0, 3)) if numbers is None else _core.column_moments(numbers)
    for index in np.flatnonzero(~np.isfinite(moments).all(axis=1)).tolist():
        X.require_no_infinity()
        raise ValueError(f"{X.name(index)} has values too large to sum: rescale it")
    counts, means, sds = moments.T
    # A column that varies only in its last bit, such as a sum of shares, is constant. Any finite
    # scale would let the units of a constant column show in rows that differ from it.
    is_constant = sds <= np.finfo(np.float64).eps * np.abs(means)
    return counts, means, np.where(is_constant, np.inf, sds)


def _count_levels(X: Columns, index: int, *, is_declared: bool) -> _Counted:
    categories, codes = find_categories(X, index)
    if not is_declared and has_numbers(categories):
        require_categories(X, index)
    counts = np.bincount(codes + 1, minlength=len(categories) + 1)[1:]
    if not (occurs := counts > 0).all():
        renumbered = np.append(occurs.cumsum() - 1, MISSING).astype(codes.dtype)
        categories, counts, codes = categories[occurs], counts[occurs], renumbered[codes]
    return _Counted(categories, counts, codes)


def _without_identifiers(column: _Counted, name: str) -> _Counted:
    """A level for each row would let a model learn the rows by heart, and no new row has one."""
    categories, counts, codes = column
    warn_caller(
        f"{name} seems to hold identifiers or free text, with {len(categories):,} distinct values "
        f"in {counts.sum():,} cells, such as {categories.item(0)!r}, so its values are left out. "
        "Convert it if it holds dates, or declare it 'ignore' or 'categorical' in kinds",
        UserWarning,
    )
    return _Counted(categories[:0].copy(), counts[:0], np.where(codes < 0, codes, UNSEEN))


def _report_unseen(X: Columns, index: int, row: int, *, is_error: bool) -> None:
    column = X.column(index)
    cell = np.asarray(getattr(column, "iloc", column)[row : row + 1]).item(0)
    message = f"Found unknown categories: {X.name(index)} has {cell!r} at row {row}"
    if is_error:
        raise ValueError(f"{message}. With handle_unknown='ignore' it would give zeros")
    warn_caller(message, UserWarning)
