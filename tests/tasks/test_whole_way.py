"""Regression and several labels, from a search to its files, its report and its volunteers."""

import csv
import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from msgspec.structs import replace
from sklearn import metrics

import exact_boinc
from exact_boinc.remote.submissions import read_submission, search_submission
from exact_boinc.store.database import Store
from exact_boinc.studies.lifecycle import assimilate, issue
from exact_core.data.listing import Block
from exact_core.data.pipeline import load_images
from exact_core.jobs import run_job
from exact_core.kernel import cpu
from exact_core.search.budget import Budget
from tests.support.cli import exact
from tests.support.dots import counted_dots, marked
from tests.support.searches import small_request

pytestmark = pytest.mark.xdist_group("tasks")

SETTINGS = {"layers": {"width": 8}, "training": {"epochs": 3}}


def with_gaps(targets):
    return np.where(np.random.default_rng(0).random(targets.shape) < 0.1, np.nan, targets)


def totals(count, seed=0):
    images, counts = counted_dots(count, seed)
    return images, np.stack([counts.sum(axis=1), 1000 - 0.01 * counts.sum(axis=1)], axis=1)


MAKERS = {"regression": totals, "multilabel": marked}


@pytest.fixture(scope="module", params=MAKERS)
def trained(request, tmp_path_factory):
    """The task, its model, and a folder with the store, the model's file and unseen data."""
    folder, (images, targets) = tmp_path_factory.mktemp("task"), MAKERS[request.param](1200)
    model = exact_boinc.search(
        images, with_gaps(targets), genomes=6, settings=SETTINGS, name="t", db=folder / "exact.db"
    )
    model.save(folder / "t.model")
    images, targets = MAKERS[request.param](400, seed=1)
    np.savez(folder / "new.npz", x=images, y=targets)
    return request.param, model, folder


@pytest.fixture
def here(trained, monkeypatch):
    monkeypatch.chdir(trained[2])
    with np.load("new.npz") as new:
        return *trained[:2], new["x"], new["y"]


def test_it_learns_and_its_scores_are_scikit_learns(here):
    task, model, images, targets = here
    found = json.loads(exact("evaluate", "t.model", "new.npz", "--json"))
    assert (model.task, found) == (task, model.evaluate(images, targets))
    if task == "regression":
        given = model.predict(images)
        expected = {
            "mae": metrics.mean_absolute_error(targets, given),
            "rmse": metrics.root_mean_squared_error(targets, given),
            "r2": metrics.r2_score(targets, given),
        }
        assert 0.8 < found["outputs"][0]["coverage"] < 0.98
    else:
        expected = {
            "auc": metrics.roc_auc_score(targets, model.probabilities(images)),
            "accuracy": (model.predict(images) == targets).mean(),
        }
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-4)
    assert all(low <= found[name] <= high for name, (low, high) in found["intervals"].items())
    assert found.get("r2", found.get("auc")) > 0.9
    assert "baseline" in exact("evaluate", "t.model", "new.npz")


def test_onnx_and_predict_give_its_answers(here):
    task, model, images, _ = here
    own = model.predict(images) if task == "regression" else model.probabilities(images)
    exact("export", "t", "-o", "t.onnx", "--ensemble", 1)
    [exported] = onnxruntime.InferenceSession("t.onnx").run(
        None, {"images": images[:, None].astype(np.float32)}
    )
    assert exported == pytest.approx(own, abs=1e-3)
    lines = [it for it in exact("predict", "t.model", "new.npz").splitlines() if "," in it]
    first = next(csv.DictReader(lines))
    assert float(first["1" if task == "regression" else "p_1"]) == pytest.approx(
        own[0, 1], abs=1e-4
    )
    if task == "regression":
        assert float(first["0_high"]) - float(first["0"]) == pytest.approx(model.margins[0], 1e-4)


def test_status_verify_report_and_cross_validation(here):
    task, model, *_ = here
    figure = {"regression": "r2", "multilabel": "auc"}[task]
    assert model.status["best"][f"test_{figure}"] > 0.85
    assert "diagnosis" not in exact("status", "t")
    assert "verified" in exact("verify", "t")
    exact("report", "t", "-o", "t.html", "--images")
    page = Path("t.html").read_text("utf-8")
    assert {"regression": "No error", "multilabel": "False alarms"}[task] in page
    assert "Where the network looked" in page
    options = "--folds", 2, "--epochs", 8, "--genomes", 1, "--answers", "held.csv", "--json"
    shown = exact("cross-validate", "t", *options, "-o", "all.model")
    assert json.loads(shown.splitlines()[-1])[figure] > 0.8
    assert np.genfromtxt("held.csv", delimiter=",", names=True)["answer_1"].size > 1150


def test_it_is_trained_further_and_is_a_start_for_classes(here):
    _, model, images, targets = here
    change = model.update(images, targets, epochs=2).status["new"]
    name = next(iter(change["before"]["intervals"]))
    assert change["after"][name] == pytest.approx(change["before"][name], abs=0.3)
    classes = np.where(targets[:, 0] > targets[:, 0].mean(), "much", "little")
    other = exact_boinc.search(
        images, classes, task="classes", start_from=model, genomes=2, settings=SETTINGS
    )
    assert other.status["best"]["test_accuracy"] > 0.8


@pytest.mark.parametrize("task", MAKERS)
def test_volunteers_average_a_submitted_search_with_the_same_bits(task, tmp_path, monkeypatch):
    images, targets = MAKERS[task](400)
    data = load_images([Block.of("x", images, with_gaps(targets))]).prepare()
    request = replace(small_request("fast", **SETTINGS), budget=Budget(6))
    with Store.open(tmp_path / "exact.db", create=True) as store:
        search = read_submission(search_submission(request, data).encoded()).create(store, print)
        assert search.examples("test").targets.tobytes() == data.test.targets.tobytes()
        jobs = [issue(search) for _ in range(6)]
        results = [run_job(job.content, search.pack()) for job in jobs]
        for path in cpu.usable_paths():
            monkeypatch.setenv("EXACT_SIMD", path)
            assert run_job(jobs[0].content, search.pack(), threads=2) == results[0]
        fates = [assimilate(search, n, it, trusted=False) for n, it in enumerate(results, 1)]
    assert set(fates) == {"inserted", "merged"}
