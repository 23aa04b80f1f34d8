"""Jobs of arithmetic version 2."""

import tracemalloc
from dataclasses import replace
from itertools import cycle

import ml_dtypes
import numpy as np
import pytest

from exact_core import jobs
from exact_core.errors import GenomeError
from exact_core.formats.document import digest_of
from exact_core.formats.job import write_job
from exact_core.formats.result import Diverged, largest_result_bytes, read_result
from exact_core.genome.genes import Shape
from exact_core.genome.layout import convnet
from exact_core.genome.recipe import LAYERS, Plan, is_mirrored
from exact_core.training.cost import PackSize, training_cost
from exact_core.training.evaluation import evaluate
from exact_core.training.network import build_network
from tests.support.golden_jobs import DATA, LAYER_GOLDEN, LAYER_JOBS, PACK, SMALL
from tests.support.layer_genomes import CONVNET, assert_matches_reference, layer_job
from tests.support.networks import job_for
from tests.support.silos import random_optimizer

each_job = pytest.mark.parametrize("name", LAYER_JOBS)


def result_of(job):
    content = write_job(job)
    return read_result(jobs.run_job(content, DATA), digest_of(content), job.genome)


@each_job
def test_whole_jobs_match_the_reference(name):
    assert_matches_reference(LAYER_JOBS[name], PACK, result_of(LAYER_JOBS[name]))


@each_job
@pytest.mark.parametrize("threads", [1, 3])
def test_golden_digests_hold_on_every_path_and_with_any_threads(name, threads, code_path):
    result = jobs.run_job(write_job(LAYER_JOBS[name]), DATA, threads=threads)
    assert digest_of(result) == LAYER_GOLDEN[name]


@each_job
def test_a_job_restored_after_every_batch_with_other_threads_ends_in_the_same_bytes(name):
    content, threads = write_job(LAYER_JOBS[name]), cycle([2, 1, 5])
    run = jobs.start(content, DATA)
    while not run.done:
        before = run.progress
        run.advance()
        run = jobs.start(content, DATA, run.checkpoint(), threads=next(threads))
        assert before <= run.progress <= 1
    assert digest_of(run.result()) == LAYER_GOLDEN[name]


@each_job
def test_the_fitness_can_be_recomputed_from_the_weights(name):
    job = LAYER_JOBS[name]
    result = result_of(job)
    parts = job.genome, result.weights, job.hyperparameters, PACK.scales
    network = build_network(*parts, mirrored=is_mirrored(job.genome, job.plan))
    assert evaluate(network, PACK.validation) == result.validation
    assert len(jobs.run_job(write_job(job), DATA)) <= largest_result_bytes(job.genome)


def test_training_learns():
    plan = Plan(epochs=15, keep="last", anneal=True, warm_up=0.05)
    result = result_of(layer_job(PACK, plan=plan))
    assert result.training.accuracy == 1
    assert result.validation.accuracy > 0.6


def test_a_learned_optimizer_trains_layers_too():
    job = layer_job(PACK)
    learned = result_of(replace(job, optimizer=random_optimizer()))
    assert learned.weights != result_of(job).weights


def test_the_stretches_of_a_chain_of_jobs_make_one_descent():
    whole = Plan(anneal=True, warm_up=0.1)
    halves = [Plan(anneal=True, warm_up=0.1, anneal_from=at, anneal_to=at + 0.5) for at in (0, 0.5)]
    paces = [half.rate_multiplier(step / 10) for half in halves for step in range(10)]
    assert paces == pytest.approx([whole.rate_multiplier(step / 20) for step in range(20)])
    assert (paces[0], np.argmax(paces), max(paces), whole.rate_multiplier(1)) == (0.05, 2, 1, 0)


def test_a_diverged_run_is_a_result():
    assert isinstance(result_of(layer_job(PACK, learning_rate=1e30)), Diverged)


@pytest.mark.parametrize(
    "job",
    [job_for(PACK, SMALL, Plan(turns=True)), job_for(PACK, SMALL, label_smoothing=0.1)],
    ids=["turns", "smoothing"],
)
def test_single_maps_refuse_what_only_layers_can_do(job):
    with pytest.raises(GenomeError, match="need a network of layers"):
        result_of(job)


def test_the_memory_estimate_covers_a_job_and_its_checkpoint():
    job = layer_job(PACK, CONVNET)
    content = write_job(job)
    tracemalloc.start()
    run = jobs.start(content, DATA)
    run.advance()
    checkpoint = run.checkpoint()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    cost = training_cost(job, PackSize(len(DATA), 70, 70))
    assert peak < cost.memory
    assert len(checkpoint) < cost.checkpoint


def test_small_batches_and_resampled_images_count_as_work():
    def work(batch_size=64, **changes):
        job = layer_job(PACK, CONVNET, Plan(**changes), batch_size=batch_size)
        return training_cost(job, PackSize(0, 1024, 100)).operations

    assert work(16) > work() < work(stretch=0.1) < work(stretch=0.1, mixup=0.25)


def test_large_images_in_a_thousand_classes_are_an_ordinary_case():
    genome = convnet(Shape(3, 224, 224), 1000, 32).genome()
    genome.check()
    cost = training_cost(layer_job(PACK, genome, batch_size=128), PackSize(0, 1000, 100))
    assert len(genome.nodes) < 20
    assert cost.memory < 600 << 20


@pytest.mark.parametrize("keep", ["last", "best-validation", "best-training"])
def test_a_job_in_bfloat16_scores_the_rounded_weights_that_it_returns(keep):
    plain, rounded = (
        result_of(layer_job(PACK, CONVNET, Plan(keep=keep, bfloat16=it))) for it in (False, True)
    )
    for edge, values in plain.weights.filters.items():
        expected = np.array(values).astype(ml_dtypes.bfloat16).astype(np.float32)
        assert list(rounded.weights.filters[edge]) == expected.tolist() != list(values)
    network = build_network(CONVNET, rounded.weights, LAYERS, PACK.scales)
    assert evaluate(network, PACK.validation) == rounded.validation
