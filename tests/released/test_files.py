"""A release's jobs, checkpoints, models, optimizers and silo files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import exact_boinc
from exact_core import jobs
from exact_core.federated.privacy.ledger import Ledger
from exact_core.federated.silo_file import agreement_of, read_silo
from exact_core.federated.sites.outcome import Outcome, write_outcome
from tests.released import studies
from tests.released.inputs import write_client_folder
from tests.support.cli import exact, refusal, start_exact
from tests.support.federations import quick_settings


@pytest.mark.parametrize("name", ["training", "round", "private-round"])
def test_a_job_gives_the_same_bytes_from_its_start_and_from_its_checkpoint(released, name):
    job, data, checkpoint, result = (
        (released / f"{name}.{part}").read_bytes()
        for part in ("job", "data", "checkpoint", "result")
    )
    assert jobs.run_job(job, data) == result
    run = jobs.start(job, data, checkpoint)
    assert 0 < run.progress < 1
    while not run.done:
        run.advance()
    assert run.result() == result


def test_a_model_predicts_the_same_and_is_written_again_byte_for_byte(released, expected):
    model = exact_boinc.load_model(released / "best.model")
    probabilities = model.probabilities(np.load(released / "unseen.npy"))
    assert probabilities.tolist() == [list(row.values()) for row in expected["predictions"]]
    model.save("again.model")
    assert Path("again.model").read_bytes() == (released / "best.model").read_bytes()


def test_training_takes_up_from_its_checkpoint(released):
    for name in "best.model", "stripes.npz", "trained.model.checkpoint":
        shutil.copy(released / name, ".")
    # Starting afresh would give the same model, so only the note tells the two apart.
    assert "taking up" in start_exact(*studies.TRAIN).communicate()[1].lower()
    found = Path("trained.model").read_bytes()
    assert (released / "trained.model").read_bytes() in (found, studies.without_memory(found))


@pytest.mark.parametrize("released", ["c736d69", "b9f60c4"], indirect=True)
def test_a_model_without_a_memory_is_scored_on_what_it_held_out_or_not_at_all(released, expected):
    status = expected["sqlite"]["opened"]["finished"]["status"]
    model, source = released / "best.model", released / "stripes.npz"
    for part in "test", "all":
        found = json.loads(exact("evaluate", model, source, "--part", part, "--json"))
        assert found["examples"] == status["test_images"]
    np.savez("fewer.npz", **{name: values[1:] for name, values in np.load(source).items()})
    assert "does not record" in refusal("evaluate", model, "fewer.npz", "--part", "test")
    start = "--start-from", model, "--preset", "paper" if released.name == "c736d69" else "fast"
    assert "does not record" in refusal("run", "fewer.npz", *start)
    assert "accuracy" not in exact("train", model, "fewer.npz", "-o", "on.model", "--epochs", 1)
    assert "does not record" in refusal("evaluate", "on.model", source, "--part", "test")


def test_a_stored_search_exports_a_model_that_knows_its_images(released, expected):
    db = shutil.copy(released / "store.db", ".")
    exact("export", "finished", "-o", "new.model", "--db", db)
    arrays = np.load(released / "stripes.npz")
    np.savez("reversed.npz", **{name: values[::-1] for name, values in arrays.items()})
    found = json.loads(exact("evaluate", "new.model", "reversed.npz", "--json"))
    assert found["examples"] == expected["sqlite"]["opened"]["finished"]["status"]["test_images"]


@pytest.mark.parametrize("source", ["site.csv", "site.silo"])
def test_a_site_joins_with_the_agreed_file_and_gets_the_same_silo(released, source):
    client = write_client_folder(Path("client"), host=12)
    options = "--label", "outcome", "--waive-privacy", "--boinc-dir", client
    exact("federate", "join", released / "agreed.common", released / source, *options)
    [silo] = client.glob("exact_private/*")
    stored = (released / "site.silo").read_bytes()
    if source == "site.silo":
        assert silo.read_bytes() == stored
    else:  # A table is read anew, and some of its rows are held out.
        found, recorded = read_silo(silo.read_bytes()), read_silo(stored)
        assert (agreement_of(found), found.count) == (agreement_of(recorded), recorded.count)
        assert found.test


@pytest.mark.parametrize("released", ["c736d69"], indirect=True)
def test_a_site_makes_a_model_from_a_silo_file_that_holds_out_no_rows(released):
    data, settings = read_silo((released / "site.silo").read_bytes()), quick_settings()
    outcome = Outcome(
        silo=1,
        rounds=1,
        agreement=agreement_of(data),
        settings=settings,
        payload=next(released.glob("*.optimizer")).read_bytes(),
        first=b"",
    )
    Path("site.outcome").write_bytes(write_outcome(outcome))
    scores = exact("federate", "finish", "site.outcome", released / "site.silo", "--json")
    assert json.loads(scores)["held_out_rows"] == round(len(data.rows) / 4)


@pytest.mark.parametrize("released", ["b9f60c4", "7c8ae4a"], indirect=True)
def test_a_private_site_keeps_what_it_has_spent_and_finishes(released):
    assert Ledger(released / "noisy.silo").spent() == 0.01
    silo = released / "noisy.silo"
    exact("federate", "finish", released / "noisy.outcome", silo, "-o", "site.model")
    assert len(exact("predict", "site.model", released / "site.csv").splitlines()) >= 50
