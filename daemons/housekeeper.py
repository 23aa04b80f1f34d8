"""Clears up after deleted studies and restored backups, and tends the page for volunteers."""

from collections.abc import Callable
from functools import partial

import click

from daemons.boinc.queue import AppQueue
from daemons.boinc.suite import APPS
from daemons.housekeeping import orphans
from daemons.housekeeping.badges import award_badges
from daemons.housekeeping.credit import restore_credit
from daemons.housekeeping.gpus import ration_unusable_gpus
from daemons.housekeeping.public_page import write_page
from daemons.loop import (
    WHOLE,
    Daemon,
    Every,
    Loop,
    Shard,
    carrying_on,
    daemon_command,
    shard_option,
)

# The chores that go through all tasks or files.
_SWEEPS_PER_LONG_SWEEP = 20


class Housekeeper(Daemon):
    name = "housekeeper"

    def __init__(self, loop: Loop, sweep_interval: float = 0, shard: Shard = WHOLE) -> None:
        self.queues = [AppQueue(loop.project, app.name) for app in APPS]
        super().__init__(loop, self.queues[0], shard)
        self._sweep = Every(sweep_interval)
        self._long_sweep = Every(_SWEEPS_PER_LONG_SWEEP * sweep_interval)

    def work(self) -> bool:
        if not self._sweep.due():
            return False
        self.show_life()
        store = self.loop.store
        chores: list[Callable[[], None]] = [
            *(partial(orphans.withdraw, store, queue) for queue in self.queues),
            *(partial(orphans.purge, store, queue) for queue in self.queues),
            partial(write_page, store, self.queue),
            partial(ration_unusable_gpus, self.queue),
        ]
        if self._long_sweep.due():
            chores.append(partial(orphans.remove_files, store, self.queues))
            chores += (
                partial(chore, store, self.queue) for chore in (restore_credit, award_badges)
            )
        for chore in (it for place, it in enumerate(chores) if self.is_mine(place)):
            with carrying_on("A chore is left for the next sweep"):
                chore()
        return False


@daemon_command
@shard_option
@click.option(
    "--sweep_interval",
    type=click.FloatRange(0, 120),
    default=30.0,
    show_default=True,
    help="Seconds between sweeps. Every twentieth also sees to files, badges and lost credit.",
)
def main(loop: Loop, shard: Shard, sweep_interval: float) -> None:
    """Clear up after deleted studies and restored backups, and write the page for volunteers."""
    loop.run(Housekeeper(loop, sweep_interval, shard).do_pass)


if __name__ == "__main__":
    main()
