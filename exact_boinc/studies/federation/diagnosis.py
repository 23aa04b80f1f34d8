"""Saying in one sentence that a federation has learned nothing, and why."""

import math
from statistics import fmean

from exact_boinc.studies.federation.federation import Federation
from exact_boinc.studies.federation.records import failure, has_result, rounds
from exact_boinc.studies.federation.rounds import Contribution

_CLEARLY_LOWER = 0.98
_CAUSES = {"model": "the learning rate does not suit", "optimizer": "it needs more rounds"}


def diagnosis(federation: Federation) -> str | None:
    """Says why what a finished federation shares is of no use. Noisy silos do not tell."""
    progress = federation.progress()
    if progress.state != "finished" or failure(federation):
        return None
    [last] = rounds(federation, first=progress.rounds_done)
    if not has_result(federation, last):
        return "every silo diverged in the last round; start again with a lower learning rate"
    if federation.schema.objective.scales:  # A guess's loss is known only for classes.
        return None
    losses = [loss for part in last.silos.values() if (loss := _final_loss(part)) is not None]
    if not losses or fmean(losses) < _CLEARLY_LOWER * math.log(len(federation.schema.labels)):
        return None
    share = federation.settings.share
    return (
        f"the {share} has learned nothing, for the silos' training loss is no lower than a "
        f"guess's; {_CAUSES[share]}, or the data does not show its labels"
    )


def _final_loss(part: Contribution) -> float | None:
    return fmean(part.curve[-max(len(part.curve) // 5, 1) :]) if part.curve else part.loss
