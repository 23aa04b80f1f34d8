"""The jobs that each platform runs, and what this machine makes of them."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from boinc_app.sample_jobs import (
    sample_corrected_round,
    sample_layer_training,
    sample_round,
    sample_training,
)
from bundling.commands import run
from exact_core import jobs
from exact_core.formats.document import digest_of
from exact_core.formats.job import write_job
from exact_core.genome.recipe import Plan
from tests.support.golden_jobs import DATA, GOLDEN, JOBS, LAYER_JOBS, PACK, SMALL, overflowing_job
from tests.support.networks import job_files, job_for, layered_genome, learnable_pack
from tests.support.silos import first_job, random_optimizer, silo_file, small_request


class Case(NamedTuple):
    job: bytes
    data: bytes
    checkpoint: bytes
    result: bytes


def _files():
    layered = layered_genome(3)
    pack = learnable_pack(layered.input_shape, len(layered.outputs), training=40, validation=20)
    learned = replace(job_for(PACK, SMALL, batch_size=40), optimizer=random_optimizer())
    relu = small_request({"activation": "relu"}, inputs="log-sign", hidden="17x2")
    return {
        **{name: (write_job(job), DATA) for name, job in (JOBS | LAYER_JOBS).items()},
        "layered": job_files(pack, layered, Plan(shift=1), batch_size=33),
        "diverging": (write_job(overflowing_job()), DATA),
        "learned optimizer": (write_job(learned), DATA),
        "round": (first_job(small_request(), silo_file()), silo_file()),
        "log-sign round": (first_job(relu, silo_file()), silo_file()),
        "sample training": sample_training(),
        "sample layer training": sample_layer_training(),
        "corrected round": (first_job(small_request(inputs="adamw"), silo_file()), silo_file()),
        "sample corrected round": sample_corrected_round(),
        "sample round": sample_round(),
    }


@cache
def cases():
    made = {}
    for name, (job, data) in _files().items():
        partway = jobs.start(job, data)
        while partway.progress < 0.4 and name != "diverging":
            partway.advance()
        made[name] = Case(job, data, partway.checkpoint(), jobs.run_job(job, data))
    assert {name: digest_of(made[name].result) for name in GOLDEN} == GOLDEN
    assert b"diverged at step" in made["diverging"].result
    return made


def assert_same_bytes(python, folder):
    """Has this command's Python run every case, and gives what it says about itself."""
    for name, case in cases().items():
        (folder / name).mkdir()
        for part in "job", "data", "checkpoint":
            (folder / name / part).write_bytes(getattr(case, part))
    run(*python, Path(__file__).with_name("elsewhere.py"), folder)
    facts = json.loads((folder / "facts.json").read_text())
    # Its checkpoint being ours, we can finish its work as it finishes ours.
    differing = [
        f"{name}/{path}.{kind}"
        for name, case in cases().items()
        for path in facts["paths"]
        for kind in ("checkpoint", "whole", "resumed")
        if (folder / name / f"{path}.{kind}").read_bytes()
        != (case.checkpoint if kind == "checkpoint" else case.result)
    ]
    assert not differing
    return facts
