"""A site's gain in AUC over training alone."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from exact_core.federated.sites.evaluation import gain_in_auc


def answers(seed, rows):
    return np.random.default_rng(seed).dirichlet(np.ones(3), rows).astype("f")


def test_a_rare_class_is_left_out_and_the_site_still_counts():
    truths = np.array([0] * 20 + [1] * 10 + [2] * 2)
    tables = answers(0, 32), answers(1, 32)
    federated, alone = (
        np.mean([roc_auc_score(truths[:30] == label, table[:30, label]) for label in (0, 1)])
        for table in tables
    )
    assert gain_in_auc(*tables, truths).auc == pytest.approx(federated - alone)


@pytest.mark.parametrize("truths", [[0, 0, 0, 1, 1], [0, 1, 2, 0, 1]])
def test_a_gain_needs_two_classes_of_three_rows(truths):
    assert gain_in_auc(answers(0, 5), answers(1, 5), np.array(truths)) is None
