"""What a self-tuning model found: its scores, and the path of its coefficients."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from statrs_py._inputs.tables import require_fitted
from statrs_py._types import Array, Floats
from statrs_py.plot._canvas import LITERAL, axes_or_new, colours, legend

_MOST_NUMBERED_CELLS = 120
_MOST_TICKS = 12
_MOST_TICK_LETTERS = 45
_MOST_NAMED_PATHS = 10

_CHOSEN: dict[str, Any] = {"color": "k", "linestyle": "--", "linewidth": 1}
_SLANTED: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
_DROPPED: dict[str, Any] = {"fill": False, "edgecolor": "0.7", "hatch": "//", "linewidth": 0}


class _Parameter(NamedTuple):
    name: str
    candidates: Array
    chosen: float

    def nearest(self) -> int:
        """The chosen candidate's place. A model may have chosen a mean of several."""
        is_chosen = self.candidates == self.chosen
        return int(
            is_chosen.argmax() if is_chosen.any() else abs(self.candidates - self.chosen).argmin()
        )


def validation_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """The held-out score of each setting that a self-tuning model tried, and its choice.

    One parameter gives a curve, within a standard deviation of the folds. Two give a grid. A
    setting that was dropped early is hollow or hatched, with its mean on the folds that it ran.

    Parameters
    ----------
    model
        A fitted ``KNeighborsClassifierCV``, ``SVCCV`` or ``LogisticRegressionCV``, or a pipeline
        that ends in one.
    ax : matplotlib.axes.Axes, optional
    """
    model = _final(model, "scores_")
    parameters, scores = _search_of(model)
    scoring = getattr(model, "scoring", None)
    label = (
        "accuracy"
        if scoring in (None, "warn")
        else scoring
        if isinstance(scoring, str)
        else "score"
    )
    for axis, parameter in enumerate(parameters):
        order = np.unique(parameter.candidates, return_index=True)[1]
        parameters[axis] = parameter._replace(candidates=parameter.candidates[order])
        scores = scores.take(order, axis=1 + axis)
    varied = [parameter for parameter in parameters if len(parameter.candidates) > 1]
    ax = axes_or_new(ax)
    if len(varied) == 2:
        _draw_grid(ax, varied[0], varied[1], scores, label)
    else:
        _draw_curve(ax, (varied or parameters)[0], scores.reshape(len(scores), -1), label)
    return ax


def coefficient_path(
    model: Any, label: Any = None, *, names: Sequence[Any] | None = None, ax: Axes | None = None
) -> Axes:
    """Each coefficient against ``C``, as a mean over the folds, at the chosen ``l1_ratio``.

    The ten that are largest at the chosen ``C`` are coloured and named.

    Parameters
    ----------
    model
        A fitted ``LogisticRegressionCV``, or a pipeline that ends in one.
    label : optional
        Whose coefficients to draw, if there are over two classes. By default the last class's.
    names : sequence, optional
        One for each column. By default those that the model or the pipeline knows.
    ax : matplotlib.axes.Axes, optional
    """
    final = _final(model, "coefs_paths_")
    classes, n_columns = final.classes_.tolist(), final.coef_.shape[1]
    label = classes[-1] if label is None else label
    if label not in classes:
        raise ValueError(f"label must be one of the classes {classes}, got {label!r}")
    names = _column_names(model, final) if names is None else list(names)
    if len(names) != n_columns:
        raise ValueError(f"names has {len(names)} entries, but the model has {n_columns} columns")
    (C, ratio), _ = _search_of(final)
    place = classes.index(label) if len(classes) > 2 else 0
    if isinstance(final.coefs_paths_, dict):
        folds = list(final.coefs_paths_.values())[place]
        folds = folds[:, :, ratio.nearest()] if folds.ndim == 4 else folds
    else:
        folds = final.coefs_paths_[:, ratio.nearest(), :, place]
    sign = -1 if classes[:1] == [label] and len(classes) == 2 else 1
    paths = sign * folds.mean(axis=0)[:, :n_columns]
    ranked = np.lexsort((-abs(paths).max(axis=0), -abs(paths[C.nearest()])))
    ranked = ranked[paths.any(axis=0)[ranked]]
    named, others = ranked[:_MOST_NAMED_PATHS], ranked[_MOST_NAMED_PATHS:]

    order = C.candidates.argsort()
    ax, paths = axes_or_new(ax), paths[order]
    places, chosen = _lay_out(ax, C._replace(candidates=C.candidates[order]))
    lines = np.stack(np.broadcast_arrays(places, paths[:, others].T), axis=-1)
    ax.add_collection(LineCollection(list(lines), colors="0.75", linewidths=0.6))
    handles = [
        ax.plot(places, paths[:, column], color=colour, marker=".")[0]
        for column, colour in zip(named, colours(len(named)), strict=True)
    ]
    ax.axvline(chosen, **_CHOSEN)
    ax.set_title(f"C = {_short(C.chosen)}; mean over the folds", fontsize="medium")
    ax.set_ylabel(f"coefficient for {label}", **LITERAL)
    legend(ax, handles, [names[column] for column in named], "upper left")
    return ax


def _final(model: Any, attribute: str) -> Any:
    final = model.steps[-1][1] if hasattr(model, "steps") else model
    if hasattr(final, "fit"):
        require_fitted(final, "classes_")
    if not hasattr(final, attribute):
        raise TypeError(
            f"model must tune itself and have {attribute}, got a {type(final).__name__}"
        )
    return final


def _column_names(model: Any, final: Any) -> list[Any]:
    if hasattr(final, "feature_names_in_"):
        return list(final.feature_names_in_)
    steps = [step for _, step in getattr(model, "steps", [])[:-1]]
    if steps and all(hasattr(step, "get_feature_names_out") for step in steps):
        return list(model[:-1].get_feature_names_out())
    return [f"x{column}" for column in range(final.coef_.shape[1])]


def _search_of(model: Any) -> tuple[list[_Parameter], Floats]:
    """The parameters, and the scores by fold and by each of them."""
    if hasattr(model, "candidates_"):
        return [_Parameter("n_neighbors", model.candidates_, model.n_neighbors_)], model.scores_[
            None
        ]
    C = _Parameter("C", np.asarray(model.Cs_), np.ravel(model.C_)[0])
    if hasattr(model, "gammas_"):
        return [C, _Parameter("gamma", model.gammas_, model.gamma_)], model.fold_scores_
    ratios = np.array([ratio or 0.0 for ratio in model.l1_ratios_])
    ratio = _Parameter("l1_ratio", ratios, np.ravel(model.l1_ratio_)[0] or 0.0)
    # scikit-learn has two layouts, which `use_legacy_attributes` chooses between.
    if isinstance(model.scores_, dict):
        return [C, ratio], np.atleast_3d(next(iter(model.scores_.values())))
    return [C, ratio], model.scores_.swapaxes(1, 2)


def _lay_out(ax: Axes, parameter: _Parameter) -> tuple[Floats, float]:
    """Sets up the horizontal axis. Returns where the rising candidates go, and the chosen one."""
    name, candidates, chosen = parameter
    ax.set_xlabel(name)
    if not np.isfinite(candidates).all():
        _label_cells(ax.xaxis, candidates)
        return np.arange(len(candidates), dtype=float), parameter.nearest()
    if name in ("C", "gamma") and candidates[0] > 0:
        ax.set_xscale("log")
    elif candidates.dtype.kind == "i":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return candidates, chosen


def _short(value: float) -> str:
    """Three digits, and no exponent that is longer than its zeros."""
    return f"{float(f'{value:.3g}'):g}"


def _label_cells(axis: Any, candidates: Array) -> None:
    places = range(0, len(candidates), -(-len(candidates) // _MOST_TICKS))
    labels = [_short(candidates[place]) for place in places]
    is_crowded = axis.axis_name == "x" and len(labels) * max(map(len, labels)) > _MOST_TICK_LETTERS
    axis.set_ticks(places, labels, **(_SLANTED if is_crowded else {}))


def _draw_curve(ax: Axes, parameter: _Parameter, scores: Floats, label: str) -> None:
    places, chosen = _lay_out(ax, parameter)
    means, sds, colour = scores.mean(axis=0), scores.std(axis=0), colours(1)[0]
    ax.plot(places, means, color=colour, marker="o", markersize=4)
    ax.errorbar(places, means, sds, fmt="none", color=colour, alpha=0.4)
    handles = [ax.axvline(chosen, **_CHOSEN)]
    labels = [f"{parameter.name} = {_short(parameter.chosen)}"]
    if (dropped := np.isnan(means)).any():
        so_far = np.nanmean(scores[:, dropped], axis=0)
        handles += ax.plot(places[dropped], so_far, "o", color=colour, fillstyle="none")
        labels.append("dropped early")
    ax.set_ylabel(f"held-out {label}", **LITERAL)
    # Scores are lowest at the ends of a grid, and so leave room below its middle.
    legend(ax, handles, labels, "lower center")


def _draw_grid(ax: Axes, across: _Parameter, up: _Parameter, scores: Floats, label: str) -> None:
    means, so_far = scores.mean(axis=0), np.nanmean(scores, axis=0)
    # The worst settings would leave few colours for those that matter.
    finite = so_far[np.isfinite(so_far)]
    norm = Normalize(np.quantile(finite, 0.3) if len(finite) else None)
    image = ax.imshow(so_far.T, origin="lower", aspect="auto", cmap="Blues", norm=norm)
    ax.figure.colorbar(image, ax=ax, extend="min").set_label(f"held-out {label}", **LITERAL)
    for (x, y), mean in np.ndenumerate(so_far):
        if is_dropped := np.isnan(means[x, y]):
            ax.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, **_DROPPED))
        if means.size <= _MOST_NUMBERED_CELLS:
            text = f"({mean:.3f})" if is_dropped else f"{mean:.3f}"
            shade = "white" if norm(mean) > 0.6 else "black"
            size = min(10, 56 / len(means))
            ax.text(x, y, text, color=shade, ha="center", va="center", fontsize=size)
    corner = (across.nearest() - 0.5, up.nearest() - 0.5)
    ax.add_patch(
        Rectangle(corner, 1, 1, fill=False, edgecolor="C1", linewidth=3, clip_on=False, zorder=3)
    )
    _label_cells(ax.xaxis, across.candidates)
    _label_cells(ax.yaxis, up.candidates)
    title = f"{across.name} = {_short(across.chosen)}, {up.name} = {_short(up.chosen)}"
    title += "; hatched: dropped early" if np.isnan(means).any() else ""
    ax.set(xlabel=across.name, ylabel=up.name)
    ax.set_title(title, fontsize="medium")
