"""Fitting, prediction and Monte Carlo on the current ``dask.distributed.Client``."""

try:
    import dask.array
    import dask.distributed  # noqa: F401
except ImportError as error:
    raise ImportError(
        "statrs_py.distributed needs Dask: install it with pip install 'statrs_py[dask]'"
    ) from error

from statrs_py.distributed._fit import fit
from statrs_py.distributed._montecarlo import expectation
from statrs_py.distributed._predict import predict

__all__ = ["expectation", "fit", "predict"]
