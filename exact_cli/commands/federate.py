"""`exact federate`: the commands that are a federation's own."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import msgspec

from exact_boinc.local.workers import usable_cores
from exact_boinc.remote.submissions import FederationSubmission
from exact_boinc.reports import views
from exact_boinc.reports.federation.plain_words import account
from exact_boinc.reports.federation.text import comparison_table
from exact_boinc.reports.terminal import progress_bar
from exact_boinc.store.database import Store
from exact_boinc.studies.actions import Enrol, Score
from exact_boinc.studies.federation import creation
from exact_boinc.studies.federation.comparisons import current_comparison
from exact_boinc.studies.federation.federation import Federation
from exact_boinc.studies.federation.rounds import terms_of
from exact_cli import options
from exact_cli.commands import sites
from exact_cli.federation_options import FederationRequest, federation_options, show_notes
from exact_cli.foreground import command_line, run_in_foreground, show_status, start_workers
from exact_cli.store_lookup import (
    confirm_public,
    place_to_change,
    place_to_read,
    project_option,
    remote_for,
    store_with,
)
from exact_core.configuration import with_changes
from exact_core.data.notes import first_few, printable
from exact_core.data.options import ReadOptions
from exact_core.errors import ExactError
from exact_core.federated.federation import FederationData
from exact_core.federated.silo_file import read_silo
from exact_core.federated.sites.scores import read_site_scores
from exact_core.files import read_file

_HOST = click.IntRange(1, 2**31 - 1)
_STUDY_COMMANDS = "status", "pause", "resume", "cancel", "export"


class _Group(click.Group):
    """A group that names the right command when it is given one that serves every study."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _STUDY_COMMANDS and not ctx.resilient_parsing:
            ctx.fail(f"use `exact {cmd_name}` in place of `exact federate {cmd_name}`")
        return super().get_command(ctx, cmd_name)


@click.group(cls=_Group, commands=[sites.schema, sites.join, sites.finish])
def federate() -> None:
    """Train a model, or an LSTM optimizer, over several silos of data."""


def _by_silo(_: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[int, str]:
    """Parse each SILO=VALUE into a value by silo number. The value may be left out."""
    found: dict[int, str] = {}
    for text in given:
        if not (parts := re.fullmatch(r"([0-9]{1,9})(?:=(.+))?", text)):
            raise click.BadParameter(f"{text!r} is not like {option.metavar}")
        if int(parts[1]) in found:
            raise click.BadParameter(f"silo {parts[1]} is given twice")
        found[int(parts[1])] = parts[2] or ""
    return found


@federate.command()
@federation_options
@click.option(
    "--site",
    "given",
    metavar="SILO=DATA",
    multiple=True,
    callback=_by_silo,
    help="Give a silo its own data, read as a private site would read it; may be repeated.",
)
@options.workers_option
@options.mpi_option
def run(request: FederationRequest, given: dict[int, str], workers: int | None, mpi: bool) -> None:
    """Run a federation on this machine or an MPI allocation.

    DATA is mnist-sample, mnist, fashion-mnist, a table, a folder of images or eICU's folder, and
    is divided among the silos. Of several DATA, each is one silo.
    """
    from exact_core.federated.silos import with_sites

    if not all(given.values()):
        raise click.BadParameter("give the silo's data, as in 2=site.csv", param_hint="--site")
    with start_workers(workers, mpi, "cpu") as pool:
        settings = request.settings(len(given))
        data, paths = with_sites(request.prepare(settings, given), given, request.read_options)
        show_notes(data.notes)
        with Store.open(request.db, create=True) as store:
            federation = creation.create_federation(
                store,
                data,
                settings,
                name=request.name,
                source=request.source,
                sites=paths,
                inputs=[*request.sources, *given.values()],
            )
            _introduce(federation, data)
            del data  # The store has it now.
            run_in_foreground(federation, pool)
            if federation.state() == "finished":
                _suggest("evaluate", federation.name, "To see what each site has gained")
                if settings.share == "optimizer":
                    _suggest("compare", federation.name, "To measure it against Adam and others")


def _introduce(federation: Federation, data: FederationData) -> None:
    """Say what it does and, from the first noisy silo at hand, what the noise is likely to cost."""
    for heading, text in account(federation).items():
        click.echo(f"{heading}: {text}", err=True)
    files = [file for silo in federation.noisy if (file := data.silos[silo - 1])]
    if files and (terms := terms_of(federation)) and terms.noise:
        from exact_core.federated.forecast import forecast

        work = terms.work.rounds, terms.work.steps, terms.silos
        click.echo(forecast(read_silo(files[0]), terms.noise, *work), err=True)


def _suggest(command: str, name: str, purpose: str) -> None:
    line = command_line(command, name).replace("exact", "exact federate", 1)
    click.echo(f"{purpose}: {line}", err=True)


@federate.command()
@federation_options
@click.option(
    "--private",
    metavar="SILO[=HOST]",
    multiple=True,
    callback=_by_silo,
    help="This silo's data stays on a site's host, named here or by enrol; may be repeated.",
)
@click.option(
    "--deadline-hours",
    type=float,
    default=creation.DEADLINE_HOURS,
    show_default=True,
    help="How long a round waits for all silos.",
)
@click.option(
    "--min-silos",
    type=click.IntRange(min=1),
    help="How many must answer for a round to close.  [default: more than half]",
)
@click.option(
    "--attempts",
    type=click.IntRange(1, creation.MOST_ATTEMPTS),
    default=creation.ATTEMPTS,
    show_default=True,
    help="Workunits that may fail for one silo before a deadline.",
)
@options.yes_option
def submit(request: FederationRequest, private: dict[int, str], yes: bool, **limits: Any) -> None:
    """Queue a federation for the hosts of a BOINC project.

    DATA is as for run, and becomes public: it gives the silos that are not private. With --schema
    or --start-from it can be left out. First give `exact login` the project's URL.
    """
    hosts = {silo: _HOST(host) for silo, host in private.items() if host}
    settings = request.settings(len(private))
    creation.round_policy(settings, **limits)  # Better refused before the data is read.
    submission = FederationSubmission(
        name=request.name,
        source=printable(request.source),
        settings=settings,
        data=request.prepare(settings, private),
        hosts=hosts,
        **limits,
    )
    if request.sources:
        confirm_public(f"The rows of {first_few(request.sources)}", request.db, yes=yes)
    if project := remote_for(request.db):
        name, text, _ = project.submit(submission)
        click.echo(text)
    else:
        with Store.open(request.db, create=True) as store:
            show_status(federation := submission.create(store, request.sources))
            name = federation.name
    if private:
        export = command_line("export", name)
        click.echo(
            f"\nEach site needs the agreed file: {export} -o agreed.common\n"
            "With it the site's owner runs exact federate join, which prints the host's number"
            f"{' and what the noise is likely to cost' if settings.privacy.epsilon else ''}.\n"
            "Rounds begin once exact federate enrol has given every private silo its host.",
            err=True,
        )


@federate.command()
@click.argument("name")
@click.argument("silo", type=int)
@click.argument("host", type=_HOST)
@project_option
@options.db_option
def enrol(name: str, silo: int, host: int, on_project: bool, db: str | None) -> None:
    """Pin a private silo to a BOINC host, or move it to another."""
    place = place_to_change(db, name, on_project)
    place.act(name, Enrol(silo, host))
    click.echo(f"Pinned silo {silo} of {name} to host {host}, in {place}.", err=True)
    click.echo(views.describe(place.status(name)))


@federate.command()
@click.argument("name")
@click.option(
    "--add",
    "sent",
    metavar="FILE",
    type=options.EXISTING_FILE,
    multiple=True,
    help="The scores that a private site has sent; may be repeated.",
)
@sites.outside_option
@options.json_option
@project_option
@options.db_option
def evaluate(
    name: str,
    sent: tuple[Path, ...],
    outside: str | None,
    as_json: bool,
    on_project: bool,
    db: str | None,
) -> None:
    """Score each site's shared and tuned models beside the one that it would train alone.

    All are scored on the site's held-out rows, with 95% intervals.
    """
    from exact_boinc.reports.federation.gains import describe_gains, gains_as_json
    from exact_boinc.studies.federation.sites import current_scores
    from exact_core.federated.silos import outside_rows

    place = place_to_change(db, name, on_project) if sent or on_project else place_to_read(db, name)
    if sent:
        place.act(name, Score([read_file(path, read_site_scores) for path in sent]))
        click.echo(f"Added the scores to {name} in {place}.", err=True)
    with place.store_with(name) as store, progress_bar(f"evaluating {name}") as show:
        federation = Federation.open(store, name)
        rows = outside_rows(federation.schema, outside, ReadOptions()) if outside else None
        settings, scores = federation.settings, current_scores(federation, show, rows)
    if place.project and not outside:
        with suppress(ExactError):  # It may have gone on to another round.
            place.act(name, Score(list(scores.values())))
    if as_json:
        click.echo(json.dumps({"name": name} | gains_as_json(settings, scores)))
        return
    click.echo(describe_gains(settings, scores))
    if absent := [settings.name_of(silo) for silo in settings.silos if silo not in scores]:
        cause = "keep their scores" if federation.noisy else "have sent no scores"
        show_notes([f"these private sites {cause}: {first_few(absent, 20)}"])
    if settings.privacy.epsilon and scores:
        show_notes(["these scores have no noise, so epsilon does not cover them"])


@federate.command()
@click.argument("name")
@click.option("--seeds", type=int, help="Models that each optimizer trains for each silo.")
@click.option("--steps", type=int, help="Steps that they train for.  [default: the horizon]")
@click.option(
    "--fine-tune-episodes", type=int, help="First train each learned optimizer on its silo's rows."
)
@options.workers_option
@options.json_option
@options.db_option
def compare(
    name: str, workers: int | None, as_json: bool, db: str | None, **changes: int | None
) -> None:
    """Measure the optimizer against local, centralised and hand-made ones.

    This takes about twice as long as the rounds did. The result is kept for reports.
    """
    given = {key: value for key, value in changes.items() if value is not None}
    with store_with(db, name) as store, progress_bar(f"comparing {name}") as show:
        federation = Federation.open(store, name)
        evaluation = with_changes(federation.settings.evaluation, given)
        found = current_comparison(
            federation, evaluation, workers=workers or usable_cores(), on_progress=show
        )
    if as_json:
        about = {"name": name, "rounds": found.rounds}
        click.echo(json.dumps(about | msgspec.to_builtins(found.comparison)))
    else:
        click.echo(comparison_table(found.comparison))
        show_notes(found.comparison.notes)
