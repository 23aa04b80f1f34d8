"""`--share model`, from the command line to each site's own model."""

import csv
import json
from array import array
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from click.testing import CliRunner

import exact_boinc
from boinc_app.private_data import read_private_silo
from exact_boinc.store.database import Store
from exact_boinc.studies.federation.federation import Federation
from exact_boinc.studies.lifecycle import assimilate
from exact_cli.main import main
from exact_core import jobs
from exact_core.federated.models.files import read_model_result, write_model_result
from exact_core.federated.silo_file import read_silo
from tests.released.inputs import write_stripes
from tests.support.cli import exact, refusal
from tests.support.clinics import HEADER, clinic, write_clinics
from tests.support.datasets import write_rows
from tests.support.federations import answer, round_jobs
from tests.support.stores import leftovers

MODEL = "--label", "outcome", "--share", "model"


@pytest.fixture(autouse=True)
def clinics(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rows(Path("unseen.csv"), [HEADER, *clinic(600, 99)])
    return write_clinics()


def run(name, *arguments, rounds=8):
    exact("federate", "run", *arguments, "--name", name, "--rounds", rounds, "--workers", 1)


def public_schema():
    exact("federate", "schema", "unseen.csv", "--label", "outcome", "-o", "schema.toml")
    return "--schema", "schema.toml"


def printed(*arguments):
    return json.loads(exact(*arguments, "--json"))


def chances(model, source="unseen.csv"):
    lines = exact("predict", model, source, "--json").splitlines()
    return np.array([list(json.loads(line)["probabilities"].values()) for line in lines])


def accuracy(name, *options):
    exact("export", name, "-o", "m.model", *options)
    return np.mean((chances("m.model")[:, 0] > 0.5) == (pd.read_csv("unseen.csv").outcome == "ill"))


def test_each_site_leaves_with_a_better_model_and_is_told_so(clinics):
    outcome = CliRunner().invoke(
        main, ["federate", "run", *map(str, clinics), *MODEL, "--name", "f"]
    )
    assert "drafted a schema from the data" in outcome.stderr
    found = printed("federate", "evaluate", "f")
    assert [silo["name"] for silo in found["silos"]] == ["north", "south", "east", "west"]
    means = {
        model: np.mean([silo[model]["auc"] for silo in found["silos"]])
        for model in ("federated", "alone")
    }
    assert means["federated"] > max(means["alone"], 0.85)
    for scores in (silo[model] for silo in found["silos"] for model in means):
        for measure in "auc", "balanced_accuracy", "loss", "calibration_error":
            low, high = scores["intervals"][measure]
            assert low <= scores[measure] <= high
    exact("report", "f", "-o", "f.html")
    assert found["verdict"] in Path("f.html").read_text("utf-8")
    assert accuracy("f", "--silo", 3) > 0.8
    assert "has no optimizer" in refusal("federate", "compare", "f")
    exact("delete", "f", "--yes")
    with Store.open() as store:
        assert leftovers(store) == {}


@pytest.mark.parametrize(
    "options", [MODEL, (*MODEL, "--hidden", "5x3"), ("--label", "outcome", "--episodes", 2)]
)
def test_onnx_takes_the_raw_table_too(clinics, options):
    run("f", *clinics, *options, rounds=2)
    frame = pd.read_csv("unseen.csv", na_values="?").drop(columns="outcome")
    frame.loc[0, ["age", "pain"]] = 500, "other"
    frame.loc[1:3, "pain"] = "Sharp", " DULL ", "sHarp"
    frame.to_csv("new.csv", index=False)
    for suffix in "model", "onnx":
        exact("export", "f", "--silo", 2, "-o", f"site.{suffix}")
    session = onnxruntime.InferenceSession("site.onnx")
    names = session.get_modelmeta().custom_metadata_map
    beside = json.loads(Path("site.onnx.json").read_bytes())
    assert all(beside[key] == json.loads(names[key]) for key in ("labels", "numbers"))
    inputs = {
        part: frame[json.loads(names[part])].to_numpy(kind)
        for part, kind in (("numbers", np.float32), ("categories", object))
    }
    assert session.run(None, inputs)[0] == pytest.approx(chances("site.model", "new.csv"), abs=1e-5)


def test_a_site_may_lack_a_column_a_class_or_nearly_all_rows(clinics):
    pd.read_csv("south.csv").drop(columns="pain").to_csv("south.csv", index=False)
    pd.read_csv("east.csv").query("outcome == 'ill'").to_csv("east.csv", index=False)
    pd.read_csv("west.csv").head(1).to_csv("west.csv", index=False)
    run("f", *clinics, *MODEL)
    aucs = [silo["federated"]["auc"] for silo in printed("federate", "evaluate", "f")["silos"]]
    assert [auc is None for auc in aucs] == [False, False, True, True]
    assert accuracy("f", "--silo", 4) > 0.7
    exact("export", "f", "-o", "f.csv")
    assert float(list(csv.DictReader(Path("f.csv").read_text().splitlines()))[-1]["share_4"]) < 0.01


def test_a_column_of_sites_names_and_counts_them(clinics):
    frames = [pd.read_csv(path).assign(clinic=path.stem) for path in clinics[:3]]
    pd.concat(frames).to_csv("all.csv", index=False)
    run("f", "all.csv", *MODEL, "--silo-column", "clinic", rounds=1)
    silos = printed("status", "f")["silos"]
    assert [(it["name"], it["rows"]) for it in silos] == [
        ("east", 80),
        ("north", 80),
        ("south", 80),
    ]


def test_the_median_outvotes_a_bad_site(clinics):
    for method in "fedavg", "median":
        options = "--name", method, "--aggregate", method, "--rounds", 6
        exact("federate", "submit", *clinics, *MODEL, *options)
        with Store.open() as store:
            federation = Federation.open(store, method)
            while waiting := round_jobs(federation):
                for job in waiting:
                    result = read_model_result(answer(federation, job), job.content)
                    if job.spec.silo == 4:
                        result = replace(
                            result, parameters=array("f", (-9 * it for it in result.parameters))
                        )
                    assimilate(federation, job.number, write_model_result(result, job.content))
    assert accuracy("fedavg") < 0.6 < 0.75 < accuracy("median")


def test_images_share_a_network_from_a_search():
    write_stripes(Path("stripes.npz"))
    exact("run", "stripes.npz", "--genomes", 1, "--workers", 1)
    exact("export", "stripes", "-o", "start.model")
    Path("short.toml").write_text("model = {steps = 6, batch_size = 16}")
    options = "stripes.npz", "--share", "model", "--hidden", "0,0", "--config", "short.toml"
    for name, start in ("started", ["--start-from", "start.model"]), ("fresh", []):
        run(name, *options, *start, rounds=3)
        exact("export", name, "--silo", 1, "-o", "site.model")
        assert printed("evaluate", "site.model", "stripes.npz")["accuracy"] > 0.8
    assert all(silo["alone"]["auc"] for silo in printed("federate", "evaluate", "fresh")["silos"])
    assert "neither --hidden nor --epsilon" in refusal(
        "federate", "run", *options, "--start-from", "start.model", "--epsilon", 3
    )
    run("noisy", *options, "--epsilon", 50, rounds=2)
    exact("export", "noisy", "-o", "site.model")
    assert chances("site.model", "stripes.npz").sum(axis=1) == pytest.approx(1)


def test_an_epsilon_is_spent_by_the_last_round(clinics):
    run("f", *clinics, *(noisy := (*public_schema(), "--share", "model", "--epsilon", 8)))
    privacy = printed("status", "f")["privacy"]
    assert 7.9 < privacy["spent"] <= 8
    assert accuracy("f") > 0.7
    printed("federate", "evaluate", "f")
    exact("report", "f", "-o", "f.html")
    page = Path("f.html").read_text("utf-8")
    assert "Each patient at north, south, east, west, by noise" in page
    assert "AUC" not in page
    assert "their number cannot change" in refusal("resume", "f", "--rounds", 9)
    run("again", *clinics, *noisy)
    assert printed("status", "again")["digest"] != printed("status", "f")["digest"]


@pytest.mark.parametrize(
    ("command", "options", "cause"),
    [
        ("run", ["--epsilon", 3], "add --share model"),
        ("run", ["--share", "model", "--epsilon", 0], "privacy.epsilon"),
        ("run", ["--share", "model", "--epsilon", "nan"], "privacy.epsilon"),
        ("run", ["--share", "model", "--hidden", "3,3,4,4"], "has one shape"),
        ("run", ["--share", "model", "--aggregate", "pearson"], "by fedavg or by median"),
        ("run", ["--names", "a,b,c,c"], "4 different names"),
        ("submit", ["--share", "model", "--epsilon", 3], "protects private silos"),
    ],
)
def test_what_cannot_work_is_refused(clinics, command, options, cause):
    assert cause in refusal("federate", command, *clinics, *public_schema(), *options)


def test_no_agreed_file_holds_a_patient_unasked(clinics):
    exact("federate", "submit", *clinics, "--label", "outcome", "--name", "table")
    exact("export", "table", "-o", "table.common")
    probe = read_silo(Path("table.common").read_bytes()).probe
    labs = np.float32(pd.concat(map(pd.read_csv, clinics))["lab 3"])
    assert not np.isin(labs[np.round(labs, 1) != labs], probe.values).any()
    write_stripes(Path("s.npz"))
    exact("federate", "submit", "s.npz", "--name", "images")
    exact("export", "images", "-o", "images.common")
    assert min(read_silo(Path("images.common").read_bytes()).probe.values) < 0
    exact("federate", "submit", "s.npz", "--name", "paper", "--preset", "paper")
    assert "rows of the data as they are" in refusal("export", "paper", "-o", "paper.common")
    assert not Path("paper.common").exists()
    exact("export", "paper", "-o", "paper.common", "--yes")


def test_a_site_whose_outcome_means_the_opposite_keeps_its_own_model(clinics):
    for name, seed in ("north", 0), ("south", 1), ("east", 2), ("west", 3):
        write_rows(Path(f"{name}.csv"), [HEADER, *clinic(400, seed)])
    swapped = {"outcome": {"ill": "well", "well": "ill"}}
    pd.read_csv("west.csv").replace(swapped).to_csv("west.csv", index=False)
    Path("untuned.toml").write_text("model.tuning = false")
    run("f", *clinics, *MODEL, "--config", "untuned.toml")
    west = printed("federate", "evaluate", "f")["silos"][3]
    assert (west["kept"], west["verdict"][:19]) == ("alone", "Federating did harm")
    assert accuracy("f", "--silo", 4) < 0.3

    west = printed("federate", "evaluate", "f", "--test", "unseen.csv")["silos"][3]
    assert (west["kept"], west["held_out_rows"]) == ("shared", 600)
    assert "a site's training rows" in refusal("federate", "evaluate", "f", "--test", "north.csv")


def test_python_predicts_as_the_command_does(clinics):
    run("f", *clinics, *MODEL)
    exact_boinc.open_study("f").model().save("f.model")
    model, frame = exact_boinc.load_model("f.model"), pd.read_csv("unseen.csv", na_values="?")
    for rows in "unseen.csv", frame, frame.drop(columns="outcome").to_dict("records"):
        np.testing.assert_array_equal(model.probabilities(rows), chances("f.model"))
    assert np.mean(exact_boinc.open_study("f").model(silo=2).predict(frame) == frame.outcome) > 0.8
    with pytest.raises(exact_boinc.ExactError, match="lacks the column 'age'"):
        model.predict(frame.drop(columns="age"))


@pytest.fixture
def private(backend, tend, clinics, client_folder):
    """Runs two private sites on the stand-in, with no public data, and gives their silo files."""
    db = "--db", backend.project.store_url

    def federate(*options, limits=((), ())):
        public_schema()
        silos = "--private", "1=11", "--private", "2=12", "--names", "north,south", "--rounds", 3
        exact(
            "federate",
            "submit",
            "--yes",
            "--schema",
            "schema.toml",
            "--share",
            "model",
            "--name",
            "f",
            *silos,
            *options,
            *db,
        )
        exact("export", "f", "-o", "agreed.common", *db)
        files = {}
        for host, table, limit in zip((11, 12), clinics, limits, strict=False):
            folder = client_folder({"https://example.org/": host})
            exact(
                "federate",
                "join",
                "agreed.common",
                table,
                "--boinc-dir",
                folder,
                "--waive-privacy",
                *limit,
            )
            [files[host]] = folder.glob("exact_private/*.silo")
        for _ in range(3):
            tend()
            for host, file in files.items():
                for task in backend.fetch_targeted(host):
                    job = backend.job_of(backend.workunit(task.workunitid))
                    backend.report(task, host, jobs.run_job(job, read_private_silo(job, [file])))
        tend()
        return list(files.values()), db

    return federate


def test_a_private_site_makes_its_model_at_home_and_may_send_its_scores(private):
    (file, _), db = private()
    assert "its model is made at its site" in refusal(
        "export", "f", "--silo", 1, "-o", "a.model", *db
    )
    assert printed("federate", "evaluate", "f", *db)["gain"] is None
    exact("export", "f", "--silo", 1, "-o", "north.outcome", *db)
    exact(
        "federate", "finish", "north.outcome", file, "-o", "north.model", "--scores", "north.json"
    )
    assert len(chances("north.model")) == 600
    north, south = printed("federate", "evaluate", "f", "--add", "north.json", *db)["silos"]
    assert (north["federated"], south["federated"]) == (
        json.loads(Path("north.json").read_text())["federated"],
        None,
    )
    Path("south.json").write_text(
        Path("north.json").read_text().replace(north["payload"], "0" * 64)
    )
    assert "not for the last round" in refusal(
        "federate", "evaluate", "f", "--add", "south.json", *db
    )


def test_noisy_sites_on_boinc_end_as_a_local_run_with_their_secrets(private):
    files, db = private("--epsilon", 3, limits=((), ("--epsilon", 5)))
    assert [read_silo(file.read_bytes()).limit.epsilon for file in files] == [3, 5]
    sites = [word for silo, file in enumerate(files, 1) for word in ("--site", f"{silo}={file}")]
    run("local", "--schema", "schema.toml", "--share", "model", "--epsilon", 3, *sites, rounds=3)
    assert printed("status", "local")["digest"] == printed("status", "f", *db)["digest"]

    exact("export", "f", "--silo", 1, "-o", "north.outcome", *db)
    finish = ["federate", "finish", "north.outcome", str(files[0])]
    for leaving in ["--scores", "s.json"], ["--json"]:
        assert "cannot leave a site" in refusal(*finish, *leaving)
    said = CliRunner().invoke(main, [*finish, "-o", "north.model"])
    assert "It keeps the" in said.stdout
    assert "without noise" in said.stderr
