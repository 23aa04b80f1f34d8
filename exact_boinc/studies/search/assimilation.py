"""Ending a search's job, by telling its strategy the result or by abandoning it."""

import math
from collections.abc import Sequence
from functools import partial

from sqlalchemy import Connection, select

from exact_boinc.store.tables import AWAITED, genomes, to_json
from exact_boinc.studies.kind import Answer
from exact_boinc.studies.search.decisions import Step, decide, get_state, save
from exact_boinc.studies.search.origins import GenomeRow, MergeRecord, ResultSummary, summary_of
from exact_boinc.studies.search.packing import put_weights
from exact_boinc.studies.search.retention import arrive, end, reaches_front, retire
from exact_boinc.studies.search.rows import StoredHistory, get_row, update_row
from exact_boinc.studies.search.search import Search, SearchProgress
from exact_boinc.studies.study import ResultError
from exact_core.errors import FormatError
from exact_core.formats.document import digest_of
from exact_core.formats.result import Diverged, Result, Trained, largest_result_bytes, read_result
from exact_core.search.budget import Usage
from exact_core.search.history import Trial
from exact_core.search.scoring import Arrival, ForgeryError
from exact_core.search.strategy import Verdict

# A batch holds all its results in memory.
_BATCH_WEIGHTS = 16_000_000


def in_flight(connection: Connection, search: Search) -> list[int]:
    query = select(genomes.c.number).filter_by(search_id=search.id)
    return sorted(connection.scalars(query.where(genomes.c.state.in_(AWAITED))))


def abandon(connection: Connection, search: Search, number: int, reason: str, _: bool) -> bool:
    """Frees the genome's place in the budget and the population."""
    row = get_row(connection, search, number)
    if row.state not in AWAITED:
        return False
    progress = search.progress()
    if progress.state == "finished":
        progress.unneeded += 1
    else:
        progress.abandoned += 1
    end(connection, search, progress, row, state="given-up", reason=reason)
    save(connection, search, progress)
    return True


def assimilate(search: Search, answers: Sequence[Answer], trusted: bool) -> list[str]:
    """Says if each genome was `inserted`, `merged`, `rejected` or `diverged`, or else `ignored`.

    An untrusted result that differs from the one that its job already has makes that `refuted`.
    Storing a global model costs more than merging into it, so merges share a transaction.
    """
    batch = _Batch(search, answers, trusted)
    try:
        return decide(search, batch.tell)
    except ForgeryError as error:
        raise ResultError(f"genome {answers[0].number}: {error}") from None


class _Batch:
    """It remembers results and their scores, so a decision that is made again is quick."""

    def __init__(self, search: Search, answers: Sequence[Answer], trusted: bool) -> None:
        self._search, self._answers, self._trusted = search, answers, trusted
        self._arrivals: dict[int, tuple[str, Arrival | Diverged]] = {}

    def tell(self, connection: Connection, progress: SearchProgress) -> Step[list[str]]:
        search, first = self._search, self._answers[0]
        row = get_row(connection, search, first.number)
        if row.state == "trained" and not self._trusted:
            is_same = digest_of(first.read()) == row.result_digest
            return _alone(partial(_ignore if is_same else _refute, search, row.number))
        if row.state not in AWAITED:
            return _alone(partial(_ignore, search, row.number))
        history = StoredHistory(connection, search)
        digest, arrival = self._arrival(history, row, first)
        if _has_its_answer(search, progress):
            return _alone(partial(_ignore, search, row.number))
        if isinstance(arrival, Diverged):
            return _alone(partial(_record_divergence, search, row.number, digest, arrival))

        state, usage = get_state(connection, search), progress.usage
        state, verdict = _judge(history, row, state, usage, arrival)
        told = {row.number: (digest, arrival, verdict)}
        for answer in self._answers[1 : _BATCH_WEIGHTS // arrival.trial.genome.trained_weights]:
            # The snapshot stays true only while the population does.
            if verdict.weights or row.in_population or answer.number in told:
                break
            in_flight = usage.in_flight - (row.state != "late")
            usage = usage._replace(evaluated=usage.evaluated + 1, in_flight=in_flight)
            try:
                row = get_row(connection, search, answer.number)
                if row.state not in AWAITED or usage.evaluated >= (
                    usage.budget.genomes or math.inf
                ):
                    break
                digest, arrival = self._arrival(history, row, answer)
                if isinstance(arrival, Diverged):
                    break
                state, verdict = _judge(history, row, state, usage, arrival)
            except Exception:  # It comes again when this answer is the first.
                break
            told[row.number] = digest, arrival, verdict

        def record(connection: Connection, progress: SearchProgress) -> list[str]:
            fates = [_record(connection, search, progress, *it) for it in told.values()]
            save(connection, search, progress, state)
            return fates

        return record

    def _arrival(
        self, history: StoredHistory, row: GenomeRow, answer: Answer
    ) -> tuple[str, Arrival | Diverged]:
        if row.number not in self._arrivals:
            search, content, trial = self._search, answer.read(), history.trial(row.number)
            result = _read(search, trial, row.job_digest, content)
            self._arrivals[row.number] = (
                digest_of(content),
                (
                    Arrival(trial, result, search.strategy.scorer, self._trusted)
                    if isinstance(result, Trained)
                    else result
                ),
            )
        return self._arrivals[row.number]


def _alone(step: Step[str]) -> Step[list[str]]:
    return lambda connection, progress: [step(connection, progress)]


def _read(search: Search, trial: Trial, job_digest: str, content: bytes) -> Result:
    if len(content) > largest_result_bytes(trial.genome):
        raise ResultError(f"genome {trial.number}: the result is longer than any true one")
    try:
        result = read_result(content, job_digest, trial.genome)
    except FormatError as error:
        raise ResultError(f"genome {trial.number}: {error}") from None
    if isinstance(result, Trained) and not (
        result.epoch <= trial.plan.epochs
        and result.training.correct <= result.training.examples <= search.data.training_images
        and result.validation.correct <= result.validation.examples == search.data.validation_images
    ):
        raise ResultError(f"genome {trial.number}: the result's counts do not fit its job")
    return result


def _judge(
    history: StoredHistory, row: GenomeRow, state: object, usage: Usage, arrival: Arrival
) -> tuple[object, Verdict]:
    connection, search = history.connection, history.search
    state, verdict = search.strategy.tell(state, usage, history, arrival)
    if (
        verdict.weights
        and not verdict.joins
        and not reaches_front(connection, search, row, verdict.score)
    ):
        verdict = verdict._replace(weights=None)
    # A false claim matters if it gets weights kept, and it exposes the host of an outlier.
    if verdict.reason or (verdict.weights and not verdict.merge):
        arrival.check_claim()
    return state, verdict


def _ignore(search: Search, number: int, connection: Connection, _: SearchProgress) -> str:
    abandon(connection, search, number, "its result came after the search's end", False)
    return "ignored"


def _record_divergence(
    search: Search,
    number: int,
    digest: str,
    result: Diverged,
    connection: Connection,
    progress: SearchProgress,
) -> str:
    row, summary = get_row(connection, search, number), ResultSummary(progress.seconds)
    reason = f"diverged at step {result.step}"
    arrive(connection, search, progress, row, digest, summary, reason=reason)
    save(connection, search, progress)
    return "diverged"


def _record(
    connection: Connection,
    search: Search,
    progress: SearchProgress,
    digest: str,
    arrival: Arrival,
    verdict: Verdict,
) -> str:
    result, merge = arrival.result, None
    weights = put_weights(connection, verdict.weights) if verdict.weights else None
    if verdict.merge:
        into = put_weights(connection, verdict.merge.into) if weights else None
        merge = MergeRecord(verdict.merge.share, verdict.merge.catch_up, into)
    arrive(
        connection,
        search,
        progress,
        get_row(connection, search, arrival.trial.number),
        digest,
        ResultSummary(
            progress.seconds, verdict.joins, result.epoch, result.training, verdict.score, merge
        ),
        weights=weights,
        evicted=verdict.evicted,
        reason=verdict.reason,
    )
    return "inserted" if verdict.joins else "merged" if merge else "rejected"


def _has_its_answer(search: Search, progress: SearchProgress) -> bool:
    """Says whether the search is over. Volunteers' results may come for days after that."""
    is_over = search.engine == "boinc" and progress.state == "finished" and progress.evaluated > 0
    return is_over or progress.genomes_are_spent


def _refute(search: Search, number: int, connection: Connection, _: SearchProgress) -> str:
    """Takes a genome out, and brings back the member that it pushed out, if that is still kept."""
    row = get_row(connection, search, number)
    if row.state != "trained":
        return "ignored"
    state = search.strategy.retract(get_state(connection, search))
    save(connection, search, search.progress(), state)
    if row.replayable:
        retire(connection, search, row)
    update_row(
        connection,
        search,
        number,
        state="refuted",
        in_population=False,
        fitness=None,
        outcome=to_json(ResultSummary(summary_of(row).seconds)),
        reason="two other volunteers got another result",
    )
    if row.in_population:
        pushed_out = {"search_id": search.id, "left_at": row.arrival, "replayable": True}
        connection.execute(
            genomes.update().filter_by(**pushed_out).values(in_population=True, left_at=None)
        )
    return "refuted"
