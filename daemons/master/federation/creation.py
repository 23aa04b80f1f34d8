"""Putting a new federation in the store, with all its files."""

import time
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import PurePath

from sqlalchemy import Connection, select

from daemons.master.federation.dispatching import enrol
from daemons.master.federation.federation import (
    Federation,
    FederationError,
    Policy,
    list_federations,
    open_federation,
)
from daemons.master.federation.ledger import Ledger
from daemons.master.federation.rounds import open_round
from daemons.master.rows import to_json
from daemons.master.search import Engine
from daemons.store import blobs, names
from daemons.store.database import Store
from daemons.store.tables.federations import federation_ledgers, federations, silos
from exact_core.federated.federation import FederationData, first_optimizer
from exact_core.federated.settings import FederationSettings
from exact_core.federated.silo_file import agreement_of, read_silo
from exact_core.formats.optimizer import write_optimizer

DEADLINE_HOURS = 48.0
ATTEMPTS = 3
_MOST_HOURS = 365 * 24


def round_policy(
    settings: FederationSettings,
    min_silos: int | None = None,
    deadline_hours: float = DEADLINE_HOURS,
    attempts: int = ATTEMPTS,
) -> Policy:
    """By default a round needs more than half of the silos."""
    count = len(settings.silos)
    if min_silos is not None and min_silos > count:
        raise FederationError(f"a round cannot need {min_silos} silos: there are {count}")
    if not 0 < deadline_hours <= _MOST_HOURS:
        raise FederationError(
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
) -> Federation:
    """`hosts` enrols private silos at once. Without a name, it is named after its `source`."""
    if engine == "local" and None in data.silos:
        raise FederationError("a federation on this machine needs the data of every silo")
    optimizer = write_optimizer(first_optimizer(settings))
    identity = {"created_at": time.time(), "source": source.encode(errors="replace").decode()}
    description = {
        "engine": engine,
        "settings": to_json(settings),
        "policy": to_json(policy or round_policy(settings)),
        "agreement": to_json(agreement_of(read_silo(data.common))),
    }

    def create(connection: Connection) -> Federation:
        # A retry after a commit whose answer was lost finds its own federation.
        if done := list_federations(store, **identity):
            return done[0]
        taken = names.reserve(connection, name, "federation", stem=PurePath(source).stem)
        connection.execute(
            federations.insert().values(
                name=taken,
                common=blobs.put(connection, data.common),
                holdout=blobs.put(connection, data.holdout),
                **identity,
                **description,
            )
        )
        ledger = Ledger(
            federation_id=connection.scalars(select(federations.c.id).filter_by(name=taken)).one(),
            rounds=settings.rounds,
            optimizer=blobs.put(connection, optimizer),
        )
        connection.execute(federation_ledgers.insert(), asdict(ledger))
        for number, content in zip(settings.silos, data.silos, strict=True):
            _add_silo(connection, ledger, number, content)
        federation = open_federation(store, taken)
        open_round(connection, federation, ledger)
        for number, host in hosts.items():
            enrol(federation, number, host)
        return federation

    return store.write(create)


def _add_silo(connection: Connection, ledger: Ledger, number: int, content: bytes | None) -> None:
    blobs.hold(connection, ledger.optimizer)
    row = {"federation_id": ledger.federation_id, "number": number, "optimizer": ledger.optimizer}
    if content is not None:
        row["data"], row["data_bytes"] = blobs.put(connection, content), len(content)
        row["row_count"] = len(read_silo(content).rows)
    connection.execute(silos.insert(), row)
