"""Signs of life from a project's daemons, for those who can see only the store."""

import time
from collections.abc import Iterable
from typing import Literal

from sqlalchemy import Connection, select

from daemons.store.tables.workunits import heartbeats

Daemon = Literal["work generator", "assimilator", "meta-learner"]
SEARCH_DAEMONS: tuple[Daemon, ...] = "work generator", "assimilator"

# Long enough for a slow pass, and for two machines' clocks to differ.
_SILENCE_SECONDS = 300


def beat(connection: Connection, daemon: Daemon) -> None:
    connection.execute(heartbeats.delete().filter_by(daemon=daemon))
    connection.execute(heartbeats.insert().values(daemon=daemon, heard_at=time.time()))


def silent_daemons(
    connection: Connection, wanted: Iterable[Daemon] = SEARCH_DAEMONS
) -> list[Daemon]:
    lately = heartbeats.c.heard_at > time.time() - _SILENCE_SECONDS
    heard = set(connection.scalars(select(heartbeats.c.daemon).where(lately)))
    return [daemon for daemon in wanted if daemon not in heard]
