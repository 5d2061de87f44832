"""Naive Bayes classifiers for numbers, counts, categories and data frames that mix them."""

from statrs_py._base.peer_names import refer_to_peer
from statrs_py.naive_bayes._base import BaseNB
from statrs_py.naive_bayes._bernoulli import BernoulliNB
from statrs_py.naive_bayes._categorical import CategoricalNB
from statrs_py.naive_bayes._gaussian import GaussianNB
from statrs_py.naive_bayes._mixed import MixedNB
from statrs_py.naive_bayes._multinomial import ComplementNB, MultinomialNB
from statrs_py.naive_bayes._posterior import posterior

__all__ = [
    "BaseNB",
    "BernoulliNB",
    "CategoricalNB",
    "ComplementNB",
    "GaussianNB",
    "MixedNB",
    "MultinomialNB",
    "posterior",
]

refer_to_peer(__name__)
