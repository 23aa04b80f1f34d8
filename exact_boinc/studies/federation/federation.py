"""A federation's definition, its progress and its silos."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
from sqlalchemy import Connection, select

from exact_boinc.store import tables
from exact_boinc.studies.progress import Progress
from exact_boinc.studies.study import Study, StudyError
from exact_core.federated.payloads import PAYLOADS, Payload
from exact_core.federated.privacy.noise import Noise
from exact_core.federated.rows import Schema
from exact_core.federated.settings import FederationSettings
from exact_core.federated.silo_file import Agreement, read_silo


class Policy(msgspec.Struct, frozen=True, kw_only=True):
    """How long a round on BOINC waits for its silos. `attempts` is per silo and deadline."""

    min_silos: int
    deadline_seconds: float
    attempts: int


class FederationProgress(Progress, kw_only=True):
    """A federation's progress.

    `optimizer` (the global payload of either kind), `comparison` and `scores` name blobs.

    deadline: of the open round on BOINC; None until its first job is sent, and during a pause.
    enrolled_at: by the silos' numbers.
    """

    rounds: int
    optimizer: str
    rounds_done: int = 0
    issued: int = 0
    deadline: float | None = None
    comparison: str | None = None
    scores: str | None = None
    enrolled_at: dict[str, float] = msgspec.field(default_factory=dict)

    @property
    def open_round(self) -> int | None:
        return None if self.has_ended else self.rounds_done + 1

    @property
    def is_spent(self) -> bool:
        return self.rounds_done >= self.rounds

    def settle(self) -> None:
        super().settle()
        if self.state != "running":
            self.deadline = None


@dataclass(frozen=True, eq=False, repr=False)
class Federation(Study[FederationProgress]):
    """A stored federation.

    `settings.rounds` is the first budget, which a resumption can raise in the progress. `common`,
    `holdout` and a shared model's `first` form name blobs. The `noisy` silos add `noise`. A local
    federation waits for all silos, whatever its policy.

    token: what its private silos know it by. The first federations had none.
    sites: the numbers and paths of a local federation's private silos.
    """

    kind = "federation"
    progress_type = FederationProgress

    settings: FederationSettings
    policy: Policy
    agreement: Agreement
    common: str
    holdout: str
    first: str | None
    noise: Noise | None
    noisy: tuple[int, ...]
    token: str = ""
    sites: tuple[tuple[int, str], ...] = ()

    @property
    def payload(self) -> Payload:
        return PAYLOADS[self.settings.share]

    @cached_property
    def schema(self) -> Schema:
        return read_silo(self.file(self.common)).schema

    def state(self) -> str:
        """Return the state, which is `enrolling` while a private silo has no host."""
        state = super().state()
        is_enrolling = state == "running" and any(silo.lacks_host for silo in list_silos(self))
        return "enrolling" if is_enrolling else state

    def data_files(self) -> set[str]:
        return {silo.data for silo in list_silos(self) if silo.data}

    def held_blobs(self, connection: Connection) -> Counter[str | None]:
        now = self.progress()
        held = Counter(
            [self.common, self.holdout, self.first, now.optimizer, now.comparison, now.scores]
        )
        held.update(digest for silo in list_silos(self) for digest in (silo.data, silo.payload))
        results = select(tables.participants.c.result).filter_by(federation_id=self.id)
        return held + Counter(connection.scalars(results))

    def agreed_files(self) -> dict[str, str]:
        return {self.agreement.tag: self.common}


@dataclass(frozen=True, kw_only=True)
class Silo:
    """A silo as the store has it.

    `data` and `payload` name blobs. A private silo's `rows` are what it last reported.
    """

    number: int
    name: str
    hidden: tuple[int, ...]
    data: str | None
    data_bytes: int | None
    rows: int | None
    host: int | None
    payload: str
    path: str | None

    @property
    def private(self) -> bool:
        return self.data is None

    @property
    def lacks_host(self) -> bool:
        return self.private and self.host is None and self.path is None


def list_silos(federation: Federation, **conditions: Any) -> list[Silo]:
    query = select(tables.silos).filter_by(federation_id=federation.id, **conditions)
    rows = federation.store.read(lambda c: c.execute(query.order_by("number")).all())
    return [
        Silo(
            number=row.number,
            name=federation.settings.name_of(row.number),
            hidden=federation.settings.hidden[row.number - 1],
            data=row.data,
            data_bytes=row.data_bytes,
            rows=row.row_count,
            host=row.host,
            payload=row.optimizer,
            path=dict(federation.sites).get(row.number),
        )
        for row in rows
    ]


def get_silo(federation: Federation, number: int) -> Silo:
    if number not in federation.settings.silos:
        raise StudyError(
            f"{federation} has silos 1 to {len(federation.settings.silos)}, and no silo {number}"
        )
    return list_silos(federation, number=number)[0]


def update_silo(connection: Connection, federation: Federation, number: int, **values: Any) -> None:
    update = tables.silos.update().filter_by(federation_id=federation.id, number=number)
    connection.execute(update, values)
