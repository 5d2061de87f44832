"""Sparse input on its way to SciPy's own routines, which crash on an index that is out of range.

The core checks a CSR matrix for itself, so one that goes straight there needs none of this.
"""

from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array, csr_matrix, issparse, sparray
from sklearn import get_config

from statrs_py._statrs import columns as _core
from statrs_py._types import Floats

# With fewer entries the result stays in the cache, and SciPy converts as quickly as the core.
_MANY_ENTRIES = 1 << 18


def checked_csr(name: str, matrix: Any) -> Any:
    """A SciPy sparse matrix of any format as a well-formed CSR one. Nothing is changed in place."""
    try:
        return _as_csr(_rebuilt(matrix))
    except (ValueError, TypeError, IndexError, OverflowError) as error:
        raise ValueError(f"{name} is a malformed sparse matrix: {error}") from None


def densified(name: str, matrix: Any) -> Any:
    """A sparse matrix as an array, and anything else as it is."""
    return checked_csr(name, matrix).toarray() if issparse(matrix) else matrix


def dense_floats(name: str, matrix: Any) -> Floats:
    """An array of float64, whether or not ``matrix`` is sparse."""
    return np.asarray(densified(name, matrix), dtype=np.float64)


def as_configured(matrix: Any) -> Any:
    """A sparse result as the array or matrix that scikit-learn's ``sparse_interface`` asks for.

    It keeps its format and shares its data. Anything dense is returned as it is. Before
    scikit-learn 1.9 there is no such setting, and results are matrices.
    """
    wants_array = get_config().get("sparse_interface") == "sparray"
    if not issparse(matrix) or isinstance(matrix, sparray) == wants_array:
        return matrix
    return getattr(scipy.sparse, f"{matrix.format}_{'array' if wants_array else 'matrix'}")(matrix)


def _as_csr(matrix: Any) -> Any:
    if matrix.format != "csc" or matrix.nnz < _MANY_ENTRIES:
        return matrix.tocsr()
    width = matrix.dtype.itemsize
    if width not in (4, 8) or max(matrix.nnz, *matrix.shape) >= 2**31:
        return matrix.tocsr()
    rows, starts = (part.astype(np.int32, copy=False) for part in (matrix.indices, matrix.indptr))
    bits, *structure = _core.csc_to_csr(
        matrix.data.view(f"u{width}"), rows, starts, matrix.shape[0]
    )
    kind = csr_array if isinstance(matrix, sparray) else csr_matrix
    return kind((bits.view(matrix.dtype), *structure), shape=matrix.shape)


def _rebuilt(matrix: Any) -> Any:
    """A checked matrix on the same arrays. SciPy's constructors do most of the checking."""
    kind, shape = type(matrix), matrix.shape
    if matrix.format == "coo":
        return kind((matrix.data, matrix.coords), shape=shape)
    if matrix.format == "dia":
        return kind((matrix.data, matrix.offsets), shape=shape)
    if matrix.format == "lil":
        lengths = list(map(len, matrix.rows))
        if len(lengths) != shape[0] or lengths != list(map(len, matrix.data)):
            raise ValueError("its rows and data do not match")
    if matrix.format in ("lil", "dok"):
        return _rebuilt(matrix.tocsr())
    twin = kind((matrix.data, matrix.indices, matrix.indptr), shape=shape)
    # SciPy's own check leaves out the first of these, and the second when the last offset is 0.
    if matrix.format == "bsr" and (shape[0] % twin.blocksize[0] or shape[1] % twin.blocksize[1]):
        raise ValueError("its blocks do not fill its shape")
    if (twin.indptr[1:] < twin.indptr[:-1]).any():
        raise ValueError("indptr must not fall")
    twin.check_format(full_check=True)
    return twin
