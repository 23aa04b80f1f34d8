"""One job of any kind, run in a BOINC slot."""

import gzip
import os
import shutil
import sys
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import NoReturn, Protocol

from boinc_app.checkpoints import Checkpoints
from boinc_app.failures import TaskError, describe, passing_shortage
from boinc_app.gpu import granted_gpu
from boinc_app.init_data import keep_cpu_time, threads_granted
from boinc_app.private_data import read_private_silo
from boinc_app.self_test import choose_sound_path
from exact_core.exit_status import ExitStatus
from exact_core.files import GZIP_START, begins_with
from exact_core.training.accelerator import Accelerator

POSTPONE_SECONDS = 600


class Client(Protocol):
    """The BOINC client, reached through libboinc_api or through the stock wrapper."""

    def resolve(self, open_name: str) -> Path: ...
    def report_progress(self, fraction: float) -> None: ...
    def accept_quit(self) -> bool: ...
    def quit(self) -> NoReturn: ...
    def checkpoint_if_due(self, save: Callable[[], None]) -> None: ...
    def postpone(self, seconds: int, reason: str) -> None: ...
    def finish(self, status: int) -> NoReturn: ...


def run_task(
    client: Client, private_files: Callable[[], list[Path]], threads: int | None
) -> NoReturn:
    private = not os.path.lexists("data")
    threads = threads or threads_granted(Path.cwd())
    while True:
        try:
            print(f"Computing with {choose_sound_path()}; threads: {threads}.", file=sys.stderr)
            if gpu := granted_gpu(Path.cwd()):
                print(f"{gpu.name} passes the self-test, and takes over.", file=sys.stderr)
            _compute(client, private_files if private else None, threads, gpu)
            client.finish(0)
        except Exception as error:
            if not (shortage := passing_shortage(error)):
                print(describe(error, private=private), file=sys.stderr)
                client.finish(error.status if isinstance(error, TaskError) else ExitStatus.FAILED)
        # Outside the handler, whose traceback would keep the job's memory.
        client.postpone(POSTPONE_SECONDS, shortage)


def _compute(
    client: Client,
    private_files: Callable[[], list[Path]] | None,
    threads: int,
    gpu: Accelerator | None,
) -> None:
    job = _read(client.resolve("job"))
    if private_files:
        data = read_private_silo(job, private_files())
    else:
        data = _read(client.resolve("data"))
    checkpoints = Checkpoints(Path.cwd())
    run = checkpoints.resume(job, data, threads, gpu)
    while not run.done:
        client.report_progress(run.progress)
        if client.accept_quit():
            checkpoints.save(run)
            keep_cpu_time(Path.cwd())
            client.quit()
        client.checkpoint_if_due(lambda: checkpoints.save(run))
        run.advance()
    _write_result(client.resolve("result"), run.result())


def _read(path: Path) -> bytes:
    if not begins_with(path, GZIP_START):  # A workunit that an earlier release made.
        return path.read_bytes()
    # Unlike `gzip.decompress`, this never holds the data twice.
    with gzip.open(path) as compressed, BytesIO() as data:
        shutil.copyfileobj(compressed, data)
        return data.getvalue()


def _write_result(path: Path, result: bytes) -> None:
    """Writes in place: the client reads it only after `finish`, and a kill leaves no extra file."""
    with path.open("wb") as file:
        file.write(result)
        file.flush()
        os.fsync(file.fileno())
