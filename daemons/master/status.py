"""What a search has found. The unseen test images are used here alone, and decide nothing."""

from contextlib import suppress
from dataclasses import asdict
from functools import lru_cache
from typing import Any

import msgspec
from sqlalchemy import Connection

from daemons.master import records
from daemons.master.control import progress
from daemons.master.errors import SearchError
from daemons.master.networks import get_topology, get_weights
from daemons.master.rows import get_row, member_of, to_json, update_row
from daemons.master.search import Search
from daemons.store.errors import StoreError
from exact_core.formats.model import Model
from exact_core.formats.result import Score
from exact_core.training.evaluation import evaluate


def status(search: Search, *, test: bool = True) -> dict[str, Any]:
    """Ready for JSON. Without `test`, the best genome's test accuracy is left as None."""
    now, best = search.store.read(lambda _: (progress(search), records.best(search)))
    return {
        "name": search.name,
        "state": now.state,
        "engine": search.engine,
        "preset": search.settings.preset,
        "data": search.source,
        "seed": search.seed,
        "genomes_evaluated": now.evaluated,
        "genomes_in_flight": now.in_flight,
        "genomes_given_up": now.given_up,
        "seconds": now.seconds,
        "budget": asdict(now.budget),
        "validation_split": search.settings.data.validation,
        "validation_images": search.data.validation_images,
        "test_images": search.data.test_images,
        "best": best and _describe(search, best, test),
    }


def model(search: Search, number: int | None = None) -> Model:
    """The trained network of a replayable genome; by default the best one's."""

    def load(connection: Connection) -> Model:
        chosen = records.best(search) if number is None else records.record(search, number)
        if chosen is None:
            raise SearchError(f"search {search.name!r} has no trained genome yet")
        row = get_row(connection, search, chosen.number)
        if row.weights is None:
            raise SearchError(
                f"the weights of genome {number} are not kept; "
                "only the population's and those of the best genome's ancestors are"
            )
        return Model(
            genome=get_topology(search.store, row.topology),
            labels=search.data.labels,
            preprocessing=search.data.preprocessing,
            scales=search.data.scales,
            hyperparameters=member_of(row).hyperparameters,
            weights=get_weights(search.store, row.weights),
        )

    return search.store.read(load)


@lru_cache(maxsize=256)
def test_score(search: Search, number: int) -> Score:
    """Computed at the first request, and remembered."""
    store = search.store
    if known := store.read(lambda connection: get_row(connection, search, number)).test_score:
        return msgspec.json.decode(known, type=Score)
    network = model(search, number)
    score = evaluate(
        network.genome,
        network.weights,
        network.hyperparameters,
        network.scales,
        search.test_images(),
    )
    # A store that is read-only or full can still answer.
    with suppress(StoreError):
        saved = to_json(score)
        store.write(lambda connection: update_row(connection, search, number, test_score=saved))
    return score


def _describe(search: Search, best: records.GenomeRecord, test: bool) -> dict[str, Any]:
    assert best.validation is not None
    tested = test_score(search, best.number) if test and search.data.test_images else None
    return {
        "id": best.number,
        "weights": best.cost.weights,
        "nodes": best.cost.nodes,
        "edges": best.cost.edges,
        "macs": best.cost.macs,
        "validation_loss": best.validation.loss,
        "validation_accuracy": best.validation.accuracy,
        "test_accuracy": tested and tested.accuracy,
        "digest": best.result_digest,
    }
