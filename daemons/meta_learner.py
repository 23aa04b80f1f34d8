"""Runs the rounds of submitted federations.

A round has few jobs and waits for them, so one daemon both takes in their results and sends them.
"""

import logging

import click

from daemons.assimilator import Assimilator
from daemons.boinc.queue import AppQueue, Condition, of_studies_in_shard
from daemons.boinc.suite import ROUND_APP
from daemons.dispatcher import Dispatcher
from daemons.loop import Loop, Shard, carrying_on, daemon_command, shard_option
from exact_boinc.studies.federation.federation import Federation
from exact_boinc.studies.federation.rounds import keep_deadline

log = logging.getLogger(__name__)


class MetaLearner(Assimilator):
    name = "meta-learner"
    study_type = Federation

    @property
    def my_workunits(self) -> Condition:
        return of_studies_in_shard(*self.shard)

    def work(self) -> bool:
        # Before any deadline, so that a daemon that was down loses no result that came in time.
        super().work()
        if self.loop.stopping():
            return False
        store = self.loop.store
        active = Federation.find(store, engine="boinc", active=True)
        federations = list(filter(self.serves, active))
        log.debug("%d federations are active", len(federations))
        for federation in federations:
            with carrying_on(f"The {federation} is held up"):
                if news := keep_deadline(federation):
                    log.info("Federation %s: %s", federation.name, news)
        Dispatcher(store, self.queue).follow(federations, active)
        for federation in federations:
            # One at a time, so that a fault in one's workunits holds up no other.
            with carrying_on(f"The {federation} is held up"):
                dispatcher = Dispatcher(store, self.queue)
                dispatcher.recover(federation)
                while not self.loop.stopping() and dispatcher.issue(federation):
                    pass
                dispatcher.send()
        return False


@daemon_command
@shard_option
@click.option(
    "--sweep_interval",
    type=click.FloatRange(min=0),
    default=30.0,
    show_default=True,
    help="Seconds between sweeps, which retry deferred results and remove unneeded files.",
)
def main(loop: Loop, shard: Shard, sweep_interval: float) -> None:
    """Run the rounds of submitted federations."""
    queue = AppQueue(loop.project, ROUND_APP.name)
    loop.run(MetaLearner(loop, queue, shard=shard, sweep_interval=sweep_interval).do_pass)


if __name__ == "__main__":
    main()
