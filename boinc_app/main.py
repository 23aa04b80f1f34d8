"""The volunteer's app: one job of any kind, run in a BOINC slot."""

import argparse
import gzip
import os
import shutil
import sys
from io import BytesIO
from pathlib import Path

from boinc_app import api
from boinc_app.checkpoints import Checkpoints
from boinc_app.failures import TaskError, describe, passing_shortage
from boinc_app.private_data import read_private_silo
from exact_core.exit_status import ExitStatus
from exact_core.kernel.cpu import active_path

POSTPONE_SECONDS = 600


def main() -> None:
    options = _parse_arguments()
    api.connect(options.stall_seconds)
    private = not os.path.lexists("data")
    try:
        print(f"Computing with {active_path()}.", file=sys.stderr)
        job = api.resolve("job").read_bytes()
        _compute(job, read_private_silo(job, options.private_data) if private else _read_data())
    except Exception as error:
        if shortage := passing_shortage(error):
            api.postpone(POSTPONE_SECONDS, shortage)
        print(describe(error, private=private), file=sys.stderr)
        api.finish(error.status if isinstance(error, TaskError) else ExitStatus.FAILED)
    api.finish(0)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--private-data",
        type=Path,
        action="append",
        default=[],
        help="a silo file for workunits that come without data; one for each federation",
    )
    parser.add_argument(
        "--stall-seconds",
        type=int,
        default=3600,
        help="give up after this much CPU time without progress",
    )
    return parser.parse_args()


def _compute(job: bytes, data: bytes) -> None:
    checkpoints = Checkpoints(Path.cwd())
    run = checkpoints.resume(job, data)
    while not run.done:
        api.report_progress(run.progress)
        if api.accept_quit():
            checkpoints.save(run)
            sys.exit(0)  # Without `finish`, so that the client starts the task again.
        api.checkpoint_if_due(lambda: checkpoints.save(run))
        run.advance()
    _write_result(run.result())


def _read_data() -> bytes:
    # Unlike `gzip.decompress`, this never holds the data twice.
    with gzip.open(api.resolve("data")) as compressed, BytesIO() as data:
        shutil.copyfileobj(compressed, data)
        return data.getvalue()


def _write_result(result: bytes) -> None:
    """In place: the client reads it only after `finish`, and a kill leaves no stray file."""
    with api.resolve("result").open("wb") as file:
        file.write(result)
        file.flush()
        os.fsync(file.fileno())


if __name__ == "__main__":
    main()
