"""Every script of benchmarks/, at a tiny size. Nothing here depends on how long one takes."""

import inspect
import math
import re
import subprocess
import sys

import numpy as np
import pytest

import exact_boinc
from exact_core.formats.topology import load_network
from exact_core.kernel.cpu import usable_paths
from tests.support.clinics import write_clinics
from tests.support.datasets import noise, save_image, write_rows
from tests.support.system import ROOT, require_module, require_program

pytestmark = pytest.mark.slow

FOLDER = ROOT / "benchmarks"
SCRIPTS = sorted(path.stem for path in FOLDER.glob("[!_]*.py"))


@pytest.fixture
def run(request, monkeypatch):
    """Runs the script that the test is named after, in the way that its own help shows."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # On a busy machine, PyTorch's threads spin.
    name = script_of(request.node.originalname)
    path = FOLDER / f"{name}.py"
    module = f"benchmarks.{name}"
    command = [sys.executable, *(["-m", module] if f"-m {module}" in path.read_text() else [path])]

    def output(*arguments, statuses=(0,)):
        done = subprocess.run(
            [*command, *map(str, arguments)], cwd=ROOT, capture_output=True, text=True
        )
        assert done.returncode in statuses, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done.stdout

    return output


def script_of(test):
    return max(
        (name for name in SCRIPTS if f"{test}_".startswith(f"test_{name}_")), key=len, default=None
    )


@pytest.mark.parametrize("script", SCRIPTS)
def test_every_script_is_run(script, request):
    tests = [
        name
        for name, test in vars(request.module).items()
        if script_of(name) == script and "run" in inspect.signature(test).parameters
    ]
    assert tests, f"add test_{script}_...(run), with arguments that make it tiny"


def bars(folder, side, classes, training, test):
    """Each class has a bright row of its own, which any network soon finds."""
    arrays = {}
    for suffix, count in ("", training), ("_test", test):
        images, labels = noise(count, side, side, seed=count) // 2, np.arange(count) % classes
        images[np.arange(count), 2 * labels + 1] = 255
        arrays |= {f"x{suffix}": images, f"y{suffix}": labels}
    np.savez(path := folder / f"bars-{side}.npz", **arrays)
    return path


@pytest.fixture
def like_mnist(tmp_path):
    return bars(tmp_path, 28, 10, training=300, test=60)


@pytest.fixture
def small_images(tmp_path):
    return bars(tmp_path, 8, 3, training=300, test=60)


@pytest.fixture
def short_jobs(tmp_path):
    path = tmp_path / "short.toml"
    path.write_text("[training]\nepochs = 2\nshift = 0\n")
    return path


def numbers(pattern, output):
    """What each # stands for, in the one place where the pattern fits."""
    [found] = re.finditer(pattern.replace("#", r"(-?\d[\d,]*(?:\.\d+)?)"), output)
    return [float(number.replace(",", "")) for number in found.groups()]


def table_rows(output):
    """The cells of the Markdown tables, without their headings."""
    bodies = re.findall(r"^\|---.*\n((?:\|.*\n)*)", output, re.MULTILINE)
    return [
        [cell.strip(" `") for cell in line.split("|")[1:-1]]
        for line in "".join(bodies).splitlines()
    ]


def test_suite_scores_each_arm(run, small_images):
    arms = "search", "usual", "random"
    output = run(small_images, *(f"--arm={arm}" for arm in arms), "--minutes=0.03", "--seed=1")
    means = [row for row in table_rows(output) if row[0] == "mean"]
    assert [(row[1], float(row[3][:-1]) > 60) for row in means] == [(arm, True) for arm in arms]


def test_daemon_scale_takes_every_genome_through_the_daemons(run):
    require_module("MySQLdb", "pip install mysqlclient")
    require_program("mariadbd", "mariadb-server")
    output = run("--results=20", "--in-flight=10", "--batch=4", "--topology=small", "--repeats=1")
    assert numbers("# results, and # jobs in flight", output)[1] == 10
    [weights] = numbers("weights: #", output)
    assert weights == pytest.approx(load_network("small")[0].cost.weights, rel=0.5)
    assert numbers("inserted: #%", output)[0] > 0
    assert "tasks a second" in output


def test_daemon_scale_merges_layers_and_counts_their_traffic(run, small_images):
    require_module("MySQLdb", "pip install mysqlclient")
    require_program("mariadbd", "mariadb-server")
    sizes = "--results=20", "--in-flight=10", "--batch=2", "--repeats=1"
    output = run("--preset=fast", "--data", small_images, *sizes)
    assert numbers("merged: #%", output)[0] > 70
    [weights] = numbers("weights: #", output)
    assert all(1.5 < size / weights < 3 for size in numbers("# bytes down and # up", output))


def test_data_import_stores_every_image_of_every_form(run):
    stored = re.findall(r"^(\w+) +(\d+) images", run("--images=200"), re.MULTILINE)
    assert stored == [(form, "200") for form in ("idx", "npz", "csv", "png")]


def test_federation_experiments_pair_each_arm_with_the_federated_one(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tables = [path.resolve() for path in write_clinics(names=["north", "south"])]
    output = run(*tables, "--label", "outcome", "--federations", 1)
    [ours], [untuned] = (numbers(f"{arm} . #", output) for arm in ("lstm-federated", "sgd-default"))
    assert f"{ours / untuned - 1:+.0%}"[:-2] in output.partition("sgd-default")[2]
    assert ours < untuned


def test_job_memory_measures_a_worker(run, like_mnist):
    images, megabytes = numbers("# training images: # MB", run(like_mnist))
    assert images == 300
    # A batch's maps and their gradients, as floats.
    assert 2 * 4 * 50 * load_network("paper")[0].cost.pixels / 1e6 < megabytes < 500


@pytest.mark.parametrize("hosts", ["--keep-best", "--hostile=0.3"])
def test_many_hosts_learn_although_some_are_lost_or_hostile(run, small_images, hosts):
    tiny = "--size=8", "--round-trips=8", "--job-images=540", "--width=4", "--seed=0"
    rows = table_rows(run(small_images, 1, 4, *tiny, "--spread=1", "--lost=0.2", hosts))
    assert [row[:2] for row in rows] == [["1", "0"], ["1", "mean"], ["4", "0"], ["4", "mean"]]
    assert float(rows[-1][-1].rstrip("%")) > 60
    assert (int(rows[2][3]) > 0) == (hosts != "--keep-best")


def test_many_hosts_race_with_the_searchs_own_settings(run, small_images):
    rows = table_rows(run(small_images, 2, "--arm=search", "--round-trips=12", "--seed=0"))
    assert float(rows[-1][-1].rstrip("%")) > 60


def test_kernel_speed_gives_pytorch_the_same_networks(run):
    require_module("torch", "make reference")
    names = "small", "layered"
    output = run(
        *(f"--topology={name}" for name in names), "--paths-on=small", "--laps=1", "--seconds=0.001"
    )
    rows = table_rows(output)
    assert [row[:2] for row in rows[:4]] == [
        [name, batch] for name in names for batch in ("50", "64")
    ]
    assert tuple(row[0] for row in rows[4:]) == usable_paths()
    weights = numbers("filter weights: `small` #; `layered` #", output)
    assert weights == [load_network(name)[0].cost.weights for name in names]


def test_layer_speed_finds_the_chosen_tile_the_more_accurate(run):
    require_module("torch", "make reference")
    output = run("--laps=1", "--batch=4", "--threads=1", "--large-side=32", "--large-batch=2")
    rows = table_rows(output)
    assert [row[0] for row in rows[2:6]] == ["signal", "depthwise", "stem CNN", "ResNet-18"]
    usual, chosen = (float(row[2]) for row in rows if row[0] == "4x4")
    assert 0 < chosen < usual < 1e-5


def test_learning_rate_trains_at_each_rate(run, like_mnist):
    output = run(like_mnist)
    for topology in "small", "medium":
        losses = [
            numbers(f"{topology}, {multiple} times the paper's rate: loss #", output)[0]
            for multiple in (1, 5, 25, 50)
        ]
        assert len(set(losses)) == 4
        assert min(losses) < math.log(10) / 2


def test_local_run_accounts_for_a_whole_search(run, small_images, short_jobs):
    output = run(small_images, "--genomes=3", "--laps=1", "--config", short_jobs)
    genomes, accuracy = numbers("# genomes; the best has #%", output)
    assert genomes == 3
    assert accuracy > 90
    assert re.findall(r"\d% (\w+)", output)[1:] == ["breeding", "reading", "training", "writing"]
    assert "two workers do" in output


def test_pytorch_cnn_learns(run, like_mnist):
    require_module("torch", "make reference")
    output = run(like_mnist, "--steps=30", "--width=4", "--test")
    assert numbers("# epochs", output) == [pytest.approx(30 * 128 / 270, abs=0.05)]
    assert numbers("validation #%", output)[0] > 50
    assert numbers("test #%", output)[0] > 50


def test_report_breeds_a_search_and_reports_on_it(run, small_images, tmp_path):
    db = tmp_path / "kept.db"
    output = run("--data", small_images, "--genomes=12", "--db", db, "--repeats=1", "--target=inf")
    best = exact_boinc.open_study("paper-size", db=db).status()["best"]
    found = numbers("# genomes, # test images; the best has # edges and # multiply-adds", output)
    assert found == [12, 60, best["edges"], best["macs"]]


def test_volunteer_app_stays_within_what_workunits_declare(run, like_mnist, app_bundle):
    lines = run("resources", like_mnist, "--app", app_bundle, "--episodes=1").splitlines()
    assert [line[:25].strip() for line in lines] == [
        "small",
        "medium",
        "paper",
        "paper, learned optimizer",
        "layered",
        "round, 784-20-10",
    ]
    for line in lines:
        used, declared = numbers("memory # of # MB", line)
        assert 10 < used <= declared


def test_volunteer_app_obeys_each_order(run, like_mnist, app_bundle):
    """The job is far too long to end by itself, and the script fails if quitting saves nothing."""
    tiny = "--task=small", "--length=10000", "--repeats=1", "--target=inf"
    output = run("response", like_mnist, "--app", app_bundle, *tiny)
    assert re.findall("[a-z]{2,}", output) == ["small", "suspend", "quit", "abort"]


def test_interval_coverage_shows_what_ignoring_groups_costs(run):
    cells = run("--sets", 30).splitlines()[2].split("|")
    grouped, ungrouped = (float(cells[place].strip(" %")) for place in (5, 8))
    assert grouped >= 90 > ungrouped


def test_lab_splits_writes_each_set_at_two_sizes(run, tmp_path):
    for lab in 1, 2:
        rows = [("image ID", "class"), *((number, 1 + number % 5) for number in range(20))]
        write_rows(tmp_path / f"Class Labels of Dataset {lab}.csv", rows)
        for number in range(20):
            save_image(tmp_path / f"Dataset {lab}" / f"{number:03}.bmp", noise(9, 9, seed=number))
    listed = (f"{number:03}.bmp {number % 4 / 3} mono\n" for number in range(20))
    (tmp_path / "Dataset 1" / "labels.csv").write_text("".join(listed))
    run(tmp_path, tmp_path, tmp_path / "splits")
    assert len(list((tmp_path / "splits").iterdir())) == 18
    assert np.load(tmp_path / "splits" / "solar-small-2.npz")["x_test"].shape == (6, 64, 64)
    assert set(np.load(tmp_path / "splits" / "blood-full-0.npz")["y_train"]) == {0, 1, 2, 3}


@pytest.mark.usefixtures("pretrained_file")
def test_frozen_features_tells_bright_images_from_dark_ones(run, tmp_path):
    require_module("torch", "make reference")
    labels = np.arange(12) % 2
    images = (noise(12, 8, 8, seed=0) // 4 + 190 * labels[:, None, None]).astype(np.uint8)
    np.savez(
        path := tmp_path / "two.npz", x_train=images, y_train=labels, x_test=images, y_test=labels
    )
    assert run(path).endswith("| 100.00% |\n")


def test_site_gains_sets_a_federation_beside_pooled_rows(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tables = [path.resolve() for path in write_clinics()]
    output = run(*tables, "--label", "outcome", "--splits", 2, "--arm", "federated")
    [federated], [pooled] = (numbers(f"{arm} . #", output) for arm in ("federated", "pooled"))
    assert federated == pytest.approx(pooled, abs=0.03)


def test_skewed_labs_learn_together_and_alone(run, small_images):
    output = run(small_images, "--rows", 60, 15, "--rounds", 1, "--seeds", 1)
    assert all(numbers(f"{arm} . #%", output)[0] > 60 for arm in ("shared", "tuned", "alone"))
