"""Backups, and databases or files that are lost or older, in the middle of a search."""

import shutil
import stat
from collections import Counter

import pytest

from daemons.install.stalls import stalls
from exact_boinc.studies.search import records
from tests.support.cli import exact, refusal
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


def is_stalled(backend, loop):
    return any("missing from download/" in it.problem for it in stalls(backend.project, loop.store))


def test_a_lost_download_folder_is_seen_and_written_again(backend, loop, search, advance, generate):
    download = backend.project.root / "download"
    (download / "exact_runtime_0.zip").write_bytes(b"the app")
    generate()
    before = {it: it.read_bytes() for it in download.rglob("exact*") if it.suffix != ".md5"}
    assert not is_stalled(backend, loop)
    shutil.rmtree(download)
    assert is_stalled(backend, loop)

    generate()
    assert not is_stalled(backend, loop)
    for workunit in backend.workunits("assimilate_state = 0"):
        assert all(it.read_bytes() == before[it] for it in backend.inputs(workunit))
    assert (download / "exact_runtime_0.zip").read_bytes() == b"the app"
    finish(search, advance)
    assert search.progress().abandoned == 0


@pytest.fixture
def backup(backend, search, advance, generate, tmp_path, monkeypatch):
    """The file of a backup, after which the search has gone on."""
    monkeypatch.setenv("MYSQL_UNIX_PORT", backend.environment["MYSQL_UNIX_PORT"])
    exact("project", "backup", backend.project.root, "-o", path := tmp_path / "project.backup")
    advance()
    generate()
    return path


@pytest.mark.parametrize("is_destroyed", [False, True])
def test_a_backup_is_restored_over_a_project_or_in_its_place(
    backend, loop, search, advance, backup, is_destroyed
):
    root, later = backend.project.root, search.progress().evaluated
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    if is_destroyed:
        for url in loop.store.url, backend.engine.url:
            backend.sql(f"drop database {url.database}")
        shutil.rmtree(root)
        for engine in backend.engine, loop.store._engine:
            engine.dispose()
    said = exact("project", "restore", root, backup)
    assert ("kept the project as it was" in said) != is_destroyed
    assert 0 < search.progress().evaluated < later
    assert not backend.workunits("assimilate_state = 0")
    finish(search, advance)
    assert not backend.tasks("outcome = 3")


@pytest.mark.parametrize("search", ["paper"], indirect=True)
def test_what_is_cut_short_or_altered_is_refused_and_nothing_changes(backend, search, backup):
    whole, plain, progress = backup.read_bytes(), dump(backend.project.store_url), search.progress()
    altered = whole[:5000] + bytes([whole[5000] ^ 1]) + whole[5001:]
    for content in whole[:-4], whole[:9000], altered, plain[: plain.rindex(b"INSERT")], b"":
        backup.write_bytes(content)
        assert str(backup) in refusal("project", "restore", backend.project.root, backup)
    assert search.progress().evaluated == progress.evaluated
    assert not list(backend.project.root.glob("*restore*"))
