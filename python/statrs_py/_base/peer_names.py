"""The error for a name that the peer's module has and ours lacks."""

import importlib
import opcode
import sys
from collections.abc import Callable
from types import FrameType
from typing import NoReturn

PEERS = {
    "statrs_py.hmm": "hmmlearn.vhmm",
    "statrs_py.impute": "sklearn.impute",
    "statrs_py.linear_model": "sklearn.linear_model",
    "statrs_py.naive_bayes": "sklearn.naive_bayes",
    "statrs_py.neighbors": "sklearn.neighbors",
    "statrs_py.preprocessing": "sklearn.preprocessing",
    "statrs_py.spatial": "scipy.spatial",
    "statrs_py.svm": "sklearn.svm",
}

# The other peers are dependencies, and are asked, so that the answer follows their releases.
_NAMES_OF_OPTIONAL_PEERS = {
    "hmmlearn.vhmm": ["VariationalCategoricalHMM", "VariationalGaussianHMM"]
}


def public_names(peer: str) -> list[str]:
    return _NAMES_OF_OPTIONAL_PEERS.get(peer) or importlib.import_module(peer).__all__


def refer_to_peer(module: str) -> None:
    peer = PEERS[module]

    def remedy(name: str) -> str | None:
        is_peers = name in public_names(peer)
        return f"Take it from the peer: from {peer} import {name}" if is_peers else None

    explain_missing_names(module, remedy)


def explain_missing_names(module: str, remedy: Callable[[str], str | None]) -> None:
    """Gives the module a ``__getattr__``, unseen by type checkers, which would accept any name."""

    def explain(name: str) -> NoReturn:
        if name.startswith("_") or not (advice := remedy(name)):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        message = f"{module} does not offer {name}. {advice}"
        # An import statement would replace the message of an AttributeError, which all else needs.
        if _is_importing(sys._getframe().f_back):
            raise ImportError(message, name=module)
        raise AttributeError(message)

    vars(sys.modules[module])["__getattr__"] = explain


def _is_importing(frame: FrameType | None) -> bool:
    return frame is not None and frame.f_code.co_code[frame.f_lasti] == opcode.opmap["IMPORT_FROM"]
