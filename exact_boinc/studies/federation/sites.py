"""Each site's model and scores. Scores take training to find, so they are kept."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
from sqlalchemy import Connection

from exact_boinc.store.engines import StoreError
from exact_boinc.store.tables import from_json
from exact_boinc.studies.federation.federation import Federation, get_silo, list_silos
from exact_boinc.studies.federation.records import payload_file
from exact_boinc.studies.federation.rounds import replace_blob
from exact_boinc.studies.study import StudyError
from exact_core.federated.models.files import read_shared
from exact_core.federated.optimizee import parameter_count
from exact_core.federated.rows import Rows, SiloData
from exact_core.federated.silo_file import read_holdout, read_silo
from exact_core.federated.sites.model import SiteModel
from exact_core.federated.sites.outcome import Outcome, as_model
from exact_core.federated.sites.scores import SiteScores
from exact_core.files import read_file
from exact_core.formats.document import digest_of

# Over all silos. Below the smaller size, Python's share of a step sets the pace.
_QUICK_PARAMETERS, _SMALLEST_SIZE = 10_000, 1000


def outcome_for(federation: Federation, silo: int) -> Outcome:
    return federation.store.read(
        lambda _: Outcome(
            silo=silo,
            payload=payload_file(federation, silo),
            rounds=federation.progress().rounds_done,
            agreement=federation.agreement,
            settings=federation.settings,
            first=federation.file(federation.first) if federation.first else b"",
        )
    )


def model_of(federation: Federation, silo: int | None) -> SiteModel:
    """Return the model that a silo keeps, or by default the shared one."""
    if silo is not None:
        from exact_core.federated.sites.evaluation import evaluate_site  # It is slow to load.

        outcome, data = outcome_for(federation, silo), _data(federation, silo)
        if (known := stored_scores(federation).get(silo)) and known.kept:
            return outcome.model(known.kept, data)
        if not data.test:
            return outcome.model(outcome.kinds(data)[0], data)
        return evaluate_site(outcome, data)[1]
    if federation.settings.share == "optimizer":
        raise StudyError(f"in {federation} each silo has a model of its own; choose with --silo")
    return as_model(read_shared(payload_file(federation)), federation.schema)


def stored_scores(federation: Federation) -> dict[int, SiteScores]:
    """Return the stored scores that are for the last closed round."""

    def load(_: Connection) -> dict[int, SiteScores]:
        digest = federation.progress().scores
        kept = from_json(federation.file(digest), list[SiteScores]) if digest else []
        return {it.silo: it for it in kept if _is_current(federation, it)}

    return federation.store.read(load)


def current_scores(
    federation: Federation,
    on_progress: Callable[[float], None] = lambda share: None,
    outside: Rows | None = None,
) -> dict[int, SiteScores]:
    """Return all silos' scores, and compute those that are due.

    A private silo has some only if its site has sent them. Those on `outside` rows are not kept.
    """
    from exact_core.federated.sites.evaluation import evaluate_site  # It is slow to load.

    payload_file(federation)  # It refuses before the first round.
    known, fresh = {} if outside else stored_scores(federation), {}
    at_hand = (it.number for it in list_silos(federation) if it.data or it.path)
    due = [silo for silo in at_hand if silo not in known or not known[silo].kept]
    for done, silo in enumerate(due):
        on_progress(done / len(due))
        outcome, data = outcome_for(federation, silo), _data(federation, silo)
        fresh[silo], _ = evaluate_site(outcome, data, outside)
    if fresh and not outside:
        # A store that is read-only or full can still answer, and so can one that has moved on.
        with suppress(StoreError, StudyError):
            keep_scores(federation, fresh.values())
    return dict(sorted((known | fresh).items()))


def are_quick_to_score(federation: Federation) -> bool:
    """Tell whether scoring all silos takes a few seconds at most."""
    schema, shapes = federation.schema, federation.settings.hidden
    if schema.images:
        return False
    sizes = (parameter_count(schema.widths(hidden)) for hidden in shapes)
    return sum(max(size, _SMALLEST_SIZE) for size in sizes) <= _QUICK_PARAMETERS


def keep_scores(federation: Federation, scores: Iterable[SiteScores]) -> None:
    new = {it.silo: it for it in scores}

    def keep(connection: Connection) -> None:
        for each in new.values():
            if not _is_current(federation, each):
                raise StudyError(
                    f"the scores of silo {each.silo} are not for the last round of {federation}"
                )
        progress, merged = federation.progress(), stored_scores(federation) | new
        content = msgspec.json.encode(list(merged.values()))
        progress.scores = replace_blob(connection, progress.scores, content)
        federation.save(connection, progress)

    federation.store.write(keep)


def _is_current(federation: Federation, scores: SiteScores) -> bool:
    return scores.payload == digest_of(payload_file(federation, scores.silo))


def _data(federation: Federation, number: int) -> SiloData:
    """Return a public silo's rows. One that holds out none is tested on the holdout's."""
    if path := get_silo(federation, number).path:
        return read_file(Path(path), read_silo)
    if not (digest := get_silo(federation, number).data):
        raise StudyError(
            f"silo {number} is private, so its model is made at its site; send it the file of "
            f"exact export --silo {number} -o FILE.outcome"
        )
    data = read_silo(federation.file(digest))
    return replace(data, test=data.test or read_holdout(federation.file(federation.holdout)).test)
