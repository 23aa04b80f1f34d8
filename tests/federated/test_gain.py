"""A site's gain over training alone, and how often a verdict on it is false."""

from array import array

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, r2_score, roc_auc_score

from exact_core.data.examples import Examples
from exact_core.federated.rows import Rows
from exact_core.federated.sites.scores import mean_gain
from exact_core.genome.objective import CLASSES, Objective
from exact_core.tasks import task_for


def rows_of(truths, groups=()):
    return Rows(array("B"), array("H", truths), array("I", groups))


def differences(ours, other, rows):
    labels = [str(it) for it in range(ours.shape[1])]
    return task_for(CLASSES, labels).differences(ours, other, rows.examples)


def answers(rng, truths, skill, shared=0):
    logits = rng.normal(size=(len(truths), max(truths) + 1)) + shared
    logits[range(len(truths)), truths] += skill
    return np.float32(np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True))


def is_judged(sites):
    gains = (mean_gain([site[measure] for site in sites]) for measure in sites[0])
    return any(gain.low > 0 or gain.high < 0 for gain in gains)


def test_a_gain_counts_every_class_however_rare():
    rng, truths = np.random.default_rng(0), np.repeat([0, 1, 2], [20, 10, 1])
    tables = answers(rng, truths, 1), answers(rng, truths, 0)
    found = differences(*tables, rows_of(truths))
    aucs = [roc_auc_score(truths, it, multi_class="ovr") for it in tables]
    balanced = [balanced_accuracy_score(truths, it.argmax(axis=1)) for it in tables]
    assert found["auc"].value == pytest.approx(aucs[0] - aucs[1])
    assert found["balanced_accuracy"].value == pytest.approx(balanced[0] - balanced[1])


@pytest.mark.parametrize(
    ("name", "measure", "score"),
    [("regression", "r2", r2_score), ("multilabel", "auc", roc_auc_score)],
)
def test_a_gain_is_the_mean_over_the_targets_that_vary_without_their_gaps(name, measure, score):
    rng = np.random.default_rng(3)
    truths = rng.integers(2, size=(50, 3)).astype(float)
    tables = [np.float32(it * truths + (1 - it) * rng.random(truths.shape)) for it in (0.4, 0.2)]
    truths[:10, 0], truths[:, 2] = np.nan, 1
    examples = Examples(b"", array("H", [0] * 50), targets=array("d", truths.flat))
    task = task_for(Objective(name, ((0.5, 0.5),) * 3), "abc")
    ours, other = (
        score(truths[10:, 0], it[10:, 0]) + score(truths[:, 1], it[:, 1]) for it in tables
    )
    found = task.differences(*tables, examples)
    assert found[measure].value == pytest.approx((ours - other) / 2)
    assert ours > other


def test_models_that_agree_on_a_few_rows_are_not_known_to_be_equal():
    table = answers(np.random.default_rng(0), truths := [0, 0, 1], 9)
    assert mean_gain([differences(table, table, rows_of(truths))["auc"]]).high > 0.3
    assert differences(table, table, rows_of([0, 0, 0])) == {}


@pytest.mark.parametrize(
    ("counts", "sites", "visits"),
    [([30, 3], 1, 1), ([60, 5], 4, 1), ([80, 80], 1, 1), ([40, 9, 3, 2], 3, 1), ([9, 6], 2, 8)],
)
def test_between_equal_models_at_most_one_verdict_in_twenty_is_false(counts, sites, visits):
    rng, truths = np.random.default_rng(1), np.repeat(range(len(counts)), counts)
    rows = rows_of(truths.repeat(visits), np.arange(len(truths)).repeat(visits))

    def site():
        shared = rng.normal(size=(len(truths), len(counts)))
        tables = (answers(rng, truths, 1.5, shared).repeat(visits, axis=0) for _ in range(2))
        return differences(*tables, rows)

    assert np.mean([is_judged([site() for _ in range(sites)]) for _ in range(300)]) <= 0.05


def test_a_model_that_ranks_well_but_never_finds_a_class_is_judged():
    truths = np.repeat([0, 1], [60, 20])
    alone = answers(np.random.default_rng(2), truths, 2)
    timid = np.float32([1, 0]) + np.float32([-0.3, 0.3]) * alone[:, 1:]
    found = differences(timid, alone, rows_of(truths))
    assert found["auc"].value == pytest.approx(0)
    assert mean_gain([found["balanced_accuracy"]]).high < 0
