"""`exact report`"""

from pathlib import Path

import click

from daemons.store.database import Store
from exact_cli.options import db_option, output_option
from exact_core.files import write_atomically


@click.command()
@click.argument("name")
@output_option
@click.option(
    "--test-all",
    is_flag=True,
    help="Score the whole population on the test images, even if that is slow.",
)
@db_option
def report(name: str, output: Path, test_all: bool, db: str | None) -> None:
    """Write a search's or federation's plots and tables as one HTML file that works offline."""
    from exact_cli.views.pages import report_page

    if output.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter(f"{output} must end in .html", param_hint="-o")
    with Store.open(db) as store:
        page = report_page(store, name, test_all=test_all)
    write_atomically(output, page.encode())
    click.echo(f"Wrote {output}")
