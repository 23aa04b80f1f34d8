"""The best model stays the best, and a study that has learned nothing says so."""

import json
from pathlib import Path

import numpy as np
import pytest

import exact_boinc
from exact_boinc.studies.lifecycle import assimilate, cancel, issue, resume
from exact_boinc.studies.search import records, results
from exact_core.jobs import run_job
from exact_core.search.budget import Budget
from tests.released.inputs import write_stripes
from tests.support.cli import exact, refusal
from tests.support.datasets import noise, write_rows
from tests.support.federations import COLUMNS, QUICK_TOML, patients, write_patients
from tests.support.searches import play, small_request, small_search


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def status(name):
    return json.loads(exact("status", name, "--json"))


def test_a_finished_model_stays_the_best_until_it_is_beaten(store):
    request = small_request("fast", kept_ancestors=0, layers={"width": 2})
    search = small_search(store, request, budget=Budget(2))
    play(search, [9, 5])
    finished = results.model(search)
    resume(search, genomes=2000)
    play(search, [8, 7, 9])
    assert records.record(search, 5).parents == (4,), "the training itself goes on"
    resume(search, genomes=3000)
    play(search, [8])
    assert (records.best(search).number, results.model(search)) == (2, finished)
    play(search, [4])
    assert records.best(search).number == 7
    play(search, [6])
    cancel(search)
    assert records.best(search).number == 2


def test_it_stays_the_best_of_many_workers_too(store):
    def run(until):
        while search.progress().evaluated < until:
            for job in [issue(search) for _ in range(3)]:
                assimilate(search, job.number, run_job(job.content, search.pack()))

    changes = {"layers": {"width": 4}, "hyperparameters": {"batch_size": 8, "learning_rate": 0.3}}
    search = small_search(
        store, small_request("fast", kept_ancestors=0, **changes), budget=Budget(12)
    )
    run(12)
    finished = records.best(search)
    resume(search, genomes=200)
    for until in range(15, 30, 3):
        run(until)
        assert records.best(search).validation.error <= finished.validation.error
    results.verify(search, finished.number, lambda _: None)


def test_a_search_in_which_every_genome_diverges_fails():
    write_stripes(Path("stripes.npz"))
    Path("wild.toml").write_text("hyperparameters.learning_rate = 1e30")
    cause = "has failed: its training diverged in 2 genomes, so it has no model"
    assert cause in refusal("run", "stripes.npz", "--config", "wild.toml", "--genomes", 2)
    assert cause in refusal("export", "stripes", "-o", "best.model")
    assert cause in refusal("resume", "stripes", "--genomes", 3).replace("in 3", "in 2")
    assert "diverged" in status("stripes")["failure"] in exact("status", "stripes")
    wild = {"hyperparameters": {"learning_rate": 1e30}}
    with pytest.raises(exact_boinc.ExactError, match=cause):
        exact_boinc.search("stripes.npz", genomes=2, settings=wild, progress=False)


@pytest.mark.parametrize(("epochs", "cause"), [(1, "does not fit"), (30, "It fits its training")])
def test_a_search_on_random_labels_says_that_it_learned_nothing(epochs, cause):
    np.savez("noise.npz", x=noise(300, 8, 8), y=np.arange(300) % 2)
    Path("own.toml").write_text(f"training = {{epochs = {epochs}, shift = 0}}")
    said = exact("run", "noise.npz", "--config", "own.toml", "--genomes", 1)
    assert "learned nothing" in said
    assert cause in status("noise")["diagnosis"]


def test_a_search_that_has_learned_is_not_doubted():
    write_stripes(Path("stripes.npz"), count=300)
    exact("run", "stripes.npz", "--genomes", 1)
    assert (status("stripes")["failure"], status("stripes")["diagnosis"]) == (None, None)


SHARED = "--label", "outcome", "--share", "model", "--rounds", 2, "--workers", 1, "--name", "f"


def test_a_federation_in_which_every_silo_diverges_fails():
    write_patients(Path("patients.csv"))
    Path("wild.toml").write_text("hidden = [[30, 30, 30]]\nmodel.learning_rate = 100")
    cause = "has failed: every silo diverged in every round, so it has no model"
    assert cause in refusal("federate", "run", "patients.csv", *SHARED, "--config", "wild.toml")
    assert cause in refusal("export", "f", "-o", "shared.model")
    assert "diverged" in status("f")["failure"]
    exact("report", "f", "-o", "f.html")


@pytest.mark.parametrize("has_signal", [False, True])
def test_a_federation_on_random_labels_says_that_it_learned_nothing(has_signal):
    rows = patients(2000)
    if not has_signal:
        rows = [[*row[:-1], number % 2] for number, row in enumerate(rows)]
    write_rows(Path("patients.csv"), [COLUMNS, *rows])
    said = exact("federate", "run", "patients.csv", *SHARED)
    assert ("the model has learned nothing" in said) != has_signal


def test_an_optimizer_that_lowers_no_loss_is_said_to():
    write_patients(Path("patients.csv"))
    Path("idle.toml").write_text("scale = 1e-9\n" + QUICK_TOML)
    said = exact("federate", "run", "patients.csv", "--label", "outcome", "--config", "idle.toml")
    assert "the optimizer has learned nothing" in said
