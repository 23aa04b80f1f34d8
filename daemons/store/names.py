"""The one name space of searches and federations."""

import itertools
from typing import Literal

from sqlalchemy import Connection, select

from daemons.store.schema import MAX_NAME_LENGTH
from daemons.store.tables.common import names
from exact_core.errors import ExactError

Kind = Literal["search", "federation"]


class BadNameError(ExactError):
    """A name is taken, unknown, or not fit to be one."""


def reserve(connection: Connection, name: str | None, kind: Kind, stem: str = "") -> str:
    """Takes `name`; without one, the first that is free of STEM, STEM-2, STEM-3 and so on."""
    if name is None:
        stem = stem[: MAX_NAME_LENGTH - 10].strip()
        name = _first_free(connection, stem if _is_name(stem) else kind)
    elif not _is_name(name):
        raise BadNameError(
            f"{name!r} is no name: use 1 to {MAX_NAME_LENGTH} printable characters, "
            "with no space at either end"
        )
    elif owner := kind_of(connection, name):
        raise BadNameError(
            f"there is a {owner} named {name!r} already; resume it or choose another name"
        )
    connection.execute(names.insert().values(name=name, kind=kind))
    return name


def kind_of(connection: Connection, name: str) -> Kind | None:
    if not _is_name(name):
        return None
    kind: Kind | None = connection.scalar(select(names.c.kind).filter_by(name=name))
    return kind


def require(connection: Connection, name: str, kind: Kind) -> None:
    """Raises `BadNameError` unless `name` is of this kind, and says which names are."""
    found = kind_of(connection, name)
    if found is None:
        query = select(names.c.name).filter_by(kind=kind).order_by(names.c.name).limit(20)
        known = ", ".join(map(repr, connection.scalars(query))) or "none"
        raise BadNameError(f"there is no {kind} named {name!r}; the store has {known}")
    if found != kind:
        raise BadNameError(f"{name!r} is a {found}, not a {kind}")


def _is_name(text: str) -> bool:
    # MySQL ignores trailing spaces when it compares.
    return 0 < len(text) <= MAX_NAME_LENGTH and text.isprintable() and text == text.strip()


def _first_free(connection: Connection, stem: str) -> str:
    candidates = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for name in candidates if kind_of(connection, name) is None)
