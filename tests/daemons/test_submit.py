"""`exact submit`, and its promise of how long a job takes."""

import re

import pytest
from click.testing import CliRunner

from exact_boinc.store.database import Store
from exact_boinc.studies.search.job_length import JobLengths
from exact_boinc.studies.search.search import HOST_OPERATIONS_PER_SECOND, Search
from exact_cli.main import main
from tests.support.cli import exact, refusal
from tests.support.searches import small_settings, stripes


def submitted(db, *options):
    """What the command printed, and its warnings."""
    outcome = CliRunner().invoke(main, ["submit", "mnist-sample", "--db", str(db), *options])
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
def test_epochs_are_picked_unless_the_preset_or_the_user_fixed_them(tmp_path):
    def epochs(name, *options):
        submitted(tmp_path / "exact.db", "--name", name, *options)
        with Store.open(tmp_path / "exact.db") as store:
            return Search.open(store, name).plan.epochs

    (tmp_path / "settings.toml").write_text("training.epochs = 3")
    assert epochs("config", "--config", str(tmp_path / "settings.toml")) == 3
    assert epochs("picked") == epochs("usual", "--job-minutes", "20")
    assert epochs("paper", "--preset", "paper") == 50
    assert epochs("longer", "--job-minutes", "4") > epochs("shorter", "--job-minutes", "1")


def test_picked_epochs_give_the_length_asked_for_within_what_the_data_is_worth():
    lengths = JobLengths(small_settings("fast"), stripes().pack, optimizer=None)
    assert lengths.grown.cost.macs > 2 * lengths.first.cost.macs
    wanted = 20 * lengths.seconds(lengths.grown, 1)
    picked = lengths.epochs_for(wanted)
    assert lengths.seconds(lengths.grown, picked) == pytest.approx(wanted, rel=0.05)
    assert (lengths.epochs_for(1e-9), lengths.epochs_for(1e9)) == (1, 50)


def test_contradictory_options_create_nothing(tmp_path):
    db = tmp_path / "exact.db"
    assert "not both" in refusal(
        "submit", "mnist-sample", "--db", db, "--epochs", 1, "--job-minutes", 1
    )
    assert not db.exists()
