"""All views of a search, from one snapshot of the store."""

from typing import Any

from exact_boinc.reports.disclosure import FOR_OTHERS, Disclosure
from exact_boinc.reports.rendering import render
from exact_boinc.reports.scores import FIGURES, caution, spelled
from exact_boinc.reports.search import history
from exact_boinc.reports.search.baseline import linear_baseline
from exact_boinc.reports.search.designs import design_rows
from exact_boinc.reports.search.genomes import ancestry, pareto
from exact_boinc.reports.search.layers import draw_layers
from exact_boinc.reports.search.methods import command, methods, tried
from exact_boinc.reports.search.mistakes import find_mistakes
from exact_boinc.reports.search.network import draw_network
from exact_boinc.reports.search.suspects import find_suspects
from exact_boinc.reports.search.tables import score_on_test, tables
from exact_boinc.reports.search.targets import find_misses
from exact_boinc.studies.search import records, statistics
from exact_boinc.studies.search.diagnosis import diagnosis, failure
from exact_boinc.studies.search.search import Search
from exact_boinc.studies.volunteers import volunteer_work
from exact_core.genome.objective import CLASSES


def page(
    search: Search,
    *,
    live: bool = False,
    test_all: bool = False,
    disclosure: Disclosure = FOR_OTHERS,
) -> str:
    """Returns the report as HTML. With `test_all`, nothing is sampled or left out to save time."""
    views = search.store.read(lambda _: _snapshot(search))
    if members := views["members"]:
        best, scores = members[0], views["mistakes"].scores
        # Outside the snapshot, since a store that may be written remembers these scores.
        tested = score_on_test(search, members, at_any_cost=test_all)
        if search.data.test_images:
            tested.setdefault(best.number, scores.score())
            if views["progress"].has_ended:
                views["diagnosis"] = diagnosis(search, best, scores.headline())
    if members and views["has_classes"]:
        views["tables"] = tables(members, tested, adds_up=search.metric == "accuracy")
        views["baseline"] = linear_baseline(search, is_quick=not test_all)
        views["suspects"] = find_suspects(search, best.number, is_quick=not test_all)
    return render("search.html", search=search, live=live, disclosure=disclosure, **views)


def _snapshot(search: Search) -> dict[str, Any]:
    genomes, progress = records.genomes(search), search.progress()
    best = records.best(search)  # It may have left the population, after the budget was raised.
    others = (it for it in genomes if it.in_population and it.validation and it != best)
    members = [best, *sorted(others, key=history.rank)] if best else []
    views = {
        "progress": progress,
        "current_state": search.state(),
        "work": (work := volunteer_work(search) if search.engine == "boinc" else None),
        "silent": work.silent_daemons if work and progress.state == "running" else [],
        "diverged": sum(genome.state == "diverged" for genome in genomes),
        "members": members,
        "failure": failure(search),
        "diagnosis": None,
        "task": search.task,
        "has_classes": (has_classes := search.data.objective == CLASSES),
    }
    if not best:
        return views
    network = records.topology(search, best.number)
    # Only single maps have a population whose members compete, and operators that can be compared.
    is_evolved = not network.has_layers
    costs = {genome.cost.macs for genome in genomes if genome.validation}
    account, designs = tried(search, genomes, best), design_rows(search)
    return views | {
        "best": best,
        "tried": account,
        "designs": designs,
        "is_evolved": is_evolved,
        "fitness": history.fitness_charts(genomes),
        "pareto": pareto(genomes, best, search.task) if len(costs) > 1 else None,
        "operators": history.operators(genomes) if is_evolved else None,
        "effects": statistics.effects(genomes) if is_evolved else [],
        "traces": history.traces(genomes) if is_evolved else None,
        "layers": draw_layers(network) if network.has_layers else None,
        "drawing": None if network.has_layers else draw_network(network, search.data.labels),
        "ancestry": ancestry(genomes, best)
        if is_evolved or any(it.operators for it in genomes)
        else None,
        "methods": methods(search, progress, genomes, best, account, has_trials=bool(designs)),
        "command": command,
        "caution": caution,
        "titles": FIGURES,
        "spelled": spelled,
        "mistakes": (find_mistakes if has_classes else find_misses)(search, best.number),
    }
