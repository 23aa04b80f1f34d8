import os
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest

from boinc_app import self_test
from boinc_app.failures import TaskError
from boinc_app.sample_jobs import (
    sample_corrected_round,
    sample_layer_training,
    sample_round,
    sample_training,
)
from exact_core.exit_status import ExitStatus
from exact_core.federated.optimizee import Optimizee, TrainingProblem
from exact_core.federated.round import silo_seed
from exact_core.federated.round_files import read_round_job, read_round_result
from exact_core.federated.silo_file import read_silo
from exact_core.formats.document import digest_of
from exact_core.formats.job import read_job
from exact_core.formats.pack import read_pack
from exact_core.formats.result import read_result
from exact_core.jobs import run_job
from exact_core.kernel.cpu import active_path, usable_paths
from exact_core.kernel.rng import Stream
from tests.support import reference_cnn
from tests.support.layer_genomes import assert_matches_reference


def test_the_sample_training_matches_the_reference():
    content, data = sample_training()
    job = read_job(content)
    result = read_result(run_job(content, data), digest_of(content), job.genome)
    _, expected, validation_error = reference_cnn.train(job, read_pack(data))
    found = reference_cnn.Reference.of(job.genome, result.weights, job.hyperparameters)
    assert result.validation.error == pytest.approx(validation_error, rel=1e-4)
    np.testing.assert_allclose(found.parameters, expected.parameters, atol=2e-6)
    np.testing.assert_allclose(found.statistics, expected.statistics, rtol=1e-4, atol=1e-5)


def test_the_sample_layer_training_matches_the_reference():
    content, data = sample_layer_training()
    job = read_job(content)
    result = read_result(run_job(content, data), digest_of(content), job.genome)
    assert_matches_reference(job, read_pack(data), result)


def test_the_sample_round_matches_pytorch(torch):
    reference = import_module("tests.support.reference_lstm")
    content, data = sample_round()
    job, silo = read_round_job(content), read_silo(data)
    result = read_round_result(run_job(content, data), content)
    task = TrainingProblem(silo.schema, job.hidden, silo.rows, job.training)

    def twins(seed, optimizer):
        model = reference.ReferenceModel(task, seed, Optimizee(task, seed).parameters)
        return model, reference.ReferenceOptimizer(optimizer, task.parameter_count)

    episode = Stream(silo_seed(job.seed, job.silo, job.position), "episode", 0).bits()
    weights = reference.tensor(job.optimizer.weights).requires_grad_()
    weights.grad = reference.reference_window_gradient(*twins(episode, job.optimizer), 3)
    torch.nn.utils.clip_grad_norm_(weights, 1)
    torch.optim.Adam([weights], job.training.meta_rate).step()
    np.testing.assert_allclose(result.optimizer.weights, weights.detach(), atol=1e-4)

    trained = replace(job.optimizer, weights=weights.detach())
    model, optimizer = twins(Stream(job.seed, "probe", 1).bits(), trained)
    for model.step, found in enumerate(result.curve):
        loss, gradient = model.loss_and_gradient()
        assert found == pytest.approx(loss.item(), rel=1e-4)
        model.parameters = model.parameters + optimizer(gradient)


def test_the_sample_corrected_round_matches_pytorch(torch):
    lstm, corrector = (
        import_module(f"tests.support.reference_{it}") for it in ("lstm", "corrector")
    )
    content, data = sample_corrected_round()
    job, silo = read_round_job(content), read_silo(data)
    result = read_round_result(run_job(content, data), content)
    task = TrainingProblem(silo.schema, job.hidden, silo.rows, job.training)

    def twin(seed):
        return lstm.ReferenceModel(task, seed, Optimizee(task, seed).parameters)

    model = twin(Stream(silo_seed(job.seed, job.silo, job.position), "episode", 0).bits())
    weights = lstm.tensor(job.optimizer.weights).requires_grad_()
    weights.grad = corrector.meta_gradient(model, model, task, job.optimizer)
    torch.nn.utils.clip_grad_norm_(weights, 1)
    torch.optim.Adam([weights], job.training.meta_rate, betas=(0.8, 0.95)).step()
    np.testing.assert_allclose(result.optimizer.weights, weights.detach(), atol=1e-4)

    probe, sizes = twin(Stream(job.seed, "probe", 1).bits()), (task.widths, len(silo.probe))
    losses = corrector.train(probe, *sizes, weights.detach(), 0.1, job.training.horizon)
    assert list(result.curve) == pytest.approx(losses, rel=1e-4)


def test_every_path_passes(code_path, capsys):
    assert self_test.choose_sound_path() == code_path
    assert not capsys.readouterr().err


@pytest.fixture
def break_paths(monkeypatch):
    """Makes these paths give a wrong result for the round."""
    monkeypatch.setenv("EXACT_SIMD", "")  # So that the self-test's choice is undone afterwards.

    def faulty(*paths):
        def run(job, data):
            is_hit = active_path() in paths and job == sample_round()[0]
            return run_job(job, data)[::-1] if is_hit else run_job(job, data)

        monkeypatch.setattr(self_test, "run_job", run)

    return faulty


@pytest.mark.skipif(len(usable_paths()) < 2, reason="needs a vector path")
def test_a_path_that_fails_is_passed_over(break_paths, capsys):
    fastest, second, *_ = usable_paths()
    break_paths(fastest)
    assert self_test.choose_sound_path() == second == active_path() == os.environ["EXACT_SIMD"]
    assert capsys.readouterr().err == f"Passing over {fastest}: it fails the self-test.\n"


def test_a_host_on_which_all_fail_stops(break_paths):
    break_paths(*usable_paths())
    with pytest.raises(TaskError, match="gets known sums wrong") as refusal:
        self_test.choose_sound_path()
    assert refusal.value.status == ExitStatus.WRONG_ARITHMETIC
