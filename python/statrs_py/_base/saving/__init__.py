"""``save`` and ``load``. The format is described in docs/saving.md.

Each imports the rest of this package only when called, because that loads every family.
"""

import os
from typing import Any

from statrs_py._base.state import Persistent


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model, pipeline, law, tree or MCMC run to a file that every later release opens.

    The file holds NumPy arrays and a JSON header, and no code. If saving fails, whatever was at
    ``path`` stays as it was.

    Parameters
    ----------
    model
        Any estimator, hidden Markov model, distribution, ``KDTree`` or MCMC ``Result`` of this
        package, or a scikit-learn ``Pipeline`` of such estimators. One that holds a function of
        yours, such as a callable kernel, needs pickle; an MCMC run is saved without its functions.
    path : str or path
        Used exactly as given. The usual suffix is ".npz".

    Examples
    --------
    >>> import pathlib, tempfile, statrs_py
    >>> from statrs_py.svm import SVC
    >>> model = SVC().fit([[0], [1]], ["no", "yes"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     statrs_py.save(model, pathlib.Path(folder, "model.npz"))
    ...     statrs_py.load(pathlib.Path(folder, "model.npz")).predict([[0.9]]).tolist()
    ['yes']
    """
    from statrs_py._base.saving.archive import write_archive
    from statrs_py._base.saving.values import Encoder

    if not _is_model(model):
        raise TypeError(
            "model must be a model, law, tree or MCMC run of statrs_py, or a pipeline of models; "
            f"got a {type(model).__name__}. The call is save(model, path). Of a search, save "
            "best_estimator_; other objects need pickle"
        )
    encoder = Encoder()
    write_archive(path, encoder.encode(model, type(model).__name__), encoder.arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. Nothing in the file is run, unpickled or imported.

    Raises
    ------
    ValueError
        If the file is not such a file, is truncated or altered, or comes from a newer release.
    """
    from statrs_py._base.saving.archive import read_archive
    from statrs_py._base.saving.values import Decoder

    with open(os.fspath(path), "rb") as file:
        try:
            version, tree, arrays = read_archive(file)
            model = Decoder(arrays, version).decode(tree)
            if not _is_model(model):
                raise ValueError("it holds no model")
        except (MemoryError, ImportError):
            raise
        except Exception as error:
            # Zip, JSON, NumPy and SciPy each have their own ways to object to a damaged file.
            cause = error if type(error) is ValueError else f"it is damaged ({error!r})"
            raise ValueError(f"cannot load {os.fspath(path)!r}: {cause}") from error
    return model


def _is_model(value: Any) -> bool:
    from statrs_py._base.saving.laws import is_law
    from statrs_py._base.saving.pipelines import is_pipeline

    return isinstance(value, Persistent) or is_pipeline(value) or is_law(value)
