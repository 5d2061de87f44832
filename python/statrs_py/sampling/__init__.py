"""Draws from a law that you can only write down: by inversion, rejection or importance."""

from statrs_py.montecarlo import MonteCarloWarning
from statrs_py.sampling._importance import ImportanceSample, importance_sample
from statrs_py.sampling._inversion import InverseTransformSampler
from statrs_py.sampling._rejection import RejectionSampler

__all__ = [
    "ImportanceSample",
    "InverseTransformSampler",
    "MonteCarloWarning",
    "RejectionSampler",
    "importance_sample",
]
