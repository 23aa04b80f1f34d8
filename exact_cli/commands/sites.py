"""The commands of `exact federate` that a site runs at home. None of them sends anything."""

from pathlib import Path

import click
import msgspec

from exact_cli import options
from exact_cli.data_options import data_options
from exact_cli.federation_options import show_notes
from exact_core.configuration import with_changes
from exact_core.data import suffixes
from exact_core.data.options import ReadOptions
from exact_core.errors import DataError
from exact_core.federated.privacy.ledger import Ledger
from exact_core.federated.settings import Privacy
from exact_core.federated.silo_file import is_silo_file, read_silo
from exact_core.files import check_output, read_file, write_atomically
from exact_core.formats.model_files import check_model_output, write_export

_NEW_FILE = click.Path(dir_okay=False, path_type=Path)

outside_option = click.option(
    "--test", "outside", metavar="DATA", help="Score on these rows, in place of the held-out ones."
)


@click.command()
@click.argument("sources", metavar="TABLE...", nargs=-1, required=True)
@options.output_option
@click.option("--silo-column", metavar="COLUMN", help="A column that names each row's site.")
@options.yes_option
@data_options
def schema(
    sources: tuple[str, ...],
    output: Path,
    silo_column: str | None,
    yes: bool,
    read_options: ReadOptions,
) -> None:
    """Draft the schema that the sites are to agree on, as a TOML file.

    It lists the columns with their types, categories, ranges and values for gaps, and holds no row.
    """
    from exact_core.federated.sources import drafted
    from exact_core.federated.tables.raw import not_a_table
    from exact_core.federated.tables.schema_file import schema_text

    if output.suffix.lower() != ".toml":
        raise click.UsageError(f"{output} must end in .toml")
    check_output(output, map(Path, sources))
    if not (draft := drafted(sources, read_options, silo_column)):
        others = [it for it in sources if not it.lower().endswith(suffixes.TABLES)]
        cause = not_a_table(others[0]) if others else f"{sources[0]} holds images"
        raise DataError(f"{cause}. Images and arrays need no schema")
    show_notes(draft.notes)
    content = schema_text(draft.schema)
    if output.exists() and output.read_bytes() != content and not yes:
        click.confirm(
            f"{output} exists, and may have been edited. Replace it?", abort=True, err=True
        )
    write_atomically(output, content)
    click.echo(f"Wrote {output}. Its ranges and categories come from the rows: check it first.")


@click.command()
@click.argument("common", type=options.EXISTING_FILE)
@click.argument("source", metavar="DATA")
@click.option(
    "--epsilon",
    type=float,
    metavar="E",
    help="This site's privacy limit, over all its federations.  "
    "[default: its last one, or the federation's]",
)
@click.option(
    "--delta", type=float, default=Privacy().delta, show_default=True, help="With --epsilon."
)
@click.option("--raise-limit", is_flag=True, help="Allow a larger --epsilon than the site's last.")
@click.option(
    "--waive-privacy",
    is_flag=True,
    help="Join a federation without noise, whose owner may be able to recover the site's rows.",
)
@click.option(
    "--boinc-dir",
    type=click.Path(path_type=Path),
    help="The BOINC client's data folder.  [default: where this system's package has it]",
)
@click.option("--project", metavar="URL", help="Which project, if the client has several.")
@options.yes_option
@data_options
def join(
    common: Path,
    source: str,
    epsilon: float | None,
    delta: float,
    raise_limit: bool,
    waive_privacy: bool,
    boinc_dir: Path | None,
    project: str | None,
    yes: bool,
    read_options: ReadOptions,
) -> None:
    """At a site: check its private data, and point the BOINC client at it.

    COMMON is the federation's agreed file, and the silo will serve no other federation. This
    command sends nothing anywhere.
    """
    from daemons.install.site import find_site
    from exact_boinc.reports.federation.plain_words import describe_terms
    from exact_core.federated import site_limit
    from exact_core.federated.forecast import forecast
    from exact_core.federated.privacy.accountant import limit_for
    from exact_core.federated.silos import make_site_silo

    asked = with_changes(Privacy(), {"epsilon": epsilon, "delta": delta})
    agreed, site = read_file(common, read_silo), find_site(boinc_dir, project)
    silo, notes = make_site_silo(agreed, source, read_options)
    show_notes(notes)
    if terms := agreed.terms:
        click.echo(describe_terms(terms, agreed.schema, agreed.limit))
    path = site.silo_file(agreed)
    own = limit_for(asked.epsilon, asked.delta) if asked.epsilon else None
    brought = [Path(source)] if silo.limit and is_silo_file(Path(source)) else []
    limit = site_limit.settled_limit([path, *brought], own, agreed.limit, may_raise=raise_limit)
    if not (limit or waive_privacy):
        raise DataError(
            "this federation adds no noise, so its owner may be able to recover the site's rows. "
            "Ask for one with an --epsilon, or accept that with --waive-privacy"
        )
    if terms and terms.noise:
        click.echo(forecast(silo, terms.noise, terms.work.rounds, terms.work.steps, terms.silos))
    for risk in site.risks:
        click.echo(f"warning: {risk}", err=True)
        if not yes:
            click.confirm("Join all the same?", abort=True, err=True)
    spent = {name: cost for file in brought for name, cost in Ledger(file).entries().items()}
    site.install(site_limit.with_limit(silo, limit, path), limit, spent)
    click.echo(
        f"{silo.count:,} rows fit the federation, and are kept in {path}\n"
        f"{len(silo.test):,} of them are held out.\n"
        f"{site_limit.describe_limit(limit, agreed.limit, path)}\n"
        f"{site.app_config} points the app at them. To apply that: boinccmd --read_cc_config\n"
        f"Ask the federation's owner to enrol host {site.host}."
    )


@click.command()
@click.argument("outcome_file", metavar="OUTCOME", type=options.EXISTING_FILE)
@click.argument("silo_file", type=options.EXISTING_FILE)
@click.option("-o", "--output", type=_NEW_FILE, help="Write the site's .model or .onnx file.")
@click.option("--scores", "scores_file", type=_NEW_FILE, help="Write the scores, to send them.")
@outside_option
@options.json_option
def finish(
    outcome_file: Path,
    silo_file: Path,
    output: Path | None,
    scores_file: Path | None,
    outside: str | None,
    as_json: bool,
) -> None:
    """At a site: score the federation's model beside training alone, and keep the best.

    OUTCOME is the file that the federation's owner has exported for this site, and SILO_FILE the
    one that join wrote. This command sends nothing anywhere.
    """
    from exact_boinc.reports.federation.gains import describe_gains
    from exact_core.federated.silos import outside_rows
    from exact_core.federated.sites.evaluation import evaluate_site
    from exact_core.federated.sites.model import write_site_model
    from exact_core.federated.sites.onnx import site_onnx
    from exact_core.federated.sites.outcome import read_outcome

    outcome, data = read_file(outcome_file, read_outcome), read_file(silo_file, read_silo)
    if (scores_file or as_json) and data.limit:
        raise DataError("scores have no noise, so they cannot leave a site with a privacy limit")
    if scores_file:
        check_output(scores_file, [outcome_file, silo_file])
    if output:
        check_model_output(output, [outcome_file, silo_file])
    rows = outside_rows(data.schema, outside, ReadOptions()) if outside else None
    scores, model = evaluate_site(outcome, data, rows)
    if data.limit:
        also = "" if scores.kept == "shared" else " and this model"
        show_notes(
            [f"these scores{also} are made without noise, so keep them as you keep the rows"]
        )
    as_text = msgspec.json.format(msgspec.json.encode(scores))
    click.echo(as_text if as_json else describe_gains(outcome.settings, {outcome.silo: scores}))
    if output:
        write = site_onnx if output.suffix.lower() == ".onnx" else write_site_model
        write_export(output, write(model))
    if scores_file:
        write_atomically(scores_file, as_text + b"\n")
