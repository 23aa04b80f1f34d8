"""What the commands do when NAME is a search. `federations` is its counterpart."""

from dataclasses import asdict
from datetime import timedelta
from typing import Any

import click

from daemons.master import control, records
from daemons.master import status as findings
from daemons.master.search import Search, list_searches, open_search
from daemons.master.volunteer_work import volunteer_work
from daemons.store.database import Store
from exact_cli.local.foreground import resumable
from exact_cli.local.runner import run_search
from exact_cli.local.workers import Workers
from exact_cli.progress import progress_bar


def run(search: Search, workers: Workers) -> None:
    """Works on a local search with live progress, and prints how it stands at the end."""
    with resumable(search.name):
        run_with_progress(search, workers)
    click.echo(describe(findings.status(search)))


def run_with_progress(search: Search, workers: Workers) -> None:
    with progress_bar(search.name) as show:
        run_search(search, workers, lambda: show(*_headway(search)))


def resume(store: Store, name: str, budget: control.Budget, workers: Workers) -> None:
    search = open_search(store, name)
    if budget == control.Budget() and control.progress(search).state == "finished":
        click.echo("The budget is spent; give a larger total to go on.", err=True)
        click.echo(describe(findings.status(search)))
        return
    control.resume(search, budget)
    if control.progress(search).state == "interrupted":
        run(search, workers)
    else:
        where = "on BOINC" if search.engine == "boinc" else "in the process that has it"
        click.echo(f"Search {name} goes on {where}.")


def pause(store: Store, name: str) -> None:
    control.pause(open_search(store, name))


def cancel(store: Store, name: str) -> None:
    control.cancel(open_search(store, name))


def status(store: Store, name: str) -> dict[str, Any]:
    search = open_search(store, name)
    on_boinc = {"tasks": asdict(volunteer_work(search))} if search.engine == "boinc" else {}
    return findings.status(search) | on_boinc


def overview(store: Store) -> list[dict[str, Any]]:
    return [findings.status(search, test=False) for search in list_searches(store)]


def headline(status: dict[str, Any]) -> str:
    accuracy = status["best"] and status["best"]["validation_accuracy"]
    return _tally(status["genomes_evaluated"], status["budget"]["genomes"], accuracy)


def describe(status: dict[str, Any]) -> str:
    counts = [f"{status['genomes_evaluated']:,} evaluated"]
    counts += [
        f"{count:,} {words}"
        for words in ("in flight", "given up")
        if (count := status[f"genomes_{words.replace(' ', '_')}"])
    ]
    limits = [f"{limit:,.10g} {unit}" for unit, limit in status["budget"].items() if limit]
    lines = {
        "data": f"{status['data']}, preset {status['preset']}, seed {status['seed']}",
        "budget": " or ".join(limits),
        "genomes": f"{', '.join(counts)} in {timedelta(seconds=round(status['seconds']))}",
    }
    if best := status["best"]:
        lines["best"] = (
            "genome {id}: {nodes:,} nodes, {edges:,} edges, {weights:,} weights, "
            "{macs:,} multiply-adds"
        ).format_map(best)
        lines["validation"] = (
            f"{best['validation_accuracy']:.2%} of {status['validation_images']:,} images, "
            f"loss {best['validation_loss']:.4f}"
        )
        if best["test_accuracy"] is not None:
            lines["test"] = f"{best['test_accuracy']:.2%} of {status['test_images']:,} images"
        lines["digest"] = best["digest"]
    if tasks := status.get("tasks"):
        lines |= _describe_tasks(tasks)
    title = f"Search {status['name']}: {status['state']}"
    return "\n".join([title, *(f"  {key:<11}{text}" for key, text in lines.items())])


def _describe_tasks(tasks: dict[str, Any]) -> dict[str, str]:
    lines = {
        "tasks": (
            "{unsent:,} unsent, {in_progress:,} in progress, {pending:,} awaiting validation, "
            "{valid:,} valid, {invalid:,} invalid, {failed:,} failed"
        ).format_map(tasks),
        "hosts": f"{len(tasks['hosts']):,}, with {tasks['credit']:,.2f} credit in all",
    }
    if tasks["silent_daemons"]:
        lines["warning"] = f"no {' and no '.join(tasks['silent_daemons'])} is at work on this store"
    if tasks["problems"]:
        lines["last fault"] = "workunit {workunit}: {reason}".format_map(tasks["problems"][0])
    return lines


def _tally(evaluated: int, budget: int | None, accuracy: float | None) -> str:
    genomes = f"{evaluated:,} of {budget:,} genomes" if budget else f"{evaluated:,} genomes"
    return genomes if accuracy is None else f"{genomes}, best {accuracy:.2%} on validation"


def _headway(search: Search) -> tuple[float, str, float | None]:
    """The fraction done, a line about it, and the seconds left if the clock is what limits it."""
    now, best = control.progress(search), records.best(search)
    genomes, minutes = now.budget.genomes, now.budget.minutes
    accuracy = best.validation.accuracy if best and best.validation else None
    line = _tally(now.evaluated, genomes, accuracy)
    by_count = now.evaluated / genomes if genomes else 0.0
    if minutes and now.seconds / (60 * minutes) >= by_count:
        return now.seconds / (60 * minutes), line, 60 * minutes - now.seconds
    return by_count, line, None
