import time
from typing import NamedTuple

import pytest

from exact_core.jobs import run_job
from exact_core.training.recipe import Plan
from tests.support.networks import job_files, learnable_pack
from tests.support.slot import Slot


class Task(NamedTuple):
    job: bytes
    data: bytes


@pytest.fixture(scope="session")
def task_of():
    """Makes a job, with dropout, that takes about this many seconds of this machine's CPU."""
    pack = learnable_pack(training=700)

    def with_epochs(epochs):
        plan = Plan(epochs=epochs, shift=1)
        return Task(*job_files(pack, plan=plan, hidden_dropout=0.1, learning_rate=0.001))

    began = time.process_time()
    run_job(*with_epochs(10))
    epoch_seconds = (time.process_time() - began) / 10
    return lambda seconds: with_epochs(min(100_000, max(3, round(seconds / epoch_seconds))))


@pytest.fixture
def make_slot(tmp_path, app_bundle):
    slots = []

    def make(job, data, **options):
        slots.append(Slot(tmp_path / f"hôte {len(slots)}", app_bundle, job, data, **options))
        return slots[-1]

    yield make
    for slot in slots:
        slot.kill()
