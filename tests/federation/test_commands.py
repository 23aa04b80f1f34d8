"""`exact federate` on this machine."""

import csv
import json
import os
import signal
from concurrent.futures import Future
from itertools import islice
from pathlib import Path

import pytest

from exact_boinc.local.runner import run_study
from exact_boinc.local.workers import JobError
from exact_boinc.store.database import Store
from exact_boinc.studies.federation import comparisons
from exact_boinc.studies.federation.federation import Federation
from exact_boinc.studies.lifecycle import pause, resume
from exact_boinc.studies.study import StudyError
from exact_core.federated.federation import federate
from exact_core.formats.optimizer import read_optimizer
from exact_core.jobs import run_job
from tests.support.boinc_client import wait_until
from tests.support.cli import exact, refusal, start_exact
from tests.support.datasets import write_rows
from tests.support.federations import (
    COLUMNS,
    answered,
    finish,
    patients,
    quick_data,
    quick_federation,
    quick_settings,
    write_patients,
)


def status(name="patients"):
    return json.loads(exact("status", name, "--json"))


def exported(*options):
    exact("export", "patients", "-o", "learned.optimizer", *options)
    return read_optimizer(Path("learned.optimizer").read_bytes())


@pytest.fixture
def federation(quick):
    with Store.open(create=True) as store:
        yield quick_federation(store, Path())


def test_run_status_export_and_more_rounds(quick):
    printed = exact("federate", "run", *quick, "--seed", 6, "--aggregate", "spearman")
    settings = quick_settings(seed=6, aggregate="spearman")
    *_, last = federate(settings, quick_data(Path(), settings).silos)
    assert (exported(), exported("--silo", 2)) == (last.overall, last.optimizers[2])

    found = status()
    assert (found["kind"], found["state"], found["rounds_done"]) == ("federation", "finished", 2)
    assert [silo["hidden"] for silo in found["silos"]] == [[3], [4], [3, 2]]
    assert found["digest"] in printed
    assert exact("status", "patients") == printed
    assert "2 of 2 rounds" in exact("status")

    exact("export", "patients", "-o", "rounds.csv")
    *_, row = csv.DictReader(Path("rounds.csv").read_text().splitlines())
    assert (row["round"], row["silo"], float(row["share_1"])) == ("2", "3", last.shares[3][1])

    assert exact("resume", "patients") == printed
    assert "3 of 3 rounds" in exact("resume", "patients", "--rounds", 3, "--workers", 1)


@pytest.mark.parametrize("command", ["status", "pause", "resume", "cancel", "export"])
def test_a_command_for_every_study_is_refused_under_federate_by_its_right_name(command):
    assert f"use `exact {command}`" in refusal("federate", command, "patients")


def test_silos_from_a_column_from_files_and_from_a_skewed_split(quick):
    def silos_of(name, *arguments):
        exact("federate", "submit", "--yes", *arguments, "--label", "outcome", "--name", name)
        return [silo["rows"] for silo in status(name)["silos"]]

    wards = [[*row, "north" if n % 4 else "south"] for n, row in enumerate(patients(400))]
    write_rows(Path("wards.csv"), [[*COLUMNS, "ward"], *wards])
    north, south = silos_of("column", "wards.csv", "--silo-column", "ward", "--hidden", "3,4")
    assert north > 2 * south

    small, large = silos_of("files", write_patients(Path("small.csv"), 100, 1), "patients.csv")
    assert large > 2 * small

    assert (
        len(silos_of("skewed", "patients.csv", "--split", "label-skewed", "--hidden", "3,3")) == 2
    )
    with Store.open() as store:
        assert Federation.find(store)[-1].settings.split.kind == "label-skewed"


def test_the_comparison_is_kept_until_it_is_out_of_date(federation, monkeypatch):
    assert "has not finished a round" in refusal("federate", "compare", "patients")
    finish(federation)
    printed = exact("federate", "compare", "patients", "--json", "--workers", 2)
    optimizers = json.loads(printed)["optimizers"]
    learned = [f"lstm-{arm}" for arm in ("federated", "local", "centralized")]
    for name in [*learned, "adam-tuned", "rmsprop-tuned", "sgd-tuned"]:
        assert optimizers[name].keys() >= {"mean_loss", "final_loss", "accuracy", "f1"}
    assert optimizers["lstm-federated"]["mean_loss"] < optimizers["sgd-default"]["mean_loss"]

    with monkeypatch.context() as patch:
        patch.delattr(comparisons, "compare")
        assert exact("federate", "compare", "patients", "--json") == printed
        table = exact("federate", "compare", "patients")
    assert f"{optimizers['adam-tuned']['mean_loss']:.3f} +/- " in table

    longer = json.loads(exact("federate", "compare", "patients", "--json", "--steps", 30))
    assert len(longer["optimizers"]["adam-tuned"]["curve"]) == 30
    exact("resume", "patients", "--rounds", 3, "--workers", 1)
    assert json.loads(exact("federate", "compare", "patients", "--json", "--steps", 30)) != longer


class Inline:
    """Runs each job as it is submitted, and fails the one whose place is `failing`."""

    count = 1

    def __init__(self, failing=None):
        self.submitted, self._failing = 0, failing

    def share_cores(self, useful_threads):
        pass

    def fit_memory(self, job_bytes):
        pass

    def submit(self, job, data):
        self.submitted += 1
        future = Future()
        if self.submitted == self._failing:
            future.set_exception(JobError("no memory"))
        else:
            future.set_result(run_job(job, data))
        return future


def test_a_failed_job_stops_the_run_and_only_that_job_is_done_again(federation):
    with pytest.raises(StudyError, match="round 1 of silo 2 failed: no memory"):
        run_study(federation, Inline(failing=1))
    assert (federation.state(), answered(federation)) == ("interrupted", 2)
    resume(federation)
    run_study(federation, workers := Inline())
    assert (federation.state(), workers.submitted) == ("finished", 1 + 3)


def test_ctrl_c_and_kill_9_lose_no_finished_job(quick):
    settings = quick_settings(rounds=10_000)
    with Store.open(create=True) as store:
        federation = quick_federation(store, Path(), rounds=10_000)

        def jobs_done():
            return store.read(
                lambda _: 3 * federation.progress().rounds_done + answered(federation)
            )

        for number in signal.SIGINT, signal.SIGKILL:
            before = jobs_done()
            process = start_exact("resume", "patients", "--workers", 1)
            seen = wait_until(lambda: (done := jobs_done()) > before and done, "a job")  # noqa: B023
            os.killpg(process.pid, number)
            _, errors = process.communicate()
            assert ("exact resume patients" in errors) == (number == signal.SIGINT)
            assert federation.state() == "interrupted"
            assert jobs_done() >= seen
        before, workers = jobs_done(), Inline()
        run_study(federation, workers, lambda: workers.submitted == 3 and pause(federation))
        assert jobs_done() == before + 3
    outcomes = federate(settings, quick_data(Path(), settings).silos)
    assert exported() == next(islice(outcomes, status()["rounds_done"] - 1, None)).overall


def test_pause_and_cancel(federation):
    exact("pause", "patients")
    assert status()["state"] == "paused"
    exact("cancel", "patients")
    assert "was cancelled" in refusal("resume", "patients")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run --hidden 5,,10", "give each silo's width"),
        ("run --hidden 0", "hidden"),
        ("run --rounds 0", "rounds"),
        ("run --seed -1", "seed"),
        ("run --site 2", "give the silo's data"),
        ("run --site 9=patients.csv", "no silo 9"),
        ("run --silo-column ward", "ward"),
        ("submit --private two", "is not like SILO[=HOST]"),
        ("submit --private 2 --private 2", "given twice"),
        ("submit --private 2=0", "0 is not in the range"),
        ("submit --private 2=5 --private 3=5", "has silo 2 already"),
        ("submit --min-silos 4", "cannot need 4 silos"),
        ("submit --deadline-hours nan", "the deadline must be"),
    ],
)
def test_a_bad_request_names_its_cause_and_stores_nothing(quick, arguments, cause):
    assert cause in refusal("federate", *arguments.split(), *quick)
    with Store.open(create=True) as store:
        assert Federation.find(store) == []


def test_a_misspelt_setting_is_named(quick):
    Path("quick.toml").write_text("[training]\nepisode = 3\n")
    assert "did you mean training.episodes?" in refusal("federate", "run", *quick)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("export patients -o x.svg", "must end in .model"),
        ("export patients -o x.onnx", "choose with --silo"),
        ("export patients -o x.optimizer", "has not finished a round"),
        ("export patients -o x.optimizer --silo 4", "no silo 4"),
        ("export patients -o x.csv --silo 1", "leave out --silo"),
        ("export patients -o x.csv --genome 1", "has no genomes"),
        ("resume patients --genomes 5", "whose budget is --rounds"),
        ("federate enrol patients 1 5", "is not private"),
        ("federate compare nobody", "there is no federation named 'nobody'"),
        ("federate compare patients --seeds 0", "seeds"),
    ],
)
def test_a_command_that_does_not_suit_a_federation(federation, arguments, cause):
    assert cause in refusal(*arguments.split())
