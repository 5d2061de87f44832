"""imbalanced-learn's samplers draw the same rows with our estimators as with scikit-learn's."""

import numpy as np
import pytest
import sklearn.neighbors as peer
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification

from statrs_py import neighbors

over = pytest.importorskip("imblearn.over_sampling")
under = pytest.importorskip("imblearn.under_sampling")
combine = pytest.importorskip("imblearn.combine")

X, Y = make_classification(150, 5, n_informative=3, n_classes=3, weights=[0.6, 0.2], random_state=0)
X[:, 0] = X[:, 0] > 0

# Each takes a maker of searches and one of classifiers, given the number of neighbours.
SAMPLERS = {
    "SMOTE": lambda near, _: over.SMOTE(k_neighbors=near(6), random_state=0),
    "SMOTENC": lambda near, _: over.SMOTENC([0], k_neighbors=near(6), random_state=0),
    "ADASYN": lambda near, _: over.ADASYN(n_neighbors=near(6), random_state=0),
    "BorderlineSMOTE": lambda near, _: over.BorderlineSMOTE(
        k_neighbors=near(6), m_neighbors=near(11), random_state=0
    ),
    "SVMSMOTE": lambda near, _: over.SVMSMOTE(
        k_neighbors=near(6), m_neighbors=near(11), random_state=0
    ),
    "KMeansSMOTE": lambda near, _: over.KMeansSMOTE(
        k_neighbors=near(3), kmeans_estimator=3, cluster_balance_threshold=0.1, random_state=0
    ),
    "NearMiss": lambda near, _: under.NearMiss(n_neighbors=near(3)),
    "NearMiss 2": lambda near, _: under.NearMiss(version=2, n_neighbors=near(3)),
    "NearMiss 3": lambda near, _: under.NearMiss(
        version=3, n_neighbors=near(3), n_neighbors_ver3=near(30)
    ),
    "EditedNearestNeighbours": lambda near, _: under.EditedNearestNeighbours(n_neighbors=near(4)),
    "RepeatedEditedNearestNeighbours": lambda near, _: under.RepeatedEditedNearestNeighbours(
        n_neighbors=near(4)
    ),
    "AllKNN": lambda near, _: under.AllKNN(n_neighbors=near(4)),
    "CondensedNearestNeighbour": lambda _, vote: under.CondensedNearestNeighbour(
        n_neighbors=vote(1), random_state=0
    ),
    "OneSidedSelection": lambda _, vote: under.OneSidedSelection(
        n_neighbors=vote(1), random_state=0
    ),
    "NeighbourhoodCleaningRule": lambda _, vote: under.NeighbourhoodCleaningRule(
        n_neighbors=vote(3), edited_nearest_neighbours=under.EditedNearestNeighbours()
    ),
    "NeighbourhoodCleaningRule with a search": lambda near, _: under.NeighbourhoodCleaningRule(
        n_neighbors=near(4)
    ),
    "InstanceHardnessThreshold": lambda _, vote: under.InstanceHardnessThreshold(
        estimator=vote(5), random_state=0
    ),
    "SMOTEENN": lambda near, _: combine.SMOTEENN(
        smote=over.SMOTE(k_neighbors=near(6), random_state=0),
        enn=under.EditedNearestNeighbours(n_neighbors=near(4)),
    ),
    "SMOTETomek": lambda near, _: combine.SMOTETomek(
        smote=over.SMOTE(k_neighbors=near(6), random_state=0)
    ),
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_sampler_draws_the_same_rows(name):
    def resample(module):
        def search(k):
            return module.NearestNeighbors(n_neighbors=k)

        return SAMPLERS[name](search, module.KNeighborsClassifier).fit_resample(X, Y)

    (rows, labels), (expected_rows, expected_labels) = resample(neighbors), resample(peer)
    assert_allclose(rows, expected_rows)
    assert_array_equal(labels, expected_labels)


def test_the_sampler_of_categories_balances_the_classes():
    """Its distances tie, and so the rows that it draws depend on the search."""
    sampler = over.SMOTEN(k_neighbors=neighbors.NearestNeighbors(n_neighbors=6), random_state=0)
    rows, labels = sampler.fit_resample(X > 0, Y)
    assert np.bincount(labels).tolist() == [np.bincount(Y).max()] * 3
    assert_array_equal(rows[: len(X)], X > 0)
