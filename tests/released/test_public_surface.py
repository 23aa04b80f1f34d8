"""The commands, options and variables of c736d69. Later releases may add, and never remove."""

import csv
import json
import re
import shutil
import socket
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import onnx
import openpyxl
import pytest

import exact_boinc
from tests.released.inputs import PROJECT_URL, stripes, write_client_folder
from tests.released.studies import exported, rows, status
from tests.support.boinc_project import KEY, dummy_bundle, dummy_wrapped_bundle, make_project
from tests.support.cli import exact, refusal, start_exact
from tests.support.datasets import write_rows
from tests.support.federations import COLUMNS, patients, write_patients
from tests.support.system import require_module, require_program

pytestmark = pytest.mark.usefixtures("inputs")

TABLE = "--shape --label --ignore --sheet --decimal --encoding"
DATA = f"--size --colour {TABLE}"
SEARCH = (
    f"{DATA} --name --preset --config --minutes --genomes --max-weights --max-macs --seed"
    " --learn-from --optimizer --db"
)
FEDERATION = (
    f"{DATA} --name --hidden --rounds --episodes --aggregate --split --silo-column --seed"
    " --config --db"
)
CONTROL = {
    "status": "--json --db",
    "pause": "--db",
    "cancel": "--db",
    "resume": "--minutes --genomes --rounds --workers --mpi --db",
    "export": "-o --output --genome --ensemble --silo --db",
}
OPTIONS = {
    "": "--version -h --help",
    **CONTROL,
    "run": f"{SEARCH} --workers --mpi",
    "submit": f"{SEARCH} --epochs --job-minutes",
    "train": f"{DATA} -o --output --epochs --batch-size --limit --shift --flip --seed --optimizer",
    "verify": "--db",
    "predict": f"{TABLE} --json",
    "report": "-o --output --test-all --db",
    "dashboard": "--host --port --allow-host --db",
    "benchmark": "--batch-size --json",
    "data inspect": f"{DATA} --as --json",
    "project install": "--app --wrapper --db --dry-run",
    "project check": "",
    **{f"federate {command}": options for command, options in CONTROL.items()},
    "federate run": f"{FEDERATION} --site --workers --mpi",
    "federate submit": f"{FEDERATION} --private --deadline-hours --min-silos --attempts",
    "federate enrol": "--db",
    "federate join": f"{DATA} --boinc-dir --project",
    "federate compare": "--seeds --steps --fine-tune-episodes --workers --json --db",
}

SHORT = "--preset", "paper", "--config", "short.toml"
PATIENTS = "patients.csv", "--label", "outcome", "--config", "quick.toml"


def printed(*arguments):
    return json.loads(exact(*arguments, "--json"))


@pytest.mark.parametrize("command", OPTIONS)
def test_a_command_still_has_its_options(command):
    listed = re.findall(r"^  (-[\w-]+)(?:, (--[\w-]+))?", exact(*command.split(), "-h"), re.M)
    assert {name for pair in listed for name in pair} >= {"--help", *OPTIONS[command].split()}


def test_the_version():
    assert re.search(r"\d+\.\d+", exact("--version"))


def test_a_search_from_its_start_to_its_exports(released):
    limits = "--minutes", 9, "--genomes", 3, "--max-weights", 900, "--max-macs", 20_000
    options = "--name", "s", "--seed", 7, "--optimizer", released / "learned.optimizer"
    exact("run", "stripes.npz", *SHORT, *limits, *options, "--workers", 1, "--db", "exact.db")
    exact("resume", "s", "--genomes", 4, "--minutes", 10, "--workers", 1)
    found = status("s")
    assert (found["state"], found["seed"], found["genomes_evaluated"]) == ("finished", 7, 4)
    assert found["budget"].items() >= {"genomes": 4, "minutes": 10}.items()
    assert all(int(row["weights"]) <= 900 and int(row["macs"]) <= 20_000 for row in rows("s"))
    assert found["best"]["digest"] in exact("verify", "s").split()

    assert len(json.loads(exported("s", ".json", "--genome", 1))["edges"]) == 3
    assert b"<svg" in exported("s", ".svg")
    onnx.checker.check_model(onnx.load_from_string(exported("s", ".onnx")), full_check=True)
    exact("export", "s", "--output", "s.model")
    assert exact_boinc.load_model("s.model").shape == (1, 8, 8)
    exact("report", "s", "--output", "s.html", "--test-all", "--db", "exact.db")
    assert "<svg" in Path("s.html").read_text(encoding="utf-8")
    assert all(row["test_accuracy"] for row in rows("s") if row["in_population"] == "True")


@pytest.mark.parametrize("preset", ["fast", "paper", "paper-fixed"])
def test_a_submitted_search_is_paused_resumed_and_cancelled(preset):
    length = ("--epochs", 2) if preset == "paper" else ("--job-minutes", 1)
    exact("submit", "stripes.npz", "--preset", preset, *length, "--genomes", 3)
    for command, state in ("pause", "paused"), ("resume", "running"), ("cancel", "cancelled"):
        exact(command, "stripes", "--db", "exact.db")
        found = status("stripes")
        assert (found["state"], found["engine"], found["preset"]) == (state, "boinc", preset)


def test_training_and_predicting(released):
    learned = "--optimizer", released / "learned.optimizer"
    changes = [(), ("--batch-size", 9), ("--limit", 60), ("--shift", 1), ("--flip",), ("--seed", 1)]
    models = set()
    for change in *changes, learned:
        train = "train", released / "best.model", "stripes.npz", "--epochs", 1
        exact(*train, "--output", "t.model", *change)
        models.add(Path("t.model").read_bytes())
    assert len(models) == 7

    predict = "predict", "t.model", released / "unseen.npy"
    table = list(csv.DictReader(exact(*predict).splitlines()))
    lines = list(map(json.loads, exact(*predict, "--json").splitlines()))
    assert len(table) == 6
    for row, line in zip(table, lines, strict=True):
        assert (row["input"], row["label"]) == (line["input"], line["label"])
        best = max(line["probabilities"].values())
        assert float(row["probability"]) == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize("topology", ["small", "medium", "paper", "layered"])
def test_a_built_in_topology_is_known(topology):
    # The stripes fit none of them, and the refusal says what would.
    assert "28" in refusal("train", topology, "stripes.npz", "-o", "t.model")


def test_a_topology_written_by_hand():
    sides = [("input", 0, 8), ("hidden", 0.5, 4), *[("output", 1, 1)] * 3]
    nodes = [
        {"id": number, "kind": kind, "depth": depth, "height": side, "width": side}
        for number, (kind, depth, side) in enumerate(sides)
    ]
    edges = [{"source": 1, "target": target, "enabled": True} for target in (2, 3, 4)]
    edges.append({"source": 0, "target": 1, "pools": True})
    Path("net.json").write_text(json.dumps({"nodes": nodes, "edges": edges}))
    exact("train", "net.json", "stripes.npz", "-o", "t.model", "--epochs", 1)
    assert exact_boinc.load_model("t.model").labels.tolist() == [0, 1, 2]


def test_the_benchmark_on_a_chosen_code_path(monkeypatch):
    monkeypatch.setenv("EXACT_SIMD", "scalar")
    speed = printed("benchmark", "small", "--batch-size", 2)
    assert speed["simd"] == "scalar"
    assert (
        min(speed["images_per_second"], speed["peak_macs_per_second"], speed["share_of_peak"]) > 0
    )


def test_the_options_for_reading_data(released):
    images, labels = stripes(30)
    table = [["id", "sorté", *(f"p{n}" for n in range(64))]]
    table += [[n, int(labels[n]), *images[n].ravel().tolist()] for n in range(30)]
    text = "".join(";".join(map(str, row)) + "\n" for row in table)
    Path("table.csv").write_text(text.replace(";255", ";255,0"), encoding="cp1252")
    book = openpyxl.Workbook()
    for sheet, part in (book.active, table[:9]), (book.create_sheet("all"), table):
        for row in part:
            sheet.append(row)
    book.save("table.xlsx")

    columns = "--label", "sorté", "--ignore", "id"
    for source in (
        ("table.csv", "--encoding", "cp1252", "--decimal", ",", *columns),
        ("table.xlsx", "--sheet", "all", *columns),
    ):
        inspect = "data", "inspect", *source
        found = printed(*inspect, "--as", "images", "--shape", "4x16", "--colour", "grey")
        assert (found["examples"], found["shape"]) == (30, [1, 4, 16])
        assert found["classes"] == {"0": 10, "1": 10, "2": 10}
        assert found.keys() >= {"digest", "parts", "notes", "warnings"}
        assert printed(*inspect, "--size", "4x6", "--colour", "rgb")["shape"] == [3, 4, 6]
        assert printed(*inspect, "--as", "features")["features"] == table[0][2:]
        predicted = exact("predict", released / "best.model", *source, "--shape", "8x8")
        assert len(predicted.splitlines()) == 31


def test_the_variable_that_names_the_store(monkeypatch):
    monkeypatch.setenv("EXACT_DB", "other.db")
    exact("submit", "stripes.npz", *SHORT)
    assert not Path("exact.db").exists()
    assert [each["name"] for each in printed("status", "--db", "sqlite:///other.db")] == ["stripes"]


@pytest.mark.parametrize("name", ["mnist", "fashion-mnist"])
def test_the_variable_that_names_the_data_folder(monkeypatch, name):
    Path("sets", name).mkdir(parents=True)
    np.savez(Path("sets", name, "train.npz"), images=stripes()[0], labels=stripes()[1])
    monkeypatch.setenv("EXACT_DATA", "sets")
    assert str(Path("sets", name)) in refusal("data", "inspect", name)


def test_the_variable_that_names_the_mirror(monkeypatch, tmp_path):
    if Path("/usr/share/datasets/mnist").is_dir():
        pytest.skip("this machine's own MNIST comes before any mirror")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        mirror = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setenv("EXACT_MIRROR", mirror)
        assert f"{mirror}/mnist" in refusal("data", "inspect", "mnist")


def test_the_sample_that_comes_with_the_package():
    assert printed("data", "inspect", "mnist-sample")["examples"] == 12_000


def test_a_federation_from_its_start_to_its_comparison():
    site = write_patients(Path("site.csv"), 41, seed=3)
    options = "--hidden", "2,3x2,2", "--rounds", 1, "--episodes", 2, "--seed", 4, "--name", "f"
    choices = "--aggregate", "spearman", "--split", "label-skewed", "--site", f"3={site}"
    exact("federate", "run", *PATIENTS, *options, *choices, "--workers", 1)
    exact("federate", "resume", "f", "--rounds", 2, "--workers", 1)
    found = printed("federate", "status", "f")
    assert (found["rounds_done"], found["aggregate"], found["seed"]) == (2, "spearman", 4)
    assert [silo["hidden"] for silo in found["silos"]] == [[2], [3, 2], [2]]
    assert found["silos"][2]["rows"] == 41
    exact("federate", "export", "f", "-o", "f.optimizer")
    assert Path("f.optimizer").read_text().split()[-1] == found["digest"]

    options = "--seeds", 1, "--steps", 7, "--fine-tune-episodes", 1, "--workers", 1
    compared = printed("federate", "compare", "f", *options)
    assert len(compared["optimizers"]["lstm-federated"]["curve"]) == 7
    exact("report", "f", "-o", "f.html")
    assert "<svg" in Path("f.html").read_text(encoding="utf-8")


def test_silos_from_a_column_and_from_files():
    wards = [["ward", *COLUMNS], *(["ab"[n % 2], *row] for n, row in enumerate(patients()))]
    by_column = write_rows(Path("wards.csv"), wards), "--silo-column", "ward", "--hidden", "2,2"
    by_file = "patients.csv", write_patients(Path("more.csv"), seed=1), "--split", "even"
    for name, data in ("fedavg", by_column), ("pearson", by_file):
        exact(
            "federate", "submit", *data, "--label", "outcome", "--aggregate", name, "--name", name
        )
        assert (status(name)["aggregate"], len(status(name)["silos"])) == (name, 2)


def test_a_submitted_federation_gets_its_sites_and_is_controlled():
    policy = "--deadline-hours", 1.5, "--min-silos", 3, "--attempts", 2
    exact("federate", "submit", *PATIENTS, "--private", "2=12", "--private", 3, *policy)
    assert status("patients")["silos"][2]["state"] == "not enrolled"
    exact("federate", "export", "patients", "-o", "agreed.common")
    client = "--boinc-dir", write_client_folder(Path("client"), 17), "--project", PROJECT_URL
    assert "17" in exact("federate", "join", "agreed.common", *PATIENTS[:3], *client)
    exact("federate", "enrol", "patients", 3, 17, "--db", "exact.db")
    for command, state in ("pause", "paused"), ("resume", "running"), ("cancel", "cancelled"):
        exact("federate", command, "patients")
        assert status("patients")["state"] == state
    assert [silo["host"] for silo in status("patients")["silos"]] == [None, 12, 17]
    assert status("patients")["min_silos"] == 3


def test_a_search_on_mpi_ranks():
    require_module("mpi4py", "pip install mpi4py")
    mpiexec = [require_program("mpiexec", "openmpi-bin"), "--allow-run-as-root", "--oversubscribe"]
    mpiexec += ["--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo", "-n", "2"]
    runner = start_exact("run", "stripes.npz", *SHORT, "--genomes", 2, "--mpi", under=mpiexec)
    log = runner.communicate()
    assert status("stripes")["genomes_evaluated"] == 2, log


def test_the_dashboards_routes(released):
    shutil.copy(released / "store.db", "old.db")
    exact("status", "--db", "old.db")  # The dashboard itself migrates no store.
    options = "--host", "127.0.0.1", "--port", 0, "--allow-host", "lab.example", "--db", "old.db"
    with start_exact("dashboard", *options) as process:
        try:
            address = urlsplit(re.search(r"http://\S+", process.stdout.readline())[0]).netloc
            for path, code, word in (
                ("/", 200, "interrupted"),
                ("/report?name=paper", 200, "<svg"),
                ("/report?name=federation", 200, "<svg"),
                ("/report?name=unknown", 404, "unknown"),
            ):
                with closing(HTTPConnection(address)) as connection:
                    connection.request("GET", path, headers={"Host": "lab.example"})
                    response = connection.getresponse()
                    assert (response.status, word in response.read().decode()) == (code, True)
        finally:
            process.kill()


def test_a_project_is_installed_and_checked(tmp_path, mariadb, monkeypatch):
    root, store = tmp_path / "project", mariadb.new_database()
    make_project(root, mariadb, monkeypatch)
    wrapper = (
        b"MZ".ljust(0x3C, b"\0") + b"\x40\0\0\0PE\0\0\x64\x86job_desc\0fraction_done_filename\0"
    )
    Path("wrapper.exe").write_bytes(wrapper)
    Path("wrapper.exe.sig").write_text(KEY.sign(wrapper))
    install = (
        *("project", "install", root, "--db", store, "--app", dummy_bundle(Path("app"))),
        *("--app", dummy_wrapped_bundle(Path("win"), "windows-x86_64"), "--wrapper", "wrapper.exe"),
    )
    exact(*install, "--dry-run")
    assert not (root / "bin" / "exact_assimilator").exists()
    exact(*install)
    assert (root / "bin" / "exact_assimilator").exists()
    assert printed("status", "--db", store) == []
    # No daemon runs.
    check = start_exact("project", "check", root)
    assert ("exact_assimilator" in check.communicate()[0], check.returncode) == (True, 1)
