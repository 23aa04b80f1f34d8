"""What the sites gained, as sentences, a table and JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from exact_boinc.reports.terminal import text_table
from exact_core.data.notes import counted
from exact_core.federated.settings import FederationSettings
from exact_core.federated.sites.scores import MEASURES, ModelScores, SiteScores, mean_gains

KEPT = {
    "shared": "the shared model",
    "tuned": "the shared model, tuned on its rows",
    "federated": "the model that the shared optimizer trained",
    "alone": "the model that it trained alone",
}


def verdict(scores: Sequence[SiteScores]) -> str:
    """Judges one site, or the mean of several. Harm by either measure outweighs a gain."""
    if not (gains := mean_gains(scores)):
        cause = "the held-out rows have a single class" if scores else "no site gave scores"
        return f"Whether federating helped is not known, since {cause}."
    if any(gain.high < 0 for gain in gains.values()):
        judged = "Federating did harm"
    elif any(gain.low > 0 for gain in gains.values()):
        judged = "Federating helped"
    else:
        judged = "Federating made no clear difference"
    changes = " and ".join(
        f"{gain.value:+.3f} in {MEASURES[measure]} ({gain.low:+.3f} to {gain.high:+.3f})"
        for measure, gain in gains.items()
    )
    over = (
        f" over {counted(max(it.sites for it in gains.values()), 'site')}"
        if len(scores) > 1
        else ""
    )
    return f"{judged}{over}: {changes}, against training alone."


def measures_of(scores: Mapping[int, SiteScores]) -> dict[str, str]:
    """Returns the titles of the measures that any site has."""
    known = (
        it
        for it in MEASURES
        if any(getattr(site.alone, it) is not None for site in scores.values())
    )
    return {measure: MEASURES[measure] for measure in known}


def site_verdict(site: SiteScores) -> str:
    return verdict([site]) + (f" It keeps {KEPT[site.kept]}." if site.kept else "")


def with_interval(scores: ModelScores, measure: str) -> str:
    if (value := getattr(scores, measure)) is None:
        return "-"
    if measure not in scores.intervals:
        return f"{value:.3f}"
    low, high = scores.intervals[measure]
    return f"{value:.3f} ({low:.3f} to {high:.3f})"


def _score_rows(
    settings: FederationSettings, scores: Mapping[int, SiteScores]
) -> list[dict[str, str]]:
    measures = measures_of(scores)
    return [
        {
            "site": settings.name_of(silo),
            "model": model,
            "held out": f"{site.held_out_rows:,}",
            **{title: with_interval(found, measure) for measure, title in measures.items()},
        }
        for silo, site in scores.items()
        for model, found in site.models.items()
    ]


def describe_gains(settings: FederationSettings, scores: Mapping[int, SiteScores]) -> str:
    parts = [text_table(_score_rows(settings, scores))] if scores else []
    parts += ["\n".join(f"{settings.name_of(n)}: {site_verdict(it)}" for n, it in scores.items())]
    parts += [verdict([*scores.values()])] if len(scores) != 1 else []
    return "\n\n".join(filter(None, parts))


def site_as_json(site: SiteScores) -> dict[str, Any]:
    return {**msgspec.to_builtins(site), "verdict": verdict([site])}


def gains_as_json(settings: FederationSettings, scores: Mapping[int, SiteScores]) -> dict[str, Any]:
    """Returns the sites' scores and mean gain as JSON. A silo without scores has nulls."""
    unknown = dict.fromkeys(("held_out_rows", "federated", "alone", "gain", "kept", "verdict"))
    gains = mean_gains([*scores.values()])
    auc = gains.get("auc")
    return {
        "silos": [
            {"silo": silo, "name": settings.name_of(silo)}
            | (site_as_json(scores[silo]) if silo in scores else unknown)
            for silo in settings.silos
        ],
        "gain": auc and {"sites": auc.sites, "auc": auc.value, "low": auc.low, "high": auc.high},
        "gains": {measure: gain._asdict() for measure, gain in gains.items()},
        "verdict": verdict([*scores.values()]),
    }
