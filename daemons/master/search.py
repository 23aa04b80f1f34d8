"""Creating and finding searches."""

import time
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import PurePath
from typing import Any, Literal

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, select

from daemons.master.datasets import StoredData, get_test_images, put_data
from daemons.master.errors import SearchError
from daemons.master.ledger import NO_BUDGET, Budget, Ledger
from daemons.store import blobs, names
from daemons.store.database import Store
from daemons.store.tables.searches import ledgers, searches
from exact_core.data.examples import Examples, PreparedData
from exact_core.errors import GenomeError
from exact_core.evolution.breeding import check_trainable
from exact_core.evolution.draft import first_genome
from exact_core.evolution.settings import Settings
from exact_core.formats.optimizer import read_optimizer, write_optimizer
from exact_core.formats.pack import read_pack
from exact_core.genome.recipe import Plan
from exact_core.limits import MAX_LEARNED_WEIGHTS
from exact_core.optimizer import Optimizer

Engine = Literal["local", "boinc"]

MAX_SEED = (1 << 63) - 1
_USUAL_WORKERS = {"local": 1, "boinc": 100}


@dataclass(frozen=True)
class Search:
    """What never changes about a search. The rest is read from the store whenever it is needed."""

    store: Store
    id: int
    name: str
    engine: Engine
    seed: int
    created_at: float
    source: str
    settings: Settings = field(repr=False)
    plan: Plan = field(repr=False)
    data: StoredData = field(repr=False)
    optimizer_digest: str | None = field(repr=False)

    @cached_property
    def optimizer(self) -> Optimizer | None:
        """The learned optimizer that trains every genome, in place of Nesterov momentum."""
        if (digest := self.optimizer_digest) is None:
            return None
        return read_optimizer(self.store.read(lambda connection: blobs.get(connection, digest)))

    def plan_for(self, generation: int) -> Plan:
        return self.settings.training.lengthened(self.plan, generation)

    def pack(self) -> bytes:
        """The data file of this search's jobs."""
        return self.store.read(lambda connection: blobs.get(connection, self.data.digest))

    def test_images(self) -> Examples:
        return self.store.read(lambda connection: get_test_images(connection, self.data))

    def prepared(self) -> PreparedData:
        pack = read_pack(self.pack())
        return PreparedData(pack, self.test_images(), self.data.labels, self.data.preprocessing)


def create_search(
    store: Store,
    data: PreparedData,
    settings: Settings,
    *,
    name: str | None = None,
    source: str = "",
    seed: int = 0,
    budget: Budget = NO_BUDGET,
    engine: Engine = "local",
    optimizer: Optimizer | None = None,
    workers: int | None = None,
) -> Search:
    """`source` is what the user called the data; a search without a name is named after it.

    `workers` is how many jobs are expected to run at once, which the default budget allows for.
    """
    if not 0 <= seed <= MAX_SEED:
        raise SearchError(f"the seed must be 0 to {MAX_SEED}, not {seed}")
    if optimizer:
        settings = replace(settings, max_weights=min(settings.max_weights, MAX_LEARNED_WEIGHTS))
    first = first_genome(data.pack.shape, data.pack.classes)
    try:
        check_trainable(first, settings)
    except GenomeError as error:
        raise SearchError(f"even the minimal genome is too large: {error}") from None
    if budget == NO_BUDGET:
        workers = workers or _USUAL_WORKERS[engine]
        budget = Budget(genomes=max(settings.genomes, settings.genomes_per_worker * workers))
    plan = settings.training.plan(data.pack.shape, len(data.pack.training))
    source = source.encode(errors="replace").decode()
    created_at = time.time()

    def create(connection: Connection) -> Search:
        # A retry after a commit whose answer was lost finds its own search.
        if done := _select(store, connection, created_at=created_at, source=source, seed=seed):
            return done[0]
        values = {
            "name": names.reserve(connection, name, "search", stem=PurePath(source).stem),
            "engine": engine,
            "seed": seed,
            "created_at": created_at,
            "source": source,
            "settings": msgspec.json.encode(settings).decode(),
            "plan": msgspec.json.encode(plan).decode(),
            "data": msgspec.json.encode(put_data(connection, data)).decode(),
            "optimizer_digest": optimizer and blobs.put(connection, write_optimizer(optimizer)),
        }
        connection.execute(searches.insert(), values)
        [search] = _select(store, connection, name=values["name"])
        ledger = Ledger(
            search_id=search.id,
            budget_genomes=budget.genomes,
            budget_minutes=budget.minutes,
            next_node=max(first.node) + 1,
            clock_at=time.time() if engine == "boinc" else None,
        )
        connection.execute(ledgers.insert(), asdict(ledger))
        return search

    return store.write(create)


def open_search(store: Store, name: str) -> Search:
    def find(connection: Connection) -> Search:
        names.require(connection, name, "search")
        return _select(store, connection, name=name)[0]

    return store.read(find)


def list_searches(store: Store, engine: Engine | None = None) -> list[Search]:
    """Oldest first."""
    conditions = {"engine": engine} if engine else {}
    return store.read(lambda connection: _select(store, connection, **conditions))


def _select(store: Store, connection: Connection, /, **conditions: Any) -> list[Search]:
    found = []
    for row in connection.execute(select(searches).filter_by(**conditions).order_by(searches.c.id)):
        values = row._asdict()
        values["settings"] = msgspec.json.decode(row.settings, type=Settings)
        values["plan"] = msgspec.json.decode(row.plan, type=Plan)
        values["data"] = msgspec.json.decode(row.data, type=StoredData)
        found.append(Search(store, **values))
    return found
