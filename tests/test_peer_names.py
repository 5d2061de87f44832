"""A name that only the peer's module has gives an error that says where to take it from."""

import importlib

import pytest

from statrs_py._base.peer_names import PEERS, public_names


def lacking(module):
    return sorted(set(public_names(PEERS[module])) - set(vars(importlib.import_module(module))))


@pytest.mark.parametrize("module", PEERS)
def test_the_error_names_the_import_to_use(module):
    for name in lacking(module):
        remedy = f"from {PEERS[module]} import {name}$"
        with pytest.raises(ImportError, match=remedy):
            exec(f"from {module} import {name}")
        # So `hasattr` works.
        with pytest.raises(AttributeError, match=remedy):
            getattr(importlib.import_module(module), name)


@pytest.mark.parametrize("module", PEERS)
def test_any_other_name_gets_the_usual_error(module):
    with pytest.raises(ImportError, match="cannot import name 'Nothing'"):
        exec(f"from {module} import Nothing")
