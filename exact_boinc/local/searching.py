"""Setting up a search for this machine's workers, for the command line and for Python alike."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from exact_boinc.local.workers import Workers
from exact_boinc.store.database import Store
from exact_boinc.store.engines import StoreLocation
from exact_boinc.studies.search.creation import create_search, first_memory
from exact_boinc.studies.search.request import SearchRequest
from exact_boinc.studies.search.search import Search
from exact_core.data.dataset import ImageSet
from exact_core.data.notes import counted
from exact_core.search.presets import strategy_of


@contextmanager
def new_search(
    request: SearchRequest,
    images: ImageSet,
    pool: Workers,
    db: StoreLocation,
    note: Callable[[str], None],
) -> Iterator[Search]:
    """Fits the workers to the search, and yields it in its open store."""
    pool.share_cores(strategy_of(request.preset).useful_threads)
    data, wanted = request.split(images, note), pool.count
    del images  # Nothing large should stay in memory beside the workers.
    pool.fit_memory(first_memory(request, data))
    if pool.count < wanted:
        note(f"there is memory for {counted(pool.count, 'worker')}")
    with Store.open(db, create=True) as store:
        search = create_search(
            store, request, data, workers=pool.count, speed=pool.speed, note=note
        )
        del data
        yield search
