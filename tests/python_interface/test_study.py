"""Stored searches and federations, opened from Python."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest

import exact_boinc
from exact_boinc import ExactError, list_studies, open_study
from exact_boinc.store.database import Store
from exact_boinc.studies import lifecycle
from exact_core.jobs import run_job
from exact_core.search.budget import Budget
from tests.support.cli import exact
from tests.support.datasets import noise
from tests.support.federations import quick_federation
from tests.support.searches import play, small_search

SEARCH, FEDERATION = "stripes", "patients"


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def do_jobs(study, count):
    while count and (job := lifecycle.issue(study)):
        lifecycle.assimilate(study, job.number, run_job(job.content, study.file(job.data)))
        count -= 1


def make_studies(db=None, jobs=100, genomes=6, rounds=2):
    """Each does this many jobs, and is cut off in the next. By default both finish."""
    with Store.open(db, create=True) as store:
        for study in (
            quick_federation(store, Path.cwd(), rounds=rounds),
            small_search(store, name=SEARCH, budget=Budget(genomes)),
        ):
            do_jobs(study, jobs)
            lifecycle.issue(study)


def exported(name, suffix, *options):
    exact("export", name, "-o", output := Path(f"exported{suffix}"), *options)
    return output.read_bytes()


def outcome(name, db=None):
    """The bytes of what the study found. A search's digests cover every one of its results."""
    options = ["--db", db] if db else []
    if name == FEDERATION:
        return exported(name, ".optimizer", *options)
    digests = [row["digest"] for row in open_study(name, db=db).genomes()]
    return exported(name, ".model", *options), digests


def test_studies_are_listed_searches_first_and_oldest_first(store, store_url, tmp_path):
    assert list_studies(db=store_url) == []
    quick_federation(store, tmp_path)
    for name in "older", "newer":
        small_search(store, name=name)
    studies = list_studies(db=store_url)
    assert [(study.name, study.kind) for study in studies] == [
        ("older", "search"),
        ("newer", "search"),
        (FEDERATION, "federation"),
    ]
    assert [study.status()["name"] for study in studies] == ["older", "newer", FEDERATION]
    assert repr(studies[0]) == "<Study: search 'older'>"


@pytest.mark.parametrize("name", [SEARCH, FEDERATION])
@pytest.mark.parametrize(("jobs", "state"), [(4, "interrupted"), (100, "finished")])
def test_the_status_is_the_commands_json(name, jobs, state):
    make_studies(jobs=jobs)
    status = open_study(name).status()
    assert status == json.loads(exact("status", name, "--json"))
    assert status["state"] == state


def test_a_study_keeps_to_its_store_and_sees_it_change(tmp_path, monkeypatch):
    make_studies("chosen.db", jobs=1)
    monkeypatch.setenv("EXACT_DB", "chosen.db")
    study = open_study(SEARCH)
    exact("pause", SEARCH)
    monkeypatch.delenv("EXACT_DB")
    monkeypatch.chdir(tmp_path.parent)
    assert study.status()["state"] == "paused"


def test_genomes_are_the_rows_of_the_csv():
    make_studies(jobs=4)
    rows = open_study(SEARCH).genomes()
    header, *lines = csv.reader(exported(SEARCH, ".csv").decode().splitlines())
    assert [list(row) for row in rows] == [header] * 5
    assert [["" if cell is None else str(cell) for cell in row.values()] for row in rows] == lines
    # Unlike the file's cells, the values have types.
    assert [row["id"] for row in rows] == [1, 2, 3, 4, 5]
    assert [type(row["validation_loss"]) for row in rows] == [float] * 4 + [type(None)]


def test_the_model_is_the_one_that_the_command_exports():
    make_studies()
    study = open_study(SEARCH)
    best = study.status()["best"]["id"]
    other = next(row["id"] for row in study.genomes() if row["in_population"] and row["id"] != best)
    study.model().save("best.model")
    study.model(other).save("other.model")
    assert Path("best.model").read_bytes() == exported(SEARCH, ".model")
    assert Path("other.model").read_bytes() == exported(SEARCH, ".model", "--genome", other)
    assert Path("other.model").read_bytes() != Path("best.model").read_bytes()

    images = noise(5, 8, 8)
    expected = exact_boinc.load_model("best.model").probabilities(images)
    assert np.array_equal(study.model().probabilities(images), expected)
    assert study.model().status == study.status()


@pytest.mark.parametrize("name", [SEARCH, FEDERATION])
@pytest.mark.parametrize("paused", [False, True])
def test_resuming_gives_the_bytes_of_an_undisturbed_run(name, paused, capsys):
    make_studies("undisturbed.db")
    make_studies(jobs=2)
    if paused:
        exact("pause", name)
    study = open_study(name)
    study.resume(workers=1, progress=False)
    assert capsys.readouterr() == ("", "")
    assert study.status()["state"] == "finished"
    assert outcome(name) == outcome(name, "undisturbed.db")


def test_a_finished_search_goes_on_to_a_larger_total(capsys):
    make_studies("undisturbed.db")
    make_studies(genomes=3)
    open_study(SEARCH).resume(genomes=np.int64(6), minutes=np.float32(9), workers=np.int8(1))
    assert "6 of 6 genomes" in capsys.readouterr().err
    assert open_study(SEARCH).status()["budget"] == {"genomes": 6, "minutes": 9}
    assert outcome(SEARCH) == outcome(SEARCH, "undisturbed.db")


def test_a_finished_federation_goes_on_as_under_the_command():
    make_studies("command.db")
    make_studies()
    before = outcome(FEDERATION)
    exact("resume", FEDERATION, "--rounds=3", "--workers=1", "--db=command.db")
    open_study(FEDERATION).resume(rounds=np.int64(3), workers=1)
    assert before != outcome(FEDERATION) == outcome(FEDERATION, "command.db")


@pytest.mark.parametrize("name", [SEARCH, FEDERATION])
def test_resuming_with_a_spent_budget_changes_nothing(name):
    make_studies()
    study = open_study(name)
    before = study.status()
    study.resume()
    assert study.status() == before


def test_a_search_on_boinc_is_resumed_but_not_run_here():
    with Store.open(create=True) as store:
        lifecycle.pause(small_search(store, name=SEARCH, engine="boinc"))
    study = open_study(SEARCH)
    study.resume()
    assert (study.status()["state"], study.genomes()) == ("running", [])


@pytest.mark.parametrize("name", [SEARCH, FEDERATION])
def test_the_report_is_the_commands(name):
    def undated(path):
        return re.sub(r"\d{4}-\d\d-\d\d.\d\d:\d\d(:\d\d)?", "", Path(path).read_text("utf-8"))

    make_studies()
    open_study(name).write_report("python.html")
    exact("report", name, "-o", "command.html")
    assert undated("python.html") == undated("command.html")
    assert re.search(f"<title>[^<]*{name}", undated("python.html"))


@pytest.mark.parametrize("call", [list_studies, lambda: open_study(SEARCH)])
def test_a_missing_store_is_named_and_not_made(call, tmp_path):
    with pytest.raises(ExactError, match=r"exact\.db"):
        call()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "call", "message"),
    [
        ("strips", repr, "no study named 'strips'; the store has .*stripes"),
        (FEDERATION, lambda study: study.genomes(), "is a federation, not a search"),
        (FEDERATION, lambda study: study.model(), "each silo has a model of its own"),
        (FEDERATION, lambda study: study.resume(genomes=9), "is a federation, whose .*rounds"),
        (FEDERATION, lambda study: study.resume(rounds=0), "give a total of 1 to"),
        (SEARCH, lambda study: study.model(), "no trained genome yet"),
        (SEARCH, lambda study: study.model(99), "no genome 99"),
        (SEARCH, lambda study: study.resume(rounds=9), "is a search, whose .*genomes"),
        (SEARCH, lambda study: study.resume(minutes=0), "more than 0 minutes"),
        (SEARCH, lambda study: study.resume(workers=0), "workers must be 1 or more"),
        (SEARCH, lambda study: study.write_report("report.pdf"), r"must end in \.html"),
    ],
)
def test_a_refusal_says_why_and_changes_nothing(name, call, message):
    make_studies(jobs=0)
    before = [study.status() for study in list_studies()]
    with pytest.raises(ExactError, match=message):
        call(open_study(name))
    assert [study.status() for study in list_studies()] == before


def test_a_genome_whose_weights_are_gone_has_no_model():
    with Store.open(create=True) as store:
        jobs = play(small_search(store, name=SEARCH), [1, 2, 3, 4, 5, 6, 97, 98, 99])
    dearest = max(jobs[6:], key=lambda job: job.spec.genome.cost.macs).number
    with pytest.raises(ExactError, match=f"the weights of genome {dearest} are not kept"):
        open_study(SEARCH).model(dearest)


@pytest.mark.parametrize("name", [SEARCH, FEDERATION])
def test_a_cancelled_study_cannot_be_resumed(name):
    make_studies(jobs=0)
    exact("cancel", name)
    with pytest.raises(ExactError, match="was cancelled"):
        open_study(name).resume()
