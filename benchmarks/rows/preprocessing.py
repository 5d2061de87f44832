"""``TableEncoder`` against a ``ColumnTransformer``: alone, and before a logistic regression."""

from functools import partial

import numpy as np

from benchmarks import datasets
from benchmarks.row import OURS, Row

ONE_ROW_CALLS = 50


def held_as(form, frame):
    """A pandas frame with its text as "str", "object" or "category"; or a polars one."""
    if form == "polars":
        import polars as pl

        return pl.from_pandas(frame)
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude=["number", "bool"]), form))


def split(form, frame, y, n_train):
    """Training rows, test rows, their labels, and the names of the numeric columns."""
    X, numeric = held_as(form, frame), list(frame.select_dtypes("number"))
    return X[:n_train], X[n_train:], y[:n_train], y[n_train:], numeric


def adult(form):
    frame = datasets.frame("adult")
    return split(form, frame, frame.pop("income").to_numpy(), 32561)


def drawn(form, n_rows, n_numeric, n_text, n_levels):
    """Skewed numbers and levels. Every third column has gaps; a fifth of the rows are for tests."""
    import pandas as pd

    rng = np.random.default_rng(0)
    columns, score = {}, np.zeros(n_rows)
    for index in range(n_numeric + n_text):
        if index < n_numeric:
            cells = rng.lognormal(size=n_rows)
            score += rng.normal() * np.log(cells)
        else:
            codes = (n_levels ** rng.random(n_rows)).astype(int)
            cells = np.array([f"level {code}" for code in range(n_levels)], dtype=object)[codes]
            score += rng.normal(size=n_levels)[codes]
        cells[rng.random(n_rows) < 0.05 * (index % 3 == 0)] = np.nan
        columns[f"x{index}"] = cells
    y = 2 * (score - score.mean()) / score.std() > rng.logistic(size=n_rows)
    return split(form, pd.DataFrame(columns), y, n_rows * 4 // 5)


def our_steps(X, numeric):
    from statrs_py.linear_model import LogisticRegression
    from statrs_py.preprocessing import TableEncoder

    return TableEncoder(), LogisticRegression()


def their_steps(X, numeric):
    """The least that gives the same columns: a gap in text is a level, and needs no imputer."""
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    scaler = StandardScaler()
    if numeric and np.isnan(X[numeric].to_numpy()).any():
        scaler = make_pipeline(scaler, SimpleImputer(add_indicator=True))
    text = [name for name in X.columns if name not in set(numeric)]
    parts = (scaler, numeric), (OneHotEncoder(handle_unknown="ignore"), text)
    return make_column_transformer(*parts), LogisticRegression()


def fit_and_predict(steps, data):
    from sklearn.pipeline import make_pipeline

    train, test, y, _, numeric = data
    pipeline = make_pipeline(*steps(train, numeric))
    return lambda: pipeline.fit(train, y).predict(test)


def predict_one_row(steps, data):
    from sklearn.pipeline import make_pipeline

    train, test, y, _, numeric = data
    pipeline = make_pipeline(*steps(train, numeric)).fit(train, y)
    rows = [test[index : index + 1] for index in range(ONE_ROW_CALLS)]
    return lambda: np.concatenate([pipeline.predict(row) for row in rows])


def encode(steps, data):
    train, test, *_, numeric = data
    encoder, _ = steps(train, numeric)
    return lambda: (encoder.fit_transform(train), encoder.transform(test))


def accuracy(data, predicted):
    return np.mean(predicted == data[3][: len(predicted)])


def row_sums(_, matrices):
    """These do not depend on the order of the outputs."""
    return np.concatenate([np.ravel(matrix[:100].sum(axis=1)) for matrix in matrices])


def row(work, target, job, shape, data):
    is_encoding = job is encode
    return Row(
        work=f"table/{work}",
        shape=shape,
        data=data,
        contenders={OURS: partial(job, our_steps), "scikit-learn": partial(job, their_steps)},
        answer=row_sums if is_encoding else accuracy,
        agrees=np.allclose if is_encoding else lambda ours, theirs: ours >= theirs - 0.005,
        target=target,
        units=(lambda _: ONE_ROW_CALLS) if job is predict_one_row else None,
    )


pipeline = partial(row, "pipeline", 10, fit_and_predict)
one_row = partial(row, "one-row", 15, predict_one_row)
alone = partial(row, "encode", 10, encode)

FORMS = "str", "object", "category", "polars"

ROWS = [
    *(job(f"adult, {f}", partial(adult, f)) for job in (pipeline, one_row, alone) for f in FORMS),
    pipeline("3e5 x 10, 30 levels, str", partial(drawn, "str", 300_000, 5, 5, 30)),
    pipeline("5e4 x 6, 2e4 levels, polars", partial(drawn, "polars", 50_000, 2, 4, 20_000)),
    one_row("200 columns, str", partial(drawn, "str", 2000, 150, 50, 10)),
    alone("1e6 x 10, 30 levels, polars", partial(drawn, "polars", 10**6, 5, 5, 30)),
    alone("2e5 x 50 numbers", partial(drawn, "str", 200_000, 50, 0, 1)),
    alone("2,000 x 1,000, 10 levels, str", partial(drawn, "str", 2000, 700, 300, 10)),
    alone("2,000 x 1,000, 10 levels, polars", partial(drawn, "polars", 2000, 700, 300, 10)),
    alone("2e5 x 4, 1e5 levels, str", partial(drawn, "str", 200_000, 1, 3, 100_000)),
    alone("2e5 x 4, 1e5 levels, object", partial(drawn, "object", 200_000, 1, 3, 100_000)),
    alone("500 x 10, 5 levels, str", partial(drawn, "str", 500, 5, 5, 5)),
]
