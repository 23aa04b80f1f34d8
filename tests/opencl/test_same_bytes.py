"""A device gives the CPU's bytes, however its work is cut up."""

import re
import shutil
import subprocess
from array import array
from dataclasses import replace
from functools import partial

import pytest

from exact_core import jobs
from exact_core.formats.document import digest_of
from exact_core.formats.job import write_job
from exact_core.job_kind import run_to_end
from exact_core.kernel.layer_spec import Architecture, Edge, Layer, Norm, Operation, Step
from exact_core.kernel.opencl import self_test
from exact_core.kernel.opencl.kernels import TILES, Kernels, source
from exact_core.kernel.opencl.network import DeviceNetwork
from exact_core.training.accelerator import Accelerator
from tests.support.golden_jobs import DATA, LAYER_GOLDEN, LAYER_JOBS
from tests.support.layer_networks import (
    FIRST_CHANGES,
    Sketch,
    Trial,
    digest_of_training,
    every_kind_of_edge,
    random_architecture,
)

CUTS = list(zip([32, 128, 7, 256], TILES, strict=True))


def on(device, group=128, tile=None):
    kernels = Kernels(device, group, [tile] if tile else TILES)
    return partial(DeviceNetwork, kernels=kernels)


@pytest.mark.parametrize(("group", "tile"), [*CUTS, (128, None)])
def test_the_golden_digest_under_each_work_group_size(device, group, tile):
    found = digest_of_training(every_kind_of_edge(), 70, on(device, group, tile), FIRST_CHANGES)
    assert found == "66a9c1bb766767cc"


@pytest.mark.parametrize("seed", range(40))
def test_random_networks(device, seed):
    case = random_architecture(seed), 5 + seed
    assert digest_of_training(*case, on(device, *CUTS[seed % 4])) == digest_of_training(*case)


def test_a_network_without_parameters(device):
    layers = Layer(3, 4, 4), Layer(3, 1, 1, Norm.NONE, relu=False)
    net = Architecture(layers, (Edge(0, 1, Operation.GLOBAL_MEAN),))
    trial = Trial(net, 5, build=on(device))
    assert trial.backpropagate() == Trial(net, 5).backpropagate()
    trial.network.update(Step(muon_rate=0.1, rate=0.1))


def test_frozen_filters_and_norms(device):
    net = every_kind_of_edge()
    layers = [replace(it, frozen=n < 3) for n, it in enumerate(net.layers)]
    edges = [replace(it, frozen=n % 2 == 0) for n, it in enumerate(net.edges)]
    case = Architecture(tuple(layers), tuple(edges)), 9
    assert digest_of_training(*case, on(device)) == digest_of_training(*case)


@pytest.mark.parametrize("newton_steps", [1, 2, 5])
def test_calibration_and_each_number_of_newton_steps(device, newton_steps):
    def numbers(trial):
        trial.network.calibrate(trial.pixels, trial.examples[1:], 0.3)
        trial.backpropagate()
        trial.network.update(Step(muon_rate=0.03, rate=0.05, newton_steps=newton_steps))
        return bytes(trial.network.parameters), bytes(trial.network.statistics)

    net = (
        Sketch(2, 6, 6).add(70, side=2).add(operation=Operation.DEPTHWISE, side=2).add(90).finish()
    )
    assert numbers(Trial(net, 5, build=on(device))) == numbers(Trial(net, 5))


@pytest.mark.parametrize("name", LAYER_JOBS)
def test_the_golden_jobs_and_a_checkpoint_that_changes_sides_at_every_step(device, name):
    notes, job = [], write_job(LAYER_JOBS[name])
    accelerator = Accelerator(device, notes.append)
    assert (
        digest_of(run_to_end(jobs.start(job, DATA, accelerator=accelerator))) == LAYER_GOLDEN[name]
    )

    run, place = jobs.start(job, DATA), None
    while not run.done:
        place = None if place else accelerator
        run = jobs.start(job, DATA, run.checkpoint(), accelerator=place)
        run.advance()
    assert (digest_of(run.result()), notes) == (LAYER_GOLDEN[name], [])


@pytest.mark.parametrize("place", [0, 777, -1])
def test_it_notices_a_number_that_is_not_finite(device, place):
    network = Trial(every_kind_of_edge(), 2, build=on(device)).network
    assert network.is_finite()
    network.parameters[place] = float("inf")
    assert not network.is_finite()
    network.parameters[place], network.statistics[-1] = 3e38, float("nan")
    assert not network.is_finite()


def test_it_reads_no_image_or_label_that_is_not_there(device):
    trial = Trial(every_kind_of_edge(), 3, build=on(device))
    with pytest.raises(IndexError):
        trial.network.score(trial.pixels[:-1], trial.labels, 0, 3)
    with pytest.raises(ValueError, match="no output"):
        trial.network.score(trial.pixels, array("H", [0, 1, 5]), 0, 3)


def test_the_self_tests_network_launches_every_kernel(device, monkeypatch):
    launched, each = set(), Kernels.each
    monkeypatch.setattr(Kernels, "each", lambda *given: launched.add(given[1]) or each(*given))
    self_test.tested(device)
    assert launched == set(re.findall(r"^(?:KERNEL |LOSS\()(\w+)", source(), re.MULTILINE))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs NVIDIA's compiler")
def test_cuda_compiles_the_same_source(tmp_path):
    for text in source(), TILES[-1].source():
        (file := tmp_path / "kernels.cu").write_text(text)
        subprocess.run(["nvcc", "--ptx", "--fmad=false", file], cwd=tmp_path, check=True)
        assert ".entry" in (tmp_path / "kernels.ptx").read_text()
