"""What scikit-learn 1.9 and 1.10 added to logistic regression."""

import pickle
import warnings

import numpy as np
import pytest
import sklearn.linear_model
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV

import statrs_py
from statrs_py._base.callbacks import callback
from statrs_py.linear_model import LogisticRegression, LogisticRegressionCV

X, y = load_wine(return_X_y=True)
X = X[:, :4]


@pytest.mark.parametrize(("alpha", "c"), [(4, 0.25), (0, np.inf)])
def test_alpha_is_the_inverse_of_c(alpha, c):
    by_alpha, by_c = LogisticRegression(alpha=alpha), LogisticRegression(C=c)
    assert_array_equal(by_alpha.fit(X, y).coef_, by_c.fit(X, y).coef_)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LogisticRegression(alpha=2, C=3), "not both"),
        (LogisticRegression(alpha=-1), "alpha must be in"),
        (LogisticRegressionCV(alphas=[1], Cs=3), "not both"),
        (LogisticRegressionCV(alphas=[np.inf]), "alphas"),
    ],
)
def test_a_bad_strength_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


@pytest.mark.parametrize("name", ["LogisticRegression", "LogisticRegressionCV"])
def test_the_peers_defaults_are_accepted(name):
    given = getattr(sklearn.linear_model, name)().get_params()
    given.pop("multi_class", None)
    assert getattr(statrs_py.linear_model, name)(**given).fit(X, y).solver_ == "lbfgs"


@pytest.mark.parametrize(("alphas", "Cs"), [([49, 0.1, 0], [1 / 49, 10, np.inf]), (3, 3)])
def test_a_grid_of_alphas_is_that_of_their_inverses(alphas, Cs):
    by_alpha = LogisticRegressionCV(alphas=alphas).fit(X[:, :2], y)
    by_c = LogisticRegressionCV(Cs=Cs, use_legacy_attributes=False).fit(X[:, :2], y)
    assert by_alpha.alpha_ in by_alpha.alphas_
    for name in ("alpha_", "alphas_", "C_", "Cs_", "scores_", "coef_"):
        assert_allclose(getattr(by_alpha, name), getattr(by_c, name))


def test_without_a_refit_alpha_is_the_mean_of_the_folds_choices():
    model = LogisticRegressionCV(alphas=[10, 1, 0.01], scoring="neg_log_loss", refit=False).fit(
        X, y
    )
    choices = model.alphas_[model.scores_[:, 0].argmax(axis=1)]
    assert np.ptp(choices) > 0
    assert_allclose([model.alpha_, 1 / model.C_], choices.mean())


def test_a_scorer_may_decline_the_weights():
    weights = 1 + np.arange(len(y)) % 5
    with sklearn.config_context(enable_metadata_routing=True):
        declines = get_scorer("accuracy").set_score_request(sample_weight=False)
        model = LogisticRegressionCV(alphas=[1], cv=2, scoring=declines).fit(X, y, weights)
    counts = model.scores_ * len(y) / 2
    assert_allclose(counts, counts.round())


needs_callbacks = pytest.mark.skipif(callback is None, reason="they came with scikit-learn 1.9")


class Watcher(callback.FitCallback if callback else object):
    """Keeps the model at the end of each task, and stops the fit after so many iterations."""

    def __init__(self, stop_after=np.inf):
        self.stop_after, self.events, self.models = stop_after, [], []

    def setup(self, estimator, context):
        self.events.append("setup")

    def on_fit_task_begin(self, estimator, context):
        self.events.append("begin")

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.events.append("end")
        self.models.append(fitted_estimator)
        return fitted_estimator.n_iter_.max() >= self.stop_after

    def teardown(self, estimator, context):
        self.events.append("teardown")


@needs_callbacks
@pytest.mark.parametrize("settings", [{}, {"l1_ratio": 1}, {"warm_start": True}], ids=str)
def test_callbacks_see_the_fit_at_doubling_limits_and_change_nothing(settings):
    def fitted(*callbacks, max_iter=10_000):
        model = LogisticRegression(**settings).fit(X[::9], y[::9])
        return model.set_params(max_iter=max_iter).set_callbacks(*callbacks).fit(X, y)

    model = fitted(watcher := Watcher())
    assert vars(model).keys() - vars(fitted()).keys() == {"_skl_callbacks"}
    assert_array_equal(model.coef_, fitted().coef_)
    *stages, whole = watcher.models
    assert len(stages) > 2
    assert watcher.events == ["setup", "begin", *["begin", "end"] * len(stages), "end", "teardown"]
    assert_array_equal(whole.coef_, model.coef_)
    with warnings.catch_warnings(action="ignore"):
        for power, stage in enumerate(stages):
            assert_array_equal(stage.coef_, fitted(max_iter=2**power).coef_)


@needs_callbacks
def test_a_stopped_fit_is_silent_and_one_that_runs_out_is_not():
    model = LogisticRegression().set_callbacks(Watcher(stop_after=2)).fit(X, y)
    assert (model.n_iter_, model.converged_) == (2, False)
    with pytest.warns(ConvergenceWarning, match="after 3 iterations"):
        LogisticRegression(max_iter=3).set_callbacks(Watcher()).fit(X, y)


@needs_callbacks
def test_a_failed_fit_tears_down_and_leaves_the_model():
    model = LogisticRegression().fit(X, y).set_callbacks(watcher := Watcher())
    before = dict(vars(model))
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X * np.nan, y)
    assert watcher.events[-1] == "teardown"
    assert all(value is before[name] for name, value in vars(model).items())


@needs_callbacks
def test_callbacks_reach_clones_and_pickles_but_not_files(tmp_path):
    model = LogisticRegressionCV(Cs=2).set_callbacks(watcher := Watcher())
    model = clone(model).fit(X, y)
    assert watcher.events == ["setup", "begin", "end", "teardown"]
    assert pickle.loads(pickle.dumps(model))._skl_callbacks[0].events == watcher.events
    statrs_py.save(model, tmp_path / "model")
    statrs_py.load(tmp_path / "model").fit(X, y)
    assert len(watcher.events) == 4


@needs_callbacks
def test_a_progress_bar_costs_no_stages(monkeypatch):
    monkeypatch.setattr(callback, "ProgressBar", Watcher)
    search = GridSearchCV(
        LogisticRegression().set_callbacks(bar := Watcher()), {"alpha": [1]}, cv=2
    )
    search.fit(X, y)
    assert bar.events == ["setup", "begin", "end", "teardown"] * 3


def test_an_argument_that_nothing_takes_is_refused():
    with pytest.raises(ValueError, match="unexpected keyword argument 'weights'"):
        LogisticRegression().fit(X, y, weights=y)
