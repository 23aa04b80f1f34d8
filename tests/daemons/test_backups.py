"""Either database is restored from an older backup, in the middle of a search."""

import shutil
from collections import Counter

import pytest

from daemons.install.stalls import stalls
from exact_boinc.studies.search import records
from tests.support.cli import exact
from tests.support.dumps import dump, load

GENOMES = 16


def total_credit(backend):
    return backend.sql("select sum(total_credit) from user")[0][0]


def finish(search, advance):
    for _ in range(12):
        advance()
        if search.state() == "finished":
            break
    advance()
    states = Counter(genome.state for genome in records.genomes(search))
    assert search.progress().evaluated == states["trained"] == GENOMES
    best, db = records.best(search), search.store.url.render_as_string()
    assert best.result_digest in exact("verify", search.name, best.number, "--db", db)


@pytest.fixture(params=["paper", "fast"])
def search(request, submit, advance, generate, backend):
    """With results in the store, and jobs under way."""
    search = submit(GENOMES, preset=request.param)
    advance()
    generate()
    backend.transition()
    return search


def test_an_older_store(backend, loop, search, advance, generate):
    backup = dump(backend.project.store_url)
    advance()
    generate()
    earned = total_credit(backend)
    load(backend.project.store_url, backup)
    [finding] = [it for it in stalls(backend.project, loop.store) if "awaits" in it.problem]
    assert "as after a restore from a backup" in finding.problem

    finish(search, advance)
    assert backend.staged() == []
    paid = backend.sql("select sum(granted_credit) from result")[0][0]
    assert earned < total_credit(backend) == pytest.approx(paid)


@pytest.mark.parametrize("with_files", [False, True])
def test_an_older_database_of_boinc(
    backend, search, advance, generate, keep_house, tmp_path, with_files
):
    def credits():
        return {(it.name[:-2], it.hostid): it.granted_credit for it in backend.tasks("hostid")}

    backup, download = dump(backend.engine.url), backend.project.root / "download"
    shutil.copytree(download, tmp_path / "copy")
    advance()
    advance()
    generate()
    earned = credits()
    load(backend.engine.url, backup)
    if with_files:
        shutil.copytree(tmp_path / "copy", download, dirs_exist_ok=True)
    assert total_credit(backend) < sum(earned.values())

    keep_house()
    finish(search, advance)
    assert backend.staged() == []
    earned |= {task: credit for task, credit in credits().items() if credit}
    assert total_credit(backend) == pytest.approx(sum(earned.values()))
