"""How a federation and each of its silos stand."""

from statistics import fmean
from typing import Any

from sqlalchemy import Connection

from daemons.master.federation import records
from daemons.master.federation.control import progress
from daemons.master.federation.dispatching import is_given_up
from daemons.master.federation.federation import Federation
from daemons.master.federation.silos import Silo, list_silos
from daemons.master.federation.turns import Outcome, Turn, open_turns
from daemons.master.heartbeats import silent_daemons
from exact_core.formats.document import digest_of


def status(federation: Federation) -> dict[str, Any]:
    """Ready for JSON. `digest` is the last line of the optimizer file that export would write."""

    def load(connection: Connection) -> dict[str, Any]:
        now = progress(federation)
        turns = {turn.silo: turn for turn in open_turns(federation)}
        last = records.rounds(federation, first=now.rounds_done)
        on_boinc = federation.engine == "boinc"
        needs_daemon = on_boinc and bool(turns)
        outcomes = last[0].silos if last else {}
        return {
            "name": federation.name,
            "state": now.state,
            "engine": federation.engine,
            "data": federation.source,
            "seed": federation.settings.seed,
            "aggregate": federation.settings.aggregate,
            "rounds_done": now.rounds_done,
            "rounds": now.rounds,
            "deadline": now.deadline,
            "min_silos": federation.policy.min_silos if on_boinc else None,
            "silent_daemons": silent_daemons(connection, ["meta-learner"]) if needs_daemon else [],
            "digest": digest_of(records.optimizer_file(federation)) if last else None,
            "silos": [
                _describe(federation, silo, turns.get(silo.number), outcomes.get(silo.number))
                for silo in list_silos(federation)
            ],
        }

    return federation.store.read(load)


def _describe(
    federation: Federation, silo: Silo, turn: Turn | None, last: Outcome | None
) -> dict[str, Any]:
    """`state` and `problem` are of the open round; the rest is of the last closed one."""
    return {
        "number": silo.number,
        "hidden": list(silo.hidden),
        "private": silo.private,
        "host": silo.host,
        "rows": silo.rows,
        "state": turn and _state(federation, silo, turn),
        "problem": turn and turn.problem,
        "probe_loss": fmean(last.curve) if last and last.curve else None,
        "left_out": last and last.problem,
    }


def _state(federation: Federation, silo: Silo, turn: Turn) -> str:
    if turn.result:
        return "answered"
    if silo.lacks_host:
        return "not enrolled"
    if is_given_up(federation, turn):
        return "given up"
    return "issued" if turn.workunit else "waiting"
