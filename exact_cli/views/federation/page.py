"""All views of a federation, from one snapshot of the store."""

from typing import Any

from daemons.master.federation import records
from daemons.master.federation.comparisons import stored_comparison
from daemons.master.federation.federation import Federation
from daemons.master.federation.status import status
from exact_cli.views.federation.curves import contest_chart, mixture_chart, probe_charts
from exact_cli.views.federation.preview import preview
from exact_cli.views.rendering import render

_MOST_MIXTURES = 20


def federation_page(federation: Federation, *, live: bool = False) -> str:
    views = federation.store.read(lambda _: _snapshot(federation))
    return render("federation.html", federation=federation, live=live, **views)


def _snapshot(federation: Federation) -> dict[str, Any]:
    rounds, silos = records.rounds(federation), federation.settings.silos
    views: dict[str, Any] = {"status": status(federation), "rounds": rounds}
    if not rounds:
        return views
    if compared := stored_comparison(federation):
        summaries = compared.comparison.optimizers
        views["contest"] = contest_chart({name: each.curve for name, each in summaries.items()})
    elif glimpse := preview(federation, rounds[-1]):
        views |= {"preview": glimpse, "contest": contest_chart(glimpse.curves)}
    return views | {
        "compared": compared,
        "probe_charts": probe_charts(rounds, silos),
        "mixtures": {silo: mixture_chart(rounds, silo) for silo in silos[:_MOST_MIXTURES]},
    }
