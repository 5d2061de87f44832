import copy

import numpy as np
import pytest

from statrs_py import distributed
from statrs_py.hmm import GMMHMM, CategoricalHMM, GaussianHMM, MultinomialHMM, PoissonHMM
from tests.distributed.helpers import assert_same_state, bag_of

SHORT = {"n_iter": 3, "tol": 0, "n_init": 1, "random_state": 0}


def sequences(kind):
    rng, result = np.random.default_rng(0), []
    for index, length in enumerate([900, 1, 40, 1500, 7]):
        states = np.arange(length) // 10 % 2
        reals = rng.normal(3.0 * states[:, None], size=(length, 2))
        # The highest symbols occur in the later sequences only.
        symbols = rng.integers(index + 1, size=length) + states
        counts = rng.poisson(1 + 4 * states[:, None], size=(length, 2))
        gaps = rng.random((length, 2)) < 0.1 * (index == 3)
        made = {
            "reals": np.where(gaps, np.nan, reals),
            "constant": reals * [1, 0] + [0, 5],
            "symbols": symbols,
            "words": np.array(list("abcdefg"))[symbols].tolist(),
            "counts": counts,
            "trials": np.where(
                gaps, np.nan, rng.multinomial(6, np.array([[0.2, 0.8], [0.7, 0.3]])[states])
            ),
        }
        result.append(made[kind])
    return result


def both_fits(model, data):
    ours = distributed.fit(copy.deepcopy(model), bag_of([], data[:2], [], data[2:4], data[4:]))
    return ours, model.fit(data)


def assert_same_fit(ours, expected):
    assert_same_state(ours, expected, rtol=1e-8, skip=["monitor_"])
    np.testing.assert_allclose(ours.monitor_.history, expected.monitor_.history, rtol=1e-10)


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (GaussianHMM(2, "full", transmat_prior=3.0, means_weight=2, **SHORT), "reals"),
        (GaussianHMM(5, "diag", **SHORT), "constant"),
        (GMMHMM(2, n_mix=2, covariance_type="tied", **SHORT), "reals"),
        (CategoricalHMM(2, **SHORT | {"n_init": 2}), "symbols"),
        (CategoricalHMM(2, **SHORT), "words"),
        (PoissonHMM(2, params="tl", **SHORT), "counts"),
        (MultinomialHMM(2, **SHORT), "trials"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_equals_the_fit_on_one_machine(model, kind):
    assert_same_fit(*both_fits(model, sequences(kind)))


def test_several_starts_run_to_convergence():
    ours, expected = both_fits(
        PoissonHMM(2, n_init=3, tol=0.5, random_state=0), sequences("counts")
    )
    assert ours.converged_
    assert_same_fit(ours, expected)


def test_preset_transitions_from_left_to_right():
    model = PoissonHMM(2, init_params="sl", **SHORT)
    model.transmat_ = np.array([[0.9, 0.1], [0, 1]])
    assert_same_fit(*both_fits(model, sequences("counts")))


def test_totals_that_vary_are_not_kept():
    ours, expected = both_fits(MultinomialHMM(2, **SHORT), sequences("counts"))
    assert ours.n_trials is None
    np.testing.assert_allclose(ours.emissionprob_, expected.emissionprob_)


def test_impossible_data_are_refused():
    model = CategoricalHMM(1, init_params="st")
    model.emissionprob_ = np.array([[1.0, 0.0]])
    with pytest.raises(ValueError, match=r"(?s)cannot produce.*partition 1"):
        distributed.fit(model, bag_of([[0, 0]], [[0, 1]]))
    assert not hasattr(model, "transmat_")
