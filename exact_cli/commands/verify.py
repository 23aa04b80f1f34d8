"""`exact verify`"""

import click

from daemons.master import records, status
from daemons.master.assignments import assignment
from daemons.master.errors import SearchError
from daemons.master.search import Search, open_search
from daemons.store.database import Store
from exact_cli.options import db_option
from exact_cli.progress import progress_bar
from exact_core import jobs
from exact_core.formats.document import digest_of
from exact_core.formats.result import Trained, read_result
from exact_core.kernel.cpu import active_path


@click.command()
@click.argument("name")
@click.argument("genome", type=click.IntRange(1, 10**9), required=False)
@db_option
def verify(name: str, genome: int | None, db: str | None) -> None:
    """Train a genome again, and check that the result has the same bytes.

    GENOME is the best one by default.
    """
    with Store.open(db) as store:
        search = open_search(store, name)
        record = _choose(search, genome)
        task, pack = assignment(search, record.number), search.pack()
        stored = record.validation, status.model(search, record.number).weights
    run = jobs.start(task.job, pack)
    with progress_bar(f"replaying genome {record.number}") as show:
        while not run.done:
            run.advance()
            show(run.progress)
    content = run.result()
    if digest_of(content) != record.result_digest:
        raise SearchError(
            f"genome {record.number} differs: the store has {record.result_digest}, "
            f"but the replay gives {digest_of(content)}"
        )
    result = read_result(content, task.job_digest, task.genome)
    if not isinstance(result, Trained) or (result.validation, result.weights) != stored:
        raise SearchError(f"genome {record.number}: the stored score or weights are not its own")
    click.echo(f"Genome {record.number} verified on {active_path()}: {record.result_digest}")


def _choose(search: Search, number: int | None) -> records.GenomeRecord:
    record = records.record(search, number) if number else records.best(search)
    if record is None:
        raise SearchError(f"search {search.name!r} has no trained genome yet")
    if record.result_digest is None:
        raise SearchError(f"genome {number} is {record.state}, so it has no result to compare")
    return record
