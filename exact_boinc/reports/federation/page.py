"""All views of a federation, from one snapshot of the store."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

from exact_boinc.reports.federation import curves, gains, plain_words
from exact_boinc.reports.federation.preview import preview
from exact_boinc.reports.rendering import render
from exact_boinc.studies import lifecycle
from exact_boinc.studies.federation import records, sites
from exact_boinc.studies.federation.comparisons import stored_comparison
from exact_boinc.studies.federation.federation import Federation
from exact_core.data.notes import first_few
from exact_core.errors import DataError

_MOST_MIXTURES = 20


def page(federation: Federation, *, live: bool = False, test_all: bool = False, **_: object) -> str:
    """Returns the report as HTML. With `test_all`, the sites' models are scored however slowly."""
    views = federation.store.read(lambda _: _snapshot(federation))
    if views["rounds"]:
        # Outside the snapshot, since a store that may be written remembers these scores.
        scores, is_busy = sites.stored_scores(federation), live and federation.state() == "running"
        # Scores have no noise, so a page that may be passed on has none of a noisy silo unasked.
        if federation.noisy and not test_all:
            scores = {silo: it for silo, it in scores.items() if silo not in federation.noisy}
        elif test_all or (sites.are_quick_to_score(federation) and not is_busy):
            with suppress(DataError):
                scores = sites.current_scores(federation)
        views["verdict"] = gains.verdict([*scores.values()]) if scores else None
        views |= {"scores": scores, "measures": gains.measures_of(scores)}
        views |= {"site_verdict": gains.site_verdict, "with_interval": gains.with_interval}
    return render("federation.html", federation=federation, live=live, **views)


def _snapshot(federation: Federation) -> dict[str, Any]:
    rounds, settings = records.rounds(federation), federation.settings
    views: dict[str, Any] = {"status": lifecycle.status(federation), "rounds": rounds}
    views["account"] = plain_words.account(federation)
    views["absences"] = {silo: _absences(rounds, silo) for silo in settings.silos}
    if not rounds:
        return views
    if settings.share == "model":
        return views | {"model_chart": curves.model_chart(rounds, settings)}
    if compared := stored_comparison(federation):
        summaries = compared.comparison.optimizers
        views["comparison_chart"] = curves.comparison_chart(
            {name: each.curve for name, each in summaries.items()}
        )
    elif glimpse := preview(federation, rounds[-1]):
        views |= {"preview": glimpse, "comparison_chart": curves.comparison_chart(glimpse.curves)}
    shown = settings.silos[:_MOST_MIXTURES]
    return views | {
        "compared": compared,
        "probe_charts": curves.probe_charts(rounds, settings),
        "mixtures": {silo: curves.mixture_chart(rounds, silo, settings) for silo in shown},
    }


def _absences(rounds: list[records.Round], silo: int) -> list[str]:
    """Describes the rounds that the silo was left out of, by cause."""
    by_cause = defaultdict(list)
    for closed in rounds:
        if cause := closed.silos[silo].problem:
            by_cause[cause].append(closed.number)
    return [f"left out of round {first_few(it)}: {cause}" for cause, it in by_cause.items()]
