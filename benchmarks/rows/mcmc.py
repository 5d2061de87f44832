"""Seconds per effective draw of the worst parameter, warm-up included; and the diagnostics."""

import os
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks import posteriors
from benchmarks.row import OURS, Row

TARGETS = {
    "normal d=2": partial(posteriors.correlated_normal, 2),
    "banana d=2": posteriors.banana,
    "kidiq d=3": posteriors.kid_scores,
    "logistic d=8": posteriors.logistic_regression,
    "eight schools d=10": posteriors.eight_schools,
    "student t4 d=10": partial(posteriors.student, 10),
    "log-gamma d=12": partial(posteriors.log_gammas, 12),
    "normal d=20": partial(posteriors.correlated_normal, 20),
}

# A run of ours is short, and its cost per draw varies severalfold with the seed.
N_SEEDS = 10


def for_each_seed(sampler, density, target, **options):
    """Like every contender's call, it returns a list of runs."""
    return lambda: [
        sampler(density, target.start, rng=seed, **options).draws for seed in range(N_SEEDS)
    ]


def ours_numpy(target):
    from statrs_py.mcmc import metropolis

    return for_each_seed(metropolis, target.batched, target, vectorized=True, args=(np,))


def compile_density(function, pointers):
    from numba import cfunc

    signature = f"float64(intc, {'CPointer(float64), ' * pointers}voidptr)"
    return cfunc(signature, fastmath=True, error_model="numpy")(function)


def ours_compiled(target):
    from statrs_py.mcmc import metropolis

    density = compile_density(target.looped, pointers=1)
    return for_each_seed(metropolis, density, target)


def ours_nuts(target):
    from statrs_py.mcmc import nuts

    density = compile_density(target.with_gradient, pointers=2)
    return for_each_seed(nuts, density, target, draws=2500)


def emcee_with(move, target):
    import emcee

    size = len(target.start)
    walkers = max(32, 4 * size)
    start = target.start + 0.1 * np.random.default_rng(0).normal(size=(walkers, size))
    state = emcee.State(start, random_state=np.random.RandomState(0).get_state())

    def call():
        moves = getattr(emcee.moves, move)()
        sampler = emcee.EnsembleSampler(
            walkers, size, target.batched, moves=moves, args=(np,), vectorize=True
        )
        sampler.run_mcmc(state, 3000)
        return [sampler.get_chain(discard=500).swapaxes(0, 1)]

    return call


def on_every_core(one_core):
    """Compiles a function of a key, which returns chains × draws × parameters, for all cores."""
    import jax

    keys = jax.random.split(jax.random.key(0), jax.device_count())
    compiled = jax.pmap(one_core).lower(keys).compile()
    return lambda: [np.concatenate(np.asarray(compiled(keys)))]


def load_jax():
    os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={os.cpu_count()}"
    import blackjax
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax, blackjax


def blackjax_walk(target):
    """BlackJAX does not tune a walk, so it is given the best step and covariance for nothing."""
    jax, blackjax = load_jax()
    size, chains = len(target.start), 16
    pilot = ours_numpy(target)()[0].reshape(-1, size)
    step = 2.38 / size**0.5 * np.linalg.cholesky(np.cov(pilot.T))
    walk = blackjax.normal_random_walk(partial(target.batched, xp=jax.numpy), step)

    def advance(state, key):
        state = walk.step(key, state)[0]
        return state, state.position

    def one_chain(key):
        start = walk.init(jax.numpy.asarray(target.start))
        return jax.lax.scan(advance, start, jax.random.split(key, 8000))[1][500:]

    return on_every_core(lambda key: jax.vmap(one_chain)(jax.random.split(key, chains)))


def blackjax_nuts(target, diagonal=False):
    jax, blackjax = load_jax()
    density = partial(target.batched, xp=jax.numpy)
    warmup = blackjax.window_adaptation(blackjax.nuts, density, is_mass_matrix_diagonal=diagonal)

    def one_chain(key):
        (start, settings), _ = warmup.run(key, jax.numpy.asarray(target.start), num_steps=600)

        def advance(state, key):
            state = blackjax.nuts(density, **settings).step(key, state)[0]
            return state, state.position

        keys = jax.random.split(jax.random.fold_in(key, 1), 5000)
        return jax.lax.scan(advance, start, keys)[1][None]

    return on_every_core(one_chain)


def judge(target, runs):
    """The total of the runs' least bulk effective sizes; the first one's means and their errors."""
    from statrs_py.mcmc import ess, mcse

    size = sum(float(ess(draws).min()) for draws in runs)
    return size, runs[0].mean(axis=(0, 1)), mcse(runs[0])


def means_agree(ours, theirs):
    return bool(np.all(np.abs(ours[1] - theirs[1]) < 5 * np.hypot(ours[2], theirs[2])))


def sampler_rows(work, contenders, goal, targets=TARGETS):
    return [
        Row(work, shape, data, contenders, judge, means_agree, goal, units=lambda answer: answer[0])
        for shape, data in targets.items()
    ]


def autoregressive(shape, correlation):
    from scipy.signal import lfilter

    noise = np.random.default_rng(0).normal(size=shape)
    return np.ascontiguousarray(lfilter([1], [1, -correlation], noise, axis=1))


def ours_diagnostic(name, options, draws):
    from statrs_py import mcmc

    return lambda: getattr(mcmc, name)(draws, **options)


def arviz_diagnostic(name, options, draws):
    import arviz

    # ArviZ compiles its variance with numba on first use.
    getattr(arviz, name)(draws[:, :100, 0].copy(), **options)
    dataset = arviz.convert_to_dataset(draws)
    return lambda: getattr(arviz, name)(dataset, **options)["x"].to_numpy()


def diagnostic_row(name, shape, correlation, **options):
    sizes = "x".join(map(str, shape))
    return Row(
        "mcmc/diagnostics",
        " ".join([name, *options.values(), sizes, f"rho={correlation}"]),
        partial(autoregressive, shape, correlation),
        {
            OURS: partial(ours_diagnostic, name, options),
            "ArviZ": partial(arviz_diagnostic, name, options),
        },
        lambda draws, values: values,
        lambda ours, theirs: np.allclose(ours, theirs, rtol=1e-8, atol=0),
        target=10,
    )


ROWS = [
    *sampler_rows(
        "mcmc/numpy",
        {
            OURS: ours_numpy,
            "emcee DE": partial(emcee_with, "DEMove"),
            "emcee stretch": partial(emcee_with, "StretchMove"),
        },
        goal=15,
    ),
    *sampler_rows(
        "mcmc/compiled",
        {OURS: ours_compiled, "BlackJAX NUTS": blackjax_nuts, "BlackJAX walk": blackjax_walk},
        goal=5,
    ),
    *sampler_rows(
        "mcmc/nuts",
        {
            OURS: ours_nuts,
            "BlackJAX NUTS": blackjax_nuts,
            "BlackJAX NUTS, diagonal": partial(blackjax_nuts, diagonal=True),
        },
        goal=5,
        targets={
            "log-gamma d=50": partial(posteriors.log_gammas, 50),
            "normal d=100": partial(posteriors.correlated_normal, 100),
        },
    ),
    diagnostic_row("rhat", (4, 250_000, 1), 0.9),
    diagnostic_row("rhat", (4, 2500, 100), 0.5),
    diagnostic_row("ess", (4, 250_000, 1), 0.99),
    diagnostic_row("ess", (32, 10_000, 10), 0.9),
    diagnostic_row("ess", (8, 125_000, 2), 0.9, method="tail"),
    diagnostic_row("mcse", (4, 250_000, 2), 0.9),
    replace(diagnostic_row("rhat", (4, 1000, 1), 0.5), work="mcmc/short diagnostics", target=1),
]
