"""Small models of every kind, for tests to share."""

import numpy as np

from statrs_py import hmm

TYPES = ["spherical", "diag", "full", "tied"]
KINDS = ["categorical", "poisson", "multinomial", *TYPES, *(f"mixture {kind}" for kind in TYPES)]


def build(estimator, options=None, **attributes):
    """A model with these attributes, which a fit starts from."""
    model = estimator(len(attributes["startprob_"]), init_params="", **(options or {}))
    for name, value in attributes.items():
        setattr(model, name, np.array(value, dtype=float))
    return model


def gaussian(start, transitions, means, **options):
    """One column, with variance 1."""
    chain = {"startprob_": start, "transmat_": transitions}
    shaped = {"means_": np.reshape(means, (-1, 1)), "covars_": np.ones((len(start), 1))}
    return build(hmm.GaussianHMM, options, **chain, **shaped)


def random_model(kind, rng, n=3, columns=3, library=hmm, **options):
    def matrices(*shape):
        roots = rng.normal(size=(*shape, columns, columns))
        return roots @ roots.swapaxes(-1, -2) + np.eye(columns)

    chain = {
        "startprob_": rng.dirichlet(np.full(n, 3)),
        "transmat_": rng.dirichlet(np.full(n, 3), n),
    }
    if kind == "categorical":
        emissions = rng.dirichlet(np.full(5, 2), n)
        return build(library.CategoricalHMM, options, **chain, emissionprob_=emissions)
    if kind == "poisson":
        return build(library.PoissonHMM, options, **chain, lambdas_=rng.uniform(1, 9, (n, columns)))
    if kind == "multinomial":
        options, emissions = {"n_trials": 6} | options, rng.dirichlet(np.full(columns, 2), n)
        return build(library.MultinomialHMM, options, **chain, emissionprob_=emissions)
    shape = (n, 2) if kind.startswith("mixture") else (n,)
    options["covariance_type"] = kind = kind.split()[-1]
    chain["means_"] = rng.normal(0, 2, (*shape, columns))
    if kind in ("full", "tied"):
        chain["covars_"] = matrices(*(shape if kind == "full" else shape[:-1]))
    else:
        chain["covars_"] = rng.uniform(0.5, 2, (*shape, columns) if kind == "diag" else shape)
    if len(shape) == 1:
        return build(library.GaussianHMM, options, **chain)
    weights = rng.dirichlet([4, 4], n)
    return build(library.GMMHMM, options | {"n_mix": 2}, **chain, weights_=weights)


def fitted_arrays(model):
    names = [
        "startprob_",
        "transmat_",
        "emissionprob_",
        "lambdas_",
        "weights_",
        "means_",
        "covars_",
    ]
    return {name: np.array(getattr(model, name)) for name in names if hasattr(model, name)}


def box_and_ball():
    return build(
        hmm.CategoricalHMM,
        startprob_=[0.2, 0.4, 0.4],
        transmat_=[[0.5, 0.2, 0.3], [0.3, 0.5, 0.2], [0.2, 0.3, 0.5]],
        emissionprob_=[[0.5, 0.5], [0.4, 0.6], [0.7, 0.3]],
    )
