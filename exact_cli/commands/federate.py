"""`exact federate`"""

import dataclasses
import json
import re
from pathlib import Path
from typing import Any

import click
import msgspec

from daemons.master.federation import creation, dispatching
from daemons.master.federation.comparisons import current_comparison
from daemons.master.federation.control import progress
from daemons.master.federation.federation import open_federation
from daemons.store.database import Store
from exact_cli import federations, options
from exact_cli.commands import cancel, export, pause, resume, status
from exact_cli.comparison_table import comparison_table
from exact_cli.data_options import data_options
from exact_cli.federation_options import FederationRequest, federation_options, show_notes
from exact_cli.local.foreground import command_line, start_workers
from exact_cli.local.processes import usable_cores
from exact_cli.progress import progress_bar
from exact_core.configuration import with_changes
from exact_core.data.options import ReadOptions
from exact_core.federated.silo_file import agreement_of, read_silo
from exact_core.files import read_file

_HOST = click.IntRange(1, 2**31 - 1)


@click.group(commands=[status.status, pause.pause, resume.resume, cancel.cancel, export.export])
def federate() -> None:
    """Meta-train an LSTM optimizer over several silos of data."""


def _by_silo(_: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[int, str]:
    """What follows the = of each SILO=..., which may be nothing."""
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
    "sites",
    metavar="SILO=DATA",
    multiple=True,
    callback=_by_silo,
    help="Give a silo its own data, read as a private site would read it; may be repeated.",
)
@options.workers_option
@options.mpi_option
def run(request: FederationRequest, sites: dict[int, str], workers: int | None, mpi: bool) -> None:
    """Run a federation on this machine or an MPI allocation.

    DATA is mnist-sample, mnist, fashion-mnist, a table, a folder of images or eICU's folder, and
    is divided among the silos. Of several DATA, each is one silo.
    """
    from exact_core.federated.silos import make_site_silo

    if not all(sites.values()):
        raise click.BadParameter("give the silo's data, as in 2=site.csv", param_hint="--site")
    with start_workers(workers, mpi) as pool:
        settings = request.settings(len(sites))
        data = request.prepare(settings, sites)
        silos = list(data.silos)
        for silo, source in sites.items():
            silos[silo - 1], notes = make_site_silo(data.common, source, request.read_options)
            show_notes(notes)
        data = dataclasses.replace(data, silos=silos)
        with Store.open(request.db, create=True) as store:
            federation = creation.create_federation(
                store, data, settings, name=request.name, source=request.source
            )
            del data, silos  # The store has them now.
            federations.run(federation, pool)
            if progress(federation).state == "finished":
                _suggest_comparing(federation.name)


def _suggest_comparing(name: str) -> None:
    command = command_line("compare", name).replace("exact", "exact federate", 1)
    click.echo(f"To measure it against Adam, RMSprop and SGD: {command}", err=True)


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
    type=click.IntRange(1, 100),
    default=creation.ATTEMPTS,
    show_default=True,
    help="Workunits that may fail for one silo before a deadline.",
)
def submit(request: FederationRequest, private: dict[int, str], **limits: Any) -> None:
    """Queue a federation for the hosts of a BOINC project.

    DATA is as for run, and becomes public: it gives the features, the probe set and the silos that
    are not private. The store must be the project's: ask its operator for the URL.
    """
    hosts = {silo: _HOST(host) for silo, host in private.items() if host}
    settings = request.settings(len(private))
    policy = creation.round_policy(settings, **limits)
    data = request.prepare(settings, private)
    with Store.open(request.db, create=True) as store:
        name = creation.create_federation(
            store,
            data,
            settings,
            name=request.name,
            source=request.source,
            engine="boinc",
            policy=policy,
            hosts=hosts,
        ).name
        click.echo(federations.describe(federations.status(store, name)))
    if private:
        click.echo(
            f"\nEach site needs the agreed file: {command_line('export', name)} -o agreed.common\n"
            "With it the site's owner runs exact federate join, which prints the host's number.\n"
            "Rounds begin once exact federate enrol has given every private silo its host.",
            err=True,
        )


@federate.command()
@click.argument("name")
@click.argument("silo", type=int)
@click.argument("host", type=_HOST)
@options.db_option
def enrol(name: str, silo: int, host: int, db: str | None) -> None:
    """Pin a private silo to a BOINC host, or move it to another."""
    with Store.open(db) as store:
        dispatching.enrol(open_federation(store, name), silo, host)
        click.echo(federations.describe(federations.status(store, name)))


@federate.command()
@click.argument("common", type=options.EXISTING_FILE)
@click.argument("source", metavar="DATA")
@click.option(
    "--boinc-dir",
    type=click.Path(path_type=Path),
    default="/var/lib/boinc-client",
    show_default=True,
    help="The BOINC client's data folder.",
)
@click.option("--project", metavar="URL", help="Which project, if the client has several.")
@data_options
def join(
    common: Path, source: str, boinc_dir: Path, project: str | None, read_options: ReadOptions
) -> None:
    """At a site: check its private data, and point the BOINC client at it.

    COMMON is the federation's agreed file. This command sends nothing anywhere.
    """
    from exact_cli.sites import find_site
    from exact_core.federated.silos import make_site_silo

    agreement = agreement_of(read_file(common, read_silo))
    site = find_site(boinc_dir, project)
    silo, notes = make_site_silo(common.read_bytes(), source, read_options)
    show_notes(notes)
    path = site.install(silo, agreement)
    click.echo(
        f"{len(read_silo(silo).rows):,} rows fit the federation, and are kept in {path}\n"
        f"{site.app_config} points the app at them. To apply that: boinccmd --read_cc_config\n"
        f"Ask the federation's owner to enrol host {site.host}."
    )
    if site.other_projects:
        others = ", ".join(site.other_projects)
        click.echo(f"warning: the apps of {others} could read that file too", err=True)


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
    with Store.open(db) as store, progress_bar(f"comparing {name}") as show:
        federation = open_federation(store, name)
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
