"""What the converters share: carrying parameters and attributes over, and refusing."""

import copy
import inspect
from typing import Any

import numpy as np

from statrs_py._types import Array

# The share of their scale by which the two libraries' answers may differ, as rounding.
_TOLERANCE = 1e-6

# A twin is tried on so many of the rows that the model holds.
_PROBED_ROWS = 64


def parameters_of(peer: type) -> dict[str, Any]:
    """The class's parameters in this release, with their defaults."""
    return {name: entry.default for name, entry in inspect.signature(peer).parameters.items()}


def unfitted_twin(model: Any, peer: type, **settings: Any) -> Any:
    """A ``peer`` with these settings, and the other parameters that it shares with the model."""
    own = model.get_params(deep=False)
    # It means other things there, and changes no answer.
    own.pop("n_jobs", None)
    if isinstance(own.get("random_state"), np.random.Generator):
        del own["random_state"]
    # These are the values that scikit-learn lacks or warns of.
    for name, value in (("max_iter", None), ("probability", False)):
        if name in own and own[name] is value:
            del own[name]
    known = parameters_of(peer)
    return peer(**{name: copy.deepcopy(v) for name, v in (own | settings).items() if name in known})


def copy_attributes(model: Any, twin: Any, names: str = "") -> Any:
    """Gives ``twin`` the model's columns, and copies of those of the attributes that it has."""
    for name in ("n_features_in_", "feature_names_in_", *names.split()):
        if hasattr(model, name):
            setattr(twin, name, copy.deepcopy(getattr(model, name)))
    return twin


def unnamed(model: Any) -> Any:
    """A shallow copy that takes arrays without a warning, for trying it on its own rows."""
    same = copy.copy(model)
    vars(same).pop("feature_names_in_", None)
    return same


def inexact(model: Any, cause: str) -> ValueError:
    return ValueError(f"scikit-learn cannot hold this {type(model).__name__} exactly: {cause}")


def probed(n_rows: int) -> slice:
    return slice(None, None, n_rows // _PROBED_ROWS + 1)


def agree(ours: Array, theirs: Array, scale: float) -> bool:
    return bool(np.allclose(theirs, ours, rtol=0, atol=_TOLERANCE * scale))
