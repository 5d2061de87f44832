"""Support vector machines, in the attributes that scikit-learn hands to LIBSVM."""

import copy
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, issparse
from sklearn.base import is_classifier, is_regressor

from statrs_py._base.export.common import (
    agree,
    copy_attributes,
    inexact,
    probed,
    unfitted_twin,
    unnamed,
)
from statrs_py._inputs.sparse import dense_floats
from statrs_py._types import Floats, Matrix
from statrs_py.kernels import StringKernel


def kernel_machine(model: Any, peer: type) -> Any:
    state = model._get_state()
    if isinstance(state["_kernel"], StringKernel):
        raise TypeError(
            f"scikit-learn has no string kernels, so this {type(model).__name__} has no "
            "equivalent. Keep it with statrs_py.save"
        )
    # The kernel of the fit, with gamma as a number: "scale" has another meaning there.
    name, gamma, degree, coef0 = state["_kernel"]
    settings = {"kernel": state["_function"] or name}
    if name not in ("linear", "precomputed"):
        settings |= {"gamma": gamma, "degree": degree, "coef0": coef0}
    if hasattr(model, "C_"):
        settings["C"] = model.C_
    twin = unfitted_twin(model, peer, **settings)
    copy_attributes(model, twin, "classes_ class_weight_ fit_status_ n_iter_ offset_ shape_fit_")
    twin._gamma, twin._num_iter = gamma, np.atleast_1d(twin.n_iter_)
    if state["_function"] is not None:
        twin._BaseLibSVM__Xfit = copy.deepcopy(state["_training"])
    _copy_expansion(model, twin)
    _copy_sigmoids(model, twin)
    if name != "precomputed" and len(twin.support_) > 0:
        _require_same_values(model, twin)
    return twin


def _copy_expansion(model: Any, twin: Any) -> None:
    vectors = model.support_vectors_
    twin._sparse = issparse(vectors)
    twin.support_ = np.array(model.support_, dtype=np.int32)
    twin.support_vectors_ = _narrow_csr(vectors) if twin._sparse else np.array(vectors, order="C")
    counts = model.n_support_ if is_classifier(model) else np.repeat(model.n_support_, 2)
    twin._n_support = np.array(counts, dtype=np.int32)

    coefficients = np.array(dense_floats("dual_coef_", model.dual_coef_), order="C")
    twin.dual_coef_ = _full_csr(coefficients) if twin._sparse else coefficients
    twin.intercept_ = np.array(model.intercept_, dtype=np.float64)
    # For LIBSVM even a lone pair of classes is positive for its first.
    sign = -1 if is_classifier(model) and len(model.classes_) == 2 else 1
    twin._dual_coef_, twin._intercept_ = sign * twin.dual_coef_, sign * twin.intercept_


def _narrow_csr(matrix: Matrix) -> Matrix:
    """A copy with 32-bit indices, in the one sparse class that skl2onnx knows."""
    indices, offsets = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return csr_matrix((matrix.data.copy(), indices, offsets), shape=matrix.shape)


def _full_csr(values: Floats) -> Matrix:
    """It stores its zeros too, since LIBSVM reads its ``data`` as the dense matrix."""
    matrix = csr_matrix(np.ones(values.shape))
    matrix.data = values.ravel()
    return matrix


def _copy_sigmoids(model: Any, twin: Any) -> None:
    twin._probA = np.array(getattr(model, "probA_", ()), dtype=np.float64)
    twin._probB = np.array(getattr(model, "probB_", ()), dtype=np.float64)
    twin._effective_probability = len(twin._probA) > 0
    if twin._effective_probability and not model._get_state()["_has_weight"].all():
        raise inexact(
            model,
            "a class without weight would get a probability above 0. Leave its rows out, or fit "
            "with probability=False",
        )


def _require_same_values(model: Any, twin: Any) -> None:
    """LIBSVM adds up the terms as they are, and those of a very wide column cancel."""
    rows = twin.support_vectors_[probed(len(twin.support_))]
    ours, theirs = unnamed(model), unnamed(twin)
    for each in (ours, theirs):
        each.decision_function_shape = "ovo"
    method = "predict" if is_regressor(model) else "decision_function"
    values = getattr(ours, method)(rows)
    # The support vectors of a one-class machine may all have the value 0.
    scale = max(np.abs(values).max(), np.abs(getattr(model, "offset_", 0.0)).max())
    if not agree(values, getattr(theirs, method)(rows), scale):
        cause = (
            "its sum over the support vectors loses the answer to rounding, as it does with "
            "timestamps and other very wide columns. Standardise X, and fit again"
        )
        if not getattr(model, "converged_", True):
            cause += ". But first follow the warning of this fit, which did not converge"
        raise inexact(model, cause)
