"""Which device a job gets, and what becomes of the job when that fails."""

import json
import subprocess
from dataclasses import replace
from itertools import count

import pytest

from exact_core import jobs
from exact_core.errors import DeviceError
from exact_core.formats.document import digest_of
from exact_core.formats.job import write_job
from exact_core.genome.recipe import Plan
from exact_core.job_kind import run_to_end
from exact_core.kernel.opencl import driver, kernels
from exact_core.training import accelerator as choosing
from exact_core.training import devices
from exact_core.training.accelerator import Accelerator
from exact_core.training.devices import find_accelerator
from exact_core.training.network import Layers
from tests.support.cli import exact
from tests.support.golden_jobs import DATA, GOLDEN, JOBS, LAYER_GOLDEN, LAYER_JOBS

JOB, DIGEST = write_job(LAYER_JOBS["every operation"]), LAYER_GOLDEN["every operation"]


def outcome(accelerator, job=JOB, watch=lambda _: None):
    return digest_of(run_to_end(jobs.start(job, DATA, accelerator=accelerator), watch))


@pytest.fixture
def gpu(device, monkeypatch):
    monkeypatch.setattr(device, "is_gpu", True)
    monkeypatch.setattr(driver, "platforms", lambda: ((device,),))
    monkeypatch.setattr(devices, "_probed", lambda: (0, ""))
    return device


def test_without_opencl_nothing_is_said_unless_it_is_asked_for(monkeypatch):
    monkeypatch.setattr(driver, "platforms", tuple)
    monkeypatch.setattr(driver, "is_installed", lambda: False)
    assert find_accelerator("auto", pytest.fail) is None
    with pytest.raises(DeviceError, match="there is no device"):
        find_accelerator("opencl")


@pytest.mark.parametrize(
    ("body", "said"),
    [("", []), ("abort();", ["a driver crashes"]), ("sleep(60);", ["a driver does not answer"])],
)
def test_auto_survives_a_broken_driver(device, tmp_path, monkeypatch, body, said):
    text = "void abort(void); int sleep(int); __attribute__((constructor)) void load(void) {%s}"
    command = "cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "driver.so"
    subprocess.run(command, input=text % body, text=True, check=True)
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path / "driver.so"))
    monkeypatch.setattr(devices, "_probed", devices._probed.__wrapped__)
    monkeypatch.setattr(devices, "_PROBE_SECONDS", 3 if "sleep" in body else 100)
    notes = []
    assert find_accelerator("auto", notes.append) is None
    assert [it.rpartition(": ")[2] for it in notes] == said


def test_auto_takes_only_a_gpu(gpu, monkeypatch):
    notes = []
    assert find_accelerator("auto", notes.append).must_be_faster
    monkeypatch.setattr(gpu, "is_gpu", False)
    assert not find_accelerator("opencl", notes.append).must_be_faster
    assert find_accelerator("auto", notes.append) is None
    assert notes == ["computing on the CPU, and not on OpenCL: none of its devices is a GPU"]


@pytest.mark.parametrize(
    ("right", "wrong", "reason"),
    [
        ("FP_CONTRACT OFF", "FP_CONTRACT ON", "fails the self-test"),
        ("sums[i][j] = fma(", "sums[i][j] = unknown(", "cannot compile"),
    ],
)
def test_a_driver_that_computes_otherwise_is_passed_over(gpu, monkeypatch, right, wrong, reason):
    source, notes = kernels.source, []
    monkeypatch.setattr(kernels, "source", lambda *names: source(*names).replace(right, wrong))
    assert find_accelerator("auto", notes.append) is None
    assert reason in notes[0]
    with pytest.raises(DeviceError, match=reason):
        find_accelerator("opencl")


@pytest.mark.parametrize("slower", ["DeviceNetwork", "LayerNetwork"])
def test_auto_goes_on_where_the_job_is_faster(gpu, monkeypatch, slower):
    used, notes, descend = [], [], Layers.descend
    job = write_job(replace(LAYER_JOBS["convnet"], plan=Plan(epochs=5, keep="last")))
    expected = digest_of(jobs.run_job(job, DATA))

    def noting(network, *rule):
        used.append(type(network.kernel).__name__)
        descend(network, *rule)

    accelerator = find_accelerator("auto", notes.append)
    monkeypatch.setattr(Layers, "descend", noting)
    monkeypatch.setattr(choosing, "_pace", lambda run: run.advance() or 2 - (used[-1] == slower))
    assert outcome(accelerator, job) == expected
    used.clear()
    assert outcome(accelerator, job) == expected
    assert slower not in used
    assert ["it is slower" in it for it in notes] == [True] * (slower == "DeviceNetwork")


@pytest.mark.parametrize("sound_calls", [0, 30, 300, 900, 1200, 1500])
def test_a_driver_that_fails_at_any_moment_changes_no_byte(device, monkeypatch, sound_calls):
    notes, progress, calls, check = [], [], count(), driver._check
    accelerator = Accelerator(device, notes.append)
    monkeypatch.setattr(choosing, "_SNAPSHOT_SECONDS", 0)
    monkeypatch.setattr(
        driver, "_check", lambda name, _: check(name, -5 * (next(calls) >= sound_calls))
    )
    assert outcome(accelerator, watch=lambda run: progress.append(run.progress)) == DIGEST
    assert progress == sorted(progress)
    assert "short of memory" in notes[0]


def test_a_job_keeps_to_the_memory_it_may_use_and_gives_it_back(device, monkeypatch):
    notes = []
    accelerator = Accelerator(device, notes.append)
    monkeypatch.setattr(device, "memory", device.bytes_in_use + (4 << 20))
    assert [outcome(accelerator) for _ in range(8)] == [DIGEST] * 8
    assert notes == []
    monkeypatch.setattr(device, "memory", 1 << 14)
    assert outcome(accelerator) == DIGEST
    assert "needs more than" in notes[0]


def test_single_maps_stay_on_the_cpu(device):
    notes = []
    assert (
        outcome(Accelerator(device, notes.append), write_job(JOBS["minimal"])) == GOLDEN["minimal"]
    )
    assert "only networks of layers" in notes[0]


def test_the_commands_take_a_device(device, tmp_path):
    for choice in "cpu", "opencl":
        options = "--limit", 40, "--epochs", 1, "--size", 8, "--device", choice
        exact("train", "convnet", "mnist-sample", *options, "-o", tmp_path / f"{choice}.model")
    assert (tmp_path / "cpu.model").read_bytes() == (tmp_path / "opencl.model").read_bytes()

    speed = json.loads(exact("benchmark", "convnet", "--batch-size=2", "--device=opencl", "--json"))
    assert speed["device"] == device.name

    (config := tmp_path / "small.toml").write_text(
        "layers.width = 8\ntraining.images_per_epoch = 64"
    )
    store = "--db", tmp_path / "exact.db"
    exact(
        "run",
        "mnist-sample",
        "--size=8",
        "--genomes=2",
        "--device=opencl",
        "--config",
        config,
        *store,
    )
    assert "verified" in exact("verify", "mnist-sample", *store)
