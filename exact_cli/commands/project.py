"""`exact project`: add the suite to an existing BOINC project, and diagnose it."""

import json
import os
from pathlib import Path

import click

from daemons.libraries import require_server_libraries
from exact_cli.options import EXISTING_FILE, json_option, output_option, yes_option
from exact_core.files import check_output

_project_folder = click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))


@click.group()
def project() -> None:
    """Install the suite in a BOINC project, check it, back it up, or take it out."""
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
    require_server_libraries()
    from daemons.boinc.project import Project
    from daemons.install.bundle import read_offers
    from daemons.install.installation import planned_install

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
        click.echo(
            f"Installed. In {target.root}, run bin/start (if it runs, bin/stop first).\n"
            "To let scientists in, pass the service through Apache, as docs/operators.md shows.",
            err=True,
        )


@project.command()
@_project_folder
@yes_option
@click.option("--dry-run", is_flag=True, help="Show the changes, and make none.")
def uninstall(folder: Path, yes: bool, dry_run: bool) -> None:
    """Take the suite out of the stopped project in DIR. The store and all credit stay."""
    require_server_libraries()
    from daemons.boinc.project import Project
    from daemons.install.removal import planned_removal

    with planned_removal(Project(folder)) as changes:
        for change in changes:
            click.echo("\n".join(change.steps))
        if dry_run or not changes:
            click.echo("Nothing was changed.", err=True)
            return
        if not yes:
            click.confirm("Make these changes?", abort=True, err=True)
        for change in changes:
            change.apply()
    click.echo("Uninstalled. The studies are still in the store.", err=True)


@project.command()
@_project_folder
@output_option
def backup(folder: Path, output: Path) -> None:
    """Write both databases and the files of the project in DIR to one file, even while it runs."""
    require_server_libraries()
    from daemons.backup.archive import write_backup
    from daemons.boinc.project import Project

    target = Project(folder)
    check_output(output, [target.config_file, target.store_file])
    write_backup(target, output)
    click.echo(f"Wrote {output}. It holds the project's keys and passwords.")


@project.command()
@_project_folder
@click.argument("file", type=EXISTING_FILE)
def restore(folder: Path, file: Path) -> None:
    """Put a backup, or a dump of either database, in the place of the project in DIR.

    This checks FILE, stops the project, backs it up as it is, restores, and starts it again.
    """
    require_server_libraries()
    from daemons.backup import restoring

    for step in restoring.restore(folder, file):
        click.echo(step)


@project.command()
@_project_folder
@json_option
def check(folder: Path, as_json: bool) -> None:
    """Name whatever would stop work from flowing in DIR, each with its fix."""
    require_server_libraries()
    from daemons.boinc.project import Project
    from daemons.install.check import diagnose

    findings = dict.fromkeys(diagnose(Project(folder)))
    is_blocked = any(finding.blocks for finding in findings)
    if as_json:
        click.echo(
            json.dumps({"ok": not is_blocked, "findings": [it._asdict() for it in findings]})
        )
    else:
        for fix in dict.fromkeys(finding.fix for finding in findings):
            for problem, _, blocks in (finding for finding in findings if finding.fix == fix):
                click.echo(f"{'Problem' if blocks else 'Warning'}: {problem}")
            click.echo(f"    Fix: {fix}")
        if not is_blocked:
            click.echo("Nothing stops work from flowing.")
    if is_blocked:
        raise SystemExit(1)
