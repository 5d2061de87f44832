"""How the arrays of each kind of model must fit together."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from statrs_py._base.state import Persistent, State

_NUMBERS = "biuf"
_ANY_KIND = "biufSUmMOT"


class Entries:
    """The entries of one state, to be checked. A length of None stands for any."""

    def __init__(self, cls: type[Persistent], state: State) -> None:
        self.cls, self.state = cls, state

    def error(self, name: str, problem: str) -> ValueError:
        return ValueError(f"{self.cls.__name__}.{name} {problem}")

    def require(self, *names: str) -> None:
        for name in names:
            if name not in self.state:
                raise self.error(name, "is missing")

    def __getitem__(self, name: str) -> Any:
        self.require(name)
        return self.state[name]

    def shape(self, name: str, *lengths: int | None, kinds: str = _NUMBERS) -> tuple[int, ...]:
        return self.shape_of(name, self[name], lengths, kinds)

    def shape_of(
        self, name: str, value: Any, lengths: tuple[int | None, ...], kinds: str
    ) -> tuple[int, ...]:
        if isinstance(value, range):
            raise self.error(name, "must be an array, not a range")
        array = value if issparse(value) else np.asarray(value)
        if array.dtype.kind not in kinds:
            raise self.error(name, f"must not have dtype {array.dtype}")
        pairs = zip(array.shape, lengths, strict=False)
        if array.ndim != len(lengths) or any(
            wanted not in (None, found) for found, wanted in pairs
        ):
            wanted = ", ".join("any" if length is None else str(length) for length in lengths)
            raise self.error(name, f"has shape {array.shape}, but the model needs ({wanted})")
        return array.shape

    def indices(self, name: str, value: Any, count: int | None, bound: int) -> int:
        """Requires a vector of integers from 0 to ``bound - 1``. Returns its length."""
        (count,) = self.shape_of(name, value, (count,), "iu")
        if count and not 0 <= np.min(value) <= np.max(value) < bound:
            raise self.error(name, f"has an index outside 0 to {bound - 1}")
        return count

    def columns(self) -> int | None:
        """The number of input columns, if the model knows one."""
        count = self.state.get("n_features_in_")
        if "feature_names_in_" in self.state:
            self.shape("feature_names_in_", count, kinds="OU")
        return count

    def classes(self) -> int:
        return self.shape("classes_", None, kinds=_ANY_KIND)[0]


def tree(entries: Entries) -> None:
    entries.shape("points", None, None, kinds="f")


def density(entries: Entries) -> None:
    entries.require("n_features_in_", "bandwidth_")
    if not hasattr(entries["tree_"], "kernel_density"):
        raise entries.error("tree_", "must be a KDTree or a BallTree")
    entries.shape_of("tree_", entries["tree_"].data, (None, entries.columns()), "f")


def neighbours(entries: Entries) -> None:
    entries.require("n_features_in_", "distance", "search_settings")
    entries.shape("points", entries["n_samples_fit_"], entries.columns(), kinds="f")


def voters(entries: Entries) -> None:
    neighbours(entries)
    outputs = entries["classes_"] if entries["outputs_2d_"] else [entries["classes_"]]
    if len(outputs) != len(entries["_codes"]):
        raise entries.error("classes_", "does not have one list of classes for each output")
    for classes, codes in zip(outputs, entries["_codes"], strict=True):
        (count,) = entries.shape_of("classes_", classes, (None,), _ANY_KIND)
        entries.indices("_codes", codes, entries["n_samples_fit_"], count)


def averagers(entries: Entries) -> None:
    neighbours(entries)
    entries.shape("_y", entries["n_samples_fit_"], *[None][: np.ndim(entries["_y"]) - 1])


def outlier_factors(entries: Entries) -> None:
    neighbours(entries)
    for name in ("negative_outlier_factor_", "_radii", "_densities"):
        entries.shape(name, entries["n_samples_fit_"], kinds="f")
    for name in ("n_neighbors_", "offset_", "_padding"):
        entries.shape(name)


def centroids(entries: Entries) -> None:
    entries.require("n_features_in_")
    entries.shape("class_prior_", entries.classes())
    entries.shape("within_class_std_dev_", entries.columns())
    for name in ("centroids_", "deviations_"):
        entries.shape(name, entries.classes(), entries.columns())


def donors(entries: Entries) -> None:
    entries.shape("points", None, entries["n_features_in_"], kinds="f")
    entries.columns()


def _expansion(entries: Entries, coefficient_rows: int, outputs: int) -> int:
    """Returns the number of support vectors."""
    count = entries.indices("support_", entries["support_"], None, entries["shape_fit_"][0])
    entries.shape("dual_coef_", coefficient_rows, count)
    entries.shape("intercept_", outputs)
    kernel = entries["_kernel"]
    if isinstance(kernel, Persistent):
        entries.shape("support_vectors_", count, kinds="OUT")
    elif kernel[0] != "precomputed":
        entries.shape("support_vectors_", count, entries.columns())
    return count


def one_expansion(entries: Entries) -> None:
    _expansion(entries, 1, 1)
    entries.shape("_solved", None, 3, kinds="f")


def one_versus_one(entries: Entries) -> None:
    classes = entries.classes()
    pairs = classes * (classes - 1) // 2
    count = _expansion(entries, classes - 1, pairs)
    entries.shape("_solved", None, 3, kinds="f")
    entries.shape("_has_weight", classes, kinds="b")
    entries.indices("n_support_", entries["n_support_"], classes, count + 1)
    if np.sum(entries["n_support_"]) != count:
        raise entries.error("n_support_", f"does not add up to the {count} support vectors")
    for name in ("probA_", "probB_"):
        entries.shape(name, pairs if len(entries["probA_"]) else 0)


def tuned_one_versus_one(entries: Entries) -> None:
    one_versus_one(entries)
    entries.require("C_", "gamma_", "best_score_")
    grid = entries.shape("Cs_", None) + entries.shape("gammas_", None)
    entries.shape("scores_", *grid)
    entries.shape("fold_scores_", None, *grid)


def one_versus_rest(entries: Entries) -> None:
    outputs = entries.classes() if entries.classes() > 2 else 1
    _expansion(entries, outputs, outputs)


def linear(entries: Entries) -> None:
    classes = entries.classes()
    outputs, _ = entries.shape("coef_", classes if classes > 2 else None, entries.columns())
    if classes < 2 or outputs not in (classes, 1):
        raise entries.error("coef_", f"has {outputs} rows for {classes} classes")
    entries.shape("intercept_", *[outputs][: np.ndim(entries["intercept_"])])
    if "_unlearnt" in entries.state:
        entries.shape("_unlearnt", outputs, kinds="b")


def linear_regressor(entries: Entries) -> None:
    entries.shape("coef_", entries.columns())
    entries.shape("intercept_", *[1][: np.ndim(entries["intercept_"])])


def descent(entries: Entries) -> None:
    linear(entries)
    if "_last_coef" in entries.state:
        outputs, _ = entries.shape("_last_coef", *np.shape(entries["coef_"]))
        entries.shape("_last_intercept", outputs)


def _bayes(entries: Entries, prior: str) -> int:
    """Returns the number of classes."""
    classes = entries.classes()
    entries.require("n_features_in_")
    entries.shape("class_count_", classes)
    entries.shape(prior, classes)
    return classes


def _gaussian_columns(entries: Entries, classes: int, columns: int | None) -> None:
    for name in ("theta_", "var_"):
        entries.shape(name, classes, columns)
    if columns != 0:
        for name in ("_moment_weights", "_raised"):
            entries.shape(name, classes, columns)
        entries.shape("_levels", None)
        entries.shape("_level_counts", columns, kinds="u")


def _category_columns(entries: Entries, classes: int, columns: int | None) -> None:
    categories = entries["_categories"]
    sizes = [entries.shape_of("categories_", known, (None,), _ANY_KIND)[0] for known in categories]
    entries.shape_of("categories_", sizes, (columns,), _NUMBERS)
    entries.shape("n_categories_", columns)
    entries.shape("_totals", classes, columns)
    for name in ("_counts", "_log_probs"):
        entries.shape(name, classes, sum(sizes))


def gaussian_bayes(entries: Entries) -> None:
    _gaussian_columns(entries, _bayes(entries, "class_prior_"), entries.columns())


def categorical_bayes(entries: Entries) -> None:
    _category_columns(entries, _bayes(entries, "class_log_prior_"), entries.columns())


def count_bayes(entries: Entries) -> None:
    classes = _bayes(entries, "class_log_prior_")
    for name in ("feature_count_", "feature_log_prob_"):
        entries.shape(name, classes, entries.columns())


def mixed_bayes(entries: Entries) -> None:
    classes = _bayes(entries, "class_log_prior_")
    (columns,) = entries.shape("kinds_", entries.columns(), kinds="UO")
    gaussian = list(entries["kinds_"]).count("gaussian")
    _gaussian_columns(entries, classes, gaussian)
    _category_columns(entries, classes, columns - gaussian)


def table_encoder(entries: Entries) -> None:
    entries.require("n_features_in_", "sparse_output_")
    (columns,) = entries.shape("kinds_", entries.columns(), kinds="U")
    entries.shape("has_missing_", columns, kinds="b")
    kinds = list(entries["kinds_"])
    for name in ("mean_", "scale_"):
        entries.shape(name, kinds.count("numeric"))
    if len(entries["levels"]) != kinds.count("categorical"):
        raise entries.error("levels", "does not have an entry for each categorical column")
    for categories, is_infrequent, dropped in entries["levels"]:
        (count,) = entries.shape_of("categories_", categories, (None,), _ANY_KIND)
        entries.shape_of("infrequent_categories_", is_infrequent, (count,), "b")
        if dropped is not None:
            entries.indices("drop_idx_", [dropped], 1, count)


def hidden_markov(entries: Entries) -> None:
    # These models check their own parameters before each use. One may also have none as yet.
    model: Any = object.__new__(entries.cls)
    model._set_state(entries.state)
    if "converged_" in entries.state or all(map(model._has, model._ATTRIBUTES.values())):
        model._check()


def run(entries: Entries) -> None:
    chains, draws, parameters = entries.shape("draws", None, None, len(entries["names"]))
    entries.shape("log_density", chains, draws)
    entries.shape("diverging", chains, draws, kinds="b")
    entries.shape("acceptance_rate", chains)
    sampler = entries["sampler"]
    entries.shape_of("bounds", sampler["bounds"], (parameters, 2), "f")
    for part in sampler["state"]:
        entries.shape_of("state", part, (chains, None), "fu")
