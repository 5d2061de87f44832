from functools import cache, partial

import numpy as np

from statrs_py import mcmc


@cache
def compiled(has_gradient):
    """A standard normal that raises beyond 50 times its data."""
    from numba import carray, cfunc, float64, njit

    @njit
    def value(n, x, data):
        total, limits = 0.0, carray(data, n, float64)
        for i in range(n):
            if abs(x[i]) > 50 * limits[i]:
                raise ArithmeticError("out of range")
            total += x[i] * x[i]
        return -0.5 * total

    def both(n, x, gradient, data):
        for i in range(n):
            gradient[i] = -x[i]
        return value(n, x, data)

    if has_gradient:
        return cfunc("float64(intc, CPointer(float64), CPointer(float64), voidptr)")(both)
    return cfunc("float64(intc, CPointer(float64), voidptr)")(value.py_func)


def prepare(sampler, size, **options):
    density, limits = compiled(sampler is mcmc.nuts), np.full(size, np.inf)
    bounds = [(0, np.inf)] * 2 + [None] * (size - 2)
    return partial(sampler, density, np.ones(size), bounds=bounds, args=(limits,), rng=0, **options)


def draws(sampler):
    result = prepare(sampler, 11)()
    return [result.draws, result.log_density, result.acceptance_rate]


def diagnostics():
    walks = np.random.default_rng(0).normal(size=(4, 20_001, 3)).cumsum(axis=1)
    return list(mcmc.Summary(walks, "abc").values())


REPEATABLE = {
    "metropolis": partial(draws, mcmc.metropolis),
    "nuts": partial(draws, mcmc.nuts),
    "diagnostics": diagnostics,
}

# Ctrl-C raises during warm-up. Later it returns the draws so far.
ENDLESS = {
    "metropolis": partial(prepare, mcmc.metropolis, 5, warmup=10**10),
    "nuts": partial(prepare, mcmc.nuts, 5, warmup=10**10),
}
