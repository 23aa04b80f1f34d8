"""Saying in one sentence that a search has found nothing, and why."""

from sqlalchemy import func, select

from exact_boinc.store.tables import genomes
from exact_boinc.studies.search import records
from exact_boinc.studies.search.search import Search
from exact_core.assessment.scores import Headline, Summary
from exact_core.data.notes import counted


def failure(search: Search) -> str | None:
    """Says why a finished search has no model."""
    if search.progress().state != "finished" or records.best(search):
        return None
    query = select(func.count()).where(
        genomes.c.search_id == search.id, genomes.c.state == "diverged"
    )
    if diverged := search.store.read(lambda connection: connection.scalar(query)):
        return (
            f"its training diverged in {counted(diverged, 'genome')}, so it has no model; "
            "start again with a lower learning rate"
        )
    return "no usable result came back within its budget, so it has no model"


def diagnosis(search: Search, best: records.GenomeRecord, test: Summary) -> str | None:
    """Says why a network has not shown that it beats a guess."""
    figure, chance = search.task.chance
    if figure not in test.intervals or test.intervals[figure][0] > chance:
        return None
    assert best.training
    easy = max(chance, test.majority) if isinstance(test, Headline) else chance
    if test.figures[figure] > (1 + chance) / 2:
        units = "groups" if test.groups else "images"
        return f"the test {units} are too few to show that the network beats a guess"
    if search.task.merit(best.training) > (1 + easy) / 2:
        cause = "It fits its training images, so they are too few, or do not show their labels"
    else:
        cause = (
            "It does not fit its training images either, so give it a larger budget, and check "
            "the images and labels with exact data inspect"
        )
    return f"the network has learned nothing that clearly beats a guess. {cause}"
