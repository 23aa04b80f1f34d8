"""Runs the rounds of submitted federations: one workunit for each silo and round.

The store names the one workunit that each turn waits for, and every other is stale. A workunit is
made first and named in the store second; a result is stored first and BOINC is told second. So a
crash between any two steps leaves at most a stale workunit, which the next pass cancels.
"""

import logging
from functools import partial

import click

from daemons.boinc import round_work
from daemons.boinc.loop import SERVER_FAULTS, Every, Loop, carrying_on, daemon_command, log_fault
from daemons.boinc.queue import NOTHING_RETURNED, NOTHING_SENT, AppQueue, named
from daemons.boinc.set_aside import set_aside
from daemons.boinc.suite import ROUND_APP
from daemons.boinc.tables import AssimilateState, ErrorMask, FileDeleteState
from daemons.boinc.tables import workunit as workunit_table
from daemons.boinc.workunits import Workunit
from daemons.master.federation import dispatching
from daemons.master.federation.control import progress
from daemons.master.federation.federation import Federation
from daemons.master.federation.rounds import take_in
from daemons.master.federation.silos import Silo
from daemons.master.federation.turns import Turn, open_turns
from daemons.master.heartbeats import beat
from exact_core.errors import ExactError

log = logging.getLogger(__name__)

_UNASSIMILATED = workunit_table.c.assimilate_state != AssimilateState.DONE
_UNSETTLED = workunit_table.c.file_delete_state < FileDeleteState.DONE


class MetaLearner:
    def __init__(self, loop: Loop, queue: AppQueue, *, sweep_interval: float = 0) -> None:
        self._loop = loop
        self._project = loop.project
        self._queue = queue
        self._sweep = Every(sweep_interval)

    def do_pass(self) -> bool:
        with self._queue.turn("meta-learner") as ours:
            if not ours:
                log.debug("Another meta-learner is at work")
                return False
            federations = dispatching.active_federations(self._loop.store)
            log.debug("%d federations are active", len(federations))
            # Before any deadline, so that a daemon that was down loses no result that came in time.
            self._assimilate_all(federations)
            for federation in federations:
                with carrying_on(f"Federation {federation.name} is held up"):
                    self._tend(federation)
            self._cancel_stale(federations)
            if self._sweep.due():
                self._loop.store.write(partial(beat, daemon="meta-learner"))
                for name in self._queue.revalidate_deferred():
                    log.info("[%s] Offered to the validator again", name)
                self._clear_away(federations)
            return False

    def _assimilate_all(self, federations: list[Federation]) -> None:
        wanted = _wanted_workunits(federations)
        for workunit in self._queue.ready():
            label = f"[WU#{workunit.id} {workunit.name}]"
            with carrying_on(f"{label} Left for the next pass"):
                if workunit.name in wanted:
                    outcome = self._assimilate(workunit, *wanted[workunit.name])
                else:
                    outcome = "Stale: no round waits for it"
                self._queue.mark_assimilated(workunit.id)
                log.info("%s %s", label, outcome)

    def _assimilate(self, workunit: Workunit, federation: Federation, turn: Turn) -> str:
        whose = f"Federation {federation.name}, round {turn.round}, silo {turn.silo}"
        if workunit.canonical is None and workunit.error_mask & ErrorMask.CANCELLED:
            dispatching.drop(federation, workunit.name)
            return f"{whose}: withdrawn"
        if workunit.canonical is None:
            problem = round_work.failure_of(self._queue, workunit)
        else:
            try:
                return f"{whose}: {take_in(federation, turn, workunit.upload(self._project))}"
            except SERVER_FAULTS:
                raise
            except Exception as error:
                if not isinstance(error, ExactError):
                    log_fault(f"[WU#{workunit.id} {workunit.name}] Unexpected error", error)
                problem = str(error) or repr(error)
                set_aside(self._project, workunit, problem)
        dispatching.drop(federation, workunit.name, problem)
        return f"{whose}: {problem}"

    def _tend(self, federation: Federation) -> None:
        if news := dispatching.keep_time(federation):
            log.info("Federation %s: %s", federation.name, news)
        dispatching.mark_staged(federation, True)
        round_work.stage_common(self._project, federation)
        wanted = _wanted_workunits([federation]).keys()
        for name in wanted - self._queue.ids(named(*wanted), _UNASSIMILATED).keys():
            log.info("[%s] Gone from BOINC's queue", name)
            dispatching.drop(federation, name)
        if progress(federation).state == "paused":
            self._queue.cancel(round_work.workunits_of(federation), NOTHING_SENT)
        for turn, silo in dispatching.due_turns(federation):
            if self._loop.stopping():
                return
            self._issue(federation, turn, silo)

    def _issue(self, federation: Federation, turn: Turn, silo: Silo) -> None:
        # BOINC would take the workunit, and keep it for ever without a word.
        if silo.host and not self._queue.has_host(silo.host):
            dispatching.note_problem(federation, turn, f"the project has no host {silo.host}")
            return
        name = round_work.create_workunit(self._queue, federation, turn, silo)
        dispatching.adopt(federation, turn, silo, name)
        log.info("[%s] Created%s", name, f" for host {silo.host}" if silo.host else "")

    def _cancel_stale(self, federations: list[Federation]) -> None:
        """One that a volunteer has finished goes on, or that volunteer would get no credit."""
        for name in self._queue.cancel(~named(*_wanted_workunits(federations)), NOTHING_RETURNED):
            log.info("[%s] Cancelled: no round waits for it", name)

    def _clear_away(self, federations: list[Federation]) -> None:
        """The files of an ended federation stay until its last task has been judged."""
        done = [
            federation
            for federation in federations
            if progress(federation).state in ("finished", "cancelled")
            and not self._queue.ids(round_work.workunits_of(federation), _UNSETTLED)
        ]
        others = [federation for federation in federations if federation not in done]
        for federation in done:
            round_work.unstage_federation(self._queue, federation, others)
            dispatching.mark_staged(federation, False)
            log.info("Federation %s: its files are removed", federation.name)


def _wanted_workunits(federations: list[Federation]) -> dict[str, tuple[Federation, Turn]]:
    return {
        turn.workunit: (federation, turn)
        for federation in federations
        for turn in open_turns(federation)
        if turn.workunit
    }


@daemon_command
@click.option(
    "--sweep_interval",
    type=click.FloatRange(min=0),
    default=30.0,
    show_default=True,
    help="Seconds between sweeps, which retry deferred results and remove unneeded files.",
)
def main(loop: Loop, sweep_interval: float) -> None:
    """Run the rounds of submitted federations."""
    queue = AppQueue(loop.project, ROUND_APP.name)
    loop.run(MetaLearner(loop, queue, sweep_interval=sweep_interval).do_pass)


if __name__ == "__main__":
    main()
