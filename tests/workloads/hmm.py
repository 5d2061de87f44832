import numpy as np

from statrs_py.hmm import GMMHMM, CategoricalHMM, GaussianHMM, PoissonHMM


def everything(model, X, lengths=None):
    model.fit(X, lengths)
    fitted = [model.transmat_, list(model.monitor_.history)]
    return [
        *fitted,
        *model.score_samples(X, lengths),
        *model.decode(X, lengths),
        *model.sample(9000),
    ]


def categorical():
    X = np.random.default_rng(0).integers(6, size=20_000)
    return everything(CategoricalHMM(3, n_iter=2, tol=0, n_init=2, random_state=0), X)


def left_to_right_gaussians():
    X = np.random.default_rng(0).normal(np.tile(np.arange(60) // 10, 30)[:, None], size=(1800, 3))
    X[::17, 1] = np.nan
    model = GaussianHMM(6, "full", n_iter=2, tol=0, n_init=1, init_params="mc", random_state=0)
    model.startprob_, model.transmat_ = np.eye(6)[0], np.eye(6) / 2 + np.eye(6, k=1) / 2
    model.transmat_[-1, -1] = 1
    return everything(model, X, [60] * 30)


def long_left_to_right():
    """The data in order suit the leaky stand-in, and in reverse defeat it."""
    X = np.random.default_rng(0).normal(3.0 * (np.arange(9000) // 1000))
    model = GaussianHMM(9, n_iter=1, tol=0, init_params="", random_state=0)
    model.startprob_, model.transmat_ = np.eye(9)[0], np.eye(9) / 2 + np.eye(9, k=1) / 2
    model.transmat_[-1, -1] = 1
    model.means_, model.covars_ = 3.0 * np.arange(9)[:, None], np.ones((9, 1))
    return [*everything(model, X), model.score(X), *everything(model, X[::-1])]


def default_fit():
    X = np.random.default_rng(0).normal(np.arange(300) // 20 % 2 * 2.0)
    return everything(GaussianHMM(2, n_init=3, random_state=0), X)


def counts_and_mixtures():
    X = np.random.default_rng(0).poisson(5, size=(2000, 2))
    options = {"n_iter": 1, "tol": 0, "n_init": 1, "random_state": 0}
    return everything(PoissonHMM(17, **options), X) + everything(GMMHMM(2, 2, **options), X)


def endless_fit():
    X = np.random.default_rng(0).integers(6, size=1000)
    return lambda: CategoricalHMM(4, n_iter=10**9, tol=0, n_init=1).fit(X)


def endless_score():
    model, X = CategoricalHMM(512), np.zeros(10**7, dtype=np.uint8)
    model.startprob_, model.transmat_ = np.full(512, 1 / 512), np.full((512, 512), 1 / 512)
    model.emissionprob_ = np.full((512, 2), 0.5)
    return lambda: model.score(X)


REPEATABLE = {
    "categorical": categorical,
    "left to right": left_to_right_gaussians,
    "long left to right": long_left_to_right,
    "default fit": default_fit,
    "counts and mixtures": counts_and_mixtures,
}
ENDLESS = {"fit": endless_fit, "score": endless_score}
