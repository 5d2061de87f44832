"""Hidden Markov models, with hmmlearn's interface."""

from statrs_py._base.peer_names import refer_to_peer
from statrs_py.hmm._base import BaseHMM
from statrs_py.hmm._categorical import CategoricalHMM
from statrs_py.hmm._counts import MultinomialHMM, PoissonHMM
from statrs_py.hmm._functions import forward, forward_backward, viterbi
from statrs_py.hmm._gaussian import GaussianHMM
from statrs_py.hmm._mixture import GMMHMM
from statrs_py.hmm._monitor import ConvergenceMonitor

__all__ = [
    "GMMHMM",
    "BaseHMM",
    "CategoricalHMM",
    "ConvergenceMonitor",
    "GaussianHMM",
    "MultinomialHMM",
    "PoissonHMM",
    "forward",
    "forward_backward",
    "viterbi",
]

refer_to_peer(__name__)
