"""Opening a round, handing out its jobs, taking in its results and closing it.

No job is stored: it is rebuilt from its silo's optimizer, which changes only between rounds.
"""

import time
from typing import Literal

import msgspec
from sqlalchemy import Connection, select

from daemons.master.errors import ResultError
from daemons.master.federation.federation import Federation
from daemons.master.federation.ledger import Ledger
from daemons.master.federation.silos import get_silo, list_silos, update_silo
from daemons.master.federation.turns import Outcome, Turn, open_turns, update_turn
from daemons.master.rows import to_json
from daemons.store import blobs
from daemons.store.tables.federations import rounds, turns
from exact_core.errors import FormatError
from exact_core.federated.aggregation import Aggregation, aggregate
from exact_core.federated.federation import round_job
from exact_core.federated.round_files import RoundResult, read_round_result, write_round_job
from exact_core.formats.optimizer import read_optimizer, write_optimizer
from exact_core.optimizer import Optimizer

Verdict = Literal["accepted", "duplicate", "stale"]


def open_round(connection: Connection, federation: Federation, ledger: Ledger) -> None:
    number, owner = ledger.rounds_done + 1, {"federation_id": federation.id}
    connection.execute(
        rounds.insert().values(**owner, number=number, planned=ledger.rounds, opened_at=time.time())
    )
    connection.execute(
        turns.insert().values(**owner, round=number, failures=0),
        [{"silo": silo} for silo in federation.settings.silos],
    )


def job_of(federation: Federation, turn: Turn) -> bytes:
    """If the turn's round has closed meanwhile, the job's result will be stale."""

    def rebuild(connection: Connection) -> bytes:
        silo = get_silo(federation, turn.silo)
        query = select(rounds.c.planned).filter_by(federation_id=federation.id, number=turn.round)
        planned = connection.execute(query).scalar_one()
        job = round_job(
            msgspec.structs.replace(federation.settings, rounds=planned),
            round=turn.round,
            silo=turn.silo,
            optimizer=read_optimizer(federation.file(silo.optimizer)),
            agreement=federation.agreement,
            data_digest=silo.data,
        )
        return write_round_job(job)

    return federation.store.read(rebuild)


def take_in(federation: Federation, turn: Turn, content: bytes) -> Verdict:
    """Can be repeated without effect. A round closes together with its last result."""

    def record(connection: Connection) -> Verdict:
        current = open_turns(federation, silo=turn.silo)
        if not current or current[0].round != turn.round:
            return "stale"
        if current[0].result:
            return "duplicate"
        result, silo = _read(federation, turn, content), get_silo(federation, turn.silo)
        if not silo.private and result.rows != silo.rows:
            raise ResultError(f"the result claims {result.rows:,} rows of {silo.rows:,}")
        update_silo(connection, federation, silo.number, row_count=result.rows)
        stored = blobs.put(connection, content)
        update_turn(connection, federation, turn, result=stored, workunit=None, problem=None)
        if not open_turns(federation, result=None):
            close_round(connection, federation)
        return "accepted"

    return federation.store.write(record)


def close_round(connection: Connection, federation: Federation) -> None:
    """Mixes the results that are in, of which there must be one, and opens the next round."""
    closing = open_turns(federation)
    results = {
        turn.silo: _read(federation, turn, federation.file(turn.result))
        for turn in closing
        if turn.result
    }
    mixed = aggregate(federation.settings.aggregate, results, federation.settings.silos)
    for turn, silo in zip(closing, list_silos(federation), strict=True):
        outcome = to_json(_outcome(turn, results.get(turn.silo), mixed))
        update_turn(connection, federation, turn, outcome=outcome)
        optimizer = _exchange(connection, silo.optimizer, mixed.optimizers[silo.number])
        update_silo(connection, federation, silo.number, optimizer=optimizer)
    discard_results(connection, federation)

    ledger = Ledger.stored(connection, federation.id)
    ledger.optimizer = _exchange(connection, ledger.optimizer, mixed.overall)
    ledger.rounds_done += 1
    ledger.deadline = None
    closed = rounds.update().filter_by(federation_id=federation.id, number=ledger.rounds_done)
    connection.execute(closed.values(closed_at=time.time()))
    if ledger.rounds_done == ledger.rounds:
        ledger.state = "finished"
    else:
        open_round(connection, federation, ledger)
    ledger.save(connection)


def discard_results(connection: Connection, federation: Federation) -> None:
    """A silo's own weights say the most about its data, so they are not kept past their round."""
    for turn in open_turns(federation):
        update_turn(connection, federation, turn, result=None, workunit=None)
        if turn.result:
            blobs.release(connection, turn.result)


def _read(federation: Federation, turn: Turn, content: bytes) -> RoundResult:
    job = job_of(federation, turn)
    try:
        return read_round_result(content, job)
    except FormatError as error:
        raise ResultError(str(error)) from None


def _outcome(turn: Turn, result: RoundResult | None, mixed: Aggregation) -> Outcome:
    shares = mixed.shares[turn.silo]
    if result is None:
        return Outcome(shares=shares, problem=turn.problem or "missed the deadline")
    return Outcome(
        curve=None if result.curve is None else list(result.curve),
        rows=result.rows,
        restarts=result.restarts,
        shares=shares,
        problem=mixed.screened.get(turn.silo),
    )


def _exchange(connection: Connection, old: str, new: Optimizer) -> str:
    digest = blobs.put(connection, write_optimizer(new))
    blobs.release(connection, old)
    return digest
