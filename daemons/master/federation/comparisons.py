"""A federation's optimizers beside the baselines. That takes long, so the last one is kept."""

from collections.abc import Callable
from contextlib import suppress

import msgspec
from sqlalchemy import Connection

from daemons.master.federation.federation import Federation
from daemons.master.federation.ledger import Ledger
from daemons.master.federation.records import optimizer_file
from daemons.master.federation.silos import list_silos
from daemons.store import blobs
from daemons.store.errors import StoreError
from exact_core.federated.comparison import Comparison, compare
from exact_core.federated.federation import FederationData
from exact_core.federated.settings import Evaluation
from exact_core.formats.optimizer import read_optimizer
from exact_core.optimizer import Optimizer


class StoredComparison(msgspec.Struct, frozen=True):
    """Of the optimizers as they were after so many `rounds`."""

    rounds: int
    evaluation: Evaluation
    comparison: Comparison


def stored_comparison(federation: Federation) -> StoredComparison | None:
    def load(connection: Connection) -> StoredComparison | None:
        if (digest := Ledger.stored(connection, federation.id).comparison) is None:
            return None
        return msgspec.json.decode(federation.file(digest), type=StoredComparison)

    return federation.store.read(load)


def current_comparison(
    federation: Federation,
    evaluation: Evaluation,
    *,
    workers: int,
    on_progress: Callable[[float], None],
) -> StoredComparison:
    """After the last closed round; computed unless the stored one is that already."""

    def snapshot(connection: Connection) -> tuple[int, dict[int, Optimizer]]:
        return Ledger.stored(connection, federation.id).rounds_done, {
            silo: read_optimizer(optimizer_file(federation, silo))
            for silo in federation.settings.silos
        }

    rounds, optimizers = federation.store.read(snapshot)
    known = stored_comparison(federation)
    if known and (known.rounds, known.evaluation) == (rounds, evaluation):
        return known
    settings = msgspec.structs.replace(federation.settings, rounds=rounds, evaluation=evaluation)
    found = compare(
        settings, _data(federation), optimizers, workers=workers, on_progress=on_progress
    )
    fresh = StoredComparison(rounds, evaluation, found)
    # A store that is read-only or full can still answer.
    with suppress(StoreError):
        federation.store.write(lambda connection: _keep(connection, federation, fresh))
    return fresh


def _data(federation: Federation) -> FederationData:
    return FederationData(
        common=federation.file(federation.common),
        silos=[
            federation.file(silo.data) if silo.data else None for silo in list_silos(federation)
        ],
        holdout=federation.file(federation.holdout),
    )


def _keep(connection: Connection, federation: Federation, fresh: StoredComparison) -> None:
    ledger = Ledger.stored(connection, federation.id)
    old, ledger.comparison = ledger.comparison, blobs.put(connection, msgspec.json.encode(fresh))
    ledger.save(connection)
    if old:
        blobs.release(connection, old)
