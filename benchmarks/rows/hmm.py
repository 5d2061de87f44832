"""Hidden Markov models beside hmmlearn and dynamax, both in double precision."""

import importlib
import logging
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from benchmarks import datasets
from benchmarks.row import OURS, Row

ITERATIONS = 5
SYMBOLS = 20
SHORT_CALLS = 200


@dataclass
class Problem:
    estimator: str
    options: dict
    attributes: dict
    X: np.ndarray
    lengths: np.ndarray | None = None

    def model(self, library, **options):
        start = self.attributes["startprob_"]
        model = getattr(library, self.estimator)(len(start), **self.options, **options)
        for name, value in self.attributes.items():
            setattr(model, name, np.copy(value))
        return model


def emission(kind, n, columns, rng):
    """The estimator, its options and its emission attributes."""
    if kind == "categorical":
        return "CategoricalHMM", {}, {"emissionprob_": rng.dirichlet(np.ones(SYMBOLS), n)}
    if kind == "multinomial":
        probabilities = rng.dirichlet(np.full(columns, 3.0), n)
        return "MultinomialHMM", {"n_trials": 10}, {"emissionprob_": probabilities}
    if kind == "poisson":
        return "PoissonHMM", {}, {"lambdas_": rng.uniform(1, 30, (n, columns))}
    if kind == "mixture":
        attributes = {"weights_": np.full((n, 3), 1 / 3), "covars_": np.ones((n, 3, columns))}
        return "GMMHMM", {"n_mix": 3}, attributes | {"means_": rng.normal(0, 2, (n, 3, columns))}
    covariances = np.ones((n, columns)) if kind == "diag" else np.tile(np.eye(columns), (n, 1, 1))
    attributes = {"means_": rng.normal(0, 2, (n, columns)), "covars_": covariances}
    return "GaussianHMM", {"covariance_type": kind, "covars_prior": 0}, attributes


def synthetic(kind, n, length, sequences=1, columns=1, left_to_right=False, form=""):
    """``form`` is "float32", "frame" or "reversed", which the model fits badly."""
    from statrs_py import hmm

    rng = np.random.default_rng(n)
    start, transitions = np.full(n, 1 / n), 0.8 * np.eye(n) + 0.2 * rng.dirichlet(np.ones(n), n)
    if left_to_right:
        start, move = np.eye(n)[0], n / length
        transitions = (1 - move) * np.eye(n) + move * np.eye(n, k=1)
        transitions[-1, -1] = 1
    estimator, options, attributes = emission(kind, n, columns, rng)
    attributes |= {"startprob_": start, "transmat_": transitions}
    problem = Problem(estimator, options, attributes, np.empty(0))
    truth = problem.model(hmm)
    problem.X = np.concatenate([truth.sample(length, rng)[0] for _ in range(sequences)])
    problem.lengths = np.full(sequences, length) if sequences > 1 else None
    if form == "float32":
        problem.X = problem.X.astype(np.float32)
    elif form == "frame":
        problem.X = pd.DataFrame(np.asfortranarray(problem.X))
    elif form == "reversed":
        problem.X = problem.X[::-1].copy()
    return problem


def phage():
    attributes = {
        "startprob_": np.full(2, 0.5),
        "transmat_": np.array([[0.999, 0.001], [0.001, 0.999]]),
        "emissionprob_": np.array([[0.3, 0.2, 0.2, 0.3], [0.2, 0.3, 0.3, 0.2]]),
    }
    bases = datasets.arrays("lambda_phage")["bases"]
    return Problem("CategoricalHMM", {}, attributes, bases[:, None])


def treebank():
    from statrs_py.hmm import CategoricalHMM

    words, tags = datasets.tagged_sentences("train")
    tags = np.unique(np.concatenate(tags), return_inverse=True)[1]
    codes = {}
    X = np.array([[codes.setdefault(word, len(codes))] for sentence in words for word in sentence])
    lengths = np.array([len(sentence) for sentence in words])
    tagger = CategoricalHMM(17, 1.1, 1.1, emissionprob_prior=1.1).fit(X, lengths, tags)
    names = ("startprob_", "transmat_", "emissionprob_")
    return Problem(
        "CategoricalHMM", {}, {name: getattr(tagger, name) for name in names}, X, lengths
    )


def call_of(job, problem, library, **options):
    """The call to time. Its result is a log-probability, or for a path the share of state 0."""
    if job == "map":
        options["algorithm"] = "map"
    model, data = problem.model(library, **options), (problem.X, problem.lengths)
    if job == "score":
        return lambda: model.score(*data)
    if job == "short":
        return lambda: max(model.score(*data) for _ in range(SHORT_CALLS))
    if job == "viterbi":
        return lambda: model.decode(*data)[0]
    if job == "map":
        return lambda: np.mean(model.predict(*data) == 0)
    if job == "predict_proba":
        return lambda: model.score_samples(*data)[0]
    if job == "sample":
        return lambda: np.mean(model.sample(len(problem.X), 0)[1] == 0)

    def fit():
        fresh = problem.model(library, init_params="", n_iter=ITERATIONS, tol=-np.inf, **options)
        return fresh.fit(*data).monitor_.history[-1]

    return fit


def ours(job, problem):
    from statrs_py import hmm

    return call_of(job, problem, hmm)


def hmmlearn(job, implementation, problem):
    from hmmlearn import hmm

    logging.disable(logging.WARNING)
    return call_of(job, problem, hmm, implementation=implementation)


def dynamax(job, problem):
    import jax

    jax.config.update("jax_enable_x64", True)
    from dynamax import hidden_markov_model as models

    given = {name: jax.numpy.asarray(value) for name, value in problem.attributes.items()}
    n, columns = len(given["startprob_"]), problem.X.shape[1]
    # As flat as dynamax's Dirichlet priors can be.
    flat = 1 + 1e-9
    priors = {"initial_probs_concentration": flat, "transition_matrix_concentration": flat}
    if problem.estimator == "CategoricalHMM":
        priors["emission_prior_concentration"] = flat
        model = models.CategoricalHMM(n, 1, given["emissionprob_"].shape[1], **priors)
        emissions = {"emission_probs": given["emissionprob_"][:, None]}
    else:
        model = models.DiagonalGaussianHMM(n, columns, **priors)
        emissions = {
            "emission_means": given["means_"],
            "emission_scale_diags": given["covars_"] ** 0.5,
        }
    chain = {"initial_probs": given["startprob_"], "transition_matrix": given["transmat_"]}
    parameters, properties = model.initialize(jax.random.PRNGKey(0), **chain, **emissions)
    count = 1 if problem.lengths is None else len(problem.lengths)
    batch = jax.numpy.asarray(problem.X.reshape(count, -1, columns))

    def each(function, parameters, batch):
        if count == 1:
            return jax.tree.map(lambda part: part[None], function(parameters, batch[0]))
        return jax.vmap(partial(function, parameters))(batch)

    def iterate(batch, parameters, _):
        statistics, logs = each(model.e_step, parameters, batch)
        state = model.initialize_m_step_state(parameters, properties)
        return model.m_step(parameters, properties, statistics, state)[0], logs.sum()

    def run(parameters, batch):
        if job == "score":
            return each(model.marginal_log_prob, parameters, batch).sum()
        if job == "viterbi":
            return each(model.most_likely_states, parameters, batch)
        return jax.lax.scan(partial(iterate, batch), parameters, length=ITERATIONS)[1][-1]

    compiled = jax.jit(run).lower(parameters, batch).compile()
    return lambda: np.asarray(compiled(parameters, batch))


def answer(problem, result):
    """dynamax's Viterbi gives only the paths, so their log-probability is worked out here."""
    if np.ndim(result) == 0:
        return float(result)
    given, X = problem.attributes, problem.X
    if problem.estimator == "CategoricalHMM":
        emitted = np.log(given["emissionprob_"][result.ravel(), X.ravel()])
    else:
        means, variances = (given[name][result.ravel()] for name in ("means_", "covars_"))
        emitted = -0.5 * ((X - means) ** 2 / variances + np.log(2 * np.pi * variances))
    moves = np.log(given["transmat_"][result[:, :-1], result[:, 1:]])
    return emitted.sum() + moves.sum() + np.log(given["startprob_"][result[:, 0]]).sum()


def agrees(job, our, their):
    if job == "sample":
        return abs(our - their) < 0.05
    if job == "baum-welch":
        # dynamax's Gaussian prior moves its fit a little; hmmlearn's mixtures climb more slowly.
        return our >= their - 1e-6 * abs(their)
    return abs(our - their) <= 1e-9 * abs(their)


TARGETS = {"score": 15, "viterbi": 8, "baum-welch": 25}


def row(job, shape, data, with_dynamax=False, implementation="scaling"):
    contenders = {OURS: partial(ours, job), "hmmlearn": partial(hmmlearn, job, implementation)}
    if with_dynamax:
        contenders["dynamax"] = partial(dynamax, job)
    return Row(
        f"hmm/{job}",
        shape,
        data,
        contenders,
        answer,
        partial(agrees, job),
        TARGETS.get(job, 2),
        units=(lambda _: SHORT_CALLS) if job == "short" else None,
    )


def synthetic_row(
    job, kind, n, length, sequences=1, columns=1, left_to_right=False, form="", jax=False
):
    """dynamax is slow to compile, so it runs only on the kinds of shape where it can be fastest."""
    steps = f"{sequences} x {length}" if sequences > 1 else f"{length}"
    shape = f"{kind}{f' {columns}-d' if columns > 1 else ''}, {n} states, {steps} steps"
    shape += ", left to right" * left_to_right + f", {form}" * bool(form)
    data = partial(synthetic, kind, n, length, sequences, columns, left_to_right, form)
    return row(job, shape, data, jax)


def default_fit(library, estimator, n, options, X):
    """Each library's own starts and stopping rule."""
    logging.disable(logging.WARNING)
    build = getattr(importlib.import_module(f"{library}.hmm"), estimator)
    return lambda: build(n, random_state=0, **options).fit(X)


def default_fit_row(name, column, estimator, n, **options):
    libraries = (OURS, "hmmlearn")
    return Row(
        "hmm/default fit",
        f"{name}, {estimator}, {n} states",
        lambda: datasets.arrays(name)[column][:, None],
        {library: partial(default_fit, library, estimator, n, options) for library in libraries},
        lambda X, model: model.score(X),
        lambda our, their: our >= their - 1e-3,
    )


def search_grid(library, X):
    from sklearn.model_selection import GridSearchCV

    model = importlib.import_module(f"{library}.hmm").GaussianHMM(random_state=0)
    search = GridSearchCV(model, {"n_components": [1, 2, 3]}, cv=3, n_jobs=2)
    # Starts the workers.
    search.fit(X[:300])
    return lambda: search.fit(X)


def grid_row():
    return Row(
        "hmm/GridSearchCV",
        "sp500_returns, GaussianHMM, 1 to 3 states",
        lambda: datasets.arrays("sp500_returns")["returns"][:, None],
        {library: partial(search_grid, library) for library in (OURS, "hmmlearn")},
        lambda X, search: search.score(X),
        lambda our, their: our >= their - 1e-3,
    )


ROWS = [
    synthetic_row("score", "categorical", 2, 10**7),
    synthetic_row("score", "diag", 4, 10**6, jax=True),
    synthetic_row("score", "categorical", 8, 100, sequences=5000),
    synthetic_row("score", "categorical", 64, 10**5),
    synthetic_row("score", "diag", 16, 10**5, columns=3, left_to_right=True, jax=True),
    synthetic_row("score", "categorical", 4, 10**6, left_to_right=True, jax=True),
    synthetic_row("score", "diag", 5, 10**5, columns=5, form="frame"),
    synthetic_row("score", "full", 8, 10**5, columns=10),
    synthetic_row("score", "full", 4, 10**5, columns=64),
    synthetic_row("score", "poisson", 3, 10**6),
    row("score", "lambda phage, 2 states", phage),
    synthetic_row("viterbi", "categorical", 2, 10**6),
    synthetic_row("viterbi", "diag", 4, 100, sequences=5000, jax=True),
    synthetic_row("viterbi", "categorical", 9, 10**6),
    synthetic_row("viterbi", "diag", 64, 10**5, columns=3),
    synthetic_row("viterbi", "categorical", 16, 10**5, left_to_right=True),
    synthetic_row("viterbi", "categorical", 4, 10**5, left_to_right=True, form="reversed"),
    row("viterbi", "treebank, 17 states", treebank),
    synthetic_row("baum-welch", "categorical", 2, 10**6),
    synthetic_row("baum-welch", "diag", 4, 10**5, jax=True),
    synthetic_row("baum-welch", "diag", 7, 10**5, columns=2, form="float32"),
    synthetic_row("baum-welch", "categorical", 8, 50, sequences=2000, jax=True),
    synthetic_row("baum-welch", "categorical", 33, 30_000),
    synthetic_row("baum-welch", "diag", 8, 100, 1000, 13, left_to_right=True, jax=True),
    synthetic_row("baum-welch", "categorical", 4, 10**5, left_to_right=True, jax=True),
    synthetic_row("baum-welch", "full", 4, 10**5, columns=5),
    synthetic_row("baum-welch", "mixture", 4, 20_000, columns=3),
    synthetic_row("baum-welch", "poisson", 3, 10**5),
    synthetic_row("baum-welch", "multinomial", 4, 10**5, columns=6),
    row("baum-welch", "lambda phage, 2 states", phage),
    default_fit_row("earthquakes", "counts", "PoissonHMM", 3),
    default_fit_row("geyser", "waiting", "GaussianHMM", 2),
    default_fit_row("sp500_returns", "returns", "GaussianHMM", 3),
    default_fit_row("sp500_returns", "returns", "GMMHMM", 2, n_mix=2),
    default_fit_row("lambda_phage", "bases", "CategoricalHMM", 2),
    grid_row(),
    synthetic_row("predict_proba", "categorical", 2, 10**6),
    synthetic_row("predict_proba", "diag", 16, 10**5, columns=3),
    synthetic_row("map", "diag", 3, 10**5),
    synthetic_row("sample", "categorical", 8, 20_000),
    synthetic_row("sample", "full", 4, 10**4, columns=5),
    synthetic_row("short", "categorical", 3, 10),
    synthetic_row("short", "full", 3, 10, columns=2),
    synthetic_row("short", "categorical", 64, 100),
]
