"""EXACT's networks under a learned optimizer."""

from dataclasses import replace

import pytest

from exact_core import jobs
from exact_core.errors import GenomeError
from exact_core.formats.document import digest_of
from exact_core.formats.job import read_job, write_job
from exact_core.formats.pack import write_pack
from exact_core.formats.result import read_result
from exact_core.genome.recipe import Plan
from exact_core.kernel.lstm import HEAD_WEIGHT_COUNT
from exact_core.kernel.rng import Stream
from exact_core.optimizer import Optimizer
from exact_core.training.network import complete_weights
from tests.support.networks import CLASSES, SHAPE, genome_of, job_for, learnable_pack

PACK = learnable_pack(training=30, validation=10)
DATA = write_pack(PACK)
JOB = job_for(PACK, genome_of(SHAPE, CLASSES, [(3, 3)]), Plan(epochs=2), batch_size=10)
IDLE = Optimizer.untrained("adam", 0.1, seed=0)
BUSY = replace(IDLE, weights=Stream(0, "test").normals(len(IDLE.weights), 0.1))


def filters_after(optimizer, plan=JOB.plan):
    content = write_job(replace(JOB, optimizer=optimizer, plan=plan))
    return read_result(jobs.run_job(content, DATA), digest_of(content), JOB.genome).weights.filters


def test_the_optimizer_alone_moves_the_weights():
    drawn = complete_weights(JOB.weights, JOB.genome, JOB.seed).filters
    assert filters_after(IDLE) == drawn
    assert drawn != filters_after(BUSY) != filters_after(None)


@pytest.mark.parametrize(("anneal", "paces"), [(False, 6), (True, 3.5)])
def test_its_updates_are_damped_and_annealed(anneal, paces):
    """With a bias alone in its head, this optimizer proposes 0.01 at each of the six steps."""
    steady = Optimizer.untrained("log-sign", 0.01, seed=0)
    steady.weights[-HEAD_WEIGHT_COUNT] = 1
    plan = Plan(epochs=2, keep="last", anneal=anneal)
    moved, drawn = filters_after(steady, plan), filters_after(IDLE)
    for edge, weights in drawn.items():
        expected = [weight + 0.3 * 0.01 * paces for weight in weights]
        assert moved[edge].tolist() == pytest.approx(expected, abs=1e-6)


def test_its_state_is_checkpointed(code_path, monkeypatch):
    content = write_job(replace(JOB, optimizer=BUSY))
    assert read_job(content).optimizer == BUSY
    run = jobs.start(content, DATA)
    while not run.done:
        run.advance()
        run = jobs.start(content, DATA, run.checkpoint())
    monkeypatch.delenv("EXACT_SIMD")
    assert run.result() == jobs.run_job(content, DATA)


def test_a_network_too_large_for_it_is_refused():
    large = replace(JOB, genome=genome_of(SHAPE, CLASSES, [(400, 400)]), optimizer=BUSY)
    with pytest.raises(GenomeError, match="at most 500,000 weights"):
        jobs.start(write_job(large), DATA)
