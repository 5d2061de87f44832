"""Which of the peers' test files are run, and putting our classes where those files look."""

import importlib
import importlib.util
from pathlib import Path

# Each folder of tests, and the files in it that exercise what we offer.
_FOLDERS = {
    "sklearn.neighbors": "ball_tree graph kd_tree kde lof nearest_centroid neighbors "
    "neighbors_pipeline neighbors_tree",
    "sklearn.impute": "knn",
    "sklearn.svm": "bounds sparse svm",
    "sklearn.linear_model": "logistic perceptron sgd",
    "sklearn": "naive_bayes",
    "scipy.spatial": "kdtree",
}
SUITES = {f"test_{name}": package for package, names in _FOLDERS.items() for name in names.split()}

_MODULES = {
    "sklearn.neighbors": "statrs_py.neighbors",
    "sklearn.impute": "statrs_py.impute",
    "sklearn.svm": "statrs_py.svm",
    "sklearn.linear_model": "statrs_py.linear_model",
    "sklearn.naive_bayes": "statrs_py.naive_bayes",
    "scipy.spatial": "statrs_py.spatial",
}

# Public things that the tests import from a private module, or under a private name.
_ALIASES = {
    "sklearn.neighbors.BallTree": ("_ball_tree", "BallTree BallTree32 BallTree64"),
    "sklearn.neighbors.KDTree": ("_kd_tree", "KDTree KDTree32 KDTree64"),
    "sklearn.neighbors.sort_graph_by_row_values": ("_base", "sort_graph_by_row_values"),
    "sklearn.svm.l1_min_c": ("_bounds", "l1_min_c"),
}


def path_of(suite):
    return Path(importlib.util.find_spec(SUITES[suite]).origin).parent / "tests" / f"{suite}.py"


def put_ours_in():
    """Replaces each name that both have. The rest of scikit-learn keeps its own, as for a user."""
    from sklearn.utils.discovery import all_estimators

    all_estimators()  # Imports every module, which binds the peer's classes there.
    for peer_name, our_name in _MODULES.items():
        if importlib.util.find_spec(our_name) is None:
            continue
        peer, ours = importlib.import_module(peer_name), importlib.import_module(our_name)
        for name in set(peer.__all__) & set(ours.__all__):
            setattr(peer, name, getattr(ours, name))
            private, aliases = _ALIASES.get(f"{peer_name}.{name}", ("", ""))
            for alias in aliases.split():
                setattr(getattr(peer, private), alias, getattr(ours, name))
