"""What the silos share, as the rounds see it: a file that is sent out, trained and aggregated."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from exact_core.federated.aggregation import aggregate_models, aggregate_optimizers
from exact_core.federated.aggregation_rules import Shares
from exact_core.federated.federation import first_optimizer, round_job
from exact_core.federated.learner import RoundPosition
from exact_core.federated.models.files import (
    ModelJob,
    read_model_job,
    read_model_result,
    read_shared,
    write_model_job,
    write_shared,
)
from exact_core.federated.models.recipe import (
    first_model,
    local_steps,
    server_momentum,
    with_odds_first,
)
from exact_core.federated.privacy.noise import Noise
from exact_core.federated.round_files import (
    ROUND_ARITHMETIC,
    RoundJob,
    read_round_result,
    write_round_job,
)
from exact_core.federated.rows import Schema
from exact_core.federated.settings import FederationSettings, Share
from exact_core.federated.silo_file import Agreement
from exact_core.formats.model import Model
from exact_core.formats.optimizer import read_optimizer, write_optimizer


class JobInputs(NamedTuple):
    """The inputs of one silo's job in one round.

    `settings.rounds` are those that were planned when the round opened.
    """

    settings: FederationSettings
    schema: Schema
    agreement: Agreement
    round: int
    silo: int
    data_digest: str | None
    noise: Noise | None
    payload: bytes
    arithmetic: int = ROUND_ARITHMETIC
    token: str = ""
    answered: int = 0


class Metrics(NamedTuple):
    """What is kept of a result: an optimizer's probe `curve`, or a model's training `loss`."""

    rows: int
    curve: list[float] | None = None
    loss: float | None = None
    restarts: int = 0


class Aggregated(NamedTuple):
    """A round's outcome: the global payload, and by silo the next payload and the shares in it.

    `screened` says why a silo's result did not count.
    """

    payloads: dict[int, bytes]
    overall: bytes
    shares: dict[int, Shares]
    screened: dict[int, str]


Answered = Mapping[int, tuple[bytes, bytes]]
"""By silo, a result and the job that it answers."""


class Payload(NamedTuple):
    """The functions that a round needs for one kind of shared thing.

    `metrics` takes a result and its job, and may raise `FormatError`.
    """

    first: Callable[[FederationSettings, Schema, Model | None], bytes]
    job: Callable[[JobInputs], tuple[RoundJob | ModelJob, bytes]]
    metrics: Callable[[bytes, bytes], Metrics]
    aggregate: Callable[[FederationSettings, Answered, bytes], Aggregated]


def _optimizer_job(inputs: JobInputs) -> tuple[RoundJob, bytes]:
    job = round_job(
        inputs.settings,
        round=inputs.round,
        silo=inputs.silo,
        optimizer=read_optimizer(inputs.payload),
        agreement=inputs.agreement,
        data_digest=inputs.data_digest,
        arithmetic=inputs.arithmetic,
        token=inputs.token,
    )
    return job, write_round_job(job)


def _optimizer_metrics(content: bytes, job: bytes) -> Metrics:
    result = read_round_result(content, job)
    curve = None if result.curve is None else list(result.curve)
    return Metrics(result.rows, curve, restarts=result.restarts)


def _next_optimizers(settings: FederationSettings, answered: Answered, _: bytes) -> Aggregated:
    results = {silo: read_round_result(*files) for silo, files in answered.items()}
    aggregated = aggregate_optimizers(settings.aggregate, results, settings.silos)
    payloads = {
        silo: write_optimizer(optimizer) for silo, optimizer in aggregated.optimizers.items()
    }
    return Aggregated(
        payloads, write_optimizer(aggregated.overall), aggregated.shares, aggregated.screened
    )


def _model_job(inputs: JobInputs) -> tuple[ModelJob, bytes]:
    shared = read_shared(inputs.payload)
    job = ModelJob(
        # So a site's job, and with it the noise, is the same here and on BOINC.
        data_digest=None if inputs.noise else inputs.data_digest,
        agreement=inputs.agreement,
        seed=inputs.settings.seed,
        position=RoundPosition(inputs.round, inputs.settings.rounds),
        silo=inputs.silo,
        local=local_steps(inputs.settings, inputs.schema, shared),
        noise=inputs.noise,
        design=shared.design,
        parameters=shared.parameters,
        token=inputs.token,
        answered=inputs.answered,
    )
    return job, write_model_job(job)


def _model_metrics(content: bytes, job: bytes) -> Metrics:
    result = read_model_result(content, job)
    return Metrics(result.rows, loss=result.loss)


def _next_models(settings: FederationSettings, answered: Answered, last: bytes) -> Aggregated:
    results = {silo: read_model_result(*files) for silo, files in answered.items()}
    shared = read_shared(last)
    momentum = server_momentum(settings, shared.design)
    last_model = shared
    shared, shares = aggregate_models(settings.aggregate, results, shared, momentum)
    if settings.privacy.epsilon:
        _, job = answered[max(answered)]
        shared = with_odds_first(shared, last_model, read_model_job(job).position)
    screened = {silo: "diverged" for silo, result in results.items() if not result.parameters}
    content, silos = write_shared(shared), settings.silos
    return Aggregated(
        dict.fromkeys(silos, content), content, dict.fromkeys(silos, shares), screened
    )


PAYLOADS: dict[Share, Payload] = {
    "optimizer": Payload(
        lambda settings, _schema, _start: write_optimizer(first_optimizer(settings)),
        _optimizer_job,
        _optimizer_metrics,
        _next_optimizers,
    ),
    "model": Payload(
        lambda settings, schema, start: write_shared(first_model(settings, schema, start)),
        _model_job,
        _model_metrics,
        _next_models,
    ),
}
