"""A federation's silos, and the hosts of the private ones."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, select

from daemons.master.federation.federation import Federation, FederationError
from daemons.store.tables import federations as tables


@dataclass(frozen=True, kw_only=True)
class Silo:
    """`data` and `optimizer` name blobs. A private silo's `rows` are what it last reported."""

    number: int
    hidden: tuple[int, ...]
    data: str | None
    data_bytes: int | None
    rows: int | None
    host: int | None
    optimizer: str

    @property
    def private(self) -> bool:
        return self.data is None

    @property
    def lacks_host(self) -> bool:
        return self.private and self.host is None


def list_silos(federation: Federation, **conditions: Any) -> list[Silo]:
    query = select(tables.silos).filter_by(federation_id=federation.id, **conditions)
    rows = federation.store.read(lambda c: c.execute(query.order_by("number")).all())
    return [
        Silo(
            number=row.number,
            hidden=federation.settings.hidden[row.number - 1],
            data=row.data,
            data_bytes=row.data_bytes,
            rows=row.row_count,
            host=row.host,
            optimizer=row.optimizer,
        )
        for row in rows
    ]


def get_silo(federation: Federation, number: int) -> Silo:
    if number not in federation.settings.silos:
        raise FederationError(
            f"federation {federation.name!r} has silos 1 to {len(federation.settings.silos)}, "
            f"and no silo {number}"
        )
    return list_silos(federation, number=number)[0]


def update_silo(connection: Connection, federation: Federation, number: int, **values: Any) -> None:
    update = tables.silos.update().filter_by(federation_id=federation.id, number=number)
    connection.execute(update, values)
