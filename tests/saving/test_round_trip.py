import copy
import datetime
import importlib
import inspect
import pickle
import pickletools
import pkgutil
from collections import Counter
from decimal import Decimal
from uuid import UUID

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import sklearn

import statrs_py
from statrs_py import mcmc
from statrs_py._base import state as _state
from statrs_py._base.saving.classes import SAVED_CLASSES
from statrs_py.hmm import CategoricalHMM
from statrs_py.impute import KNNImputer
from statrs_py.linear_model import LogisticRegression, Perceptron
from statrs_py.naive_bayes import GaussianNB, MixedNB
from statrs_py.neighbors import KNeighborsClassifier
from statrs_py.svm import SVC
from tests import models
from tests.models import X, Y, answers
from tests.saving.write_examples import EXAMPLES


@pytest.fixture
def reloaded(tmp_path):
    def reload(model):
        statrs_py.save(model, tmp_path / "model")
        return statrs_py.load(tmp_path / "model")

    return reload


@pytest.mark.parametrize("name", models.NAMES)
def test_answers_are_identical_after_every_kind_of_copy(name, reloaded, tmp_path):
    model = models.fitted(name)
    expected = answers(model)
    joblib.dump(model, tmp_path / "dump")
    twins = [reloaded(reloaded(model)), pickle.loads(pickle.dumps(model)), copy.deepcopy(model)]
    for twin in (*twins, copy.copy(model), joblib.load(tmp_path / "dump", mmap_mode="r")):
        assert type(twin) is type(model)
        assert twin._get_state().keys() == model._get_state().keys()
        np.testing.assert_equal(answers(twin), expected)


@pytest.mark.parametrize(
    "path",
    sorted(EXAMPLES.glob("*/*.model.npz")),
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_a_file_from_any_release_opens(path):
    found = answers(statrs_py.load(path))
    with np.load(str(path).replace(".model.", ".answers.")) as expected:
        assert expected.files
        for method in expected.files:
            np.testing.assert_allclose(found[method], expected[method], rtol=1e-9, atol=1e-12)


def test_every_class_can_be_saved_and_has_an_example():
    for package in pkgutil.iter_modules(statrs_py.__path__):
        # The distributions have a test of their own.
        if not package.name.startswith("_") and package.name != "distributions":
            module = importlib.import_module(f"statrs_py.{package.name}")
            for name in module.__all__:
                cls = getattr(module, name)
                if hasattr(cls, "fit") and inspect.isclass(cls) and not inspect.isabstract(cls):
                    assert f"{package.name}.{name}" in SAVED_CLASSES
    # The monitor is inside each HMM.
    assert {*models.NAMES, "hmm.ConvergenceMonitor"} == set(SAVED_CLASSES)
    folder = EXAMPLES / f"version-{_state.FORMAT_VERSION}"
    assert {path.name.removesuffix(".model.npz") for path in folder.glob("*.model.npz")} == set(
        models.NAMES
    )


@pytest.mark.parametrize("name", models.NAMES)
def test_a_pickle_names_only_public_classes(name):
    words = [
        arg
        for _, arg, _ in pickletools.genops(pickle.dumps(models.fitted(name)))
        if isinstance(arg, str)
    ]
    ours = [word for word in words if word.startswith("statrs_py")]
    assert ours
    assert not any("._" in module for module in ours)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["né", "", "\ud800\0"], dtype=object),
        np.array(["a", "bb", "c"], dtype=np.dtypes.StringDType()),
        np.array([b"a", b"b", b"c"]),
        np.array([2**64 - 1, 0, 7], dtype=np.uint64),
        np.array(["2020", "2021", "2022"], dtype="M8[D]"),
        np.array([datetime.date(2020, 1, day) for day in (1, 2, 3)]),
        np.array([Decimal(1), Decimal(2), Decimal(3)]),
        np.array([datetime.time(hour, 30) for hour in (1, 2, 3)]),
        np.array([UUID(int=number) for number in (1, 2, 3)]),
        pd.period_range("2020", periods=3, freq="Q").to_numpy(),
        pd.date_range("2020", periods=3, tz="dateutil/America/St_Johns").to_numpy(),
    ],
)
def test_labels_keep_their_type(labels, reloaded):
    model = GaussianNB().fit(X, labels[Y])
    predicted = reloaded(model).predict(X)
    assert predicted.dtype == model.predict(X).dtype
    assert predicted.tolist() == labels[Y].tolist()


def test_a_frame_of_many_kinds(reloaded):
    days = pd.date_range("2020", periods=3, tz="Europe/Paris")
    frame = pd.DataFrame(
        {
            "é": X[:, 0],
            "band": pd.cut(X[:, 1], 3),
            "word": models.WORDS,
            "day": pd.Categorical(days[Y]),
            "wait": pd.Series(list((days - days[0])[Y]), dtype=object),
            "lag": pd.Series([datetime.timedelta(k, 5, 7) for k in Y.tolist()], dtype=object),
        }
    )
    model = MixedNB(kinds={"wait": "categorical", "lag": "categorical"}).fit(frame, Y)
    np.testing.assert_equal(answers(reloaded(model), frame), answers(model, frame))
    with pytest.raises(ValueError, match="same order"):
        reloaded(model).predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (SVC(C=np.inf, class_weight={0: 2.0}), scipy.sparse.csr_array(X)),
        (SVC(kernel="precomputed"), X @ X.T),
        (KNeighborsClassifier(metric="cosine"), scipy.sparse.csr_matrix(X)),
        (KNeighborsClassifier(metric_params={"w": [1, 2, 3]}), np.asfortranarray(X, np.float32)),
        (LogisticRegression(C=np.float32(0.5), random_state=np.random.RandomState(0)), X),
        (SVC(kernel="linear"), np.column_stack([X, 3e9 * (np.arange(36) % 7)])),
        (MixedNB(), X > 1),
        (MixedNB(kinds=pd.Series(["categorical"] * 3)), X),
        (GaussianNB(priors=pl.Series([0.2, 0.3, 0.5])), X),
        (
            KNeighborsClassifier(metric="mahalanobis", metric_params={"VI": pd.DataFrame(X).cov()}),
            X,
        ),
        (SVC(class_weight=Counter([0, 0, 1])), X),
        (Perceptron(random_state=np.random.SeedSequence(1)), X),
    ],
)
def test_other_options(model, rows, reloaded):
    model.fit(rows, Y)
    twin = reloaded(model)
    np.testing.assert_equal(answers(twin, rows), answers(model, rows))
    np.testing.assert_equal(answers(twin.fit(rows, Y), rows), answers(model, rows))


def test_the_marker_of_pandas_is_kept(reloaded):
    assert reloaded(KNNImputer(missing_values=pd.NA).fit(X)).missing_values is pd.NA


def test_routing_requests_do_not_prevent_saving(reloaded):
    with sklearn.config_context(enable_metadata_routing=True):
        model = GaussianNB().set_fit_request(sample_weight=True).fit(X, Y)
    np.testing.assert_equal(answers(reloaded(model)), answers(model))
    assert model.get_metadata_routing().fit.requests["sample_weight"]


def test_learning_and_drawing_go_on_where_they_stopped(reloaded):
    for model in (GaussianNB(), Perceptron(random_state=0)):
        twin = reloaded(model.partial_fit(X[:9], Y[:9], classes=[0, 1, 2]))
        np.testing.assert_equal(answers(twin.partial_fit(X, Y)), answers(model.partial_fit(X, Y)))
    model = CategoricalHMM(2, random_state=np.random.default_rng(0))
    model.startprob_, model.transmat_, model.emissionprob_ = [1, 0], np.full((2, 2), 0.5), np.eye(2)
    np.testing.assert_equal(reloaded(model).sample(50), model.sample(50))


def draw(x, rng):
    return rng.normal()


def with_gradient(x, scale):
    return -scale * x @ x / 2, -scale * x


@pytest.mark.parametrize(
    ("run", "functions", "args"),
    [
        (lambda: mcmc.metropolis(models.log_density, [0.0, 0.0], rng=0), [models.log_density], ()),
        (lambda: mcmc.nuts(with_gradient, [0.0, 0.0], args=(2,), rng=0), [with_gradient], (2,)),
        (lambda: mcmc.gibbs([draw, draw], [0.0, 0.0], rng=0), [None, draw, draw], ()),
    ],
)
def test_a_loaded_run_is_extended_exactly(run, functions, args, reloaded):
    result = run()
    loaded, unpickled = reloaded(result), pickle.loads(pickle.dumps(result))
    with pytest.raises(ValueError, match="attach"):
        loaded.extend(10)
    expected = result.extend(10).draws
    np.testing.assert_equal(loaded.attach(*functions, args=args).extend(10).draws, expected)
    np.testing.assert_equal(unpickled.extend(10).draws, expected)


def test_old_states_are_migrated_and_newer_ones_refused(monkeypatch, tmp_path):
    statrs_py.save(GaussianNB(), tmp_path / "old")
    old = pickle.dumps(GaussianNB())
    with monkeypatch.context() as later:
        later.setattr(GaussianNB, "_migrate", lambda state, version: state | {"priors": [1]})
        later.setattr(_state, "FORMAT_VERSION", _state.FORMAT_VERSION + 1)
        assert statrs_py.load(tmp_path / "old").priors == pickle.loads(old).priors == [1]
        new = pickle.dumps(GaussianNB())
    with pytest.raises(ValueError, match="from a newer release"):
        pickle.loads(new)
