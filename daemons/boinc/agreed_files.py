"""Federations' common files, kept where the validator finds them and the web server does not."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from daemons.boinc.project import Project, ProjectError
from exact_core.errors import FormatError
from exact_core.federated.silo_file import agreement_of, read_silo
from exact_core.files import write_atomically

FOLDER = "exact_agreed"


def agreed_file(project: Project, tag: str) -> Path:
    return project.root / FOLDER / tag


def stage_agreed(project: Project, tag: str, load: Callable[[], bytes]) -> None:
    path = agreed_file(project, tag)
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, load())


def read_agreed(project: Project, tag: str) -> bytes:
    """Checked here, so that a damaged file is not later taken for a false result."""
    path = agreed_file(project, tag)
    content = path.read_bytes()
    with suppress(FormatError):
        if agreement_of(read_silo(content)).tag == tag:
            return content
    raise ProjectError(f"{path} is damaged; delete it, and it is written anew")
