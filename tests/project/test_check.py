import json
import os
import shutil

import pytest
from click.testing import CliRunner

from daemons.boinc import suite
from daemons.install.check import STOCK_DAEMONS
from daemons.install.config import THIS_HOST
from exact_boinc.store.database import Store
from exact_cli.main import main
from tests.support.boinc_project import edit, sql
from tests.support.cli import exact
from tests.support.searches import small_search


@pytest.fixture
def running(project, bundle):
    """Installed, with three volunteers, and with this process standing for each daemon."""
    exact("project", "install", project.root, "--app", bundle)
    for user in 1, 2, 3:
        system = "Debian GNU/Linux 12 (bookworm) [6.1.0|libc 2.36]"
        sql(project, f"INSERT INTO host (userid, os_version) VALUES ({user}, '{system}')")
    (project.root / f"pid_{THIS_HOST}").mkdir()
    for name in *STOCK_DAEMONS, *(daemon.name for daemon in suite.DAEMONS):
        (project.root / f"pid_{THIS_HOST}" / f"{name}.pid").write_text(f"{os.getpid()}\n")
    return project


def check(project):
    result = CliRunner().invoke(
        main, ["project", "check", str(project.root)], catch_exceptions=False
    )
    return result.exit_code, result.stdout


def file(project, pattern):
    (found,) = project.root.glob(pattern)
    return found


def test_a_healthy_project_has_no_findings(running):
    assert check(running) == (0, "Nothing stops work from flowing.\n")


def test_a_stock_project_is_told_to_install(project):
    status, output = check(project)
    assert status == 1
    assert "the app exact_cnn has no version to send" in output
    assert output.count("Fix: run `exact project install`") == 1


MENDED_BY_INSTALL = {
    "one_result_per_user_per_wu": lambda p: edit(p, "per_wu>1", "per_wu>0"),
    "--allapps": lambda p: edit(p, " --allapps", ""),
    "templates/exact_cnn_in": lambda p: file(p, "templates/exact_cnn_in").unlink(),
    "bin/exact_validate_init": lambda p: file(p, "bin/exact_validate_init").write_text(""),
    "let the scheduler write": lambda p: file(p, "log_*").chmod(0o555),
    "has no class": lambda p: file(p, "plan_class_spec.xml").unlink(),
    ".zip is missing": lambda p: file(p, "download/*.zip").unlink(),
    "does not match its signature": lambda p: file(p, "download/*.zip").write_text("x"),
    "no version to send": lambda p: sql(p, "UPDATE app_version SET deprecated = 1"),
    "create the database": lambda p: sql(p, f"DROP DATABASE {p.setting('db_name')}_exact"),
}


@pytest.mark.parametrize("problem", MENDED_BY_INSTALL)
def test_install_is_named_as_the_fix_and_mends_it(running, bundle, problem):
    MENDED_BY_INSTALL[problem](running)
    status, output = check(running)
    assert status == 1
    assert problem in output
    assert "Fix: run `exact project install`" in output
    exact("project", "install", running.root, "--app", bundle)
    assert check(running)[0] == 0


BLOCKING = {
    "the daemons are stopped": lambda p: p.stop_file.touch(),
    "the scheduler is stopped": lambda p: (p.root / "stop_sched").touch(),
    "exact_assimilator is not running": lambda p: file(p, "*/exact_assim*.pid").write_text("9" * 8),
    "feeder is not running": lambda p: file(p, "*/feeder.pid").unlink(),
    "starts no transitioner": lambda p: edit(p, "transitioner -d 3", "other"),
    "feeder is disabled": lambda p: edit(p, "<cmd>feeder", "<disabled>1</disabled><cmd>feeder"),
    "bin/create_work is missing": lambda p: file(p, "bin/create_work").unlink(),
    "chmod +x bin/exact_validate_init": lambda p: file(p, "bin/exact_validate_init").chmod(0o644),
    "upload": lambda p: shutil.rmtree(p.root / "upload"),
    "cannot write to": lambda p: (p.root / "upload").chmod(0o555),
    "is marked deprecated": lambda p: sql(p, "UPDATE app SET deprecated = 1"),
    "cannot download": lambda p: sql(
        p, "UPDATE app_version SET xml_doc = REPLACE(xml_doc, '/download/', '/moved/')"
    ),
    "scheduler says: can't open log": lambda p: (p.root / "closed").touch(),
    "file_upload_handler says: can't open log": lambda p: (p.root / "closed").touch(),
    "names no scheduler": lambda p: edit(p, "/</master_url>", "/download/</master_url>"),
    "exact_cnn has weight 0": lambda p: sql(p, "UPDATE app SET weight = name != 'exact_cnn'"),
    "Unknown database": lambda p: edit(p, "<db_name>", "<db_name>no_"),
}


@pytest.mark.parametrize("problem", BLOCKING)
def test_what_blocks_work_is_named(running, problem):
    BLOCKING[problem](running)
    status, output = check(running)
    assert status == 1
    assert problem in output


def last_started_long_ago(project):
    (project.root / "run_state.xml").touch()
    os.utime(project.root / "run_state.xml", (0, 0))


WARNINGS = {
    "2 of the 3 accounts": lambda p: sql(p, "UPDATE host SET userid = 2 WHERE userid = 3"),
    "0 of the 3 accounts": lambda p: sql(p, "UPDATE host SET os_version = '[3.10|libc 2.17]'"),
    "other has weight 0": lambda p: sql(p, "INSERT INTO app (name, weight) VALUES ('other', 0)"),
    "cron does not run": last_started_long_ago,
    "runs feeder on elsewhere": lambda p: edit(p, f"<host>{THIS_HOST}", "<host>elsewhere"),
    "is marked beta": lambda p: sql(p, "UPDATE app SET beta = 1"),
}


@pytest.mark.parametrize("problem", WARNINGS)
def test_a_warning_does_not_fail_the_check(running, problem):
    WARNINGS[problem](running)
    status, output = check(running)
    assert status == 0
    assert problem in output


def test_json_names_a_study_that_cannot_advance(running):
    assert json.loads(exact("project", "check", running.root, "--json")) == {
        "ok": True,
        "findings": [],
    }
    with Store.open(running.store_url) as store:
        small_search(store, name="stuck", engine="boinc")
    outcome = CliRunner().invoke(main, ["project", "check", str(running.root), "--json"])
    report = json.loads(outcome.stdout)
    assert (outcome.exit_code, report["ok"]) == (1, False)
    assert "search 'stuck' waits for the work generator" in report["findings"][0]["problem"]
