"""The volunteer's app: one job of any kind, run in a BOINC slot."""

import argparse
import gzip
import os
import shutil
import sys
from io import BytesIO
from pathlib import Path

from boinc_app import api, failures
from boinc_app.checkpoints import Checkpoints
from exact_core.errors import ExactError
from exact_core.kernel.cpu import active_path

POSTPONE_SECONDS = 600


def main() -> None:
    options = _parse_arguments()
    api.connect(options.stall_seconds)
    try:
        _compute(options.private_data)
    except Exception as error:
        if shortage := failures.passing_shortage(error):
            api.postpone(POSTPONE_SECONDS, shortage)
        print(failures.describe(error, private=bool(options.private_data)), file=sys.stderr)
        api.finish(1)
    api.finish(0)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--private-data", type=Path, help="the data file for workunits that come without one"
    )
    parser.add_argument(
        "--stall-seconds",
        type=int,
        default=3600,
        help="give up after this much CPU time without progress",
    )
    return parser.parse_args()


def _compute(private_data: Path | None) -> None:
    print(f"Computing with {active_path()}.", file=sys.stderr)
    checkpoints = Checkpoints(Path.cwd())
    run = checkpoints.resume(api.resolve("job").read_bytes(), _read_data(private_data))
    while not run.done:
        api.report_progress(run.progress)
        if api.accept_quit():
            checkpoints.save(run)
            sys.exit(0)  # Without `finish`, so that the client starts the task again.
        api.checkpoint_if_due(lambda: checkpoints.save(run))
        run.advance()
    _write_result(run.result())


def _read_data(private_data: Path | None) -> bytes:
    downloaded = api.resolve("data")
    if downloaded.exists():
        # Unlike `gzip.decompress`, this never holds the data twice.
        with gzip.open(downloaded) as compressed, BytesIO() as data:
            shutil.copyfileobj(compressed, data)
            return data.getvalue()
    if private_data is None:
        raise ExactError("the task has no data file, and app_config.xml gives no --private-data")
    return private_data.read_bytes()


def _write_result(result: bytes) -> None:
    """In place: the client reads it only after `finish`, and a kill leaves no stray file."""
    with api.resolve("result").open("wb") as file:
        file.write(result)
        file.flush()
        os.fsync(file.fileno())


if __name__ == "__main__":
    main()
