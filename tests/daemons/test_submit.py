"""`exact submit`, and its promise of how long a job takes."""

import itertools
import re

import numpy as np
import pytest
from click.testing import CliRunner

from exact_boinc.store.database import Store
from exact_boinc.studies.lifecycle import issue
from exact_boinc.studies.search.issuing import usual_job
from exact_boinc.studies.search.search import HOST_OPERATIONS_PER_SECOND, Search
from exact_cli.main import main
from tests.support.cli import exact, refusal
from tests.support.datasets import noise


def submitted(db, *options):
    """What the command printed, and its warnings."""
    outcome = CliRunner().invoke(
        main, ["submit", "--yes", "mnist-sample", "--db", str(db), *options]
    )
    assert outcome.exit_code == 0, outcome.output
    return outcome.stdout, outcome.stderr


def test_the_daemons_take_up_a_submitted_search_as_promised(backend, generate, assimilate):
    generate()
    assimilate()
    db = backend.project.store_url
    output, warnings = submitted(db, "--name", "digits", "--genomes", "1", "--epochs", "5")
    assert "Submitted digits, with a budget of 1 genome," in output
    assert "Warning" not in warnings
    generate()
    [workunit] = backend.workunits()
    promised = int(re.search(r"about (\d+) seconds at first", output)[1])
    assert promised == round(workunit.rsc_fpops_est / HOST_OPERATIONS_PER_SECOND)
    assert "running" in exact("status", "digits", "--db", db)


def test_a_store_without_daemons_and_short_jobs_get_warnings(tmp_path):
    _, warnings = submitted(tmp_path / "exact.db", "--epochs", "1")
    assert "no work generator or assimilator is at work" in warnings
    assert "exact run may finish sooner" in warnings


@pytest.mark.slow
def test_a_job_lasts_as_long_as_asked_unless_its_epochs_are_fixed(tmp_path):
    def first_job(name, *options):
        submitted(tmp_path / "exact.db", "--name", name, *options)
        with Store.open(tmp_path / "exact.db") as store:
            job = issue(Search.open(store, name))
        return job.spec.plan.epochs, job.cost.operations / HOST_OPERATIONS_PER_SECOND / 60

    (tmp_path / "settings.toml").write_text("training.epochs = 3")
    assert first_job("config", "--config", str(tmp_path / "settings.toml"))[0] == 3
    assert first_job("paper", "--preset", "paper")[0] == 50
    for minutes in 1, 20, 120:
        _, found = first_job(f"{minutes}", "--job-minutes", f"{minutes}")
        assert found == pytest.approx(minutes, rel=0.01)
    _, trial = first_job("usual")
    with Store.open(tmp_path / "exact.db") as store:
        plan, operations = usual_job(Search.open(store, "usual"))
    usual = operations / HOST_OPERATIONS_PER_SECOND / 60
    assert (plan.epochs, usual) == (50, pytest.approx(15, abs=5)), "a small set is worth no more"
    assert trial < usual


def test_only_many_long_jobs_on_enough_images_buy_a_wider_network(tmp_path):
    db, names = tmp_path / "exact.db", map(str, itertools.count())
    for count in 2000, 24_000:
        np.savez(tmp_path / f"{count}.npz", x=noise(count, 8, 8), y=np.arange(count) % 2)

    def width(images, *options):
        name = next(names)
        exact("submit", "--yes", tmp_path / f"{images}.npz", "--db", db, "--name", name, *options)
        with Store.open(db) as store:
            return Search.open(store, name).settings.layers.width

    assert width(2000) == 16
    assert width(24_000) == 64
    assert width(24_000, "--job-minutes", 10) == 48, "more weights would take too long to travel"
    assert width(24_000, "--minutes", 0.5) == 32
    assert width(24_000, "--epochs", 1) == 32


def test_contradictory_options_create_nothing(tmp_path):
    db = tmp_path / "exact.db"
    assert "not both" in refusal(
        "submit", "--yes", "mnist-sample", "--db", db, "--epochs", 1, "--job-minutes", 1
    )
    assert not db.exists()
