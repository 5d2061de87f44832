"""Pictures of models and draws. Needs Matplotlib, which the ``plot`` extra installs.

Each function draws on ``ax``, or on a new figure, and returns the axes.
"""

import importlib.util

if importlib.util.find_spec("matplotlib") is None:
    raise ModuleNotFoundError(
        "statrs_py.plot needs Matplotlib: install the 'plot' extra, or `pip install matplotlib`",
        name="matplotlib",
    )

from statrs_py.plot._classifiers import decision_regions
from statrs_py.plot._draws import running_estimate, samples
from statrs_py.plot._hmm import hmm_states, transition_matrix
from statrs_py.plot._mcmc import pairs, ranks, trace
from statrs_py.plot._quantiles import quantiles
from statrs_py.plot._tuning import coefficient_path, validation_curve

__all__ = [
    "coefficient_path",
    "decision_regions",
    "hmm_states",
    "pairs",
    "quantiles",
    "ranks",
    "running_estimate",
    "samples",
    "trace",
    "transition_matrix",
    "validation_curve",
]
