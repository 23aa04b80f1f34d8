"""What the commands do when NAME is a federation. `searches` is its counterpart."""

import csv
import io
from collections.abc import Callable
from datetime import datetime
from statistics import fmean
from typing import Any

import click

from daemons.master.federation import control, records
from daemons.master.federation import status as findings
from daemons.master.federation.federation import (
    Federation,
    FederationError,
    list_federations,
    open_federation,
)
from daemons.store.database import Store
from exact_cli.local.foreground import resumable
from exact_cli.local.rounds import run_federation
from exact_cli.local.workers import Workers
from exact_cli.progress import progress_bar
from exact_cli.text_table import text_table


def run(federation: Federation, workers: Workers) -> None:
    """Works on a local federation with live progress, and prints how it stands at the end."""
    with resumable(federation.name), progress_bar(federation.name) as show:
        run_federation(federation, workers, lambda: show(*_headway(federation)))
    click.echo(describe(findings.status(federation)))


def resume(store: Store, name: str, rounds: int | None, workers: Workers) -> None:
    federation = open_federation(store, name)
    if rounds is None and control.progress(federation).state == "finished":
        click.echo("All rounds are done; give a larger total with --rounds to go on.", err=True)
        click.echo(describe(findings.status(federation)))
        return
    control.resume(federation, rounds)
    if control.progress(federation).state == "interrupted":
        run(federation, workers)
    else:
        where = "on BOINC" if federation.engine == "boinc" else "in the process that has it"
        click.echo(f"Federation {name} goes on {where}.")


def pause(store: Store, name: str) -> None:
    control.pause(open_federation(store, name))


def cancel(store: Store, name: str) -> None:
    control.cancel(open_federation(store, name))


def status(store: Store, name: str) -> dict[str, Any]:
    return findings.status(open_federation(store, name))


def overview(store: Store) -> list[dict[str, Any]]:
    return list(map(findings.status, list_federations(store)))


def export(store: Store, name: str, suffix: str, silo: int | None) -> bytes:
    federation = open_federation(store, name)
    if suffix == ".optimizer":
        return records.optimizer_file(federation, silo)
    if suffix not in _WHOLE_FORMATS:
        raise FederationError(
            f"{name!r} is a federation, so the file must end in .optimizer, "
            f"{' or '.join(_WHOLE_FORMATS)}"
        )
    if silo is not None:
        raise FederationError(f"a {suffix} file is the whole federation's; leave out --silo")
    return _WHOLE_FORMATS[suffix](federation)


def headline(status: dict[str, Any]) -> str:
    done = f"{status['rounds_done']:,} of {status['rounds']:,} rounds"
    losses = [silo["probe_loss"] for silo in status["silos"] if silo["probe_loss"] is not None]
    return f"{done}, probe loss {fmean(losses):.4f}" if losses else done


def describe(status: dict[str, Any]) -> str:
    lines = {
        "data": "{data}, aggregate {aggregate}, seed {seed}".format_map(status),
        "done": headline(status),
    }
    if status["deadline"]:
        due = datetime.fromtimestamp(status["deadline"]).astimezone()
        lines["deadline"] = f"{due:%Y-%m-%d %H:%M %Z}, if {status['min_silos']} silos have answered"
    if status["digest"]:
        lines["digest"] = status["digest"]
    if status["silent_daemons"]:
        lines["warning"] = "no meta-learner is at work on this store; is it the project's (--db)?"
    title = f"Federation {status['name']}: {status['state']}"
    silos = text_table(list(map(_silo_row, status["silos"])))
    return "\n".join([title, *(f"  {key:<11}{text}" for key, text in lines.items()), "", silos])


def _silo_row(silo: dict[str, Any]) -> dict[str, str]:
    return {
        "silo": str(silo["number"]),
        "hidden": "x".join(map(str, silo["hidden"])),
        "host": str(silo["host"] or ""),
        "rows": f"{silo['rows']:,}" if silo["rows"] else "",
        "probe loss": "" if silo["probe_loss"] is None else f"{silo['probe_loss']:.4f}",
        "left out of the last round": silo["left_out"] or "",
        "this round": ": ".join(filter(None, [silo["state"], silo["problem"]])),
    }


def _headway(federation: Federation) -> tuple[float, str]:
    now = findings.status(federation)
    answered = sum(silo["state"] == "answered" for silo in now["silos"])
    fraction = (now["rounds_done"] + answered / len(now["silos"])) / now["rounds"]
    return fraction, headline(now)


def _rounds_csv(federation: Federation) -> bytes:
    """A row for each silo and round. Of the texts, only `problem` could begin a formula."""
    from exact_core.formats.spreadsheet import spreadsheet_text

    silos, text = federation.settings.silos, io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    columns = ["round", "silo", "rows", "restarts", "probe_loss", "left_out"]
    writer.writerow([*columns, *(f"share_{silo}" for silo in silos)])
    for closed in records.rounds(federation):
        for silo, turn in closed.silos.items():
            loss, problem = turn.curve and fmean(turn.curve), spreadsheet_text(turn.problem or "")
            shares = [turn.shares.get(other, 0) for other in silos]
            writer.writerow([closed.number, silo, turn.rows, turn.restarts, loss, problem, *shares])
    return text.getvalue().encode()


_WHOLE_FORMATS: dict[str, Callable[[Federation], bytes]] = {
    ".common": lambda federation: federation.file(federation.common),
    ".csv": _rounds_csv,
}
