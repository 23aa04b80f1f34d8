"""What a federation has done so far, and how its silos stand. Nothing here writes to the store."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any

from msgspec.structs import asdict
from sqlalchemy import Connection, select

from exact_boinc.store import tables
from exact_boinc.store.tables import from_json
from exact_boinc.studies.federation.federation import Federation, Silo, get_silo, list_silos
from exact_boinc.studies.federation.rounds import (
    Contribution,
    Participant,
    is_abandoned,
    participants,
)
from exact_boinc.studies.study import StudyError
from exact_boinc.studies.volunteers import FEDERATION_DAEMONS, silent_daemons
from exact_core.federated.models.files import read_shared
from exact_core.federated.models.recipe import local_steps
from exact_core.formats.document import digest_of


@dataclass(frozen=True)
class Round:
    number: int
    opened_at: float
    closed_at: float
    silos: dict[int, Contribution]


def rounds(federation: Federation, first: int = 1) -> list[Round]:
    """Return the closed rounds from the `first` on."""

    def load(connection: Connection) -> list[Round]:
        closed = connection.execute(
            select(tables.rounds)
            .filter_by(federation_id=federation.id)
            .where(tables.rounds.c.number >= first, tables.rounds.c.closed_at.is_not(None))
            .order_by(tables.rounds.c.number)
        )
        found = {row.number: Round(row.number, row.opened_at, row.closed_at, {}) for row in closed}
        for row in connection.execute(
            select(tables.participants)
            .filter_by(federation_id=federation.id)
            .where(
                tables.participants.c.round >= first,
                tables.participants.c.contribution.is_not(None),
            )
            .order_by(tables.participants.c.round, tables.participants.c.silo)
        ):
            found[row.round].silos[row.silo] = from_json(row.contribution, Contribution)
        return list(found.values())

    return federation.store.read(load)


def has_result(federation: Federation, closed: Round) -> bool:
    if federation.settings.share == "model":
        return any(part.shares for part in closed.silos.values())
    return any(part.curve for part in closed.silos.values())


def failure(federation: Federation) -> str | None:
    """Says why the closed rounds have given no model or optimizer."""
    last = rounds(federation, first=federation.progress().rounds_done)
    if not last or has_result(federation, last[0]):
        return None
    if any(has_result(federation, each) for each in rounds(federation)):
        return None
    return (
        f"every silo diverged in every round, so it has no {federation.settings.share}; "
        "start again with a lower learning rate"
    )


def optimizer_file(federation: Federation, silo: int | None = None) -> bytes:
    if federation.settings.share == "model":
        raise StudyError(f"{federation} shares a model, so it has no optimizer")
    return payload_file(federation, silo)


def payload_file(federation: Federation, silo: int | None = None) -> bytes:
    """Return a silo's payload after the last closed round, or by default the global one."""

    def load(_: Connection) -> bytes:
        progress = federation.progress()
        digest = progress.optimizer if silo is None else get_silo(federation, silo).payload
        if not progress.rounds_done:
            raise StudyError(f"{federation} has not finished a round yet")
        if cause := failure(federation):
            raise StudyError(f"{federation} has failed: {cause}")
        return federation.file(digest)

    return federation.store.read(load)


def summary(federation: Federation, _: bool) -> dict[str, Any]:
    """Return the federation's part of a status. `digest` is the global payload's last line."""

    def load(connection: Connection) -> dict[str, Any]:
        now = federation.progress()
        present = {each.silo: each for each in participants(federation)}
        last = rounds(federation, first=now.rounds_done)
        on_boinc = federation.engine == "boinc"
        needs_daemon = on_boinc and bool(present)
        contributions = last[0].silos if last else {}
        return {
            "seed": federation.settings.seed,
            "share": federation.settings.share,
            "privacy": _privacy(federation, now.rounds_done),
            "aggregate": federation.settings.aggregate,
            "rounds_done": now.rounds_done,
            "rounds": now.rounds,
            "deadline": now.deadline,
            "min_silos": federation.policy.min_silos if on_boinc else None,
            "silent_daemons": silent_daemons(connection, FEDERATION_DAEMONS)
            if needs_daemon
            else [],
            "digest": digest_of(federation.file(now.optimizer)) if last else None,
            "silos": [
                _describe(
                    federation, silo, present.get(silo.number), contributions.get(silo.number)
                )
                for silo in list_silos(federation)
            ],
        }

    return federation.store.read(load)


def _privacy(federation: Federation, rounds_done: int) -> dict[str, float] | None:
    """Return the privacy status.

    `spent` is the epsilon of a silo that answered all closed rounds.
    """
    if not (noise := federation.noise):
        return None
    from exact_core.federated.privacy.accountant import epsilon_of  # It is slow to load.

    settings, shared = (
        federation.settings,
        read_shared(federation.file(federation.progress().optimizer)),
    )
    steps = rounds_done * local_steps(settings, federation.schema, shared).steps
    cost = noise.count_cost + noise.steps_cost(steps) if steps else 0
    return {
        **asdict(settings.privacy),
        "spent": epsilon_of(cost, settings.privacy.delta),
        "noise_multiplier": noise.multiplier,
        "count_deviation": noise.count_deviation,
        "steps": steps,
    }


def _describe(
    federation: Federation, silo: Silo, participant: Participant | None, last: Contribution | None
) -> dict[str, Any]:
    """Return a silo's status: `state` and `problem` in the open round, the rest in the last."""
    return {
        "number": silo.number,
        "name": silo.name,
        "noisy": silo.number in federation.noisy,
        "hidden": list(silo.hidden),
        "private": silo.private,
        "host": silo.host,
        "rows": silo.rows,
        "state": participant and _state(federation, silo, participant),
        "problem": participant and participant.problem,
        "probe_loss": fmean(last.curve) if last and last.curve else None,
        "loss": last and last.loss,
        "left_out": last and last.problem,
    }


def _state(federation: Federation, silo: Silo, participant: Participant) -> str:
    if participant.result:
        return "answered"
    if silo.lacks_host:
        return "not enrolled"
    if is_abandoned(federation, participant):
        return "given up"
    return "issued" if participant.job and federation.engine == "boinc" else "waiting"
