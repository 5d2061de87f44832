"""Points and radii as both kd-tree interfaces take them. Does not load scikit-learn."""

from typing import Any

import numpy as np

from statrs_py._inputs.columns import describe_wrong_dtype
from statrs_py._inputs.frames import as_reals, column_names, require_finite_frame
from statrs_py._inputs.parameters import require_unmasked
from statrs_py._types import Array, Floats


def check_points(name: str, points: Any) -> Array:
    """``points`` as an aligned, C-ordered float32 or float64 array of the same shape."""
    if hasattr(points, "tocsr"):
        raise TypeError(f"{name} is sparse, but a tree needs dense data: use NearestNeighbors")
    require_unmasked(name, points)
    if column_names(points) is not None:
        array = as_reals(name, points)
        require_finite_frame(name, points, array)
    elif (array := np.asarray(points)).dtype.kind in "OmM":
        array = as_reals(name, array)
    elif array.dtype.kind not in "biuf":
        raise TypeError(describe_wrong_dtype(name, array.dtype, is_table=True))
    array = array.astype(np.float32 if array.dtype.char == "f" else np.float64, "C", copy=False)
    return array if array.flags.aligned else array.copy()


def check_point_rows(name: str, points: Any, allow_no_rows: bool = False) -> Array:
    """As :func:`check_points`, for a matrix with one point per row."""
    array = check_points(name, points)
    if 0 in array.shape[1 if allow_no_rows else 0 :]:
        raise ValueError(f"{name} is empty: it has shape {array.shape}")
    if array.ndim != 2:
        raise ValueError(f"{name} must be a 2D array of points, got shape {array.shape}")
    return array


def check_radii(name: str, radius: Any, shape: tuple[int, ...]) -> Floats:
    """One radius for all queries, or a flat array with one for each query of that shape."""
    if type(radius) is float and radius >= 0:
        return np.array([radius])
    radii = check_points(name, radius).astype(np.float64, copy=False)
    if not (radii >= 0).all():
        raise ValueError(f"{name} must be at least 0, got {radii.min()}")
    if radii.size == 1:
        return radii.ravel()
    try:
        return np.broadcast_to(radii, shape).ravel()
    except ValueError:
        message = f"{name} has shape {radii.shape}, but needs one radius per query: {shape}"
        raise ValueError(message) from None


def check_bin_edges(name: str, radii: Any) -> Floats:
    """One radius or several, in any order, as a flat array."""
    edges = check_points(name, radii)
    if edges.ndim > 1:
        raise ValueError(f"{name} must be a number or a 1D array, got shape {edges.shape}")
    return check_radii(name, edges, edges.shape)
