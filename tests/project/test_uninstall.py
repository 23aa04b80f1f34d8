import os

from daemons.install.config import THIS_HOST
from exact_boinc.store.database import Store
from tests.support.boinc_project import sql
from tests.support.cli import exact, refusal
from tests.support.searches import small_search


def files_of(project):
    return {path.name for path in project.root.rglob("*") if path.is_file()}


def test_uninstall_undoes_install_and_keeps_the_science(project, bundle):
    sql(project, "INSERT INTO app (id, name) VALUES (50, 'other')")
    before = files_of(project)
    exact("project", "install", project.root, "--app", bundle)
    with Store.open(db := project.store_url) as store:
        small_search(store, name="kept", engine="boinc")
    sql(project, "INSERT INTO workunit (appid, name) SELECT id, name FROM app")
    installed = files_of(project)

    assert "remove the app exact_cnn" in exact("project", "uninstall", project.root, "--dry-run")
    assert files_of(project) == installed
    exact("project", "uninstall", project.root, "--yes")
    assert {name for name in files_of(project) - before if ".backup-" not in name} == {"reread_db"}
    config = project.config_file.read_text("utf-8")
    assert "exact" not in config.replace(str(project.root), "")
    assert "The operator's note." in config
    assert sql(project, "SELECT name FROM app UNION ALL SELECT name FROM workunit") == [
        ("other",),
        ("other",),
    ]
    assert sql(project, "SELECT id FROM app_version") == []
    assert "kept" in exact("status", "--db", db)

    assert exact("project", "uninstall", project.root, "--yes") == ""
    exact("project", "install", project.root, "--app", bundle)
    assert installed <= files_of(project)


def test_it_waits_for_the_daemons_to_stop(project, bundle):
    exact("project", "install", project.root, "--app", bundle)
    (folder := project.root / f"pid_{THIS_HOST}").mkdir()
    (folder / "exact_service.pid").write_text(str(os.getpid()))
    assert "run bin/stop" in refusal("project", "uninstall", project.root, "--yes")
