"""A federation's jobs, and a whole federation in one process."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from exact_core.formats.pack import data_digest
from exact_core.formats.round import RoundJob, read_round_result, write_round_job
from exact_core.formats.silo import Agreement, agreement_of, read_silo
from exact_core.metaopt.aggregation import Aggregation, aggregate
from exact_core.metaopt.learner import Stage
from exact_core.metaopt.optimizer import Optimizer
from exact_core.metaopt.round import run_round
from exact_core.metaopt.settings import FederationSettings


@dataclass(frozen=True)
class FederationData:
    """The files of a federation. `silos` has None for each private silo.

    common: a silo file without rows, which holds the agreed schema and the probe set.
    holdout: goes to no worker; only the comparison reads it.
    """

    common: bytes
    silos: Sequence[bytes | None]
    holdout: bytes
    notes: tuple[str, ...] = ()


def first_optimizer(settings: FederationSettings) -> Optimizer:
    """All silos start alike, since averages of unrelated networks are useless."""
    return Optimizer.untrained(settings.inputs, settings.scale, settings.seed)


def round_job(
    settings: FederationSettings,
    *,
    round: int,
    silo: int,
    optimizer: Optimizer,
    agreement: Agreement,
    data_digest: str | None,
) -> bytes:
    job = RoundJob(
        data_digest=data_digest,
        agreement=agreement,
        seed=settings.seed,
        stage=Stage(round, settings.rounds),
        silo=silo,
        hidden=settings.hidden[silo - 1],
        training=settings.training,
        optimizer=optimizer,
    )
    return write_round_job(job)


def federate(settings: FederationSettings, silos: Sequence[bytes]) -> Iterator[Aggregation]:
    """Each round's outcome, as any master must reach it when every silo answers."""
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
            results[silo] = read_round_result(run_round(job, data), job)
        outcome = aggregate(settings.aggregate, results, settings.silos)
        optimizers = outcome.optimizers
        yield outcome
