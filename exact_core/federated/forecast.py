"""What noise is likely to cost a site, from a rehearsal on its own rows that sends nothing."""

import math
from dataclasses import replace
from statistics import fmean

from msgspec import structs

from exact_core.federated.models.files import read_shared
from exact_core.federated.models.run import MODEL_ROUND
from exact_core.federated.payloads import PAYLOADS, JobInputs
from exact_core.federated.privacy.noise import Noise
from exact_core.federated.rows import SiloData
from exact_core.federated.settings import FederationSettings, federation_settings
from exact_core.federated.silo_file import agreement_of, write_silo
from exact_core.federated.sites.evaluation import probabilities, scores_of
from exact_core.federated.sites.outcome import as_model
from exact_core.federated.sites.scores import MEASURES
from exact_core.job_kind import run_to_end
from exact_core.kernel.rng import Stream
from exact_core.tasks import TASKS

_DRAWS = 3
# Steps times parameters, and times rows. Beyond these a rehearsal takes too long.
_MOST_NOISE, _MOST_WORK = 5e5, 2e9
_LEAST_DEVIATION = 1e-3


def forecast(silo: SiloData, noise: Noise, rounds: int, steps: int, silos: int) -> str:
    """Say what a linear model scores without the noise, and with it among so many like sites."""
    numbers = rounds * steps * (len(silo.schema.features) + 1) * len(silo.schema.labels)
    if numbers > _MOST_NOISE:
        return (
            "The model has so many parameters that the noise is likely to cost much of its score."
        )
    if len(silo.rows) > (most := int(_MOST_WORK / numbers)):
        noise = _scaled(noise, most / len(silo.rows))
        silo = replace(silo, rows=silo.rows.split(Stream(0, "forecast"), most)[0])
    changes = {"rounds": rounds, "model": {"steps": steps}, "privacy": {"epsilon": 1}}
    settings = federation_settings({"share": "model", "hidden": [0], **changes})
    measure = MEASURES[TASKS[silo.schema.objective.task].measure]
    if (clean := _score(silo, settings, _scaled(noise, 0), 0)) is None:
        return "Too few patients are held out to tell what the noise will cost, which may be much."
    averaged = _scaled(noise, 1 / math.sqrt(silos))
    noisy = fmean(_score(silo, settings, averaged, draw) or 0 for draw in range(_DRAWS))
    return (
        f"The noise is likely to cost about {max(clean - noisy, 0):.2f} in {measure}: a "
        f"rehearsal for {silos:,} sites like this one had {noisy:.2f} with it, and "
        f"{clean:.2f} without."
    )


def _scaled(noise: Noise, factor: float) -> Noise:
    multiplier, count = (
        max(factor * it, _LEAST_DEVIATION) for it in (noise.multiplier, noise.count_deviation)
    )
    return structs.replace(noise, multiplier=multiplier, count_deviation=count)


def _score(silo: SiloData, settings: FederationSettings, noise: Noise, draw: int) -> float | None:
    if not silo.test:
        return None
    kind, data = PAYLOADS["model"], write_silo(replace(silo, secret=f"{draw:064}"))
    shared, agreement = kind.first(settings, silo.schema, None), agreement_of(silo)
    for round in range(1, settings.rounds + 1):
        _, job = kind.job(
            JobInputs(settings, silo.schema, agreement, round, 1, None, noise, shared)
        )
        result = run_to_end(MODEL_ROUND.start(job, data, 1))
        shared = kind.aggregate(settings, {1: (result, job)}, shared).overall
    table = probabilities(as_model(read_shared(shared), silo.schema), silo.test)
    measure = TASKS[silo.schema.objective.task].measure
    score: float | None = getattr(scores_of(table, silo), measure)
    return score
