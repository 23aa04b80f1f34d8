"""A site answers only what it has agreed to, and nothing makes it forget what it has spent."""

import shutil
import stat
from pathlib import Path

import pytest

from boinc_app.failures import TaskError
from boinc_app.private_data import read_private_silo
from exact_boinc.store.database import Store
from exact_boinc.studies.federation.federation import Federation
from exact_boinc.studies.lifecycle import assimilate
from exact_core.federated.privacy.accountant import epsilon_of
from exact_core.federated.privacy.ledger import Ledger
from exact_core.federated.silo_file import read_silo
from exact_core.jobs import run_job
from tests.support.cli import exact, refusal
from tests.support.clinics import write_clinics
from tests.support.federations import round_jobs

NOISY = "--share", "model", "--epsilon", 3


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, client_folder):
    monkeypatch.chdir(tmp_path)
    write_clinics()
    exact("federate", "schema", "west.csv", "--label", "outcome", "-o", "schema.toml")
    return client_folder({"https://example.org/": 11})


def submit(name, *options):
    silo = "--schema", "schema.toml", "--private", "1=11", "--rounds", 3
    exact("federate", "submit", *silo, "--name", name, *options)
    exact("export", name, "-o", f"{name}.common")


def join(name, folder, *options, source="north.csv"):
    return "federate", "join", f"{name}.common", source, "--boinc-dir", folder, *options


def silos(folder):
    return sorted(folder.glob("exact_private/*.silo"))


def answer(name, folder, rounds=1):
    with Store.open() as store:
        federation = Federation.open(store, name)
        for _ in range(rounds):
            [job] = round_jobs(federation)
            result = run_job(job.content, read_private_silo(job.content, silos(folder)))
            assimilate(federation, job.number, result)


def spent(folder):
    return epsilon_of(Ledger(folder / "exact_private" / "any.silo").spent(), 1e-5)


@pytest.fixture
def joined(folder):
    """A site that has answered two of three noisy rounds."""
    submit("f", *NOISY)
    said = exact(*join("f", folder))
    assert "with noise for epsilon 3" in said
    assert "The noise is likely to cost" in said
    answer("f", folder, 2)
    return silos(folder)[0]


def test_a_silo_serves_no_other_federation_and_no_further_rounds(folder):
    submit("f", "--share", "model")
    assert "--waive-privacy" in refusal(*join("f", folder))
    assert not silos(folder)
    assert "WITHOUT noise" in exact(*join("f", folder, "--waive-privacy"))
    submit("twin", "--share", "model")
    with pytest.raises(TaskError, match="has not joined this federation"):
        answer("twin", folder)

    answer("f", folder, 3)
    exact("resume", "f", "--rounds", 4)
    with pytest.raises(TaskError, match="more than the terms"):
        answer("f", folder)
    exact("export", "f", "-o", "f.common")
    exact(*join("f", folder, "--waive-privacy"))
    answer("f", folder)


def test_the_limit_holds_for_every_federation_of_the_site(folder, joined):
    for share in "model", "optimizer":
        submit(share, "--share", share)
        assert "has a privacy limit" in refusal(*join(share, folder, "--waive-privacy"))
    submit("more", "--share", "model", "--epsilon", 8)
    assert "--raise-limit" in refusal(*join("more", folder, "--epsilon", 8))
    assert "limit is epsilon 3 " in exact(*join("more", folder))
    with pytest.raises(TaskError, match="would pass the site's privacy limit"):
        answer("more", folder)
    exact(*join("more", folder, "--epsilon", 12, "--raise-limit"))
    answer("more", folder, 3)


def test_a_silo_that_waived_privacy_stops_once_the_site_has_a_limit(folder):
    submit("open", "--share", "model")
    exact(*join("open", folder, "--waive-privacy"))
    submit("f", *NOISY)
    exact(*join("f", folder))
    with pytest.raises(TaskError, match="adds no noise"):
        answer("open", folder)


DAMAGE = {
    "lost": lambda silo: silo.with_suffix(".ledger").unlink(),
    "emptied": lambda silo: silo.with_suffix(".ledger").write_bytes(b""),
    "zeroed": lambda silo: silo.with_suffix(".ledger").write_bytes(bytes(300)),
    "silo cut short": lambda silo: silo.write_bytes(silo.read_bytes()[:-9]),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_stops_both_join_and_the_app(folder, joined, damage):
    DAMAGE[damage](joined)
    assert str(joined) in refusal(*join("f", folder))
    with pytest.raises(TaskError):
        answer("f", folder)


def test_a_lost_folder_loses_neither_limit_nor_spending(folder, joined):
    before = spent(folder)
    shutil.rmtree(joined.parent)
    submit("more", "--share", "model", "--epsilon", 8)
    assert f"epsilon 3 at delta 1e-05, of which {before:.2f} is" in exact(*join("more", folder))


def test_a_move_takes_the_ledger_along_or_is_refused(folder, joined, client_folder):
    other, third = (client_folder({"https://example.org/": 11}) for _ in range(2))
    assert "ledger is gone" in refusal(*join("f", other, source=shutil.copy(joined, "a.silo")))
    exact(*join("f", other))
    with pytest.raises(TaskError, match="lacks answers"):
        answer("f", other)
    exact(*join("f", third, source=joined))
    assert spent(third) == spent(folder) > 2
    answer("f", third)


def test_new_rows_cost_no_round(folder, joined):
    exact(*join("f", folder, source="south.csv"))
    answer("f", folder)
    assert spent(folder) == pytest.approx(3, abs=0.01)


def test_a_rehearsal_keeps_the_terms_and_the_limit_and_stores_no_secret(folder, joined):
    run = "federate", "run", "--schema", "schema.toml", "--site", f"1={joined}", "--rounds", 3
    assert "agreed on" in refusal(*run, "--share", "model", "--db", "open.db")
    assert "the terms" in refusal(*run, "--share", "model", "--epsilon", 9, "--db", "more.db")
    exact(*run, *NOISY, "--db", "same.db")
    assert "would pass" in refusal(*run, *NOISY, "--seed", 1, "--db", "other.db")
    assert spent(folder) == pytest.approx(3, abs=0.01)
    assert read_silo(joined.read_bytes()).secret.encode() not in Path("same.db").read_bytes()
    assert stat.S_IMODE(Path("same.db").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    "projects", [{"http://example.org/": 11}, {"https://example.org/": 11, "https://b.org/": 3}]
)
def test_join_asks_before_it_exposes_the_rows(projects, client_folder):
    submit("f", *NOISY)
    command = join("f", folder := client_folder(projects), "--project", "example.org")
    assert "could read" in refusal(*command)
    assert not (folder / "exact_private").exists()
    exact(*command, "--yes")
