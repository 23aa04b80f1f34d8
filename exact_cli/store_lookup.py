"""Where a command finds its study: in a store, or on the project that the user is logged in to."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

import click
import msgspec

from exact_boinc.store.database import Store
from exact_boinc.store.engines import DEFAULT_LOCATION, locate
from exact_boinc.studies.actions import Action, full_status
from exact_boinc.studies.lifecycle import open_study
from exact_boinc.studies.study import BadNameError, kind_named
from exact_core.files import write_atomically

if TYPE_CHECKING:
    from exact_boinc.remote.client import RemoteProject


project_option = click.option(
    "--project",
    "on_project",
    is_flag=True,
    help="The study is on the project that you are logged in to, though this folder has a store.",
)


class _Login(msgspec.Struct):
    url: str
    key: str


def login_file() -> Path:
    return Path(click.get_app_dir("exact-boinc"), "login.json")


def remember(url: str, key: str) -> None:
    """Saves the login in a folder that only this user can enter."""
    folder = login_file().parent
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    write_atomically(login_file(), msgspec.json.encode(_Login(url, key)))
    login_file().chmod(0o600)


def remote_for(db: str | None, name: str | None = None) -> "RemoteProject | None":
    """Returns any project, unless the user names a store, or this folder's has that study."""
    if db or os.environ.get("EXACT_DB") or not login_file().exists():
        return None
    if name is not None and Path(DEFAULT_LOCATION).exists():
        with suppress(BadNameError), Store.open() as store:
            kind_named(store, name)
            return None
    return _logged_in_project()


def _logged_in_project() -> "RemoteProject":
    from exact_boinc.remote.client import RemoteProject  # Its HTTP library is slow to load.

    try:
        login = msgspec.json.decode(login_file().read_bytes(), type=_Login)
    except msgspec.DecodeError:
        raise click.ClickException(f"{login_file()} is damaged; run exact login again") from None
    return RemoteProject(login.url, login.key)


class Place(NamedTuple):
    """A project, or else the store `db`."""

    db: str | None
    project: "RemoteProject | None"

    def __str__(self) -> str:
        if self.project:
            return f"the project {self.project.url}"
        with Store.open(self.db) as store:
            return f"the store {store.name}"

    def status(self, name: str) -> dict[str, Any]:
        if self.project:
            return self.project.status(name)
        with Store.open(self.db) as store:
            return full_status(open_study(store, name))

    def act(self, name: str, action: Action) -> None:
        if self.project:
            self.project.act(name, action)
        else:
            with Store.open(self.db) as store:
                action.apply(open_study(store, name))

    @contextmanager
    def store_with(self, name: str) -> Iterator[Store]:
        """Yields the store, or a copy of a project's study, which leaves long work to the user."""
        with ExitStack() as stack:
            db = self.db
            if self.project:
                db = str(Path(stack.enter_context(TemporaryDirectory(prefix="exact-")), "copy.db"))
                self.project.fetch(name, Path(db))
            yield stack.enter_context(Store.open(db))


def place_to_change(db: str | None, name: str, on_project: bool) -> Place:
    """Returns the one place where a command may change a study, whichever studies are there.

    That is the project only if the user says so, or has no store here. If it went by the names, a
    repeated `delete` would go on to the project's study.
    """
    if on_project:
        if db:
            raise click.UsageError("give either --db or --project")
        if not login_file().exists():
            raise click.ClickException("you are logged in to no project; run exact login")
        return Place(None, _logged_in_project())
    project = remote_for(db)
    if project and os.path.lexists(DEFAULT_LOCATION):
        try:
            with Store.open() as store:
                kind_named(store, name)
        except BadNameError as error:
            raise click.ClickException(
                f"{error}. That is this folder's {DEFAULT_LOCATION}; for a study on the project "
                f"{project.url}, add --project"
            ) from None
        return Place(db, None)
    return Place(db, project)


def place_to_read(db: str | None, name: str) -> Place:
    """Returns the store if it has the study, and otherwise any project."""
    return Place(db, remote_for(db, name))


def store_with(db: str | None, name: str) -> AbstractContextManager[Store]:
    return place_to_read(db, name).store_with(name)


def confirm_public(what: str, db: str | None, *, yes: bool) -> None:
    """Says what a submission makes public, and asks. An SQLite store serves no volunteer."""
    if remote_for(db) or locate(db).get_backend_name() != "sqlite":
        click.echo(f"{what} will be public: anyone can download them from the project.", err=True)
        if not yes:
            click.confirm("Submit them?", abort=True, err=True)
