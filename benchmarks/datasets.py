"""The real data sets that tests and benchmarks use. They are not part of the repository."""

import csv
import gzip
import json
import os
from pathlib import Path

import numpy as np

FOLDER = Path(os.environ.get("STATRS_PY_DATA", Path(__file__).parents[2] / "shared" / "data"))


def arrays(name):
    """The arrays of ``<name>.npz``, by name."""
    with np.load(FOLDER / f"{name}.npz") as archive:
        return dict(archive)


def document(name):
    """The contents of ``<name>.json``."""
    return json.loads((FOLDER / f"{name}.json").read_text())


def frame(name):
    """``<name>.csv.gz`` or ``<name>.tsv.gz`` as a pandas frame. A TSV holds raw text."""
    import pandas as pd

    if (path := FOLDER / f"{name}.csv.gz").exists():
        return pd.read_csv(path)
    return pd.read_csv(FOLDER / f"{name}.tsv.gz", sep="\t", quoting=csv.QUOTE_NONE, na_filter=False)


def tagged_sentences(split):
    """The words and the tags of each sentence in the treebank's "train" or "test" split."""
    text = gzip.decompress((FOLDER / f"ud_english_ewt_{split}.tsv.gz").read_bytes()).decode()
    sentences = [[line.split("\t") for line in s.split("\n")] for s in text.strip().split("\n\n")]
    return [[[pair[part] for pair in sentence] for sentence in sentences] for part in (0, 1)]


def fifth_split(*columns):
    """The training and test part of each argument; every fifth row is a test row."""
    is_test = np.arange(len(columns[0])) % 5 == 4
    return [part for column in columns for part in (column[~is_test], column[is_test])]


def standardise(train, test):
    mean, sd = train.mean(axis=0), train.std(axis=0)
    return (train - mean) / sd, (test - mean) / sd


def letter():
    """X_train, X_test, y_train, y_test, standardised; the last 4,000 rows are the test rows."""
    X, y = (arrays("letter")[key] for key in "Xy")
    return *standardise(X[:16000], X[16000:]), y[:16000], y[16000:]


def magic():
    """X_train, X_test, y_train, y_test, standardised."""
    X_train, X_test, y_train, y_test = fifth_split(*(arrays("magic")[key] for key in "Xy"))
    return *standardise(X_train, X_test), y_train, y_test


def world_cities():
    """Training and test points as (latitude, longitude) in degrees."""
    cities = arrays("world_cities")
    return fifth_split(np.column_stack([cities["latitude"], cities["longitude"]]))
