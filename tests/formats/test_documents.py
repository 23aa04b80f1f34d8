"""TrainingJob, checkpoint, result, model and pack files."""

import hashlib
import re
from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exact_core import jobs
from exact_core.data.preprocessing import Preprocessing
from exact_core.errors import FormatError
from exact_core.formats.document import digest_of
from exact_core.formats.job import read_job, write_job
from exact_core.formats.model import Model, read_model, write_model
from exact_core.formats.pack import read_pack, write_pack
from exact_core.formats.result import read_result, write_result
from exact_core.genome.recipe import Hyperparameters, Plan
from tests.support.layer_genomes import every_operation_genome, layer_job
from tests.support.networks import (
    CLASSES,
    SHAPE,
    genome_of,
    job_for,
    learnable_pack,
    random_weights,
    with_poolings,
)

PACK = learnable_pack(training=20, validation=5)
DATA = write_pack(PACK)
GENOME = genome_of(SHAPE, CLASSES, [(3, 3)])
JOB = write_job(job_for(PACK, GENOME, weights=random_weights(GENOME, 1), batch_size=8))
MODEL = Model(
    genome=GENOME,
    labels=("plain", 'two "quoted"\nlines', "größer 100%"),
    preprocessing=Preprocessing(),
    scales=PACK.scales,
    hyperparameters=Hyperparameters(),
    weights=random_weights(GENOME, 2),
)
LAYERS = every_operation_genome()
LAYER_JOB = write_job(layer_job(PACK, LAYERS, Plan(anneal_to=0.5, erase=2), batch_size=8))
LAYER_MODEL = replace(MODEL, genome=LAYERS, weights=random_weights(LAYERS, 2), mirrored=True)


def files_of(job, model):
    """Each kind's sample, and a function that reads it and writes it again."""
    run, digest = jobs.start(job, DATA), digest_of(job)
    run.advance()

    def rewrite_result(content):
        return write_result(read_result(content, digest, model.genome), digest, model.genome)

    return {
        "job": (job, lambda content: write_job(read_job(content))),
        "checkpoint": (
            run.checkpoint(),
            lambda content: jobs.start(job, DATA, content).checkpoint(),
        ),
        "result": (jobs.run_job(job, DATA), rewrite_result),
        "model": (write_model(model), lambda content: write_model(read_model(content))),
    }


FILES = {"maps": files_of(JOB, MODEL), "layers": files_of(LAYER_JOB, LAYER_MODEL)}
each_network = pytest.mark.parametrize("network", FILES)
each_kind = pytest.mark.parametrize("kind", FILES["maps"])


def sealed(body):
    return body + f"sha256 {hashlib.sha256(body).hexdigest()}\n".encode()


def edited(content, old, new):
    """With a checksum to match, as someone who knows the format would forge it."""
    body = content[: content.rindex(b"sha256 ")]
    assert old in body
    return sealed(body.replace(old, new, 1))


@each_kind
@each_network
def test_a_file_is_sealed_ascii_and_is_written_back_unchanged(kind, network):
    content, rewrite = FILES[network][kind]
    assert content.startswith(f"exact {kind} {1 if network == 'maps' else 3}\n".encode())
    assert re.fullmatch(rb"[ -~\n]+", content)
    assert content == sealed(content[: content.rindex(b"sha256 ")])
    assert rewrite(content) == content


@pytest.mark.parametrize("model", [MODEL, LAYER_MODEL], ids=list(FILES))
def test_a_model_keeps_its_labels_and_weights(model):
    assert read_model(write_model(model)) == model


@pytest.mark.parametrize(
    "job",
    [
        job_for(PACK, with_poolings(GENOME, 0)),
        job_for(PACK, GENOME, Plan(flip=True)),
        job_for(PACK, GENOME, Plan(early_stop_loss=0.3)),
    ],
    ids=["pooling", "flip", "early stop"],
)
def test_only_a_file_with_a_newer_record_names_the_newer_version(job):
    content = write_job(job)
    assert content.startswith(b"exact job 2\n")
    assert read_job(content) == job
    with pytest.raises(FormatError, match="belong in format version 2"):
        read_job(edited(content, b"job 2", b"job 1"))


def test_a_whole_number_and_its_float_are_the_same_setting():
    assert write_job(job_for(PACK, weight_decay=0)) == write_job(job_for(PACK, weight_decay=0.0))


@each_kind
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[: len(content) // 2], "cut short"),
        (lambda content: content + b"\n", "checksum"),
        (lambda content: content.replace(b"p-", b"p+", 1), "checksum"),
        (lambda content: content.replace(b"\n", b"\r\n"), "CRLF"),
        (lambda content: b"", "not an exact-boinc file"),
        (lambda content: edited(content, b" 1\n", b" 9\n"), "format version 9; upgrade"),
        (lambda content: edited(content, b" 1\n", b" 2\n"), "belong in format version 1"),
        (lambda content: sealed(content), "goes on after its end"),
        (lambda content: sealed(b"exact other 1\n"), "but this is a other file"),
    ],
)
def test_damage_is_named(kind, damage, message):
    content, rewrite = FILES["maps"][kind]
    with pytest.raises(FormatError, match=message):
        rewrite(damage(content))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"arithmetic 1", b"arithmetic 3", "arithmetic version 3; upgrade"),
        (b"arithmetic 1", b"arithmetic 2", "needs arithmetic version 1"),
        (b"epochs 1", b"epochs 99999999999", "<= 100000"),
        (b"seed 1", b"seed 01", "malformed"),
        (b"shift 0\n", b"shift 0\nflip false\n", "left out unless it is set"),
        (b" 7 9\n", b" 70000 90000\n", "differ in size"),
        (b" 3 3\n", b" 70000 90000\n", "sides must be 1 to 1024"),
        (b" 3 3\n", b" 1000 1000\n", "too short for"),
    ],
)
def test_declared_sizes_are_checked_before_anything_is_allocated(old, new, message):
    with pytest.raises(FormatError, match=message):
        read_job(edited(JOB, old, new))


@each_kind
@each_network
@settings(max_examples=150)
@given(choices=st.data())
def test_a_forged_file_is_read_or_refused_and_never_crashes_a_reader(kind, network, choices):
    content, rewrite = FILES[network][kind]
    lines = [line.split(b" ") for line in content.splitlines()[:-1]]
    line = choices.draw(st.sampled_from(lines[1:]))
    forgeries = [b"", b"-1", b"0", b"9" * 30, b"true", b"none", b'"x"', b'"%ff"', b"0x1p+999"]
    line[choices.draw(st.integers(0, min(len(line) - 1, 9)))] = choices.draw(
        st.sampled_from(forgeries) | st.binary(max_size=8)
    )
    with suppress(FormatError):
        accepted = rewrite(sealed(b"".join(b" ".join(line) + b"\n" for line in lines)))
        assert rewrite(accepted) == accepted


def test_a_pack_is_read_back_and_its_size_and_labels_are_checked():
    assert write_pack(read_pack(DATA)) == DATA
    with pytest.raises(FormatError, match="not what its header declares"):
        read_pack(DATA[:-1])
    with pytest.raises(FormatError, match="not one of its classes"):
        read_pack(write_pack(replace(PACK, classes=2)))
