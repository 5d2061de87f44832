"""Where a classifier puts its boundaries."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from statrs_py._inputs.frames import as_reals, column_names, frame_like
from statrs_py._inputs.labels import encode_known_labels
from statrs_py._inputs.parameters import check_integer
from statrs_py._inputs.sparse import densified
from statrs_py._inputs.tables import require_fitted
from statrs_py._types import Floats, Matrix
from statrs_py.plot._canvas import LITERAL, axes_or_new, colours, legend
from statrs_py.svm import SVC, LinearSVC, NuSVC


def decision_regions(
    model: Any, X: Matrix, y: Any = None, *, resolution: int = 300, ax: Axes | None = None
) -> Axes:
    """Shade the plane by predicted class, under the points.

    A two-class SVM also gets its boundary and margins, and a kernel machine its support vectors.

    Parameters
    ----------
    model
        A classifier fitted on two numeric columns, or a pipeline that ends in one.
    X : array or data frame of shape (n, 2)
        The points, which also set the range. For a pipeline's support vectors to be marked, they
        must be the training rows.
    y : array of shape (n,), optional
        Their classes. By default the predicted ones.
    resolution : int
        Grid cells along each side.
    ax : matplotlib.axes.Axes, optional
    """
    final = model.steps[-1][1] if hasattr(model, "steps") else model
    require_fitted(final, "classes_")
    points = _dense("X", X)
    if points.ndim != 2 or points.shape[1] != 2 or not len(points) or not np.isfinite(points).all():
        raise ValueError(f"X must hold rows of two finite numbers, got shape {points.shape}")
    classes = final.classes_
    codes = encode_known_labels(model.predict(X) if y is None else y, len(points), classes)

    resolution = check_integer("resolution", resolution, 2, 4000)
    room = 0.1 * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 5)
    low, high = points.min(axis=0) - room, points.max(axis=0) + room
    across, up = np.linspace(low, high, resolution).T
    grid: Matrix = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    if names := column_names(X):
        grid = frame_like(X, dict(zip(names, grid.T, strict=True)))
    regions = encode_known_labels(model.predict(grid), len(grid), classes)

    ax, palette = axes_or_new(ax), colours(len(classes))
    image = palette[regions].reshape(resolution, resolution, 4)
    extent = (low[0], high[0], low[1], high[1])
    ax.imshow(image, extent=extent, origin="lower", aspect="auto", alpha=0.25, interpolation="none")
    size = float(np.clip(8000 / len(points), 2, 24))
    ax.scatter(points[:, 0], points[:, 1], s=size, c=palette[codes], linewidths=0)
    handles = [Line2D([], [], color=colour, marker="o", linestyle="") for colour in palette]
    labels = classes.tolist()

    if isinstance(final, SVC | NuSVC | LinearSVC) and len(classes) == 2:
        scores = model.decision_function(grid).reshape(resolution, resolution)
        ax.contour(
            across, up, scores, [-1, 0, 1], colors="k", linestyles=["--", "-", "--"], linewidths=1
        )
        handles.append(Line2D([], [], color="k", linestyle="--", linewidth=1))
        labels.append("margins")
    support = _support_points(model, final, points) if isinstance(final, SVC | NuSVC) else None
    if support is not None:
        ax.scatter(
            support[:, 0],
            support[:, 1],
            s=3 * size,
            facecolors="none",
            edgecolors="k",
            linewidths=0.6,
        )
        handles.append(Line2D([], [], color="k", marker="o", fillstyle="none", linestyle=""))
        labels.append("support vectors")
    ax.set(xlim=extent[:2], ylim=extent[2:])
    if names:
        ax.set_xlabel(str(names[0]), **LITERAL)
        ax.set_ylabel(str(names[1]), **LITERAL)
    legend(ax, handles, labels)
    return ax


def _support_points(model: Any, final: SVC | NuSVC, points: Floats) -> Floats | None:
    """The support vectors in the plane of ``points``, if they can be known."""
    if model is final and final.support_vectors_.shape[1:] == (2,):
        return _dense("support_vectors_", final.support_vectors_)
    return points[final.support_] if final.shape_fit_[0] == len(points) else None


def _dense(name: str, matrix: Matrix) -> Floats:
    return as_reals(name, densified(name, matrix)).astype(np.float64, copy=False)
