"""Federations' common files, kept where the validator finds them and the web server does not."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import msgspec

from daemons.boinc.project import Project, ProjectError
from exact_core.errors import ExactError
from exact_core.files import write_atomically
from exact_core.formats.silo import Agreement, read_silo
from exact_core.metaopt.round import check_agreement

FOLDER = "exact_agreed"


def agreement_tag(agreement: Agreement) -> str:
    """A name for the files of all federations that share their features, labels and probe set."""
    return hashlib.sha256(msgspec.json.encode(agreement)).hexdigest()[:16]


def agreed_file(project: Project, agreement: Agreement) -> Path:
    return project.root / FOLDER / agreement_tag(agreement)


def stage_agreed(project: Project, agreement: Agreement, load: Callable[[], bytes]) -> None:
    path = agreed_file(project, agreement)
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, load())


def read_agreed(project: Project, agreement: Agreement) -> bytes:
    """Checked here, so that a damaged file is not later taken for a false result."""
    path = agreed_file(project, agreement)
    content = path.read_bytes()
    try:
        check_agreement(agreement, read_silo(content))
    except ExactError:
        raise ProjectError(f"{path} is damaged; delete it, and it is written anew") from None
    return content
