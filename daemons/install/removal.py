"""Taking the suite out of a project again. The store stays, and so does all credit."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from importlib.resources import files as package_files
from pathlib import Path

from sqlalchemy import select

from daemons.boinc import files, suite, tables
from daemons.boinc.database import Database
from daemons.boinc.project import Project, ProjectError
from daemons.boinc.queue import IN_PROGRESS, OPEN, AppQueue
from daemons.housekeeping.badges import BADGES
from daemons.install.changes import Change
from daemons.install.check import names_a_process
from daemons.install.plan_classes import PLAN_CLASS_FILE
from daemons.install.xml_file import XmlFile, text_of

_APP_FILES = "launcher", "runtime", "job", "wrapper"


@contextmanager
def planned_removal(project: Project) -> Iterator[list[Change]]:
    """Yields the changes that uninstall the suite.

    Each change is safe to repeat. config.xml comes first, so that cron starts no daemon.
    """
    for daemon in suite.DAEMONS:
        if any(map(names_a_process, project.root.glob(f"pid_*/{daemon.name}.pid"))):
            raise ProjectError(
                f"{daemon.name} is running; run bin/stop, and wait until it has ended"
            )
    with closing(Database(project)) as database:
        yield [*_config_changes(project), *_row_changes(database), *_file_changes(project)]


def _config_changes(project: Project) -> Iterator[Change]:
    def without(name: str, path: str, tag: str, starts: tuple[str, ...]) -> XmlFile:
        file = XmlFile(project.root / name, "unused")
        for entry in file.root.findall(path):
            if (text := text_of(entry, tag)).startswith(starts):
                file.remove(entry)
                file.note(f"remove the <{entry.tag}> of {text}")
        return file

    pid_files = tuple(f"{daemon.name}.pid" for daemon in suite.DAEMONS)
    yield from without("config.xml", "daemons/daemon", "pid_file", pid_files).changes()
    limits = without(
        "config_aux.xml", "max_jobs_in_progress/app", "app_name", (suite.CNN_APP.name,)
    )
    ours = suite.plan_class(""), suite.WRAPPED_CLASS_PREFIX
    for file in limits, without(PLAN_CLASS_FILE, "plan_class", "name", ours):
        # Even an empty file of plan classes would hide the scheduler's built-in ones.
        is_empty = not any(text.strip() for text in file.root.itertext()) and not file.root.findall(
            "*/*"
        )
        if is_empty and file.path.exists():
            yield Change([f"remove {file.path.name}, which holds nothing else"], file.path.unlink)
        else:
            yield from file.changes()


def _row_changes(database: Database) -> Iterator[Change]:
    app, badge = tables.app, tables.badge
    for row in database.rows(select(app).where(app.c.name.in_(it.name for it in suite.APPS))):
        with closing(AppQueue(database.project, row.name)) as queue:
            count, out = len(queue.ids()), len(queue.ids(OPEN, IN_PROGRESS))
        lost = f"; the {out:,} that hosts are working on will earn no credit" if out else ""
        step = f"remove the app {row.name}, its versions and its {count:,} workunits{lost}"
        yield Change([step], partial(_remove_app, database.project, row.name, row.id))

    def remove_badge(id: int) -> None:
        database.execute(tables.badge_user.delete().filter_by(badge_id=id))
        database.execute(badge.delete().filter_by(id=id))

    for row in database.rows(select(badge).where(badge.c.name.in_(it.name for it in BADGES))):
        yield Change([f"remove the badge {row.title!r}"], partial(remove_badge, row.id))


def _remove_app(project: Project, name: str, id: int) -> None:
    versions = select(tables.app_version.c.id).filter_by(appid=id)
    records = tables.host_app_version
    with closing(AppQueue(project, name)) as queue:
        queue.purge()
        queue.execute(records.delete().where(records.c.app_version_id.in_(versions)))
        queue.execute(tables.app_version.delete().filter_by(appid=id))
        queue.execute(tables.user_submit_app.delete().filter_by(app_id=id))
        queue.execute(tables.app.delete().filter_by(id=id))


def _file_changes(project: Project) -> Iterator[Change]:
    root, download = project.root, project.root / project.setting("download_dir")
    names = [*suite.PROGRAMS, suite.INIT_HOOK, suite.COMPARE_HOOK]
    patterns = [f"bin/{name}" for name in names]
    patterns += (
        f"templates/{it.name}" for it in (package_files("daemons") / "templates").iterdir()
    )
    patterns += [f"{pattern}.backup-*" for pattern in patterns]
    patterns.append(project.app_versions.name)
    patterns += (f"{kind}_*/{it.name}.*" for kind in ("pid", "log") for it in suite.DAEMONS)
    folders = [project.public_pages, project.submissions, project.quarantine, project.spare_app]
    folders += (files.replay_file(project, "any").parent, files.agreed_file(project, "any").parent)
    groups = {
        "files of workunits and data sets": list(files.lying_about(project)),
        "files of the app": [it for kind in _APP_FILES for it in download.glob(f"exact_{kind}_*")],
        "programs, templates and logs": [it for pattern in patterns for it in root.glob(pattern)],
        "folders": list(filter(Path.exists, folders)),
    }
    for what, paths in groups.items():
        if paths:
            yield Change([f"remove the suite's {what} ({len(paths):,})"], partial(_remove, paths))


def _remove(paths: list[Path]) -> None:
    for path in paths:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
