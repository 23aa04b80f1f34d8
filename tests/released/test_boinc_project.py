"""A project that a release installed, upgraded with a search and a federation in mid-flight."""

import pytest

from tests.released.project import InstalledProject
from tests.released.studies import (
    BOINC_STUDIES,
    assert_ends_well,
    assert_holds,
    observe,
    status,
    timeless,
)
from tests.support.cli import exact


@pytest.fixture
def project(released, tmp_path, mariadb, monkeypatch):
    monkeypatch.setenv("MYSQL_UNIX_PORT", str(mariadb.socket))
    restored = InstalledProject(tmp_path / "project", mariadb)
    restored.restore(released)
    yield restored
    restored.engine.dispose()


def seen(project):
    return timeless({name: observe(name, project.db) for name in BOINC_STUDIES})


@pytest.mark.parametrize(
    ("released", "upgrade"),
    [
        ("c736d69", "store only"),
        ("c736d69", "project install"),
        ("b9f60c4", "project install"),
        ("7c8ae4a", "project install"),
    ],
    indirect=["released"],
)
def test_the_old_launchers_finish_what_was_under_way(project, released, expected, upgrade):
    for prefix in "exact-s", "exact-f":
        assert project.tasks(f"name like '{prefix}%' and server_state = 2")
        assert project.tasks(f"name like '{prefix}%' and server_state = 4")
        assert project.workunits(f"name like '{prefix}%' and assimilate_state = 1")

    if upgrade == "project install":
        project.install(b"a newer runtime")
        assert project.sql("select id from app_version where version_num = 101")
        # Install may write new launchers, but the old ones have to work too.
        project.put_back(released, "bin")
    else:
        exact("status", "--db", project.db)
    assert_holds(seen(project), timeless(expected["boinc"]["opened"]))

    project.finish((released / "site.silo").read_bytes())
    assert project.hooks_run == {"exact_validate_init", "exact_validate_compare"}
    for name, found in seen(project).items():
        assert_ends_well(name, project.db, found, released.name, expected["boinc"])


def test_the_old_hooks_reject_false_results(project):
    uploads = [project.output(task) for task in project.tasks("outcome = 1 and validate_state = 0")]
    training, round_ = uploads
    assert project.hook("exact_validate_compare", training, round_) == 1
    for upload in uploads:
        upload.write_bytes(upload.read_bytes()[:-2])
        assert project.hook("exact_validate_init", upload) == 1


def test_the_old_launchers_take_their_documented_options(project):
    common = "--sleep_interval", "1", "--debug_level", "3"
    project.one_pass(
        "exact_assimilator", extra=[*common, "--mod", "1", "0", "--sweep_interval", "0"]
    )
    project.one_pass("exact_meta_learner", extra=[*common, "--sweep_interval", "0"])
    assert not project.workunits("assimilate_state = 1")
    before = project.workunits()
    project.one_pass("exact_work_generator", extra=[*common, "--cushion", "2"])
    assert project.workunits() == before


def test_a_failed_workunit_is_named_in_the_status(project):
    workunit = project.workunits("name like 'exact-s%' and not assimilate_state")[-1]
    project.update("workunit", workunit.id, error_mask=2, assimilate_state=1)
    project.one_pass("exact_assimilator")
    tasks = status("queued-search", "--db", project.db)["tasks"]
    [problem] = tasks["problems"]
    assert problem["workunit"] == workunit.name
    assert f"-g{problem['genome']}-" in workunit.name
    assert problem["reason"]
    assert tasks["silent_daemons"] == []
