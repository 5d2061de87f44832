"""Valid public calls on tiny inputs. Between them they reach every entry point of the extension."""

import contextlib
import ctypes
import inspect
import pickle
from functools import partial

import dask.array as da
import dask.bag as db
import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse
from dask.distributed import Client

from statrs_py import (
    _statrs,
    distributed,
    distributions,
    hmm,
    kernels,
    mcmc,
    montecarlo,
    naive_bayes,
    neighbors,
    preprocessing,
    sampling,
    spatial,
    svm,
)
from statrs_py.linear_model import LogisticRegression
from tests import models
from tests.models import QUERIES, WORDS, X, Y

LAWS = {
    "Bernoulli": [0.3],
    "Beta": [2.0, 0.5],
    "Binomial": [40, 0.3],
    "Categorical": [np.array([0.2, 0.3, 0.5])],
    "Cauchy": [0.0, 1.0],
    "ChiSquared": [3.0],
    "Dirichlet": [np.array([1.0, 2.0, 0.5])],
    "Exponential": [2.0],
    "F": [3.0, 8.0],
    "Gamma": [2.0, 1.5],
    "GeneralizedExtremeValue": [-0.2, 0.0, 1.0],
    "Geometric": [0.2],
    "Hypergeometric": [200, 300, 150],
    "InverseGamma": [3.0, 2.0],
    "Laplace": [0.0, 1.0],
    "LogNormal": [0.0, 1.0],
    "Multinomial": [9, np.array([0.2, 0.3, 0.5])],
    "MultivariateNormal": [np.zeros(3), np.eye(3) + 0.5],
    "NegativeBinomial": [4.0, 0.3],
    "Normal": [0.0, 1.0],
    "Pareto": [3.0, 2.0],
    "Poisson": [30.0],
    "StudentT": [4.0, 0.0, 1.0],
    "TruncatedNormal": [0.0, 1.0, -1.0, 2.0],
    "Uniform": [0.0, 1.0],
    "VonMises": [1.0, 2.0],
    "Weibull": [2.0, 1.0],
}

# The arguments of a fitted object's methods, by their name.
ARGUMENTS = {
    **dict.fromkeys(["k", "n_neighbors", "steps", "n_samples", "n_paths", "draws"], 3),
    **dict.fromkeys(["r", "radius", "h", "max_distance"], 4.0),
}
METHODS = [
    "predict",
    "predict_proba",
    "predict_log_proba",
    "predict_joint_log_proba",
    "decision_function",
    "transform",
    "fit_transform",
    "get_feature_names_out",
    "kneighbors",
    "kneighbors_graph",
    "radius_neighbors",
    "radius_neighbors_graph",
    "query",
    "query_radius",
    "query_ball_point",
    "query_pairs",
    "query_ball_tree",
    "count_neighbors",
    "sparse_distance_matrix",
    "kernel_density",
    "two_point_correlation",
    "score",
    "score_samples",
    "score_sequences",
    "decode",
    "filter",
    "forecast",
    "sample",
    "sample_posterior",
    "get_stationary_distribution",
    "bic",
    "partial_fit",
    "summary",
    "extend",
]


def method_calls(model):
    """Each method of a fitted object, with every argument named, the defaults too."""
    queries = models.queries_for(model)
    known = ARGUMENTS | {"X": queries, "x": queries, "y": Y[: len(queries)], "other": model}
    for method in filter(partial(hasattr, model), METHODS):
        parameters = inspect.signature(getattr(model, method)).parameters.values()
        named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        yield method, {p.name: known.get(p.name, p.default) for p in named}


def use(model):
    for method, arguments in method_calls(model):
        with contextlib.suppress(ValueError):
            getattr(model, method)(**arguments)


def call_method(model, method, **arguments):
    return getattr(pickle.loads(model), method)(**arguments)


def fit_and_use(cls, parameters, **arguments):
    use(cls(**parameters).fit(**arguments))


def encode_rows(parameters, X, later):
    encoder = preprocessing.TableEncoder(**parameters).fit(X)
    return encoder.transform(later), encoder.get_feature_names_out()


def use_law(cls, parameters, size, x, q):
    law = cls(*parameters)
    law.sample(size, rng=0)
    for method in ("logpdf", "logpmf", "cdf", "sf", "logcdf", "logsf", "ppf", "isf", "interval"):
        if hasattr(law, method):
            getattr(law, method)(q if method in ("ppf", "isf", "interval") else x)
    if hasattr(law, "entropy"):
        law.entropy()


def use_sampler(cls, size, **arguments):
    sampler = cls(**arguments)
    sampler.sample(size, rng=0)
    if hasattr(sampler, "ppf"):
        sampler.ppf([0.1, 0.9])


def use_string_kernel(cls, parameters, rows, columns):
    return cls(**parameters)(rows, columns)


def with_defaults(function, **arguments):
    defaults = inspect.signature(function).parameters.values()
    return function, {p.name: p.default for p in defaults if p.default is not p.empty} | arguments


def bell(x):
    return np.exp(-x * x / 2)


def public_calls():
    """Yields a name, a function and its keyword arguments."""
    yield from _model_calls()
    for name, parameters in LAWS.items():
        points = np.array([0.2, 0.3, 0.5]) if name == "Dirichlet" else np.array([1.0, 3.0, 5.0])
        rest = {"size": (40, 3), "x": points, "q": np.linspace(0, 1, 300)[:, None]}
        law = partial(use_law, getattr(distributions, name))
        yield name, law, {"parameters": parameters, **rest}
        if name != "MultivariateNormal":
            yield (
                f"{name} of arrays",
                law,
                {"parameters": [np.array([p] * 3) for p in parameters], **rest},
            )
    yield from _fit_calls()
    for name, (function, arguments) in _function_calls().items():
        yield name, function, arguments


def _fit_calls():
    d, weights = distributions, 1.0 + np.arange(40) % 3
    for name, parameters in LAWS.items():
        law = getattr(d, name)(*parameters)
        censored = None if law.event_shape or name == "VonMises" else np.arange(40) % 7 == 0
        fixed = dict(list(law.parameters.items())[1:] if len(parameters) > 2 else [])
        data = {"data": law.sample(40, rng=0), "weights": weights, "censored": censored}
        yield f"{name}.fit", law.fit, data | fixed
    data = {"data": d.Gamma(2).sample(40, rng=0), "weights": weights, "censored": weights == 3}
    yield "Truncated.fit", d.Truncated.fit, data | {"law": d.Gamma, "low": 0.0, "high": 20.0}
    yield "Mixture.fit", d.Mixture.fit, data | {"components": [d.Normal, (d.Gamma, {"shape": 2.0})]}


def _model_calls():
    for name, model in (models.TRAINABLE | models.VARIANTS).items():
        arguments = {"parameters": model.get_params(deep=False)}
        if isinstance(model, hmm.BaseHMM):
            arguments |= {"lengths": np.array([20, 16]), "states": None}
        else:
            arguments["y"] = Y
        if "sample_weight" in inspect.signature(model.fit).parameters:
            arguments["sample_weight"] = 1.0 + Y
        rows = models.columns_for(model, X)
        for form in (rows, scipy.sparse.csr_array(rows, dtype=np.float32)):
            yield f"{name}.fit", partial(fit_and_use, type(model)), arguments | {"X": form}
    rows = [[size or None, word, size > 2] for size, word in zip(X[:, 0], WORDS, strict=True)]
    settings = {
        "drop": {2: True},
        "min_frequency": 3,
        "max_categories": 4,
        "handle_unknown": "warn",
    }
    yield (
        "TableEncoder on text",
        encode_rows,
        {"parameters": settings, "X": rows, "later": rows[:2]},
    )
    for name in models.NAMES:
        model = models.fitted(name)
        for method, arguments in method_calls(model):
            if arguments:
                yield (
                    f"{name}.{method}",
                    partial(call_method, pickle.dumps(model), method),
                    arguments,
                )


def _function_calls():
    normal, start, moves = distributions.Normal(0, 2), np.zeros(2), np.full((2, 2), 0.5)
    chain = {"start": moves[0], "transitions": moves, "log_likelihoods": -X[:, :2]}
    run = {"initial": start, "draws": 20, "warmup": 60, "chains": 2, "rng": 0}
    bounds = np.array([[-9.0, 9.0], [-9.0, np.inf]])
    draws = normal.sample((4, 50, 2), rng=0)
    levels = {"size": (9, 2), "x": np.array([1.0, 3.0]), "q": np.linspace(0, 1, 9)[:, None]}
    inversion = partial(use_sampler, sampling.InverseTransformSampler)
    strings = {"rows": WORDS, "columns": ["cat", ""]}
    return {
        **{
            f.__name__: with_defaults(f, **chain, lengths=np.array([30, 6]))
            for f in (hmm.forward, hmm.forward_backward, hmm.viterbi)
        },
        "SpectrumKernel": (
            partial(use_string_kernel, kernels.SpectrumKernel),
            {"parameters": {"length": 2, "normalize": True}, **strings},
        ),
        "SubsequenceKernel": (
            partial(use_string_kernel, kernels.SubsequenceKernel),
            {"parameters": {"length": 2, "decay": 0.5}, **strings},
        ),
        "sort_graph_by_row_values": with_defaults(
            neighbors.sort_graph_by_row_values, graph=scipy.sparse.csr_array(X), copy=True
        ),
        "l1_min_c": with_defaults(svm.l1_min_c, X=X, y=Y),
        "posterior": (naive_bayes.posterior, {"prior": moves[0], "likelihood": moves[1]}),
        "inversion of a pdf": (
            inversion,
            {"pdf": bell, "domain": (-9.0, 9.0), "points": [0.0], "size": 9},
        ),
        "inversion of a logpdf": (inversion, {"logpdf": normal.logpdf, "points": [1.0], "size": 9}),
        "Mixture": (
            partial(use_law, distributions.Mixture),
            {"parameters": [[normal, distributions.Gamma(2)], moves[0]], **levels},
        ),
        "Truncated": (
            partial(use_law, distributions.Truncated),
            {"parameters": [distributions.Gamma(2), np.array([0.0, 1.0]), 4.0], **levels},
        ),
        "Truncated counts": (
            partial(use_law, distributions.Truncated),
            {"parameters": [distributions.Poisson(3), 1.0, 40.0], **levels},
        ),
        "inversion of a cdf": (inversion, {"cdf": normal.cdf, "domain": None, "size": 9}),
        "inversion of a pmf": (inversion, {"pmf": np.arange(5.0), "domain": (0, 4), "size": 9}),
        "rejection": (
            partial(use_sampler, sampling.RejectionSampler),
            {"pdf": bell, "proposal": normal, "bound": 6.0, "size": 9},
        ),
        "importance_sample": with_defaults(
            sampling.importance_sample, log_density=normal.logpdf, proposal=normal, size=99
        ),
        "expectation": with_defaults(montecarlo.expectation, f=bell, distribution=normal, size=99),
        "integrate": with_defaults(montecarlo.integrate, f=bell, bounds=(0.0, 1.0), size=99),
        "sobol": with_defaults(montecarlo.integrate, f=bell, bounds=(0, 1), size=256, sobol=True),
        "adaptive": with_defaults(
            montecarlo.expectation, f=bell, distribution=[normal], size=2048, adaptive=True
        ),
        "summarize": (montecarlo.summarize, {"values": draws.ravel()}),
        "metropolis": with_defaults(
            mcmc.metropolis, log_density=models.log_density, bounds=bounds, **run
        ),
        "walk": with_defaults(mcmc.metropolis, log_density=models.log_density, proposal=0.5, **run),
        "nuts": with_defaults(
            mcmc.nuts, log_density_and_gradient=lambda x: (-x @ x / 2, -x), **run
        ),
        "gibbs": with_defaults(
            mcmc.gibbs,
            conditionals=[lambda x, rng: rng.normal(), None],
            log_density=models.log_density,
            **run,
        ),
        **{f.__name__: with_defaults(f, draws=draws) for f in (mcmc.rhat, mcmc.ess, mcmc.mcse)},
    }


def reach_the_rest():
    """Entry points that only frames, large inputs, compiled densities or Dask lead to."""
    frame = pd.DataFrame({"text": pd.array(WORDS, "string"), "objects": np.array(WORDS, object)})
    naive_bayes.MixedNB().fit(frame.astype({"objects": object}), np.array(WORDS))
    naive_bayes.MixedNB().fit(pl.DataFrame({"text": WORDS}), Y)
    LogisticRegression().fit(pd.DataFrame(np.asfortranarray(X.repeat(40, axis=1))), Y)
    models.fitted("spatial.KDTree").query_ball_point(QUERIES, 4.0, p=1, return_length=True)
    box = spatial.KDTree(X, boxsize=7)
    box.query(QUERIES, 3), box.query_pairs(2.0), box.count_neighbors(box, [1, 3], weights=1.0 + Y)
    neighbors.KernelDensity(metric="canberra").fit(X).score(QUERIES)
    columns = scipy.sparse.csc_array(X)
    _statrs.columns.csc_to_csr(columns.data.view("u8"), columns.indices, columns.indptr, len(X))
    moments = _statrs.montecarlo.Moments()
    moments.add(list(X.T))
    moments.merged(moments).__setstate__(moments.__getstate__())
    svm.SVC(kernel="linear").fit(X, Y).decision_function(QUERIES)
    montecarlo.integrate(COMPILED, (0, 1), 99, rng=0)
    montecarlo.integrate(bell, (-99, 99), 8192, adaptive=True, rng=0)
    rows, labels, counts = [[0], [0], [1], [1]], [0, 1, 0, 1], [4, 1, 2, 3]
    LogisticRegression(C=np.inf).fit(rows, labels, counts).summary(
        rows, labels, counts, robust=True
    )
    with Client(processes=False, n_workers=1, dashboard_address="127.0.0.1:0"):
        distributed.fit(LogisticRegression(), da.from_array(X, (18, -1)), da.from_array(Y, 18))
        distributed.fit(hmm.GaussianHMM(2, n_init=1, n_iter=2), db.from_sequence([X, X]))


COMPILED = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(abs)
