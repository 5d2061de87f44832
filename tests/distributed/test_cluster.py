"""Lost workers, what reaches the client, and refusals."""

import contextvars
import importlib
import os
import pickle
import signal
import sys

import dask.array as da
import numpy as np
import pytest
from sklearn.base import clone

from statrs_py import distributed
from statrs_py.distributed import _cluster, _logistic
from statrs_py.hmm import GaussianHMM, MultinomialHMM
from statrs_py.linear_model import LogisticRegression
from statrs_py.naive_bayes import CategoricalNB, GaussianNB
from statrs_py.svm import SVC
from tests.distributed.helpers import assert_same_state, bag_of, spread, table


def test_a_worker_is_killed_between_two_steps_of_the_solver(client, monkeypatch):
    X, y = table()
    undisturbed = distributed.fit(LogisticRegression(), *spread(X, y))
    rounds, killed = [], []

    def compute(*tasks):
        rounds.append(None)
        if len(rounds) == 7:
            held = client.has_what()
            address = max(held, key=lambda address: len(held[address]))
            assert held[address]
            killed.append(client.run(os.getpid, workers=[address])[address])
            os.kill(killed[0], signal.SIGKILL)
        return _cluster.compute(*tasks)

    monkeypatch.setattr(_logistic, "compute", compute)
    model = distributed.fit(LogisticRegression(), *spread(X, y))
    assert len(rounds) > 7
    assert_same_state(model, undisturbed, rtol=0, atol=0)
    client.wait_for_workers(2)
    assert killed[0] not in client.run(os.getpid).values()


@pytest.mark.parametrize(
    "model",
    [GaussianNB(), LogisticRegression(), GaussianHMM(2, n_iter=2, tol=0, n_init=1)],
    ids=str,
)
def test_only_summaries_reach_the_client(client, monkeypatch, model):
    X = da.random.default_rng(0).normal(size=(400_000, 2), chunks=(200_000, 2))
    received, gather = [], client.gather

    def counting(*args, **kwargs):
        result = gather(*args, **kwargs)
        received.append(len(pickle.dumps(result)))
        return result

    monkeypatch.setattr(client, "gather", counting)
    if isinstance(model, GaussianHMM):
        bag = bag_of([0], [1]).map(lambda seed: np.random.default_rng(seed).random((200_000, 2)))
        distributed.fit(model, bag)
    else:
        distributed.fit(model, X, da.arange(400_000, chunks=200_000) % 2)
    assert 0 < sum(received) < X.nbytes / 50


@pytest.mark.parametrize("model", [GaussianNB(), LogisticRegression()], ids=str)
def test_a_bad_partition_is_named_and_leaves_the_model_as_it_was(model):
    X, y = table()
    fitted = clone(model).fit(X[:, :2], y == "bee")
    before = dict(vars(fitted))
    X[305, 1] = np.nan
    with pytest.raises(ValueError, match=r"(?s)NaN at row 5.*partition 4"):
        distributed.fit(fitted, *spread(X, y))
    assert vars(fitted).keys() == before.keys()
    assert all(vars(fitted)[name] is value for name, value in before.items())


def test_the_workers_keep_nothing_after_a_fit_even_while_its_traceback_lives(client):
    X, y = table()
    before = set(client.futures)
    distributed.fit(GaussianHMM(2, n_iter=1, tol=0, n_init=1), bag_of([X]))
    with pytest.raises(ValueError, match="at least 2 classes") as raised:
        distributed.fit(LogisticRegression(), *spread(X, y == "eel"))
    assert raised.traceback
    assert set(client.futures) <= before


class OwnFit(GaussianNB):
    def fit(self, X, y):
        return self


X, Y = da.ones((4, 2), chunks=2), da.arange(4, chunks=2) % 2
MIXED = da.from_array(np.array([1, 2, "a", "b"], dtype=object), chunks=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((SVC(), X, Y), "SVC cannot be fitted on a cluster"),
        ((OwnFit(), X, Y), "overrides fit"),
        ((GaussianNB(), np.ones((4, 2)), Y), "X must be a Dask array"),
        ((GaussianNB(), X, [0, 1, 0, 1]), "y must be a Dask array"),
        ((GaussianNB(), X), "requires y"),
        ((GaussianNB(), X, Y[:3]), "X has 4 rows, y has 3"),
        ((GaussianNB(), X[:0], Y[:0]), "X has no rows"),
        ((GaussianNB(), X, MIXED), "mixes values of different types"),
        ((GaussianNB(), X, Y, 0 * Y), "at least one non-zero weight"),
        ((GaussianNB(), X, Y, -Y), "finite and non-negative"),
        ((CategoricalNB(), MIXED[:, None], Y), "column 0 of X holds values such as"),
        ((LogisticRegression(), X, 0 * Y), "at least 2 classes"),
        ((GaussianHMM(), X), "must be a Dask bag"),
        ((GaussianHMM(), bag_of([])), "holds no sequence"),
        ((GaussianHMM(), bag_of([1.0, 2.0])), "must be a whole sequence"),
        ((GaussianHMM(), bag_of([[1.0]], [[[1.0, 2.0]]])), "different columns"),
        ((GaussianHMM(), bag_of([[1.0]]), Y), "y must be None"),
        ((MultinomialHMM(n_trials=[1, 2]), bag_of([[[1], [2]]])), "n_trials"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        distributed.fit(*arguments)


def test_no_client(monkeypatch):
    monkeypatch.setattr("distributed.client._get_global_client", lambda: None)
    with pytest.raises(RuntimeError, match=r"needs a dask\.distributed\.Client"):
        contextvars.Context().run(distributed.fit, GaussianNB(), X, Y)


def test_no_dask(monkeypatch):
    monkeypatch.setitem(sys.modules, "dask.distributed", None)
    monkeypatch.delitem(sys.modules, "statrs_py.distributed")
    with pytest.raises(ImportError, match=r"pip install 'statrs_py\[dask\]'"):
        importlib.import_module("statrs_py.distributed")
