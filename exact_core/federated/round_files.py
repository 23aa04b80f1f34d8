"""The job and the result of one silo's round."""

from __future__ import annotations

from array import array
from dataclasses import dataclass, replace
from typing import Annotated

from msgspec import Meta
from msgspec.structs import asdict, astuple

from exact_core.federated.learner import RoundPosition
from exact_core.federated.privacy.terms import Work, read_token, write_token
from exact_core.federated.settings import Hidden, MetaLoss, MetaTraining, RoundNumber, SiloNumber
from exact_core.federated.silo_file import Agreement
from exact_core.federated.tables.schema import SINCE
from exact_core.formats.document import Reader, digest_of
from exact_core.formats.optimizer import read_optimizer_records, write_optimizer_records
from exact_core.formats.preamble import begin_answer, begin_job, open_answer, read_arithmetic
from exact_core.genome.recipe import Seed
from exact_core.limits import MAX_EXAMPLES
from exact_core.optimizer import Optimizer

# The version that a new federation names. Version 2 added layers, and nothing that a round uses.
ROUND_ARITHMETIC = 1
ROUND_JOB = "round-job"


class _TrainingRecords(MetaTraining, frozen=True, kw_only=True):
    """`MetaTraining` as a job file spells it: the paper's meta-loss has no record."""

    meta_loss: Annotated[MetaLoss, Meta(extra={"since": SINCE})] = "training"


@dataclass(frozen=True, kw_only=True)
class RoundJob:
    """One silo's round of meta-training. A private one has a `token`, and no `data_digest`."""

    arithmetic: int = 1
    data_digest: str | None
    agreement: Agreement
    seed: int
    position: RoundPosition
    silo: int
    hidden: tuple[int, ...]
    training: MetaTraining
    optimizer: Optimizer
    token: str = ""

    noise = None

    @property
    def work(self) -> Work:
        return Work(
            share="optimizer",
            rounds=self.position.rounds,
            runs=self.training.episodes,
            steps=self.training.horizon,
            batch_size=self.training.batch_size,
            parameters=len(self.optimizer.weights),
        )


@dataclass(frozen=True, kw_only=True)
class RoundResult:
    """All that leaves a silo. `curve` is the probe set's loss at each step; None if it diverged."""

    optimizer: Optimizer
    curve: array[float] | None
    rows: int
    restarts: int


def write_round_job(job: RoundJob) -> bytes:
    writer = begin_job(ROUND_JOB, job.arithmetic)
    writer.record("data", job.data_digest)
    writer.record("agreement", *astuple(job.agreement))
    writer.record("seed", job.seed)
    writer.record("round", job.position.round, job.position.rounds)
    writer.record("silo", job.silo)
    writer.record("hidden", *job.hidden)
    writer.fields(_TrainingRecords(**asdict(job.training)))
    write_optimizer_records(writer, job.optimizer)
    write_token(writer, job.token)
    return writer.finish()


def read_round_job(content: bytes) -> RoundJob:
    reader = Reader(content, ROUND_JOB)
    job = RoundJob(
        arithmetic=read_arithmetic(reader),
        data_digest=reader.value("data", str | None),
        agreement=reader.record("agreement", Agreement),
        seed=reader.value("seed", Seed),
        position=RoundPosition(*reader.record("round", tuple[RoundNumber, RoundNumber])),
        silo=reader.value("silo", SiloNumber),
        hidden=reader.record("hidden", Hidden),
        training=MetaTraining(**asdict(reader.fields(_TrainingRecords))),
        optimizer=read_optimizer_records(reader),
        token=read_token(reader),
    )
    if job.position.round > job.position.rounds:
        raise reader.error("the round comes after the federation's last")
    reader.finish()
    return job


def largest_round_result_bytes(job: RoundJob) -> int:
    """Return a length that no honest result exceeds."""
    return 1024 + 17 * (len(job.optimizer.weights) + job.training.horizon)


def write_round_result(result: RoundResult, job: bytes) -> bytes:
    writer = begin_answer("round-result", digest_of(job))
    writer.record("rows", result.rows)
    writer.record("restarts", result.restarts)
    writer.floats("optimizer_weights", result.optimizer.weights)
    if result.curve is None:
        writer.record("diverged", True)
    else:
        writer.floats("probe_curve", result.curve)
    return writer.finish()


def read_round_result(content: bytes, job: bytes) -> RoundResult:
    """Read a result, and raise `FormatError` unless it is a whole answer to this very job."""
    asked = read_round_job(job)
    reader = open_answer(content, "round-result", digest_of(job))
    rows = reader.value("rows", Annotated[int, Meta(ge=1, le=MAX_EXAMPLES)])
    restarts = reader.value("restarts", Annotated[int, Meta(ge=0, le=asked.training.episodes)])
    weights = reader.floats("optimizer_weights", len(asked.optimizer.weights))
    optimizer = replace(asked.optimizer, weights=weights)
    if not optimizer.is_sound:
        raise reader.error("an optimizer weight is too large")
    diverged = reader.next_is("diverged") and reader.value("diverged", bool)
    curve = None if diverged else reader.floats("probe_curve", asked.training.horizon)
    reader.finish()
    return RoundResult(optimizer=optimizer, curve=curve, rows=rows, restarts=restarts)
