"""Signs of life from a project's daemons, for those who can see only the store."""

import time
from typing import Literal, get_args

from sqlalchemy import Connection, select

from daemons.store.tables.workunits import heartbeats

Daemon = Literal["work generator", "assimilator"]

# Long enough for a slow pass, and for two machines' clocks to differ.
_SILENCE_SECONDS = 300


def beat(connection: Connection, daemon: Daemon) -> None:
    connection.execute(heartbeats.delete().filter_by(daemon=daemon))
    connection.execute(heartbeats.insert().values(daemon=daemon, heard_at=time.time()))


def silent_daemons(connection: Connection) -> list[Daemon]:
    lately = heartbeats.c.heard_at > time.time() - _SILENCE_SECONDS
    heard = set(connection.scalars(select(heartbeats.c.daemon).where(lately)))
    return [daemon for daemon in get_args(Daemon) if daemon not in heard]
