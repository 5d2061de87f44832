import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from statrs_py import mcmc, plot
from statrs_py.distributions import Binomial, Cauchy, Mixture, VonMises
from statrs_py.hmm import CategoricalHMM, GaussianHMM
from statrs_py.linear_model import LogisticRegressionCV
from statrs_py.montecarlo import summarize
from statrs_py.naive_bayes import GaussianNB
from statrs_py.neighbors import KNeighborsClassifierCV
from statrs_py.svm import SVC, SVCCV

# Not a formula, and not a hidden legend entry.
AWKWARD = [r"$\oops$ & <b>", "_first"]
POINTS = np.array([[3.0, 3], [4, 3], [1, 1]])


@pytest.fixture
def ax():
    yield Figure().subplots()
    pyplot.close("all")


def shown_text(ax):
    """Every string in the figure, which must render."""
    ax.figure.savefig(io.BytesIO(), format="png", dpi=30)
    return {text.get_text() for text in ax.figure.findobj(Text)}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("scaled", [False, True])
def test_an_svm_shows_margins_and_support_vectors(ax, frame, scaled):
    X, y = frame(dict(zip(AWKWARD, POINTS.T, strict=True))), [AWKWARD[0], AWKWARD[0], AWKWARD[1]]
    model = SVC(kernel="linear", C=100)
    model = (make_pipeline(StandardScaler(), model) if scaled else model).fit(X, y)
    assert plot.decision_regions(model, X, y, resolution=40, ax=ax) is ax
    assert sorted(ax.collections[-1].get_offsets().tolist()) == [[1, 1], [3, 3]]
    assert {*AWKWARD, "margins", "support vectors"} <= shown_text(ax)


def test_regions_have_the_colours_of_their_points(ax):
    X, y = np.array([[0, 0], [0.1, 0.1], [5, 0], [5.1, 0.1]]), [7, 7, 9, 9]
    plot.decision_regions(GaussianNB().fit(X, y), X, ax=ax)
    image, points = ax.images[0].get_array(), ax.collections[0].get_facecolors()
    np.testing.assert_allclose([image[0, 0], image[0, -1]], points[[0, 2]])
    with pytest.raises(ValueError, match="rows of two"):
        plot.decision_regions(GaussianNB().fit(X, y), np.ones((3, 3)))


def test_names_stay_text_on_shared_axes():
    names, symbols = [r"$\foo$", "$5 to $10"], [r"$\foo$"] * 5 + ["$x^$"] * 5
    model = CategoricalHMM(2, random_state=0).fit(symbols)
    for draw in (
        lambda ax: plot.transition_matrix(model, names=names, ax=ax),
        lambda ax: plot.hmm_states(model, symbols, names=names, ax=ax),
    ):
        last = Figure().subplots(2, 2, sharex=True, sharey=True)[1, 1]
        assert names[0] in shown_text(draw(last))


def test_states_change_where_the_series_does(ax):
    series = np.repeat([0.0, 10, 0], 20) + np.random.default_rng(0).normal(size=60)
    model = GaussianHMM(2, random_state=0).fit(series[:, None])
    assert (
        plot.hmm_states(model, series[:, None], times=np.arange(1900, 1960), names=AWKWARD, ax=ax)
        is ax
    )
    assert ax.collections[0].get_coordinates()[0, :, 0].tolist() == [1900, 1919.5, 1939.5, 1959]
    assert set(AWKWARD) <= shown_text(ax)
    dated = plot.hmm_states(model, series[:, None], times=pd.date_range("2020", periods=60))
    assert any("2020" in text for text in shown_text(dated))


def test_symbols_and_transitions(ax):
    symbols = np.array(AWKWARD * 10)[:, None]
    model = CategoricalHMM(2, random_state=0).fit(symbols)
    assert set(AWKWARD) <= shown_text(plot.hmm_states(model, symbols))
    model.transmat_ = np.array([[0.25, 0.75], [1, 0]])
    assert plot.transition_matrix(model, names=AWKWARD, ax=ax) is ax
    assert {*AWKWARD, "0.750", "0"} <= shown_text(ax)


@pytest.mark.parametrize("law", [Binomial(10, 0.5), Binomial(10**6, 0.5), Cauchy(), stats.gamma(3)])
def test_bars_follow_the_exact_law(ax, law):
    draws = law.sample(10**5, rng=0) if hasattr(law, "sample") else law.rvs(10**5, random_state=0)
    assert plot.samples(draws, law, ax=ax) is ax
    heights, edges, _ = ax.patches[0].get_data()
    exact = np.interp((edges[1:] + edges[:-1]) / 2, *ax.lines[0].get_data())
    np.testing.assert_allclose(heights, exact, atol=0.06 * exact.max())


def test_a_running_estimate_ends_at_the_estimate(ax):
    wins = np.random.default_rng(0).random(5000) < 2 / 3
    assert plot.running_estimate(wins, truth=2 / 3, ax=ax) is ax
    assert ax.lines[0].get_xydata()[-1] == pytest.approx([5000, wins.mean()])
    corners = ax.collections[0].get_paths()[0].vertices
    ends = corners[corners[:, 0] == 5000, 1]
    assert (ends.min(), ends.max()) == pytest.approx(summarize(wins).interval())


@pytest.mark.parametrize(
    ("draw", "shape"), [(plot.trace, (3,)), (plot.ranks, (3,)), (plot.pairs, (2, 2))]
)
def test_chains(ax, draw, shape):
    result = mcmc.metropolis(lambda x: -x @ x / 2, np.zeros(3), names=[*AWKWARD, "c"], rng=0)
    panels = draw(result)
    assert panels.shape == shape
    assert {*AWKWARD, "c"} <= shown_text(panels.flat[0])
    assert draw(result.draws, ax=ax) is ax
    with pytest.raises(ValueError, match="'d', which is not among"):
        draw(result, ["c", "d"])


def test_a_continuous_law_that_also_has_a_pmf_is_drawn_by_its_density(ax):
    plot.samples(np.random.default_rng(0).normal(size=1000), stats.Normal(), ax=ax)
    x, density = ax.lines[0].get_data()
    np.testing.assert_allclose(density, stats.norm.pdf(x))


def test_a_distant_mode_is_not_taken_for_outliers(ax):
    draws = np.repeat([0, 30], [900, 100]) + np.random.default_rng(0).normal(size=1000)
    heights, edges, _ = plot.samples(draws, ax=ax).patches[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(1)


def test_states_of_several_sequences_and_of_monthly_data_with_gaps(ax):
    series = np.repeat([0.0, 10, 0], 20) + np.random.default_rng(0).normal(size=60)
    model = GaussianHMM(2, random_state=0).fit(series)
    plot.hmm_states(model, [series[:25], series[25:]], ax=ax)
    np.testing.assert_equal(ax.lines[0].get_ydata(), series)
    series[3] = np.nan
    months = pd.period_range("2020", periods=60, freq="M")
    frame = pd.DataFrame({0: series}).convert_dtypes().astype(object)
    dated = plot.hmm_states(model, frame, times=months)
    np.testing.assert_equal(dated.lines[0].get_ydata(), series)
    assert any("2022" in text for text in shown_text(dated))


def overlapping_classes(n_classes=2):
    rng = np.random.default_rng(0)
    y = np.arange(90) % n_classes
    return rng.normal(size=(90, 2)) + np.outer(y, [3, 1]), y


def test_one_parameter_gives_a_curve(ax):
    model = KNeighborsClassifierCV([9, 1, 5]).fit(*overlapping_classes())
    assert plot.validation_curve(model, ax=ax) is ax
    np.testing.assert_array_equal(ax.lines[0].get_xydata().T, [[1, 5, 9], model.scores_[[1, 2, 0]]])
    assert f"n_neighbors = {model.n_neighbors_}" in shown_text(ax)


@pytest.mark.parametrize("Cs", [[1], [1, np.inf]])
def test_a_curve_shows_the_settings_that_were_dropped(ax, Cs):
    model = SVCCV(Cs, [0.3, 1e6] if len(Cs) == 1 else [30]).fit(*overlapping_classes())
    plot.validation_curve(model, ax=ax)
    assert ax.get_xlabel() == ("gamma" if len(Cs) == 1 else "C")
    assert ("dropped early" in shown_text(ax)) == np.isnan(model.scores_).any()


def test_two_parameters_give_a_grid(ax):
    model = SVCCV([10, 1, 1000], [1e6, 0.1], scoring="f1")
    plot.validation_curve(make_pipeline(StandardScaler(), model).fit(*overlapping_classes()), ax=ax)
    expected = np.nanmean(model.fold_scores_, axis=0)[[1, 0, 2]][:, ::-1]
    np.testing.assert_allclose(ax.images[0].get_array().T, expected)
    assert ax.patches[-1].get_xy() == ([1, 10, 1000].index(model.C_) - 0.5, -0.5)
    assert {"1000", "held-out f1", f"({expected[0, 1]:.3f})"} <= shown_text(ax)


@pytest.mark.parametrize("is_legacy", [True, False])
@pytest.mark.parametrize(("n_classes", "ratios"), [(2, [0.0]), (3, [0.0]), (2, [0.5, 0.1])])
def test_a_logistic_search_in_either_layout(ax, is_legacy, n_classes, ratios):
    X, y = overlapping_classes(n_classes)
    # One fold of all the rows makes the path pass through the model's own coefficients.
    options = {"cv": [(np.arange(90),) * 2], "tol": 1e-8}
    model = LogisticRegressionCV(Cs=[1, 0.01, 0.1], l1_ratios=ratios, **options)
    model.set_params(use_legacy_attributes=is_legacy, scoring="neg_log_loss")
    labels = np.array([*AWKWARD, "z"])[y]
    pipeline = make_pipeline(StandardScaler(), model).fit(pd.DataFrame(X, columns=AWKWARD), labels)
    plot.coefficient_path(pipeline, AWKWARD[0], ax=ax)
    drawn = [line.get_xydata()[-1] for line in ax.lines[:2]]
    own = model.coef_[0] * (-1 if n_classes == 2 else 1)
    np.testing.assert_allclose(drawn, [[1, own[0]], [1, own[1]]], atol=1e-4)
    assert {*AWKWARD, f"coefficient for {AWKWARD[0]}"} <= shown_text(ax)
    other = plot.validation_curve(model)
    assert (other.get_ylabel() == "l1_ratio") == (len(ratios) > 1)
    with pytest.raises(ValueError, match="one of the classes"):
        plot.coefficient_path(model, "y")
    with pytest.raises(ValueError, match="names has 1"):
        plot.coefficient_path(model, names=["a"])


@pytest.mark.parametrize("draw", [plot.validation_curve, plot.coefficient_path])
def test_a_model_that_has_not_searched(draw):
    with pytest.raises(TypeError, match="must tune itself"):
        draw(SVC().fit(POINTS, [0, 0, 1]))
    with pytest.raises(ValueError, match="not fitted"):
        draw(SVCCV())


def test_quantiles_of_plain_data_are_at_the_middles_of_their_steps(ax):
    x, law = np.random.default_rng(0).normal(size=40), stats.norm()
    assert plot.quantiles(x, law, ax=ax) is ax
    expected = law.ppf((np.arange(40) + 0.5) / 40)
    np.testing.assert_allclose(ax.lines[0].get_xydata(), np.c_[expected, np.sort(x)])
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert band.min() == pytest.approx(law.ppf(stats.beta(1, 40).ppf(0.025)))
    assert "95% band" in shown_text(ax)


def test_quantiles_of_censored_and_weighted_data_follow_kaplan_and_meier(ax):
    x, weights, censored = [1, 2, 3, 4, 9], [1, 1, 1, 2, 0], [False, True, False, False, False]
    plot.quantiles(x, stats.uniform(), weights=weights, censored=censored, ax=ax)
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[0.1, 1], [1 / 3, 3], [11 / 15, 4]])


@pytest.mark.parametrize("law", [VonMises(3.1, 3), Mixture([VonMises(3, 9), VonMises(0.2, 9)])])
def test_quantiles_of_angles_do_not_depend_on_the_turn(ax, law):
    angles = law.ppf((np.arange(200) + 0.5) / 200)
    points = plot.quantiles(angles % -(2 * np.pi), law, ax=ax).lines[0].get_xydata()
    np.testing.assert_allclose(points[:, 1], points[:, 0], atol=1e-9)


def test_quantiles_of_a_large_sample_keep_its_tails(ax):
    x = np.sort(Cauchy().sample(50_000, rng=0))
    shown = plot.quantiles(x, Cauchy(), ax=ax).lines[0].get_ydata()
    assert len(shown) <= 2000
    assert set(x[:50]) | set(x[-50:]) <= set(shown)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"law": Cauchy}, "law must be a law"),
        ({"law": Cauchy([0, 1])}, "one law"),
        ({"weights": [1, -1]}, "negative"),
        ({"censored": [True]}, "censored has 1 values"),
        ({"censored": [True, True]}, "no value"),
        ({"level": 1}, "level"),
    ],
)
def test_quantiles_refuse_bad_input(ax, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        plot.quantiles(**{"data": [1, 2], "law": Cauchy()} | arguments, ax=ax)
