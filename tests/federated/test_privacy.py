"""The guarantee, piece by piece, and then against an attack."""

import math
from array import array
from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from msgspec import structs
from prv_accountant import GaussianMechanism, PRVAccountant
from scipy import stats

from boinc_app.failures import TaskError
from boinc_app.private_data import read_private_silo
from exact_core import jobs
from exact_core.data.dataset import FeatureSet
from exact_core.federated.learner import RoundPosition
from exact_core.federated.models.design import PerceptronDesign
from exact_core.federated.models.files import (
    LocalSteps,
    ModelJob,
    read_model_result,
    write_model_job,
)
from exact_core.federated.optimizee import perceptron
from exact_core.federated.partition import is_held_out
from exact_core.federated.privacy.accountant import epsilon_of, limit_for, noise_for
from exact_core.federated.privacy.ledger import Ledger
from exact_core.federated.privacy.noise import normals
from exact_core.federated.rows import Rows
from exact_core.federated.silo_file import agreement_of, read_silo
from tests.support.silos import FEATURES, SCHEMA, clusters, first_job, silo_file, small_request

DELTA, STEPS, ROUNDS = 1e-5, 3, 4
LIMIT = limit_for(3, DELTA)
NOISE = noise_for(LIMIT, 2.0, STEPS * ROUNDS)
DESIGN = PerceptronDesign(SCHEMA.widths(()))
SITE = silo_file(secret="a" * 64, limit=LIMIT)


def job(round=1, noise=NOISE, steps=STEPS):
    return write_model_job(
        ModelJob(
            data_digest=None,
            agreement=agreement_of(read_silo(SITE)),
            seed=0,
            position=RoundPosition(round, 100),
            silo=1,
            local=LocalSteps(steps=steps, batch_size=16, rate=0.1, decay=0),
            noise=noise,
            design=DESIGN,
            parameters=array("f", [0]) * DESIGN.count,
        )
    )


def answer(content, data=SITE):
    return read_model_result(jobs.run_job(content, data), content)


@pytest.mark.parametrize(("epsilon", "steps"), [(0.5, 10), (3, 100), (8, 40)])
def test_the_accountant_agrees_with_microsofts(epsilon, steps):
    noise = noise_for(limit_for(epsilon, DELTA), 1, steps)
    parts = [GaussianMechanism(noise.multiplier), GaussianMechanism(noise.count_deviation)]
    theirs = PRVAccountant(
        parts, eps_error=0.02, delta_error=1e-9, max_self_compositions=[steps, 1]
    )
    _, estimate, _ = theirs.compute_epsilon(DELTA, [steps, 1])
    ours = epsilon_of(noise.count_cost + noise.steps_cost(steps), DELTA)
    assert 0.995 * epsilon < ours <= epsilon
    assert ours == pytest.approx(estimate, abs=0.005)


def test_the_noise_is_normal_and_new_for_each_secret_question_and_step():
    keys = [("a", "q", 0), ("b", "q", 0), ("a", "r", 0), ("a", "q", 1)]
    draws = np.array([normals(*key, 20_000) for key in keys])
    assert stats.kstest(draws.ravel(), "norm").pvalue > 0.01
    assert np.corrcoef(draws) == pytest.approx(np.eye(4), abs=0.03)


def test_a_step_adds_as_much_noise_as_is_accounted_for():
    content, empty = job(steps=1), {"rows": Rows.none(), "test": clusters(2)}
    found = [answer(content, silo_file(secret=f"{n:064}", **empty)) for n in range(100)]
    biases = len(SCHEMA.labels)
    rates = np.repeat([0.1, 1], [DESIGN.count - biases, biases])
    sums = [np.array(it.parameters) * it.rows / rates for it in found]
    assert np.std(sums) == pytest.approx(NOISE.multiplier * NOISE.clip, rel=0.05)
    counts = [answer(content, silo_file(secret=f"{n:064}")).rows for n in range(100)]
    assert np.std(counts) == pytest.approx(NOISE.count_deviation, rel=0.25)


def test_few_noisy_steps_reach_the_odds_of_a_rare_outcome():
    classes = array("H", [0] * 1800 + [1] * 200)
    rows = Rows(array("f", [0.25]) * (FEATURES * len(classes)), classes)
    site = silo_file(secret="a" * 64, limit=LIMIT, rows=rows)
    found = answer(job(steps=12, noise=structs.replace(NOISE, clip=5.0)), site).parameters
    network = perceptron(SCHEMA, (), "relu", 1)
    chances = network.probabilities(found, rows.values[:FEATURES])
    assert chances[0] == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("size", [0.1, 1e3, 1e19, 1e38])
def test_no_weights_let_one_row_move_the_sum_past_the_bound(size):
    network = perceptron(SCHEMA, (5, 4), "relu", 8)
    weights = np.random.default_rng(0).uniform(-size, size, network.parameter_count)

    def total(rows):
        sums = array("f", [0]) * len(weights)
        network.clipped_sum(array("f", weights), rows.values, rows.classes, 0.5, sums)
        return np.array(sums)

    rows, outlier = clusters(1, typecode="f"), Rows(array("f", [1e30] * FEATURES), array("H", [1]))
    assert np.linalg.norm(total(Rows.pooled([outlier, rows])) - total(rows)) <= 0.501


def test_one_more_row_adds_at_most_one_training_row_and_takes_none():
    rng = np.random.default_rng(0)
    features, classes = rng.integers(3, size=(40, 2)).astype("f"), rng.integers(6, size=40)
    data = FeatureSet(
        features=features,
        feature_names=("a", "b"),
        labels=tuple("abcdef"),
        classes=classes.astype("H"),
        parts=np.zeros(40, "B"),
    )

    def training(rows):
        kept = rows[~is_held_out(data, rows, 0, by_lot=True)]
        return Counter((*features[row], classes[row]) for row in kept)

    whole = training(np.arange(40))
    for row in range(40):
        fewer = training(np.delete(np.arange(40), row))
        assert fewer <= whole
        assert whole.total() - fewer.total() <= 1


def test_one_more_patient_adds_at_most_one_training_patient_and_takes_none():
    rng = np.random.default_rng(0)
    patients = rng.integers(25, size=90)
    data = FeatureSet(
        features=np.zeros((90, 1), "f"),
        feature_names=("a",),
        labels=tuple("abcdefgh"),
        classes=rng.integers(8, size=90).astype("H"),
        parts=np.zeros(90, "B"),
        group_keys=tuple(map(str, patients)),
    )

    def training(rows, seed):
        return set(patients[rows[~is_held_out(data, rows, seed, by_lot=True)]])

    for seed, patient in product(range(10), range(25)):
        whole, fewer = (training(np.flatnonzero(patients != it), seed) for it in (-1, patient))
        assert fewer <= whole
        assert len(whole - fewer) <= 1


def test_a_patient_of_many_rows_moves_a_step_no_more_than_one_row_may():
    faint = structs.replace(NOISE, clip=0.1, multiplier=1e-3, count_deviation=1e-3)

    def sums(rows):
        found = answer(job(noise=faint, steps=1), silo_file(rows=rows, secret="a" * 64))
        return np.array(found.parameters) * found.rows / np.repeat([0.1, 1], [27, 3])

    visits = Rows(array("B", [255] * 50 * FEATURES), array("H", [0] * 50), array("I", [0] * 50))
    assert answer(job(noise=faint), silo_file(rows=visits, secret="a" * 64)).rows <= 2
    moved = sums(Rows.pooled([clusters(1), visits])) - sums(clusters(1))
    assert np.linalg.norm(moved) == pytest.approx(0.1, rel=0.05)


def test_a_repeated_or_resumed_job_gives_the_same_bytes_and_another_gets_new_noise():
    run = jobs.start(job(), SITE)
    run.advance()
    resumed = jobs.start(job(), SITE, run.checkpoint())
    assert jobs.run_to_end(resumed) == jobs.run_job(job(), SITE)

    first, second = answer(job(1)), answer(job(2))
    assert (first.rows, first.loss) == (second.rows, None)
    assert not set(first.parameters) & set(second.parameters)
    other_rows = answer(job(1), silo_file(rows=clusters(1, 59), secret="a" * 64, limit=LIMIT))
    assert np.abs(np.subtract(other_rows.parameters, first.parameters)).mean() > 0.01
    assert b"a" * 64 not in run.checkpoint() + jobs.run_job(job(), SITE)


@pytest.fixture
def site(tmp_path):
    (path := tmp_path / "site.silo").write_bytes(SITE)
    Ledger(path).path.touch()
    return path


def test_the_app_answers_up_to_the_sites_limit_and_a_repeat_is_free(site):
    for round in (*range(1, ROUNDS + 1), 2, 1):
        assert read_private_silo(job(round), [site]) == SITE
    assert epsilon_of(Ledger(site).spent(), DELTA) == pytest.approx(3, abs=0.01)
    with pytest.raises(TaskError, match="would pass the site's privacy limit") as refusal:
        read_private_silo(job(ROUNDS + 1), [site])
    assert refusal.value.status == 8


@pytest.mark.parametrize(
    "content",
    [
        job(noise=None),
        job(noise=structs.replace(NOISE, multiplier=0.5)),
        job(noise=structs.replace(NOISE, count_deviation=0.1)),
        job(steps=10_000),
        first_job(small_request(), SITE, private=True),
    ],
    ids=["no noise", "little noise", "an exact count", "many steps", "an optimizer"],
)
def test_it_refuses_whatever_else_a_server_asks(site, content):
    with pytest.raises(TaskError, match="privacy limit"):
        read_private_silo(content, [site])
    assert Ledger(site).spent() == 0


def test_a_ledger_outlives_a_torn_line_and_is_not_begun_anew(site):
    read_private_silo(job(), [site])
    spent, ledger = Ledger(site).spent(), Ledger(site)
    ledger.path.write_bytes(ledger.path.read_bytes() + b"\n" + b"b" * 64 + b" 0x1.8p+1")
    read_private_silo(job(2), [site])
    assert ledger.spent() == pytest.approx(spent + NOISE.steps_cost(STEPS))
    ledger.path.unlink()
    with pytest.raises(TaskError, match="ledger is gone"):
        read_private_silo(job(3), [site])


@pytest.mark.parametrize(("scale", "holds"), [(1, True), (0.1, False)])
def test_membership_inference_stays_under_the_bound(scale, holds):
    """The attacker knows all else, and a canary row alone has the last feature.

    No attack can pass an AUC of Phi(mu / sqrt(2)). With a tenth of the noise, this one does.
    """
    noise = noise_for(limit_for(3, DELTA), 0.5, STEPS)
    content = job(noise=structs.replace(noise, multiplier=scale * noise.multiplier))
    values = np.reshape(clusters(1, typecode="f").values, (-1, FEATURES))
    values[:, -1] = SCHEMA.centres[-1]
    others = replace(clusters(1), values=array("f", values.ravel()))
    canary = Rows(array("f", [*SCHEMA.centres[:-1], 5]), array("H", [0]))

    def traces(rows):
        found = [answer(content, silo_file(rows=rows, secret=f"{n:064}")) for n in range(1000)]
        weights = np.array([it.parameters[-6:-3] for it in found])
        return weights @ [2, -1, -1] * [it.rows for it in found]

    members, strangers = traces(Rows.pooled([others, canary])), traces(others)
    auc = stats.mannwhitneyu(members, strangers).statistic / len(members) / len(strangers)
    bound, chance = stats.norm.cdf(math.sqrt(LIMIT.budget / 2)), 0.02
    print(f"AUC {auc:.3f}, bound {bound:.3f}")
    assert auc > 0.6
    assert (auc < bound + chance) == holds
