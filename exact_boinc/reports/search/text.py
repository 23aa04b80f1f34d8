"""A search's status as text."""

from datetime import timedelta
from typing import Any

from exact_boinc.reports.scores import METRICS, basis, caution, figure_lines, value_and_ends
from exact_boinc.reports.terminal import status_text
from exact_boinc.studies.search import records
from exact_boinc.studies.search.search import Search
from exact_core.data.notes import printable
from exact_core.genome.objective import TaskName
from exact_core.tasks import TASKS

_WAITS_SHOWN = 4
_OTHER_GENOMES = {"in_flight": "in flight", "late": "late", "given_up": "abandoned"}


def headline(status: dict[str, Any]) -> str:
    if status["failure"]:
        return f"{status['genomes_evaluated']:,} genomes, no model"
    merit = status["best"] and _merit(status["task"], status["best"]["validation_merit"])
    return _tally(status["genomes_evaluated"], status["budget"]["genomes"], merit)


def describe(status: dict[str, Any]) -> str:
    counts = [f"{status['genomes_evaluated']:,} evaluated"]
    counts += [
        f"{count:,} {words}"
        for key, words in _OTHER_GENOMES.items()
        if (count := status[f"genomes_{key}"])
    ]
    limits = [f"{limit:,.10g} {unit}" for unit, limit in status["budget"].items() if limit]
    lines = {
        "data": f"{status['data']}, preset {status['preset']}, seed {status['seed']}",
        "budget": " or ".join(limits),
        "genomes": f"{', '.join(counts)} in {timedelta(seconds=round(status['seconds']))}",
    }
    if status["started_from"]:
        lines["start"] = printable(status["started_from"])
    if status["metric"] != "accuracy":
        lines["aims at"] = METRICS[status["metric"]]
    if status["tried"] and status["best"]:
        lines["tried"] = status["tried"]
    if status["augmentations"]:
        lines["augmented"] = ", ".join(status["augmentations"])
    if best := status["best"]:
        lines["best"] = (
            "genome {id}: {nodes:,} nodes, {edges:,} edges, {weights:,} weights, "
            "{macs:,} multiply-adds"
        ).format_map(best)
        lines["validation"] = (
            f"{_merit(status['task'], best['validation_merit'])} "
            f"of {status['validation_images']:,} images, loss {best['validation_loss']:.4f}"
        )
        if best["test_intervals"]:
            lines |= _describe_test(best, status["test_images"])
        lines["digest"] = best["digest"]
        if status["state"] == "finished" and status.get("best_confirmed") is False:
            lines["unchecked"] = "only one volunteer has computed the best genome so far"
    if tasks := status.get("tasks"):
        lines |= _describe_tasks(tasks)
    return status_text(status, lines)


def _describe_test(best: dict[str, Any], images: int) -> dict[str, str]:
    figures = {key.removeprefix("test_"): it for key, it in best.items() if key.startswith("test_")}
    groups, ((title, _), *others) = figures["groups"], figure_lines(figures).items()
    first, interval = next(iter(figures["intervals"].items()))
    value, ends = value_and_ends(first, figures[first], interval)
    named = value if title == "accuracy" else f"{title} {value}"
    lines = {"test": f"{named} of {basis(images, groups)} (95% interval {ends})", **dict(others)}
    if few := caution(images, groups):
        lines["caution"] = f"{few}; exact cross-validate uses more"
    return lines


def _describe_tasks(tasks: dict[str, Any]) -> dict[str, str]:
    lines = {
        "tasks": (
            "{unsent:,} unsent, {in_progress:,} in progress, {pending:,} awaiting validation, "
            "{valid:,} valid, {invalid:,} invalid, {failed:,} failed"
        ).format_map(tasks),
        "hosts": f"{len(tasks['hosts']):,}, with {tasks['credit']:,.2f} credit in all",
    }
    if waits := tasks["waiting_for"][:_WAITS_SHOWN]:
        lines["waiting"] = "for " + ", ".join(map(_wait, waits))
    if tasks["silent_daemons"]:
        lines["warning"] = f"no {' and no '.join(tasks['silent_daemons'])} is at work on this store"
    if tasks["problems"]:
        lines["last fault"] = "workunit {workunit}: {reason}".format_map(tasks["problems"][0])
    return lines


def _wait(wait: dict[str, Any]) -> str:
    since = timedelta(seconds=round(wait["seconds"]))
    return f"host {wait['host']} ({since}{', late' if wait['late'] else ''})"


def _tally(evaluated: int, budget: int | None, merit: str | None) -> str:
    genomes = f"{evaluated:,} of {budget:,} genomes" if budget else f"{evaluated:,} genomes"
    return f"{genomes}, best {merit} on validation" if merit else genomes


def _merit(task: TaskName, merit: float) -> str:
    name = TASKS[task].merit_name
    return f"{merit:.2%}" if name == "accuracy" else f"{merit:.2%} {name}"


def progress_line(search: Search) -> tuple[float, str, float | None]:
    now, best = search.progress(), records.best(search)
    genomes, minutes = now.budget.genomes, now.budget.minutes
    score = best.validation if best else None
    merit = _merit(search.data.objective.task, search.task.merit(score)) if score else None
    line = _tally(now.evaluated, genomes, merit)
    by_count = now.evaluated / genomes if genomes else 0.0
    if minutes and now.seconds / (60 * minutes) >= by_count:
        return now.seconds / (60 * minutes), line, 60 * minutes - now.seconds
    return by_count, line, None
