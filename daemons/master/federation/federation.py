"""What never changes about a federation, and how to find one."""

from dataclasses import dataclass, field
from typing import Any

import msgspec
from sqlalchemy import Connection, select

from daemons.master.search import Engine
from daemons.store import blobs, names
from daemons.store.database import Store
from daemons.store.tables.federations import federation_ledgers, federations
from exact_core.errors import ExactError
from exact_core.federated.settings import FederationSettings
from exact_core.federated.silo_file import Agreement


class FederationError(ExactError):
    """A request does not suit a federation as it stands."""


class Policy(msgspec.Struct, frozen=True, kw_only=True):
    """How long a round on BOINC waits for its silos. `attempts` is per silo and deadline."""

    min_silos: int
    deadline_seconds: float
    attempts: int


@dataclass(frozen=True)
class Federation:
    """`settings.rounds` is as it was when this was read, since a resumption can raise it.

    `common` and `holdout` name blobs. A local federation waits for all silos, whatever its policy.
    """

    store: Store
    id: int
    name: str
    engine: Engine
    created_at: float
    source: str
    settings: FederationSettings = field(repr=False)
    policy: Policy = field(repr=False)
    agreement: Agreement = field(repr=False)
    common: str = field(repr=False)
    holdout: str = field(repr=False)

    def file(self, digest: str) -> bytes:
        return self.store.read(lambda connection: blobs.get(connection, digest))


def open_federation(store: Store, name: str) -> Federation:
    def find(connection: Connection) -> Federation:
        names.require(connection, name, "federation")
        return list_federations(store, name=name)[0]

    return store.read(find)


def list_federations(store: Store, **conditions: Any) -> list[Federation]:
    """Oldest first. `conditions` are values that columns must have, such as the engine."""
    query = (
        select(federations, federation_ledgers.c.rounds)
        .filter_by(**conditions)
        .join(federation_ledgers, federation_ledgers.c.federation_id == federations.c.id)
        .order_by(federations.c.id)
    )
    found = []
    for row in store.read(lambda connection: connection.execute(query).all()):
        values = row._asdict()
        settings = msgspec.json.decode(row.settings, type=FederationSettings)
        values["settings"] = msgspec.structs.replace(settings, rounds=values.pop("rounds"))
        values["policy"] = msgspec.json.decode(row.policy, type=Policy)
        values["agreement"] = msgspec.json.decode(row.agreement, type=Agreement)
        found.append(Federation(store, **values))
    return found
