"""The three kinds of user function give the same values, and their exceptions get out."""

import ctypes
import math
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numba import carray, cfunc, types
from numpy.testing import assert_allclose, assert_array_equal
from scipy import LowLevelCallable

from statrs_py._stats.density import Density

DOUBLES = ctypes.POINTER(ctypes.c_double)
POINTS = np.random.default_rng(0).normal(size=(50, 3))
WEIGHTS = np.array([1.0, -2.0, 0.5])


def c_function(function, *argtypes, restype=ctypes.c_double):
    return ctypes.CFUNCTYPE(restype, *argtypes)(function)


@pytest.fixture(scope="module")
def weighted_sum():
    @cfunc(types.double(types.intc, types.CPointer(types.double), types.voidptr))
    def function(n, x, data):
        weights, total = carray(data, n, types.double), 0.0
        for i in range(n):
            total += weights[i] * x[i]
        if x[0] > 100:
            raise OverflowError("too far out")
        x[0] = 0.0
        return total

    return function


def test_every_kind_gives_the_same_values_and_leaves_the_points(weighted_sum):
    def overwriting(x, weights):
        total = x @ weights
        x[...] = 0
        return total

    with_data = LowLevelCallable(weighted_sum.ctypes, ctypes.c_void_p(WEIGHTS.ctypes.data))
    without_data = c_function(lambda n, x: np.dot(x[:n], WEIGHTS), ctypes.c_int, DOUBLES)
    points = POINTS.copy()
    for density in [
        Density(overwriting, vectorized=True, args=(WEIGHTS,)),
        Density(overwriting, vectorized=False, args=(WEIGHTS,)),
        Density(weighted_sum, vectorized=True, args=(WEIGHTS.astype(">f8"),)),
        Density(with_data, vectorized=False),
        Density(without_data, vectorized=True),
    ]:
        assert_allclose(density(points), POINTS @ WEIGHTS, atol=1e-14)
        assert density(points[:0]).shape == (0,)
    assert_array_equal(points, POINTS)


def test_one_dimension():
    x = POINTS[:, 0]
    with_data = c_function(lambda x, data: math.exp(x), ctypes.c_double, ctypes.c_void_p)
    for density in [
        Density(np.exp, vectorized=True),
        pickle.loads(pickle.dumps(Density(math.exp, vectorized=False))),
        Density(c_function(math.exp, ctypes.c_double), vectorized=True),
        Density(with_data, vectorized=True),
    ]:
        assert_allclose(density(x), np.exp(x))
    with pytest.raises(ValueError, match="a point of 3 numbers"):
        density(POINTS)


def test_an_exception_in_compiled_code_reaches_its_own_caller(weighted_sum):
    density = Density(weighted_sum, vectorized=True, args=(WEIGHTS,))
    good = np.tile(POINTS, (4000, 1))
    bad = good.copy()
    bad[-1, 0] = 101
    hook = sys.unraisablehook
    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(density, points) for points in [good, bad] * 4]
    for call in calls[::2]:
        assert_allclose(call.result(), good @ WEIGHTS, atol=1e-14)
    for call in calls[1::2]:
        with pytest.raises(OverflowError, match=r"(?s)too far out.*at \[101"):
            call.result()
    assert sys.unraisablehook is hook


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: c_function(f, ctypes.c_double)])
def test_an_exception_in_python_code_reaches_the_caller(wrap):
    with pytest.raises(ZeroDivisionError):
        Density(wrap(lambda x: 1 / x), vectorized=False)(np.array([1.0, 0.0]))


@pytest.mark.parametrize(
    ("function", "vectorized", "error", "message"),
    [
        (np.sum, True, ValueError, r"pdf must .* \(50,\), got shape \(\).*vectorized=False"),
        (math.exp, True, TypeError, "vectorized=False"),
        (np.exp, False, ValueError, r"one number, got shape \(3,\)"),
        (lambda x: None, False, TypeError, "pdf returned None"),
        (lambda x: 1j, False, TypeError, "real numbers"),
        (3.0, False, TypeError, "pdf must be a function"),
        (c_function(abs, ctypes.c_float), True, TypeError, r"got `double \(float\)`"),
    ],
)
def test_wrong_functions_are_named(function, vectorized, error, message):
    with pytest.raises(error, match=message):
        Density(function, vectorized=vectorized, name="pdf")(POINTS)


def test_data_is_never_dropped(weighted_sum):
    with pytest.raises(TypeError, match="has no `void"):
        Density(c_function(abs, ctypes.c_double), vectorized=True, args=(WEIGHTS,))
    with pytest.raises(TypeError, match="one NumPy array"):
        Density(weighted_sum, vectorized=True, args=(WEIGHTS, 2.0))


@pytest.mark.parametrize("wrap", [lambda f: f, LowLevelCallable])
def test_an_int_may_be_named_long_as_on_windows(wrap):
    def named_long(kind):
        return type("c_long", (ctypes._SimpleCData,), {"_type_": kind})

    function = c_function(lambda n, x: sum(x[:n]), named_long("i"), DOUBLES)
    assert_allclose(Density(wrap(function), vectorized=True)(POINTS), POINTS.sum(axis=1))
    with pytest.raises(TypeError, match="signature"):
        Density(wrap(c_function(max, named_long("q"), DOUBLES)), vectorized=True)
