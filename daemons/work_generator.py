"""Turns the jobs of submitted searches into workunits.

A job is recorded in the store first and given to BOINC second, under a name fixed by that record.
So after a crash at any point, the next pass can tell what is missing and makes only that.
"""

import logging
from functools import partial

import click
from sqlalchemy import Connection

from daemons.boinc import files
from daemons.boinc.create_work import Order, create_work
from daemons.boinc.loop import Loop, carrying_on, daemon_command
from daemons.boinc.project import ProjectError
from daemons.boinc.queue import (
    NOTHING_RETURNED,
    NOTHING_SENT,
    OPEN,
    AppQueue,
    Condition,
    named,
    named_like,
)
from daemons.boinc.resources import resources_for
from daemons.boinc.suite import CNN_APP, QUORUM
from daemons.master import dispatches
from daemons.master.assignments import Assignment, assignment, hand_out
from daemons.master.control import State, progress
from daemons.master.dispatches import Dispatch
from daemons.master.errors import SearchError
from daemons.master.heartbeats import beat
from daemons.master.search import Search, list_searches
from exact_core.formats.job import TrainingJob
from exact_core.training.cost import PackSize
from exact_core.training.trainer import TRAINING

log = logging.getLogger(__name__)

# A pass ends after so many, so that a pause or a cancellation is soon noticed.
_WORKUNITS_PER_PASS = 200
_ENDED = ("finished", "cancelled")


class WorkGenerator:
    def __init__(self, loop: Loop, queue: AppQueue, cushion: int) -> None:
        self._loop = loop
        self._project = loop.project
        self._queue = queue
        self._cushion = cushion

    def do_pass(self) -> bool:
        with self._queue.turn("work generator") as ours:
            if not ours:
                log.debug("Another work generator is at work")
                return False
            self._loop.store.write(partial(beat, daemon="work generator"))
            searches = list_searches(self._loop.store, engine="boinc")
            states = {search: progress(search).state for search in searches}
            self._follow(states)
            self._create(self._recover(states))
            unsent = self._queue.unsent()
            log.debug("%d tasks are unsent, of a cushion of %d", unsent, self._cushion)
            wanted = min((self._cushion - unsent) // QUORUM, _WORKUNITS_PER_PASS)
            stuck = {each.search_id for each in self._loop.store.read(dispatches.unconfirmed)}
            running = [s for s, state in states.items() if state == "running" and s.id not in stuck]
            orders = self._hand_out(running, wanted)
            self._create(orders)
            return len(orders) == _WORKUNITS_PER_PASS

    def _recover(self, states: dict[Search, State]) -> list[Order]:
        """Orders for the jobs that a crash or a fault left without a workunit."""
        store = self._loop.store
        unconfirmed = store.read(dispatches.unconfirmed)
        existing = self._confirm([dispatch.name for dispatch in unconfirmed])
        searches = {search.id: search for search in states}
        orders = []
        for dispatch in unconfirmed:
            search = searches[dispatch.search_id]
            if dispatch.name in existing or states[search] == "paused":
                continue
            if states[search] in _ENDED:
                self._abandon(search, dispatch, dispatches.CANCELLED)
                continue
            with carrying_on(f"[{dispatch.name}] Left for the next pass"):
                try:
                    job = assignment(search, dispatch.number)
                except SearchError as error:
                    self._abandon(search, dispatch, f"its job could not be made again: {error}")
                else:
                    orders.append(self._stage(search, job, _order(search, job, dispatch.name)))
        return orders

    def _abandon(self, search: Search, dispatch: Dispatch, reason: str) -> None:
        files.unstage(self._project, dispatch.name)
        self._loop.store.write(lambda c: dispatches.write_off(c, search, dispatch, reason))

    def _follow(self, states: dict[Search, State]) -> None:
        """Makes BOINC's queue and the download folder agree with each search's state."""
        unsettled = self._loop.store.read(dispatches.unsettled_searches)
        active = {s for s, state in states.items() if state not in _ENDED or s.id in unsettled}
        for search in active:
            its_own = _workunits_of(search)
            if states[search] == "paused":
                self._queue.hold(its_own)
                continue
            if states[search] in _ENDED:
                # One that a volunteer has finished goes on, or that volunteer would get no credit.
                for name in self._queue.cancel(its_own, NOTHING_RETURNED):
                    log.info("[%s] Cancelled: search %s is over", name, search.name)
            self._queue.release(its_own)
        for digest in {s.data.digest for s in states} - {s.data.digest for s in active}:
            files.unstage(self._project, files.data_file_name(digest))

    def _hand_out(self, running: list[Search], wanted: int) -> list[Order]:
        store = self._loop.store
        orders: list[Order] = []
        room = {search: self._room(search) for search in running if wanted > 0}
        while len(orders) < wanted and not self._loop.stopping():
            if not (with_room := [search for search in room if room[search] > 0]):
                break
            search = _next_in_line(with_room)
            left = room.pop(search)
            with carrying_on(f"Search {search.name} gives no job"):
                if recorded := store.write(partial(_record_job, search=search)):
                    orders.append(self._stage(search, *recorded))
                    room[search] = left - 1
        return orders

    def _room(self, search: Search) -> int:
        """How many more jobs the search should queue.

        A job that waits was bred from parents that grow stale, so the queue grows only with demand.
        """
        waiting = len(self._queue.ids(_workunits_of(search), OPEN, NOTHING_SENT))
        in_flight = progress(search).in_flight
        room = max(search.settings.population.size, in_flight - waiting) - waiting
        most = dispatches.most_in_flight(search)
        return room if most is None else min(room, most - in_flight)

    def _stage(self, search: Search, job: Assignment, order: Order) -> Order:
        files.stage_data(self._project, search.data.digest, search.pack)
        files.stage(self._project, order.name, job.job)
        return order

    def _create(self, orders: list[Order]) -> None:
        create_work(self._project, self._queue.app_name, orders)
        if len(self._confirm([order.name for order in orders])) < len(orders):
            raise ProjectError("create_work made too few workunits; run exact project check")

    def _confirm(self, names: list[str]) -> dict[str, int]:
        """Records which of these workunits BOINC has, and returns them."""
        if not names:
            return {}
        boinc_ids = self._queue.ids(named(*names))
        self._loop.store.write(lambda connection: dispatches.confirm(connection, boinc_ids))
        for name, number in boinc_ids.items():
            log.info("[WU#%d %s] Created", number, name)
        return boinc_ids


def _tag(search: Search) -> str:
    return f"s{search.id}"


def _workunits_of(search: Search) -> Condition:
    return named_like(files.workunit_prefix(_tag(search)))


def _next_in_line(searches: list[Search]) -> Search:
    def share_start(search: Search) -> float:
        return search.store.read(partial(dispatches.next_share_start, search_id=search.id))

    return min(searches, key=share_start) if len(searches) > 1 else searches[0]


def _record_job(connection: Connection, search: Search) -> tuple[Assignment, Order] | None:
    if (job := hand_out(search)) is None:
        return None
    order = _order(search, job, files.new_workunit_name(_tag(search), f"g{job.number}"))
    dispatches.add(connection, search.id, job.number, order.name, order.resources.fpops_est)
    return job, order


def _order(search: Search, made: Assignment, name: str) -> Order:
    job = TrainingJob(
        data_digest=search.data.digest,
        seed=0,
        plan=made.plan,
        hyperparameters=made.hyperparameters,
        genome=made.genome,
        optimizer=search.optimizer,
    )
    data = search.data
    size = PackSize(data.pack_bytes, data.training_images, data.validation_images)
    resources = resources_for(TRAINING.cost(job, size))
    inputs = name, files.data_file_name(search.data.digest)
    return Order(name=name, inputs=inputs, resources=resources)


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
