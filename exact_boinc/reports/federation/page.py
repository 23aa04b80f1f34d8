"""All views of a federation, from one snapshot of the store."""

from typing import Any

from exact_boinc.reports.federation.curves import comparison_chart, mixture_chart, probe_charts
from exact_boinc.reports.federation.preview import preview
from exact_boinc.reports.rendering import render
from exact_boinc.studies import lifecycle
from exact_boinc.studies.federation import records
from exact_boinc.studies.federation.comparisons import stored_comparison
from exact_boinc.studies.federation.federation import Federation

_MOST_MIXTURES = 20


def page(federation: Federation, *, live: bool = False, test_all: bool = False) -> str:
    """It has no scores that `test_all` would add."""
    views = federation.store.read(lambda _: _snapshot(federation))
    return render("federation.html", federation=federation, live=live, **views)


def _snapshot(federation: Federation) -> dict[str, Any]:
    rounds, silos = records.rounds(federation), federation.settings.silos
    views: dict[str, Any] = {"status": lifecycle.status(federation), "rounds": rounds}
    if not rounds:
        return views
    if compared := stored_comparison(federation):
        summaries = compared.comparison.optimizers
        views["comparison_chart"] = comparison_chart(
            {name: each.curve for name, each in summaries.items()}
        )
    elif glimpse := preview(federation, rounds[-1]):
        views |= {"preview": glimpse, "comparison_chart": comparison_chart(glimpse.curves)}
    return views | {
        "compared": compared,
        "probe_charts": probe_charts(rounds, silos),
        "mixtures": {silo: mixture_chart(rounds, silo) for silo in silos[:_MOST_MIXTURES]},
    }
