"""From a fitted model of ours to scikit-learn's.

Each converter reads the model's public attributes and its saved state, and imports no family's
private module.
"""

from typing import Any


def to_sklearn(model: Any) -> Any:
    """The fitted scikit-learn estimator that gives the same answers, for tools such as skl2onnx.

    The result shares no array with ``model``, and is used and unpickled without statrs_py.

    Parameters
    ----------
    model : fitted estimator or tree
        One of ours, or a scikit-learn pipeline, search or ensemble that holds some.

    Returns
    -------
    estimator or tree
        Usually of the class with the same name. `TableEncoder` becomes a ``ColumnTransformer``,
        `CategoricalNB` a ``Pipeline``, a model that tunes itself or a search its best model, and
        ``spatial.KDTree`` SciPy's.

    Raises
    ------
    TypeError
        If scikit-learn has no such model.
    ValueError
        If it has, but cannot hold this fit exactly, or the model is not fitted.

    Examples
    --------
    >>> import statrs_py
    >>> model = statrs_py.svm.SVC().fit([[0], [1], [4], [5]], ["low", "low", "high", "high"])
    >>> exported = statrs_py.to_sklearn(model)
    >>> type(exported).__module__, exported.predict([[4.5]]).tolist()
    ('sklearn.svm._classes', ['high'])
    """
    # It imports every family, and much of scikit-learn.
    from statrs_py._base.export.composition import export

    return export(model)
