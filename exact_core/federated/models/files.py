"""The job and the result of one silo's work on a shared model, and that model between rounds."""

from __future__ import annotations

from array import array
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import astuple

from exact_core.federated.learner import RoundPosition
from exact_core.federated.models.design import Design, is_sound, read_design, write_design
from exact_core.federated.privacy.noise import Noise
from exact_core.federated.privacy.terms import Work, read_token, write_token
from exact_core.federated.settings import MAX_ROUNDS, MAX_STEPS, RoundNumber, SiloNumber
from exact_core.federated.silo_file import Agreement
from exact_core.federated.tables.schema import SINCE
from exact_core.formats.document import Reader, Writer, digest_of
from exact_core.formats.preamble import begin_answer, begin_job, open_answer, read_arithmetic
from exact_core.genome.recipe import Seed
from exact_core.limits import MAX_BATCH_SIZE, MAX_EXAMPLES

MODEL_JOB = "model-job"

_Rows = Annotated[int, Meta(ge=1, le=MAX_EXAMPLES)]


class LocalSteps(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A silo's local SGD in one round.

    The rate is that of the first rounds. A network has a weight decay of its own.
    """

    steps: Annotated[int, Meta(ge=1, le=MAX_STEPS * MAX_ROUNDS)]
    batch_size: Annotated[int, Meta(ge=1, le=MAX_BATCH_SIZE)]
    rate: Annotated[float, Meta(gt=0, le=100)]
    decay: Annotated[float, Meta(ge=0, le=1e9)]


@dataclass(frozen=True, kw_only=True)
class ModelJob:
    """One silo's round on a shared model.

    `data_digest` is None for a private silo, and for any that adds `noise`. A private silo's job
    has its federation's `token` and, with noise, the number of rounds that the silo has `answered`.
    """

    data_digest: str | None
    agreement: Agreement
    seed: int
    position: RoundPosition
    silo: int
    local: LocalSteps
    noise: Noise | None
    design: Design
    parameters: array[float]
    token: str = ""
    answered: int = 0

    @property
    def work(self) -> Work:
        return Work(
            share="model",
            rounds=self.position.rounds,
            runs=1,
            steps=self.local.steps,
            batch_size=self.local.batch_size,
            parameters=self.design.count,
        )


@dataclass(frozen=True, kw_only=True)
class ModelResult:
    """All that leaves a silo. With noise there is no `loss`; if it diverged, no `parameters`."""

    rows: int
    loss: float | None
    parameters: array[float] | None


@dataclass(frozen=True)
class SharedModel:
    """The global model, with its server momentum. `rows` counts the last round's rows, or is 0."""

    design: Design
    parameters: array[float]
    velocity: array[float]
    rows: int = 0


def write_model_job(job: ModelJob) -> bytes:
    writer = begin_job(MODEL_JOB, job.design.arithmetic)
    writer.needs(SINCE)
    writer.record("data", job.data_digest)
    writer.record("agreement", *astuple(job.agreement))
    writer.record("seed", job.seed)
    writer.record("round", job.position.round, job.position.rounds)
    writer.record("silo", job.silo)
    writer.fields(job.local)
    if job.noise:
        writer.record("noise", *job.noise.as_floats())
    write_design(writer, job.design)
    writer.floats("parameters", job.parameters)
    write_token(writer, job.token)
    if job.token:
        writer.record("answered", job.answered)
    return writer.finish()


def read_model_job(content: bytes) -> ModelJob:
    reader = Reader(content, MODEL_JOB)
    reader.needs(SINCE)
    arithmetic = read_arithmetic(reader)
    job = ModelJob(
        data_digest=reader.value("data", str | None),
        agreement=reader.record("agreement", Agreement),
        seed=reader.value("seed", Seed),
        position=RoundPosition(*reader.record("round", tuple[RoundNumber, RoundNumber])),
        silo=reader.value("silo", SiloNumber),
        local=reader.fields(LocalSteps),
        noise=reader.record("noise", Noise) if reader.next_is("noise") else None,
        design=(design := read_design(reader)),
        parameters=reader.floats("parameters", design.count),
        token=(token := read_token(reader)),
        answered=reader.value("answered", Annotated[int, Meta(ge=0)]) if token else 0,
    )
    reader.finish()
    if job.position.round > job.position.rounds or arithmetic != design.arithmetic:
        raise reader.error("the round or the arithmetic version does not fit the job")
    return job


def largest_model_result_bytes(job: ModelJob) -> int:
    return 1024 + 17 * job.design.count


def write_model_result(result: ModelResult, job: bytes) -> bytes:
    writer = begin_answer("model-result", digest_of(job))
    writer.needs(SINCE)
    writer.record("rows", result.rows)
    writer.record("loss", result.loss)
    if result.parameters is not None:
        writer.floats("parameters", result.parameters)
    return writer.finish()


def read_model_result(content: bytes, job: bytes) -> ModelResult:
    """Read a result, and raise `FormatError` unless it is a whole answer to this very job."""
    design = read_model_job(job).design
    reader = open_answer(content, "model-result", digest_of(job))
    reader.needs(SINCE)
    rows = reader.value("rows", _Rows)
    loss = reader.value("loss", Annotated[float, Meta(ge=0, le=1e30)] | None)
    parameters = reader.floats("parameters", design.count) if reader.next_is("parameters") else None
    reader.finish()
    if parameters and not is_sound(design, parameters):
        raise reader.error("a parameter is too large, or a variance is negative")
    return ModelResult(rows=rows, loss=loss, parameters=parameters)


def write_shared(shared: SharedModel) -> bytes:
    writer = Writer("shared-model")
    writer.needs(SINCE)
    writer.record("rows", shared.rows)
    write_design(writer, shared.design)
    writer.floats("parameters", shared.parameters)
    writer.floats("velocity", shared.velocity)
    return writer.finish()


def read_shared(content: bytes) -> SharedModel:
    reader = Reader(content, "shared-model")
    reader.needs(SINCE)
    rows, design = reader.value("rows", Annotated[int, Meta(ge=0)]), read_design(reader)
    parameters, velocity = (reader.floats(tag, design.count) for tag in ("parameters", "velocity"))
    reader.finish()
    return SharedModel(design, parameters, velocity, rows)
