"""A federation's jobs, and a whole federation in one process."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from exact_core.federated.aggregation import Aggregation, aggregate_optimizers
from exact_core.federated.learner import RoundPosition
from exact_core.federated.round import RoundRun
from exact_core.federated.round_files import (
    ROUND_ARITHMETIC,
    RoundJob,
    read_round_result,
    write_round_job,
)
from exact_core.federated.settings import FederationSettings
from exact_core.federated.silo_file import Agreement, agreement_of, read_silo
from exact_core.formats.pack import data_digest
from exact_core.job_kind import run_to_end
from exact_core.optimizer import Optimizer


@dataclass(frozen=True)
class FederationData:
    """The files of a federation. `silos` has None for each private silo.

    common: a silo file without rows, which holds the agreed schema and the probe set.
    holdout: goes to no worker. It is empty if the silos hold out rows of their own.
    names: the silos', as far as the data tells.
    start: the model file that a shared network begins from.
    """

    common: bytes
    silos: Sequence[bytes | None]
    holdout: bytes
    notes: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    start: bytes | None = None


def first_optimizer(settings: FederationSettings) -> Optimizer:
    """Return the optimizer that all silos start from.

    Averages of unrelated networks are useless.
    """
    return Optimizer.untrained(settings.inputs, settings.scale, settings.seed)


def round_job(
    settings: FederationSettings,
    *,
    round: int,
    silo: int,
    optimizer: Optimizer,
    agreement: Agreement,
    data_digest: str | None,
    arithmetic: int = ROUND_ARITHMETIC,
    token: str = "",
) -> RoundJob:
    return RoundJob(
        arithmetic=arithmetic,
        data_digest=data_digest,
        agreement=agreement,
        seed=settings.seed,
        position=RoundPosition(round, settings.rounds),
        silo=silo,
        hidden=settings.hidden[silo - 1],
        training=settings.training,
        optimizer=optimizer,
        token=token,
    )


def federate(settings: FederationSettings, silos: Sequence[bytes]) -> Iterator[Aggregation]:
    """Run all rounds in this process and yield each one's aggregation.

    Any server must reach the same when every silo answers.
    """
    agreement = agreement_of(read_silo(silos[0]))
    optimizers = dict.fromkeys(settings.silos, first_optimizer(settings))
    for round in range(1, settings.rounds + 1):
        results = {}
        for silo, data in zip(settings.silos, silos, strict=True):
            job = round_job(
                settings,
                round=round,
                silo=silo,
                optimizer=optimizers[silo],
                agreement=agreement,
                data_digest=data_digest(data),
            )
            content = write_round_job(job)
            results[silo] = read_round_result(run_to_end(RoundRun(content, data)), content)
        mixed = aggregate_optimizers(settings.aggregate, results, settings.silos)
        optimizers = mixed.optimizers
        yield mixed
