"""Keeps a cushion of unsent work from the submitted searches, and shares it fairly among them."""

import logging
from functools import partial

import click

from daemons.boinc.queue import NOTHING_SENT, OPEN, AppQueue
from daemons.boinc.suite import CNN_APP
from daemons.dispatcher import Dispatcher, workunits_of
from daemons.loop import Daemon, Loop, carrying_on, daemon_command
from exact_boinc.studies import dispatches
from exact_boinc.studies.search.hosts import watch_hosts
from exact_boinc.studies.search.pacing import most_in_flight
from exact_boinc.studies.search.search import Search
from exact_boinc.studies.study import QUORUM

log = logging.getLogger(__name__)

# A pass ends after so many, so that a pause or a cancellation is soon noticed.
_WORKUNITS_PER_PASS = 200
_STARTED_PER_WAITING = 4


class WorkGenerator(Daemon):
    name = "work generator"

    def __init__(self, loop: Loop, queue: AppQueue, cushion: int) -> None:
        super().__init__(loop, queue)
        self._cushion = cushion

    def work(self) -> bool:
        store = self.loop.store
        self.show_life()
        searches, dispatcher = (
            Search.find(store, engine="boinc", active=True),
            Dispatcher(store, self.queue),
        )
        dispatcher.follow(searches)
        for search in searches:
            dispatcher.recover(search)
            with carrying_on(f"The hosts of {search} go unwatched"):
                for number in watch_hosts(search):
                    log.info("Genome %d of %s is late, and is replaced", number, search)
        dispatcher.send()
        unsent = self.queue.unsent()
        log.debug("%d tasks are unsent, of a cushion of %d", unsent, self._cushion)
        wanted = min((self._cushion - unsent) // QUORUM, _WORKUNITS_PER_PASS)
        issued = self._share_out(dispatcher, searches, wanted) if wanted > 0 else 0
        dispatcher.send()
        return issued == _WORKUNITS_PER_PASS

    def _share_out(self, dispatcher: Dispatcher, searches: list[Search], wanted: int) -> int:
        """Returns how many jobs it issued."""
        issued, room = 0, {search: self._room(search) for search in searches}
        while issued < wanted and not self.loop.stopping():
            if not (with_room := [search for search in room if room[search] > 0]):
                break
            search = _next_in_line(with_room)
            left = room.pop(search)
            with carrying_on(f"Search {search.name} gives no job"):
                if dispatcher.issue(search):
                    issued, room[search] = issued + 1, left - 1
        return issued

    def _room(self, search: Search) -> int:
        """How many more jobs the search should queue; none while an earlier one is stuck.

        A job that waits was bred from parents that grow stale, so the queue grows only with demand.
        """
        if search.store.read(partial(dispatches.unconfirmed, study=search)):
            return 0
        waiting = len(self.queue.ids(workunits_of(search), OPEN, NOTHING_SENT))
        in_flight = search.progress().in_flight
        room = max(search.settings.population.size, (in_flight - waiting) // _STARTED_PER_WAITING)
        room -= waiting
        most = most_in_flight(search)
        return room if most is None else min(room, most - in_flight)


def _next_in_line(searches: list[Search]) -> Search:
    def share_start(search: Search) -> float:
        return search.store.read(partial(dispatches.next_share_start, study=search))

    return min(searches, key=share_start) if len(searches) > 1 else searches[0]


@daemon_command
@click.option(
    "--cushion",
    type=click.IntRange(min=QUORUM),
    default=100,
    show_default=True,
    help="How many unsent tasks to keep ready, over all searches.",
)
def main(loop: Loop, cushion: int) -> None:
    """Keep a cushion of unsent work, shared fairly among the submitted searches."""
    loop.run(WorkGenerator(loop, AppQueue(loop.project, CNN_APP.name), cushion).do_pass)


if __name__ == "__main__":
    main()
