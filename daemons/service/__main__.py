"""Serves scientists and Prometheus on the loopback address, behind the project's web server."""

import logging
import threading
from functools import cached_property, partial

import click
from waitress.server import create_server

from daemons.boinc.database import Database
from daemons.loop import Every, Loop, daemon_command
from daemons.service.routes import Limits, service_app
from daemons.service.uploads import remove_abandoned
from exact_boinc.remote.client import PIECE_BYTES
from exact_boinc.studies.volunteers import beat

log = logging.getLogger(__name__)

_GB = 1e9
_THREADS = 8
_BEAT_SECONDS = 30


class _Service:
    def __init__(self, loop: Loop, port: int, limits: Limits) -> None:
        self._loop, self._port, self._limits = loop, port, limits
        self._beat = Every(_BEAT_SECONDS)

    @cached_property
    def _thread(self) -> threading.Thread:
        """The server's thread, started within a pass so that it waits for the store and port."""
        try:
            server = create_server(
                service_app(self._loop.store, Database(self._loop.project), self._limits),
                host="127.0.0.1",
                port=self._port,
                threads=_THREADS,
                max_request_body_size=2 * PIECE_BYTES,
            )
        except OSError as error:
            raise OSError(error.errno, f"{error.strerror}: port {self._port}; see --port") from None
        thread = threading.Thread(target=server.run, daemon=True)
        thread.start()
        log.info("Listening on 127.0.0.1:%d", self._port)
        return thread

    def do_pass(self) -> bool:
        if self._thread.is_alive() and self._beat.due():
            self._loop.store.write(partial(beat, daemon="service"))
            remove_abandoned(self._loop.project)
        return False


@daemon_command
@click.option("--port", type=click.IntRange(1, 65_535), default=8060, show_default=True)
@click.option(
    "--upload_gb",
    type=click.FloatRange(0, 4, min_open=True),
    default=2.0,
    show_default=True,
    help="The largest submission. An account may upload four times as much in an hour.",
)
@click.option(
    "--owner_gb",
    type=click.FloatRange(0, 1e6),
    default=20.0,
    show_default=True,
    help="An account can submit nothing that would take its studies past this size.",
)
def main(loop: Loop, port: int, upload_gb: float, owner_gb: float) -> None:
    """Let scientists work with their studies over HTTP, by their BOINC account keys."""
    loop.run(_Service(loop, port, Limits(round(upload_gb * _GB), round(owner_gb * _GB))).do_pass)


if __name__ == "__main__":
    main()
