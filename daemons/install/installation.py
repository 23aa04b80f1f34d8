"""Adding the suite to a BOINC project, or upgrading it there.

Every change is worked out before the first is made, so a refusal leaves the project as it was.
Each is safe to repeat, so an interrupted install is finished by running it again.
"""

import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files

from sqlalchemy import URL, Connection, func, inspect, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.schema import CreateSchema

from daemons.boinc import suite, tables
from daemons.boinc.project import Project, ProjectError
from daemons.boinc.suite import hook_scripts
from daemons.install.bundle import Offer
from daemons.install.changes import Change, file_change, folder_change
from daemons.install.config import THIS_HOST, config_changes
from daemons.install.server_version import check_server
from daemons.install.versions import version_changes
from daemons.install.web_user import find_web_user, may_write
from exact_boinc.store import upgrade
from exact_boinc.store.database import Store
from exact_boinc.store.engines import engine_for, locate
from exact_boinc.studies.study import QUORUM


@contextmanager
def planned_install(
    project: Project, offers: Sequence[Offer], store_url: str | None = None
) -> Iterator[list[Change]]:
    """Returns the changes in their order. config.xml, which starts the daemons, comes last."""
    check_server(project)
    with connect(locate(project.database_url)) as connection:
        yield [
            *store_changes(project, store_url),
            *file_changes(project),
            *version_changes(project, connection, offers),
            *replication_changes(project, connection),
            *config_changes(project),
        ]


@contextmanager
def connect(url: URL) -> Iterator[Connection]:
    engine = engine_for(url)
    try:
        with engine.connect() as connection:
            yield connection
    except DBAPIError as error:
        raise ProjectError(f"database {url.set(query={})}: {_cause(error)}") from error
    finally:
        engine.dispose()


def replication_changes(project: Project, connection: Connection) -> Iterator[Change]:
    """Turns adaptive replication on, unless the operator has set a value.

    The app may not exist yet. An operator who has set 1 wants every job done twice.
    """
    app = tables.app
    ours = app.c.name == suite.CNN_APP.name

    def turn_on() -> None:
        connection.execute(app.update().where(ours).values(target_nresults=QUORUM))
        connection.commit()
        (project.root / "reread_db").touch()  # Tells a running feeder.

    if not connection.scalar(select(app.c.target_nresults).where(ours)):
        yield Change([f"turn on adaptive replication for {suite.CNN_APP.name}"], turn_on)


def file_changes(project: Project) -> Iterator[Change]:
    for template in sorted((files("daemons") / "templates").iterdir(), key=str):
        steps = [f"write templates/{template.name}"]
        yield from file_change(project.templates / template.name, template.read_bytes(), steps)

    scripts = {name: _script(project, module) for name, module in suite.PROGRAMS.items()}
    for name, script in (scripts | hook_scripts(sys.executable)).items():
        steps = [f"write bin/{name}"]
        yield from file_change(project.bin / name, script.encode(), steps, mode=0o755)
    yield from _log_folder_changes(project)


def _log_folder_changes(project: Project) -> Iterator[Change]:
    """Opens the log folder to the web server.

    bin/start makes the folder closed to the web server, whose scheduler then refuses to run.
    """
    logs, upload = project.root / f"log_{THIS_HOST}", project.root / project.setting("upload_dir")
    user = find_web_user(project)
    if user and may_write(user, upload) and not (logs.exists() and may_write(user, logs)):
        yield folder_change(logs, f"let the scheduler write to {logs.name}", like=upload)


def _script(project: Project, module: str) -> str:
    command = [sys.executable, "-m", module, "--project", str(project.root)]
    return f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n'


def store_changes(project: Project, store_url: str | None = None) -> Iterator[Change]:
    """Creates or migrates the store, and keeps `store_url` so that later installs need none."""
    url = locate(store_url or project.store_url)
    if url.get_backend_name() != "mysql":
        raise ProjectError("a project's store must be like mysql://user:password@host/database")
    name = str(url.database)
    server = url._replace(database=None)
    with connect(server) as connection:
        exists = name in inspect(connection).get_schema_names()
    version = None
    if exists:
        with connect(url) as connection:
            version, _ = upgrade.describe(connection)
    else:
        yield Change([f"create the database {name}"], lambda: create_database(server, name))

    if version and version > upgrade.latest_version():
        raise ProjectError(f"the store {name} was written by a later release; upgrade exact-boinc")
    if version != upgrade.latest_version():
        step = f"{'upgrade' if version else 'create'} the store's tables in {name}"
        yield Change([step], lambda: Store.open(url.render_as_string(False), create=True).close())
    if store_url:
        steps = [f"record the store's URL in {project.store_file.name}"]
        content = f"{store_url}\n".encode()
        yield from file_change(project.store_file, content, steps, like=project.config_file)


def create_database(server: URL, name: str) -> None:
    with connect(server) as connection:
        user, _, host = connection.scalars(select(func.current_user())).one().rpartition("@")
        try:
            connection.execute(CreateSchema(name))
        except DBAPIError as error:
            raise ProjectError(
                f"cannot create the database {name}: {_cause(error)}. As MySQL's administrator,"
                f" run: CREATE DATABASE `{name}`; GRANT ALL ON `{name}`.* TO `{user}`@`{host}`;"
                " or name another store with --db"
            ) from error


def _cause(error: DBAPIError) -> object:
    return error.orig.args[-1] if error.orig else error
