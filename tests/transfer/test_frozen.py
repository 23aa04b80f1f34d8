"""Searches from a trained network that is no chain, and whose largest filters stay frozen."""

import gzip

import numpy as np
import pytest

from daemons.assimilator import Assimilator
from daemons.boinc.queue import AppQueue
from daemons.boinc.suite import CNN_APP
from daemons.work_generator import WorkGenerator
from exact_boinc.studies.lifecycle import issue
from exact_boinc.studies.search import records, results
from exact_boinc.studies.search.creation import create_search
from exact_boinc.studies.search.request import SearchRequest
from exact_core import jobs
from exact_core.formats.job import read_job
from exact_core.formats.model import read_model, write_model
from exact_core.formats.pack import read_pack
from exact_core.genome.genes import Shape
from exact_core.job_kind import run_to_end
from exact_core.search.budget import Budget
from exact_core.transfer import architectures, start
from exact_core.transfer.refitting import for_images
from tests.reports.scenes import train
from tests.support.searches import stripes


def small_resnet():
    rng, tensors = np.random.default_rng(0), {}

    def unit(convolution, norm, *shape):
        tensors[f"{convolution}.weight"] = rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        for row in "weight", "bias", "running_mean", "running_var":
            tensors[f"{norm}.{row}"] = rng.uniform(0.2, 1, shape[0])

    unit("conv1", "bn1", 8, 3, 3, 3)
    for block, maps in ("layer1.0", 8), ("layer2.0", 32):
        unit(f"{block}.conv1", f"{block}.bn1", maps, 8, 3, 3)
        unit(f"{block}.conv2", f"{block}.bn2", maps, maps, 3, 3)
    unit("layer2.0.downsample.0", "layer2.0.downsample.1", 32, 8, 1, 1)
    tensors |= {"fc.weight": rng.normal(0, 0.2, (5, 32)), "fc.bias": np.zeros(5)}
    return architectures.model_of({name: it.astype(np.float32) for name, it in tensors.items()})[1]


MODEL = for_images(small_resnet(), Shape(1, 16, 16))
LARGEST = max(MODEL.genome.edges, key=MODEL.genome.filter_size).id


@pytest.fixture(autouse=True)
def _freeze_the_largest(monkeypatch):
    monkeypatch.setattr(start, "_MOST_TRAINED_WEIGHTS", 5000)
    monkeypatch.setattr(start, "_SMALLEST_FROZEN", 1)


def search_from_model(store, genomes, engine="local"):
    request = SearchRequest(
        changes={"training": {"epochs": 4, "turns": False, "erase": 0}},
        budget=Budget(genomes),
        start_from=start.Start(MODEL, "small"),
    )
    return create_search(store, request, stripes(16), engine=engine)


def check_outcome(search):
    results.verify(search, None, lambda _: None)
    model = read_model(write_model(results.model(search)))
    changed = {
        edge for edge, it in MODEL.weights.filters.items() if model.weights.filters[edge] != it
    }
    assert changed == MODEL.weights.filters.keys() - {LARGEST}


def test_a_job_leaves_frozen_filters_in_the_pack_and_resumes_to_the_same_bytes(store, code_path):
    search = search_from_model(store, 2)
    job, pack = issue(search), search.pack()
    assert read_pack(pack).frozen == {LARGEST: MODEL.weights.filters[LARGEST]}
    assert read_job(job.content).weights.filters.keys() == MODEL.weights.filters.keys() - {LARGEST}
    run = jobs.start(job.content, pack)
    for _ in range(3):
        run.advance()
    resumed = jobs.start(job.content, pack, run.checkpoint(), threads=3)
    assert run_to_end(resumed) == run_to_end(run)
    assert f"filter {LARGEST} ".encode() not in run.result()


def test_a_search_trains_all_but_the_frozen_filters(store):
    search = train(search_from_model(store, 16), 16)
    assert records.best(search).validation.accuracy > 0.9
    check_outcome(search)


def test_on_boinc_frozen_filters_travel_in_the_sticky_file_alone(backend, loop):
    search, queue = (
        search_from_model(loop.store, 8, "boinc"),
        AppQueue(backend.project, CNN_APP.name),
    )
    while search.state() == "running":
        WorkGenerator(loop, queue, 100).do_pass()
        job, pack = backend.inputs(backend.workunits()[-1])
        assert f"filter {LARGEST} ".encode() not in job.read_bytes()
        assert LARGEST in read_pack(gzip.decompress(pack.read_bytes())).frozen
        backend.compute_all()
        Assimilator(loop, queue).do_pass()
    queue.close()
    assert records.best(search).merge
    check_outcome(search)
