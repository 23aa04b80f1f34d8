"""Shared models of numbers and of several labels."""

import csv
import json
from array import array
from pathlib import Path

import msgspec
import numpy as np
import onnxruntime
import pytest

import exact_boinc
from exact_core.federated.sites.scores import ModelScores
from exact_core.genome.objective import Objective
from exact_core.kernel.perceptron import Perceptron
from tests.support.cli import exact, refusal
from tests.support.datasets import write_rows
from tests.support.dots import counted_dots

LABELS = {"regression": ("cost", "days"), "multilabel": ("fever", "cough")}
SCHEMA = """
task = "regression"
targets.cost.range = [0, 2000]
columns.age = {type = "number", range = [20, 80]}
columns.dose = {type = "number", range = [0, 10]}
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def site(name, seed, count=400, **first_row):
    """Writes a table in which a tenth of `days` and of `cough` are gaps."""
    rng = np.random.default_rng(seed)
    age, dose = rng.uniform(20, 80, count).round(1), rng.uniform(0, 10, count).round(2)
    columns = {"age": age, "dose": dose, "cost": (20 * age + rng.normal(0, 50, count)).round(1)}
    columns |= {"days": (30 - 2 * dose).round(1), "fever": 1 * (age > 60), "cough": 1 * (dose > 4)}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    for row in rows[5::10]:
        row |= {"days": "", "cough": "NA"}
    rows[0] |= first_row
    return write_rows(Path(f"{name}.csv"), [[*columns], *([*row.values()] for row in rows)])


def reading(*labels):
    others = {"cost", "days", "fever", "cough"} - {*labels}
    return *(f"--label={it}" for it in labels), *(f"--ignore={it}" for it in sorted(others))


def federated(*arguments):
    exact("federate", "run", *arguments, "--share", "model", "--name", "shared", "--workers", 1)
    return json.loads(exact("federate", "evaluate", "shared", "--json"))


@pytest.mark.parametrize("task", LABELS)
def test_a_perceptrons_gradient_is_that_of_double_precision(task):
    rng, scales = np.random.default_rng(0), ((3.0, 0.2), (-1.0, 4.0))
    inputs, weights = rng.normal(size=(9, 5)).astype("f"), rng.normal(size=(6, 2)).astype("f")
    targets = (
        rng.normal(size=(9, 2)) if task == "regression" else 1.0 * rng.integers(2, size=(9, 2))
    )
    targets[2, 0] = np.nan
    inputs_and_one = np.hstack([inputs, np.ones((9, 1))])
    logits, (means, deviations) = inputs_and_one @ weights, np.transpose(scales)
    if task == "regression":
        answers = means + deviations * logits / 2
        errors = (answers - targets) / deviations
        losses, slopes = errors**2, errors.clip(-2, 2) / 2
    else:
        answers = 1 / (1 + np.exp(-logits))
        losses, slopes = np.logaddexp(0, logits) - targets * logits, answers - targets

    scaling = array("f", [0] * 5), array("f", [1] * 5)
    options = {"rectified": True, "batch_size": 4, "objective": Objective(task, scales)}
    network, sums = Perceptron((5, 2), *scaling, **options), array("f", [0] * 12)
    given = array("f", weights.ravel()), array("f", inputs.ravel()), array("H", [0] * 9)
    network.clipped_sum(*given, np.inf, sums, truths := array("d", targets.ravel()))
    assert sums == pytest.approx((inputs_and_one.T @ np.nan_to_num(slopes)).ravel(), abs=1e-5)
    assert network.classify(*given, truths)[0] == pytest.approx(np.nanmean(losses, 1).mean())
    assert network.probabilities(*given[:2]) == pytest.approx(answers.ravel(), abs=1e-5)


@pytest.mark.parametrize(("task", "measure"), [("regression", "r2"), ("multilabel", "auc")])
def test_tables_go_the_whole_way(task, measure):
    found = federated(site("north", 0), site("south", 1), *reading(*LABELS[task]))
    assert [*found["gains"]] == [measure]
    assert min(it[kind][measure] for it in found["silos"] for kind in ("shared", "alone")) > 0.95
    exact("report", "shared", "-o", "report.html")
    assert {"r2": "R²", "auc": "AUC"}[measure] in Path("report.html").read_text()

    for suffix in "model", "onnx":
        exact("export", "shared", "-o", f"shared.{suffix}")
    model, rows = exact_boinc.load_model("shared.model"), [{"age": 70.0, "dose": 2.0}]
    expected = {"regression": [1400, 26], "multilabel": [True, False]}[task]
    assert model.predict(rows)[0].tolist() == pytest.approx(expected, rel=0.05)
    answers = model.predict(rows) if task == "regression" else model.probabilities(rows)
    session = onnxruntime.InferenceSession("shared.onnx")
    assert session.run(None, {"numbers": np.float32([[70, 2]])})[0] == pytest.approx(answers, 1e-4)
    new = write_rows(Path("new.csv"), [["age", "dose"], [70, 2]])
    [printed] = csv.DictReader(exact("predict", "shared.model", new).splitlines())
    first = printed["cost" if task == "regression" else "p_fever"]
    assert float(first) == pytest.approx(answers[0, 0], 1e-4)


def test_a_regression_learns_under_an_epsilon():
    Path("schema.toml").write_text(SCHEMA)
    sites = site("north", 0, 1500), site("south", 1, 1500)
    found = federated(*sites, "--schema", "schema.toml", "--epsilon", 5)
    assert min(it["shared"]["r2"] for it in found["silos"]) > 0.8


def test_a_written_draft_reads_as_the_draft_does():
    exact("federate", "schema", north := site("north", 0), *reading("cost"), "-o", "schema.toml")
    assert "[targets.cost]" in Path("schema.toml").read_text()
    written = federated(north, "--schema", "schema.toml")
    exact("delete", "shared", "--yes")
    assert federated(north, *reading("cost")) == written


def test_sites_share_a_network_that_counts():
    for seed in range(2):
        images, counts = counted_dots(300, seed)
        np.savez(f"lab{seed}.npz", x=images, y=counts.sum(axis=1))
    options = "--task", "regression", "--rounds", 3
    found = federated("lab0.npz", "lab1.npz", *options)
    assert min(it["shared"]["r2"] for it in found["silos"]) > 0.5
    exact("export", "shared", "-o", "shared.model")
    images, counts = counted_dots(50, 2)
    assert np.abs(exact_boinc.load_model("shared.model").predict(images) - counts.sum(1)).mean() < 2
    noisy = "federate", "run", "lab0.npz", *options, "--share", "model", "--epsilon", 3
    assert "only for tables" in refusal(*noisy)


@pytest.mark.parametrize(
    ("first_row", "options", "message"),
    [
        ({"cost": "high"}, reading("cost"), "row 2: 'high' in 'cost' is not a number"),
        ({"cost": "inf"}, reading("cost"), "row 2: 'inf' in 'cost' is not a number"),
        ({"fever": 2}, (*reading("fever", "cough"), "--task=multilabel"), "is not 0 or 1"),
        ({}, reading("cost"), "needs --share model"),
    ],
)
def test_bad_targets_are_refused(first_row, options, message):
    assert message in refusal("federate", "run", site("north", 0, **first_row), *options)


def test_only_a_regression_may_claim_a_huge_loss():
    assert msgspec.convert({"loss": 1e9, "mae": 1e4, "intervals": {}}, ModelScores).loss == 1e9
    with pytest.raises(msgspec.ValidationError, match="no model has a loss above 1000"):
        msgspec.convert({"loss": 1e9, "intervals": {}}, ModelScores)
