"""Seeds, sizes, broadcasting, storage and bad input."""

import pickle
import re
from math import inf, nan

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from numpy.testing import assert_allclose, assert_array_equal

from statrs_py import distributions as d
from statrs_py._stats.seeds import draw_seed
from tests.distributions.cases import CONTINUOUS, DISCRETE, make
from tests.test_runtime import run_python

LAWS = [make(name, laws[len(laws) // 3]) for name, laws in (CONTINUOUS | DISCRETE).items()] + [
    d.Categorical([0.2, 0.8]),
    d.MultivariateNormal([0, 1], np.eye(2)),
    d.Dirichlet([1, 2, 3]),
    d.Multinomial(50, [0.2, 0.8]),
]
each_law = pytest.mark.parametrize("law", LAWS, ids=lambda law: type(law).__name__)


@each_law
def test_a_seed_repeats_and_a_generator_advances(law):
    rng = np.random.default_rng(5)
    first, second = law.sample(100, rng=rng), law.sample(100, rng=rng)
    assert_array_equal(law.sample(100, rng=5), first)
    assert not np.array_equal(first, second)
    assert not np.array_equal(law.sample(200), law.sample(200))
    assert_array_equal(pickle.loads(pickle.dumps(law)).sample(100, rng=5), first)


@pytest.mark.parametrize("kind", [np.random.PCG64, np.random.MT19937, np.random.Philox])
def test_a_generator_gives_the_seed_that_python_would_draw(kind):
    rng, twin = np.random.Generator(kind(1)), np.random.Generator(kind(1))
    assert d.Normal().sample(rng=rng) == d.Normal().sample(rng=kind(1))
    draw_seed(twin)
    assert rng.random() == twin.random()


@each_law
@pytest.mark.parametrize("size", [0, 1, 7, 257, (), (2, 3), [4, 0], np.int8(3), np.array([2, 2])])
def test_size_is_the_shape(law, size):
    assert law.sample(size, rng=0).shape == np.empty(size).shape + law.event_shape


@each_law
def test_parameters_can_be_read_and_not_assigned(law):
    assert_array_equal(type(law)(**law.parameters).sample(9, rng=0), law.sample(9, rng=0))
    name = list(law.parameters)[-1]
    assert repr(law).startswith(f"{type(law).__name__}(")
    if name != "cov":
        assert getattr(law, name) is law.parameters[name]
        with pytest.raises(AttributeError):
            setattr(law, name, 1)


@given(mutually_broadcastable_shapes(num_shapes=3, max_dims=4, min_side=0, max_side=9))
def test_parameters_broadcast(shapes):
    first, second, third = shapes.input_shapes
    values = np.arange(np.prod(first, dtype=int)).reshape(first)
    certain = np.arange(np.prod(second, dtype=int)).reshape(second) % 2
    law, expected = d.Binomial(values, certain), values * certain
    assert_array_equal(law.sample(rng=0), expected)
    whole = np.broadcast_to(expected, shapes.result_shape)
    assert_array_equal(law.sample(shapes.result_shape, rng=0), whole, strict=True)
    assert_array_equal(law.ppf(np.full(third, 0.3)), whole)
    assert np.shape(law.mean()) == np.shape(law.support()[0]) == law.batch_shape == expected.shape


@pytest.mark.parametrize(("own", "size"), [((70001,), None), ((3, 1), (3, 20011)), (5, (9001, 5))])
def test_parameters_stay_in_step_across_blocks(own, size):
    mean = np.arange(np.prod(own), dtype=float).reshape(own)
    draws = d.Normal(mean, 1e-3).sample(size, rng=0)
    assert_array_equal(np.round(draws), np.broadcast_to(mean, draws.shape))


@pytest.mark.parametrize(
    "store",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        pd.DataFrame,
        pl.DataFrame,
        lambda x: x.astype(">f4"),
        lambda x: x.astype(np.uint8),
        lambda x: x.astype(object),
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: np.broadcast_to(x, x.shape),
        np.ma.masked_array,
        lambda x: np.rec.fromarrays([x.astype("i1"), x])["f1"],
    ],
)
def test_storage_does_not_matter(store):
    x = np.arange(1.0, 7).reshape(2, 3)
    for law in d.Gamma, d.Dirichlet, lambda n: d.Binomial(n, 0.4):
        assert_array_equal(law(store(x)).sample(rng=0), law(x).sample(rng=0))
    assert_array_equal(d.Poisson(store(x)).logpmf(store(x)), d.Poisson(x).logpmf(x))


def test_a_number_in_gives_a_number_out():
    for law in LAWS[:-3]:
        results = law.cdf(1), law.ppf(0.5), law.isf(0), law.mean(), law.var(), *law.support()
        results += law.logcdf(1), law.logsf(1), law.median(), law.entropy(), *law.interval(0.9)
        assert all(isinstance(result, float) for result in results)


def test_a_student_t_is_shifted_and_scaled():
    law = d.StudentT(3, [[1], [2]], [3, 4, 5])
    assert_array_equal(law.sample(rng=0), law.loc + law.scale * d.StudentT(3).sample((2, 3), rng=0))


def test_a_student_t_pickled_without_a_location_is_standard():
    law = d.StudentT(3)
    law._values = (3,)
    assert pickle.loads(pickle.dumps(law)).parameters == {"df": 3, "loc": 0, "scale": 1}


def test_probabilities_held_in_single_precision_are_rescaled():
    assert_allclose(d.Categorical(np.full(3, 1 / 3, np.float32)).pmf(0), 1 / 3, rtol=1e-15)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: d.Normal(0, -1.5), "sd must be positive and finite, got -1.5"),
        (lambda: d.Normal(nan, 1), "mean must be finite, got nan"),
        (lambda: d.Normal(0, [1, 0, 2]), "got 0.0 at index 1"),
        (lambda: d.Normal([[1, 2], [3, inf]]), "got inf at index (1, 1)"),
        (lambda: d.Normal(10**400), "mean must be a number"),
        (lambda: d.Normal([[1], [1, 2]]), "mean must be a number"),
        (lambda: d.Normal(np.ma.masked_array([1.0], True)), "mean has masked entries"),
        (lambda: d.Normal([0, 1], [1, 2, 3]), "mean (2,), sd (3,)"),
        (lambda: d.Uniform(3, 2), "low must be less than high, got 3 and 2"),
        (lambda: d.Uniform(-1e308, 1e308), "high - low must be finite"),
        (lambda: d.TruncatedNormal(0, 1, [0, 2], 1), "got 2.0 and 1.0 at index 1"),
        (lambda: d.TruncatedNormal(0, 1e-200, 1, 2), "within 1e150 sd"),
        (lambda: d.Gamma(0), "shape must be positive, from 1e-300 to 1e300, got 0"),
        (lambda: d.Binomial(2.5, 0.5), "n must be a whole number from 0 to 2**63 - 1, got 2.5"),
        (lambda: d.Binomial(2**63, 0.5), "got 9223372036854775808"),
        (lambda: d.Binomial(2.0**63, 0.5), "n must be a whole number"),
        (lambda: d.Binomial(np.array([1, 2**63], np.uint64), 0.5), "808 at index 1"),
        (lambda: d.Binomial([nan, inf], 0.5), "got nan at index 0"),
        (lambda: d.MultivariateNormal([0, 0], [[1e-300, 1e300], [1e300, 1e-300]]), "semidefinite"),
        (lambda: d.Binomial(5, 1.5), "p must be in [0, 1], got 1.5"),
        (lambda: d.Poisson(1e19), "lam must be from 0 to 9.2e18, got 1e+19"),
        (lambda: d.Geometric(0), "p must be in (0, 1]"),
        (lambda: d.NegativeBinomial(1, 1e-18), "fit int64, got 1 and 1e-18"),
        (lambda: d.Hypergeometric(3, 4, 8), "nsample must be at most ngood + nbad, got 8 and 7"),
        (lambda: d.Hypergeometric(2.5, 4, 1), "ngood must be a whole number from 0 to 1e9"),
        (lambda: d.VonMises(0, -1), "kappa must be from 0 to 1e300, got -1"),
        (lambda: d.StudentT(3, 0, 0), "scale must be positive and finite, got 0"),
        (lambda: d.Normal().interval(95), "confidence must be in [0, 1], got 95"),
        (lambda: d.Normal([0, 1]).interval([0.1] * 3), "confidence (3,), the parameters (2,)"),
        (lambda: d.Categorical([0.5, 0.75]), "p must sum to 1, got 1.25"),
        (lambda: d.Categorical([1.5, -0.5]), "p must be in [0, 1], got 1.5 at index 0"),
        (lambda: d.Categorical([]), "p must be a vector"),
        (lambda: d.Dirichlet(2), "alpha must be a vector"),
        (lambda: d.Multinomial(-1, [1]), "got -1"),
        (lambda: d.MultivariateNormal([0, 0], [[1, 2], [2, 1]]), "the eigenvalue -1"),
        (lambda: d.MultivariateNormal([0, 0], [[0, 1e-9], [1e-9, 1e-20]]), "semidefinite"),
        (lambda: d.MultivariateNormal([0, 0], [[1, 0.5], [0, 1]]), "symmetric, got 0.5 and 0.0"),
        (lambda: d.MultivariateNormal([0, 0], [[1, 0], [0, -2]]), "got -2.0 at index 1"),
        (lambda: d.MultivariateNormal([0, 0], np.eye(3)), "cov must be 2 by 2"),
        (lambda: d.Dirichlet([1, 1]).pdf([0.2, 0.3, 0.5]), "x must have 2 values"),
        (lambda: d.Normal().ppf([0.5, 1.5]), "q must be in [0, 1], got 1.5"),
        (lambda: d.Poisson(3).isf(np.linspace(-1, 1, 999)), "q must be in [0, 1], got -1.0"),
        (lambda: d.Normal([0, 1]).cdf([1, 2, 3]), "x (3,), the parameters (2,)"),
        (lambda: d.Normal().sample(-1), "size must be at least 0, got -1"),
        (lambda: d.Normal([0, 1]).sample(3), "shape (2,) do not broadcast to size (3,)"),
        (lambda: d.Normal().sample(3, rng=-1), "rng must be"),
    ],
)
def test_a_bad_value_is_shown(call, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: d.Normal("0"), "mean must be a real number"),
        (lambda: d.Normal(None), "mean must be a real number"),
        (lambda: d.Normal().pdf([1j]), "x must be a real number"),
        (lambda: d.Normal().sample(1e6), "size must be an integer, got 1000000.0"),
        (lambda: d.Normal().sample(3, rng="5"), "rng must be"),
    ],
)
def test_a_bad_type_is_named(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_a_size_too_large_is_an_error():
    with pytest.raises(MemoryError):
        d.Normal().sample(2**55)


def test_an_array_spoilt_after_the_check_is_refused():
    shape, low = np.ones(50), np.zeros(50)
    gamma, truncated = d.Gamma(shape), d.TruncatedNormal(0, 1, low, 1)
    shape[7], low[7] = -2, 3
    with pytest.raises(ValueError, match="now holds -2"):
        gamma.sample(rng=0)
    with pytest.raises(ValueError, match=r"cannot truncate .* \[3.0, 1.0\]"):
        truncated.sample(rng=0)
    drawn = np.full(50, 3)
    urn = d.Hypergeometric(4, 5, drawn)
    drawn[7] = 10
    with pytest.raises(ValueError, match="nsample at most their sum"):
        urn.sample(rng=0)


def test_drawing_loads_neither_scikit_learn_nor_special_functions():
    code = (
        "import sys; from statrs_py.distributions import Gamma; Gamma(2).sample(9);"
        "print('sklearn' in sys.modules, 'scipy.special' in sys.modules)"
    )
    assert run_python(code).stdout.split() == ["False", "False"]
