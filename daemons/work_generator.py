"""Keeps a cushion of unsent work from the submitted searches, and shares it among them."""

import logging
import math
from collections import Counter
from functools import partial
from typing import NamedTuple

import click

from daemons.boinc.accounts import owner_of
from daemons.boinc.queue import NOTHING_SENT, OPEN, AppQueue
from daemons.boinc.suite import CNN_APP
from daemons.dispatcher import Dispatcher, workunits_of
from daemons.loop import WHOLE, Daemon, Loop, Shard, carrying_on, daemon_command, shard_option
from daemons.shares import Claim, shares, waiting_allowed
from exact_boinc.studies import dispatches
from exact_boinc.studies.search.hosts import watch_hosts
from exact_boinc.studies.search.issuing import usual_job
from exact_boinc.studies.search.search import Search
from exact_boinc.studies.study import QUORUM

log = logging.getLogger(__name__)

# A pass ends after so many, so that a pause or a cancellation is soon noticed.
_WORKUNITS_PER_PASS = 200
_STARTED_PER_WAITING = 4
_SHUNNED_AFTER_SECONDS = 3600


class WorkGenerator(Daemon):
    name = "work generator"

    def __init__(self, loop: Loop, queue: AppQueue, cushion: int, shard: Shard = WHOLE) -> None:
        super().__init__(loop, queue, shard)
        self._cushion = cushion

    def work(self) -> bool:
        store = self.loop.store
        self.show_life()
        searches = Search.find(store, engine="boinc", active=True)
        dispatcher = Dispatcher(store, self.queue)
        own, overload = list(filter(self.serves, searches)), self.queue.overload()
        dispatcher.follow(own, searches)
        for search in own:
            dispatcher.recover(search)
            with carrying_on(f"The hosts of {search} go unwatched"):
                for number in watch_hosts(search, overload):
                    log.info("Genome %d of %s is late, and is replaced", number, search)
        dispatcher.send()
        unsent = self.queue.unsent()
        log.debug("%d tasks are unsent, of a cushion of %d", unsent, self._cushion)
        wanted = min((self._cushion - unsent) // QUORUM, _WORKUNITS_PER_PASS)
        issued = self._share_out(dispatcher, searches, wanted) if wanted > 0 else 0
        dispatcher.send()
        return issued == _WORKUNITS_PER_PASS

    def _share_out(self, dispatcher: Dispatcher, searches: list[Search], wanted: int) -> int:
        """Issues up to `wanted` jobs by the searches' shares, and returns how many it issued."""
        demands = [it for search in searches if (it := self._demand(dispatcher, search))]
        share, room = _portions(demands)
        owners = {demand.search: demand.claim.owner for demand in demands}
        busy = Counter[int | None]()
        for search in searches:
            busy[search.owner] += 0 if (now := search.progress()).has_ended else now.in_flight

        def has_room(search: Search) -> bool:
            most = (owner := owners[search]) and owner.most_jobs
            is_full = most and busy[search.owner] >= most
            return self.serves(search) and room[search] > 0 and not is_full

        def share_start(search: Search) -> float:
            start = partial(dispatches.next_share_start, study=search, share=share[search])
            return search.store.read(start)

        issued = 0
        while issued < wanted and not self.loop.stopping():
            if not (with_room := list(filter(has_room, room))):
                break
            search = min(with_room, key=share_start) if len(with_room) > 1 else with_room[0]
            left = room.pop(search)
            with carrying_on(f"Search {search.name} gives no job"):
                if dispatcher.issue(search, share[search]):
                    issued, room[search] = issued + 1, left - 1
                    busy[search.owner] += 1
        return issued

    def _demand(self, dispatcher: Dispatcher, search: Search) -> "_Demand | None":
        """Returns the work that a search wants.

        That is None while it may issue nothing, an earlier job is stuck, or no host is large
        enough. A job that waits was bred from parents that grow stale, so the queue grows only with
        demand.
        """
        progress, store, queue = search.progress(), search.store, self.queue
        if progress.state != "running" or store.read(partial(dispatches.unconfirmed, study=search)):
            return None
        owner = owner_of(queue, search)
        if search.owner and not (owner and owner.gets_hosts_for(search.kind)):
            return None
        waits = workunits_of(search), OPEN, NOTHING_SENT
        if queue.ids(*waits, dispatcher.too_large):
            return None
        waiting, in_flight = len(queue.ids(*waits)), progress.in_flight
        most = min((search.most_in_flight() or math.inf) - in_flight, progress.usage.genomes_left)
        wanted = max(search.settings.population.size, (in_flight - waiting) // _STARTED_PER_WAITING)
        operations = store.read(partial(dispatches.last_operations, study=search))
        claim = Claim(owner, wanted, operations or usual_job(search)[1])
        # Otherwise its own limits, or hosts that shun its tasks, would hold the others back.
        competes = most > 0 and queue.oldest_age(*waits) < _SHUNNED_AFTER_SECONDS
        return _Demand(search, claim, waiting, most, competes)


class _Demand(NamedTuple):
    """The work that a search wants. `most` is how many more jobs its budget allows now."""

    search: Search
    claim: Claim
    waiting: int
    most: float
    competes: bool


def _portions(demands: list[_Demand]) -> tuple[dict[Search, float], dict[Search, float]]:
    """Returns each search's share, and how many more jobs it should queue."""
    share = dict(
        zip((it.search for it in demands), shares([it.claim for it in demands]), strict=True)
    )
    rivals = {it.search: it.claim for it in demands if it.competes}
    allowed = dict(zip(rivals, waiting_allowed(list(rivals.values())), strict=True))
    room = {
        it.search: min(allowed.get(it.search, it.claim.wanted) - it.waiting, it.most)
        for it in demands
    }
    return share, room


@daemon_command
@shard_option
@click.option(
    "--cushion",
    type=click.IntRange(min=QUORUM),
    default=100,
    show_default=True,
    help="How many unsent tasks to keep ready, over all searches.",
)
def main(loop: Loop, shard: Shard, cushion: int) -> None:
    """Keep a cushion of unsent work, shared fairly among the submitted searches."""
    loop.run(WorkGenerator(loop, AppQueue(loop.project, CNN_APP.name), cushion, shard).do_pass)


if __name__ == "__main__":
    main()
