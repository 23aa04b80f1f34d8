"""A search that a user has asked for, before it is in any store."""

from dataclasses import dataclass
from typing import Any

from exact_boinc.store.database import Store
from exact_boinc.studies.search.creation import create_search
from exact_boinc.studies.search.mining import UNSUITED, lessons
from exact_boinc.studies.search.search import Budget, Search
from exact_core.data.examples import PreparedData
from exact_core.evolution.settings import Settings
from exact_core.evolution.sizing import DataSize
from exact_core.optimizer import Optimizer
from exact_core.transfer.start import Start


@dataclass(frozen=True, kw_only=True)
class NewSearch:
    source: str
    settings: Settings
    name: str | None
    budget: Budget
    seed: int
    learn_from: str | None
    start_from: Start | None
    optimizer: Optimizer | None = None

    def create(self, store: Store, data: PreparedData, **where: Any) -> tuple[Search, list[str]]:
        """With notes for the user. `where` are the arguments that describe its workers."""
        settings, start, notes = self.settings, None, []
        if self.learn_from:
            earlier = Search.open(store, self.learn_from)
            settings, start = lessons(earlier, settings, DataSize.of(data.pack))
            notes = [] if start else [UNSUITED.format(earlier)]
        search = create_search(
            store,
            data,
            settings,
            start=start,
            start_from=self.start_from,
            name=self.name,
            source=self.source,
            seed=self.seed,
            budget=self.budget,
            optimizer=self.optimizer,
            **where,
        )
        return search, notes
