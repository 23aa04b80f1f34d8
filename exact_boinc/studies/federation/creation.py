"""Setting a federation up: its files in the store, and a host for each private silo."""

import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace
from sqlalchemy import Connection

from exact_boinc.store import blobs
from exact_boinc.store.database import Store
from exact_boinc.store.tables import silos
from exact_boinc.studies.federation.federation import (
    Federation,
    FederationProgress,
    Policy,
    get_silo,
    list_silos,
    update_silo,
)
from exact_boinc.studies.federation.rounds import open_round, participants, update_participant
from exact_boinc.studies.study import Engine, StudyError
from exact_core.federated.federation import FederationData
from exact_core.federated.models.files import read_shared
from exact_core.federated.models.recipe import local_steps
from exact_core.federated.payloads import PAYLOADS
from exact_core.federated.privacy.noise import Noise
from exact_core.federated.round_files import ROUND_ARITHMETIC
from exact_core.federated.rows import Schema
from exact_core.federated.settings import FederationSettings
from exact_core.federated.silo_file import agreement_of, read_silo
from exact_core.files import read_file
from exact_core.formats.model import read_model

DEADLINE_HOURS = 48.0
ATTEMPTS, MOST_ATTEMPTS = 3, 100
_MOST_HOURS = 365 * 24
_LONGEST_NAME = 100


def round_policy(
    settings: FederationSettings,
    min_silos: int | None = None,
    deadline_hours: float = DEADLINE_HOURS,
    attempts: int = ATTEMPTS,
) -> Policy:
    """Return a checked policy. By default a round needs more than half of the silos."""
    count = len(settings.silos)
    if min_silos is not None and min_silos > count:
        raise StudyError(f"a round cannot need {min_silos} silos: there are {count}")
    if not 0 < deadline_hours <= _MOST_HOURS:
        raise StudyError(
            f"the deadline must be over 0 and at most {_MOST_HOURS:,} hours, not {deadline_hours}"
        )
    return Policy(
        min_silos=min_silos or count // 2 + 1,
        deadline_seconds=3600 * deadline_hours,
        attempts=attempts,
    )


def create_federation(
    store: Store,
    data: FederationData,
    settings: FederationSettings,
    *,
    name: str | None = None,
    source: str = "",
    engine: Engine = "local",
    policy: Policy | None = None,
    hosts: Mapping[int, int] = {},
    sites: Mapping[int, str] = {},
    inputs: Iterable[str] = (),
) -> Federation:
    """Store a new federation and open its first round.

    `hosts` enrols private silos at once, and on this machine `sites` are their files' paths.
    Without a name, it is named after its `source`.
    """
    if engine == "local" and data.silos.count(None) > len(sites):
        raise StudyError("a federation on this machine needs the data of every silo")
    settings.check()
    settings, common = _named(settings, data.names), read_silo(data.common)
    start = read_model(data.start) if data.start else None
    payload = PAYLOADS[settings.share].first(settings, common.schema, start)
    counts, noisy = {}, []
    for number, content in zip(settings.silos, data.silos, strict=True):
        if silo := content and read_silo(content):
            counts[number] = silo.count
        if settings.privacy.epsilon and (not silo or (silo.secret and engine == "local")):
            noisy.append(number)
    if settings.privacy.epsilon and not noisy:
        raise StudyError("an epsilon protects private silos, and this federation has none")
    noise = _noise(settings, common.schema, payload) if noisy else None

    def define(connection: Connection) -> tuple[dict[str, object], FederationProgress]:
        definition = {
            "settings": settings,
            "policy": policy or round_policy(settings),
            "agreement": agreement_of(common),
            "common": blobs.put(connection, data.common),
            "holdout": blobs.put(connection, data.holdout),
            "first": blobs.put(connection, payload) if settings.share == "model" else None,
            "noise": noise,
            "noisy": noisy,
            "token": _token(sites),
            "sites": list(sites.items()),
        }
        first = blobs.put(connection, payload)
        return definition, FederationProgress(rounds=settings.rounds, optimizer=first)

    def begin(connection: Connection, federation: Federation) -> None:
        for number, content in zip(settings.silos, data.silos, strict=True):
            row: dict[str, object] = {
                "number": number,
                "optimizer": blobs.put(connection, payload),
            }
            if content is not None:
                row["data"], row["data_bytes"] = blobs.put(connection, content), len(content)
                row["row_count"] = counts[number]
            connection.execute(silos.insert().values(federation_id=federation.id), row)
        open_round(connection, federation, federation.progress())
        for number, host in hosts.items():
            enrol(federation, number, host)

    return Federation.create(
        store,
        define,
        begin,
        name=name,
        source=source,
        engine=engine,
        arithmetic=read_shared(payload).design.arithmetic
        if settings.share == "model"
        else ROUND_ARITHMETIC,
        inputs=inputs,
    )


def _token(sites: Mapping[int, str]) -> str:
    """Draw a token, which no submitter can choose. A rehearsal with silo files takes theirs."""
    if not sites:
        return secrets.token_hex(16)
    terms = read_file(Path(sites[min(sites)]), read_silo).terms
    return terms.token if terms else ""


def _named(settings: FederationSettings, found: Sequence[str]) -> FederationSettings:
    """Name the silos after their data, unless they have names or would not be told apart."""
    names = [
        name[:_LONGEST_NAME] if name and name.isprintable() else f"silo {number}"
        for number, name in enumerate(found, 1)
    ]
    if settings.names or not any(found) or len(set(names)) != len(settings.silos):
        return settings
    return replace(settings, names=tuple(names))


def _noise(settings: FederationSettings, schema: Schema, payload: bytes) -> Noise:
    from exact_core.federated.privacy.accountant import limit_for, noise_for  # Slow to load.

    privacy, local = settings.privacy, local_steps(settings, schema, read_shared(payload))
    assert privacy.epsilon
    limit = limit_for(privacy.epsilon, privacy.delta)
    return noise_for(limit, privacy.clip, settings.rounds * local.steps)


def enrol(federation: Federation, number: int, host: int) -> None:
    """Pin a private silo to a host, or move it. The silo gets a fresh set of attempts."""

    def pin(connection: Connection) -> None:
        silo = get_silo(federation, number)
        if not silo.private:
            raise StudyError(f"silo {number} is not private, so it needs no host")
        for other in list_silos(federation, host=host):
            if other.number != number:
                raise StudyError(
                    f"host {host} has silo {other.number} already; "
                    "a host can hold only one silo of a federation"
                )
        update_silo(connection, federation, number, host=host)
        progress = federation.progress()
        progress.enrolled_at = progress.enrolled_at | {str(number): time.time()}
        federation.save(connection, progress)
        for each in participants(federation, silo=number, result=None):
            kept = each.job if host == silo.host else None
            update_participant(connection, federation, each, job=kept, failures=0, problem=None)

    federation.store.write(pin)
