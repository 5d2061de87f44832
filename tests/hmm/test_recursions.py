"""The recursions against all paths and against log space, on chains that break plain scaling."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from statrs_py.hmm import CategoricalHMM, forward, forward_backward, viterbi
from tests.hmm.models import gaussian
from tests.reference import hmm as reference

SHAPES = ["dense", "sticky", "sparse", "tiny", "left to right", "cycle", "identity"]


def make_chain(rng, n, shape):
    weights, start = rng.random((n, n)) + 0.01, rng.random(n) + 0.01
    if shape == "sticky":
        weights += 300 * n * np.eye(n)
    elif shape == "sparse":
        weights = weights * (rng.random((n, n)) < 0.4) + np.eye(n)[rng.permutation(n)]
        start[rng.permutation(n)[: n // 2]] = 0
    elif shape == "tiny":
        weights = 10.0 ** -rng.choice([0, 1, 50, 120, 300], (n, n)) + np.eye(n)
    elif shape == "left to right":
        weights, start = 20 * np.eye(n) + np.eye(n, k=1), np.eye(n)[0]
    elif shape == "cycle":
        weights = np.eye(n) + np.roll(np.eye(n), 1, axis=1)
    elif shape == "identity":
        weights = np.eye(n)
    return start / start.sum(), weights / weights.sum(axis=1, keepdims=True)


@st.composite
def problems(draw, sizes, lengths):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, lengths = draw(st.sampled_from(sizes)), draw(lengths)
    start, transitions = make_chain(rng, n, draw(st.sampled_from(SHAPES)))
    logs = draw(st.sampled_from([0.05, 1, 30, 1000])) * rng.normal(size=(sum(lengths), n))
    logs[rng.random(logs.shape) < draw(st.sampled_from([0, 0, 0.002, 0.1]))] = -np.inf
    logs[rng.random(logs.shape) < draw(st.sampled_from([0, 0.002]))] -= 2000
    return start, transitions, logs, lengths


def assert_agrees_with_log_space(start, transitions, logs, lengths):
    arguments = (start, transitions, logs, lengths)
    sequences = np.split(logs, np.cumsum(lengths)[:-1])
    best = sum(reference.best_log_probability(start, transitions, x) for x in sequences)
    if best == -np.inf:
        assert forward(*arguments) == -np.inf
        for function in (forward_backward, viterbi):
            with pytest.raises(ValueError, match="probability 0 at step"):
                function(*arguments)
        return
    total, posteriors, _, _ = reference.expectations(*arguments)
    assert_allclose(forward(*arguments), total, rtol=1e-11, atol=1e-9)
    found_total, found = forward_backward(*arguments)
    assert_allclose(found_total, total, rtol=1e-11, atol=1e-9)
    assert_allclose(found, posteriors, atol=1e-8)
    found_best, path = viterbi(*arguments)
    paths = zip(sequences, np.split(path, np.cumsum(lengths)[:-1]), strict=True)
    of_path = sum(reference.path_log_probability(start, transitions, *pair) for pair in paths)
    assert_allclose([found_best, of_path], best, rtol=1e-11, atol=1e-9)


@given(problems([1, 2, 3, 5], st.tuples(st.integers(1, 4))))
def test_equal_to_the_sum_and_maximum_over_all_paths(problem):
    start, transitions, logs, _ = problem
    paths, joint = reference.enumerate_paths(start, transitions, logs)
    total = reference.log_sum(joint)
    assert_allclose(forward(start, transitions, logs), total, rtol=1e-12, atol=1e-12)
    if total > -np.inf:
        visits = paths[:, :, None] == np.arange(len(start))
        posteriors = np.einsum("p,ptk->tk", np.exp(joint - total), visits)
        assert_allclose(forward_backward(start, transitions, logs)[1], posteriors, atol=1e-11)
        assert_allclose(viterbi(start, transitions, logs)[0], joint.max(), rtol=1e-12, atol=1e-12)


@settings(max_examples=120)
@given(
    problems([1, 2, 3, 4, 5, 8, 9, 17, 33], st.lists(st.integers(1, 70), min_size=1, max_size=7))
)
def test_short_sequences_agree_with_log_space(problem):
    assert_agrees_with_log_space(*problem)


@settings(max_examples=20)
@given(problems([2, 4, 6, 12], st.sampled_from([[3100], [2900, 3, 700]])))
def test_long_sequences_agree_with_log_space(problem):
    assert_agrees_with_log_space(*problem)


@pytest.mark.parametrize("n", [2, 9])
def test_a_stretch_that_says_nothing_defeats_the_warm_up_but_not_the_answer(n):
    rng = np.random.default_rng(n)
    logs = 20 * rng.normal(size=(4000, n))
    logs[1200:2300] *= 1e-4
    assert_agrees_with_log_space(*make_chain(rng, n, "sticky"), logs, [4000])


@settings(max_examples=40)
@given(
    st.integers(0, 2**32),
    st.sampled_from([2, 3, 7, 10]),
    st.sampled_from(SHAPES),
    st.sampled_from([[1], [40], [40], [9, 1, 30, 30, 2], [9, 1, 30, 30, 2], [8100]]),
)
def test_one_iteration_is_the_textbook_update(seed, n, shape, lengths):
    rng = np.random.default_rng(seed)
    lengths = [length // (n // 3 + 1) + 1 for length in lengths]
    model = CategoricalHMM(n, init_params="", n_iter=1, tol=0)
    model.startprob_, model.transmat_ = start, transitions = make_chain(rng, n, shape)
    model.emissionprob_ = emissions = rng.dirichlet(np.full(4, 2.0), n)
    X = rng.integers(4, size=sum(lengths))
    logs = np.log(emissions.T[X])
    filtered = reference.forward(start, transitions, logs[: lengths[0]])[0]
    assert_allclose(model.filter(X, lengths)[: lengths[0]], np.exp(filtered), atol=1e-10)
    total, posteriors, start, updated = reference.expectations(start, transitions, logs, lengths)
    model.fit(X, lengths)
    assert_allclose(model.monitor_.history[0], total, rtol=1e-12)
    assert_allclose(model.startprob_, start, atol=1e-10)
    visited = posteriors.sum(axis=0) > 1e-30
    leaves = np.delete(posteriors, np.cumsum(lengths) - 1, axis=0).sum(axis=0) > 1e-30
    assert_allclose(model.transmat_[leaves], updated[leaves], atol=1e-9)
    assert not model.transmat_[transitions == 0].any()
    counts = (posteriors.T @ np.eye(4)[X])[visited]
    assert_allclose(model.emissionprob_[visited], counts / counts.sum(1, keepdims=True), atol=1e-9)


def test_an_enormous_log_likelihood_does_not_blur_the_steps_around_it():
    rng = np.random.default_rng(0)
    start, transitions = make_chain(rng, 3, "dense")
    logs = rng.normal(size=(200, 3))
    logs[70] = [0, -1e6, -1e6]
    shifted = logs.copy()
    shifted[70] = [-1e20, -2e20, -2e20]
    for function in (viterbi, forward_backward):
        assert_allclose(
            function(start, transitions, shifted)[1], function(start, transitions, logs)[1]
        )


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_log_likelihoods_that_are_not_numbers_are_refused(bad):
    with pytest.raises(ValueError, match=r"log_likelihoods has .* at row 1, column 0"):
        forward([1, 0], np.eye(2), [[0, 0], [bad, 0]])


@pytest.mark.parametrize("shape", ["left to right", "identity", "sticky"])
def test_a_chain_that_does_not_forget_is_swept_from_both_ends(shape):
    rng = np.random.default_rng(0)
    start, transitions = make_chain(rng, 3, shape)
    logs = rng.normal(size=(9001, 3)) * (0.001 if shape == "sticky" else 5)
    assert_agrees_with_log_space(start, transitions, logs, [9001])
    logs[7000] = -np.inf
    assert forward(start, transitions, logs) == -np.inf


def stages(n, length, seed=0):
    """A left-to-right chain, and the log-likelihoods of rows that pass through it in turn."""
    start, transitions = make_chain(np.random.default_rng(seed), n, "left to right")
    path = np.arange(length) * n // length
    noise = np.random.default_rng(seed).normal(size=(length, 1))
    return start, transitions, -0.5 * (3 * path[:, None] + noise - 3 * np.arange(n)) ** 2


@pytest.mark.parametrize("n", [2, 5, 17])
@pytest.mark.parametrize("data", ["in order", "backwards", "a relapse", "renumbered"])
def test_a_long_left_to_right_sequence_is_exact_even_if_the_data_would_go_back(n, data):
    start, transitions, logs = stages(n, 4099)
    if data == "backwards":
        logs = logs[::-1]
    elif data == "a relapse":
        # Just enough for a path through a tiny transition to matter, and not enough to win.
        logs[3500] = np.where(np.arange(n) == 0, 0, -138 * min(n - 1, 2))
    elif data == "renumbered":
        order = np.random.default_rng(0).permutation(n)
        start, transitions, logs = start[order], transitions[order][:, order], logs[:, order]
    assert_agrees_with_log_space(start, transitions, logs, [4099])


def test_a_state_that_cannot_be_reached_yet_has_a_posterior_of_exactly_zero():
    posteriors = forward_backward(*stages(5, 4000))[1]
    assert not np.triu(posteriors[:5], 1).any()


@pytest.mark.parametrize("visited", [12, 9])
def test_one_iteration_on_a_long_left_to_right_sequence(visited):
    start, transitions, _ = stages(12, 12)
    X = np.random.default_rng(0).normal(3 * (np.arange(4000) * visited // 4000))
    model = gaussian(start, transitions, 3 * np.arange(12), n_iter=1, tol=0).fit(X)
    logs = -0.5 * (X[:, None] - 3 * np.arange(12)) ** 2
    _, posteriors, _, updated = reference.expectations(start, transitions, logs, [4000])
    assert_allclose(model.transmat_[:visited], updated[:visited], atol=1e-9)
    assert_allclose(model.means_[:, 0], X @ posteriors / posteriors.sum(axis=0), atol=1e-8)


def test_enormous_log_likelihoods_on_a_long_left_to_right_sequence():
    start, transitions, logs = stages(3, 5000)
    logs[1] = [-1e18, -1e18, 0]
    expected = reference.expectations(
        start, transitions, np.r_[logs[:1], [[0, 0, -np.inf]], logs[2:]], [5000]
    )
    assert forward(start, transitions, logs) == pytest.approx(-1e18)
    assert_allclose(forward_backward(start, transitions, logs)[1], expected[1], atol=1e-8)
