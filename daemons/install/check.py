"""Finding whatever would stop work from flowing through a project. It changes nothing."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import psutil
from lxml import etree
from sqlalchemy import Connection, select
from sqlalchemy.exc import DBAPIError

from daemons.boinc import suite, tables
from daemons.boinc.project import Project, ProjectError
from daemons.install import probes
from daemons.install.config import THIS_HOST, config_changes, program_of
from daemons.install.findings import Finding
from daemons.install.installation import connect, file_changes, store_changes
from daemons.install.plan_classes import PLAN_CLASS_FILE, Floor, floors
from daemons.install.server_version import check_server
from daemons.install.signatures import is_signed
from daemons.install.stalls import stalls
from daemons.install.versions import app_file_path, live_versions
from daemons.install.web_user import find_web_user, may_write
from daemons.install.xml_file import Element, text_of
from exact_boinc.store.database import Store
from exact_boinc.store.engines import locate
from exact_boinc.studies.study import QUORUM
from exact_core.errors import ExactError

STOCK_DAEMONS = ("feeder", "transitioner", "file_deleter")
STOCK_PROGRAMS = (*STOCK_DAEMONS, "create_work", "cancel_jobs", suite.STOCK_VALIDATOR)
STOP_FILES = {
    "stop_daemons": ("the daemons are stopped", "run bin/start"),
    "stop_sched": ("the scheduler is stopped", "run bin/start"),
    "stop_upload": ("uploads are stopped", "remove stop_upload"),
}
LEAST_FREE_BYTES = 1 << 30
CRON_SILENCE_SECONDS = 3600
INSTALL = "run `exact project install`"


def diagnose(project: Project) -> Iterator[Finding]:
    """Yields the findings of all checks. One that cannot run is a finding, and the others go on."""
    checks: list[tuple[Callable[[Project], Iterator[Finding]], str]] = [
        (_installation, "see that this path exists, and that this user may read it"),
        (_store, "start MySQL, or correct the store's URL with `exact project install --db`"),
        (_programs, "make bin/ readable to this user"),
        (_folders, "correct config.xml, or create the folder"),
        (_daemons, "run this as the project's user"),
        (_web, "correct config.xml"),
        (_database, "start MySQL, or correct the <db_...> and <key_dir> settings in config.xml"),
    ]
    for check, fix in checks:
        try:
            yield from check(project)
        except (ExactError, OSError) as error:
            yield Finding(str(error), fix)


def _installation(project: Project) -> Iterator[Finding]:
    for change in *file_changes(project), *config_changes(project):
        for step in change.steps:
            if not step.startswith("back up"):
                yield Finding(f"not done yet: {step}", INSTALL)


def _store(project: Project) -> Iterator[Finding]:
    for change in (changes := list(store_changes(project))):
        yield Finding(f"not done yet: {change.steps[-1]}", INSTALL)
    if not changes:
        # What is wrong with BOINC's database is a finding of its own.
        with Store.open(project.store_url, read_only=True) as store, suppress(DBAPIError):
            yield from stalls(project, store)


def _programs(project: Project) -> Iterator[Finding]:
    try:
        check_server(project)
    except ProjectError as error:
        yield Finding(str(error), "upgrade the project with BOINC's tools/upgrade")
    for name in STOCK_PROGRAMS:
        if not (project.bin / name).exists():
            yield Finding(f"bin/{name} is missing", "copy it from your build of BOINC's server")
    for path in *map(project.bin.joinpath, STOCK_PROGRAMS), *sorted(project.bin.glob("exact_*")):
        if path.exists() and not path.suffix and not os.access(path, os.X_OK):
            yield Finding(f"bin/{path.name} is not executable", f"run chmod +x bin/{path.name}")


def _folders(project: Project) -> Iterator[Finding]:
    download, upload = (
        project.root / project.setting(f"{way}_dir") for way in ("download", "upload")
    )
    for folder in download, upload:
        if (free := shutil.disk_usage(folder).free) < LEAST_FREE_BYTES:
            yield Finding(f"{folder} has only {free // 10**6} MB free", "free some disk space")
    if not os.access(download, os.W_OK):
        yield Finding(f"this user cannot stage files in {download}", "run as the project's user")
    user = find_web_user(project)
    if user is None:
        fix = "set <httpd_user> in config.xml to the web server's user"
        yield Finding("the web server's user is unknown, so old files stay for ever", fix, False)
    elif not may_write(user, upload):
        fix = f"add {user.pw_name} to the folder's group, and run chmod g+ws on it"
        yield Finding(f"the web server's user {user.pw_name} cannot write to {upload}", fix)


def _daemons(project: Project) -> Iterator[Finding]:
    for name, (problem, fix) in STOP_FILES.items():
        if (project.root / name).exists():
            yield Finding(f"{problem}: {name} exists", fix)

    run_state = project.root / "run_state.xml"  # Every run of bin/start writes it.
    if run_state.exists() and time.time() - run_state.stat().st_mtime > CRON_SILENCE_SECONDS:
        fix = "add the line in the project's .cronjob file to its user's crontab"
        yield Finding("cron does not run bin/start, so a daemon that dies stays dead", fix, False)

    entries = project.config.findall("daemons/daemon")
    for program in STOCK_DAEMONS:
        found = [entry for entry in entries if program_of(entry) == program]
        if not found:
            fix = f"add <daemon><cmd>{program} -d 3</cmd></daemon> under <daemons>"
            yield Finding(f"config.xml starts no {program}", fix)
        for entry in list(filter(_is_enabled, found)) or found[:1]:
            yield from _daemon(project, program, entry)
    for daemon in suite.DAEMONS:
        for entry in entries:
            if text_of(entry, "pid_file") == f"{daemon.name}.pid":
                yield from _daemon(project, daemon.name, entry)


def _is_enabled(entry: Element) -> bool:
    return text_of(entry, "disabled") in ("", "0")


def _daemon(project: Project, name: str, entry: Element) -> Iterator[Finding]:
    host = text_of(entry, "host") or project.setting("host")
    if not _is_enabled(entry):
        yield Finding(f"{name} is disabled", "remove <disabled> from its entry in config.xml")
    elif host != THIS_HOST:
        fix = f"check it there, or set <host> in config.xml to {THIS_HOST}"
        yield Finding(f"bin/start runs {name} on {host}, not on this machine", fix, False)
    elif not project.stop_file.exists():
        pid_file = project.root / f"pid_{host}" / (text_of(entry, "pid_file") or f"{name}.pid")
        if not names_a_process(pid_file):
            log = f"log_{host}/{text_of(entry, 'output') or f'{name}.log'}"
            yield Finding(f"{name} is not running", f"run bin/start; if it stops, read {log}")


def names_a_process(pid_file: Path) -> bool:
    try:
        return psutil.Process(int(pid_file.read_text())).status() != psutil.STATUS_ZOMBIE
    except (FileNotFoundError, ValueError, psutil.NoSuchProcess):
        return False


def _web(project: Project) -> Iterator[Finding]:
    fix = f"see that the web server and the feeder run, and that both can write to log_{THIS_HOST}"
    for probe, stop_file in (
        (probes.scheduler_fault, "stop_sched"),
        (probes.upload_fault, "stop_upload"),
    ):
        if not (project.root / stop_file).exists() and (fault := probe(project)):
            yield Finding(fault, fix)


def _database(project: Project) -> Iterator[Finding]:
    classes = floors(project)
    with connect(locate(project.database_url)) as connection:
        yield from _app_settings(connection)
        live, served = live_versions(connection), set()
        for app in suite.APPS:
            versions = [version for version in live if version.app == app.name]
            if not versions:
                yield Finding(f"the app {app.name} has no version to send", INSTALL)
            for version in versions:
                if version.plan_class not in classes:
                    yield Finding(f"{PLAN_CLASS_FILE} has no class {version.plan_class!r}", INSTALL)
                served.add(classes.get(version.plan_class, Floor()))
            for description in sorted({version.xml_doc for version in versions}):
                yield from _app_files(project, description)
        yield from _volunteers(connection, served or {Floor()})
        has_submitters = connection.scalar(select(tables.user_submit.c.user_id).limit(1))
    if (
        has_submitters
        and not project.stop_file.exists()
        and (fault := probes.service_fault(project))
    ):
        yield Finding(fault, "give Apache the lines under 'Let scientists in' in the manual", False)


def _app_settings(connection: Connection) -> Iterator[Finding]:
    fix = "change that on the project's ops page, under Manage applications"
    apps = connection.execute(select(tables.app)).all()
    weighted = any(app.weight for app in apps if not app.deprecated)
    for app in apps:
        ours = app.name in [each.name for each in suite.APPS]
        if ours and app.deprecated:
            yield Finding(f"the app {app.name} is marked deprecated", fix)
        if ours and app.beta:
            yield Finding(f"the app {app.name} is marked beta, so few hosts get it", fix, False)
        if weighted and not app.weight and not app.deprecated:
            yield Finding(
                f"the app {app.name} has weight 0, so the feeder passes it over", fix, ours
            )


def _app_files(project: Project, version_xml: bytes) -> Iterator[Finding]:
    for file in etree.fromstring(b"<files>%s</files>" % version_xml).iter("file_info"):
        path = app_file_path(project, text_of(file, "name"))
        if not path.exists():
            yield Finding(f"the app file {path} is missing", INSTALL)
        elif not is_signed(project, path.read_bytes(), text_of(file, "file_signature")):
            yield Finding(f"the app file {path} does not match its signature", INSTALL)
        elif fault := probes.download_fault(text_of(file, "url")):
            yield Finding(
                fault, "start the web server, or correct <download_url> and install again"
            )


def _volunteers(connection: Connection, served: set[Floor]) -> Iterator[Finding]:
    host, needed = tables.host.c, QUORUM + 1
    latest = select(host.userid, host.os_version).order_by(host.rpc_time.desc()).limit(10_000)
    accounts = {
        user
        for user, system in connection.execute(latest)
        if any(floor.admits(system or "") for floor in served)
    }
    if len(accounts) < needed:
        problem = (
            f"{len(accounts)} of the {needed} accounts needed have a computer that can run the app:"
            " a result takes two to agree, and a third if they do not"
        )
        yield Finding(
            problem,
            "attach computers from more accounts, or install the app for more platforms",
            False,
        )
