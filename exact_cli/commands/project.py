"""`exact project`: add the suite to an existing BOINC project, and diagnose it."""

import os
from pathlib import Path

import click

_project_folder = click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))


@click.group()
def project() -> None:
    """Install the suite in a BOINC project, or check it."""
    if os.name != "posix":  # The commands import what Windows lacks, so they do it late.
        raise click.ClickException("a BOINC project runs on Linux; give this command there")


@project.command()
@_project_folder
@click.option(
    "--app",
    "bundles",
    metavar="FOLDER",
    type=click.Path(path_type=Path),
    multiple=True,
    default=["dist/app"],
    show_default=True,
    help="The volunteers' app, as it was built, with any signatures made offline; may be repeated.",
)
@click.option(
    "--wrapper",
    "wrappers",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    multiple=True,
    help="Your copy of BOINC's wrapper, once for each platform whose app needs it.",
)
@click.option(
    "--db",
    metavar="URL",
    help="A MySQL store of your choice; it is remembered. By default, a database beside BOINC's.",
)
@click.option("--dry-run", is_flag=True, help="Show the changes, and make none.")
def install(
    folder: Path,
    bundles: tuple[Path, ...],
    wrappers: tuple[Path, ...],
    db: str | None,
    dry_run: bool,
) -> None:
    """Add the suite to the BOINC project in DIR, or upgrade it there."""
    from daemons.boinc.project import Project
    from daemons.install.bundle import read_offers
    from daemons.install.installation import planned_install
    from exact_boinc.store.engines import locate

    target = Project(folder)
    with planned_install(target, read_offers(bundles, wrappers), db) as changes:
        for change in changes:
            if not dry_run:
                change.apply()
            click.echo("\n".join(change.steps))
    if not changes:
        click.echo("The project is up to date.", err=True)
    elif dry_run:
        click.echo("Nothing was changed: this was a dry run.", err=True)
    else:
        store = locate(target.store_url).difference_update_query(["charset"])
        click.echo(
            f"Installed. In {target.root}, run bin/start (if it runs, bin/stop first).\n"
            f"Scientists give the store as --db or $EXACT_DB: {store}",
            err=True,
        )


@project.command()
@_project_folder
def check(folder: Path) -> None:
    """Name whatever would stop work from flowing in DIR, each with its fix."""
    from daemons.boinc.project import Project
    from daemons.install.check import diagnose

    findings = dict.fromkeys(diagnose(Project(folder)))
    for fix in dict.fromkeys(finding.fix for finding in findings):
        for problem, _, blocks in (finding for finding in findings if finding.fix == fix):
            click.echo(f"{'Problem' if blocks else 'Warning'}: {problem}")
        click.echo(f"    Fix: {fix}")
    if any(finding.blocks for finding in findings):
        raise SystemExit(1)
    click.echo("Nothing stops work from flowing.")
