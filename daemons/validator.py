"""The validator's first check: is this upload an answer to its own job?

    python -m daemons.validator PROJECT OUTPUT

It runs once for every result, so it reads only files and imports little. Whether two results
agree is a comparison of bytes, which needs no Python (see `daemons.boinc.hooks`).
"""

import sys
from collections.abc import Callable
from pathlib import Path

from daemons.boinc.files import workunit_name_of
from daemons.boinc.hooks import REJECTED
from daemons.boinc.project import Project, ProjectError
from exact_core.errors import ExactError, FormatError
from exact_core.formats.document import digest_of, kind_of
from exact_core.formats.job import read_job
from exact_core.formats.result import largest_result_bytes, read_result


class RejectionError(Exception):
    """The fault is the upload's. Any other error is the server's, and defers the result."""


def read_upload(output: Path, largest: int) -> bytes:
    """A missing upload is no verdict: the server's storage may be what failed."""
    if (size := output.stat().st_size) > largest:
        raise RejectionError(f"it has {size:,} bytes, and no honest result has over {largest:,}")
    return output.read_bytes()


def _check_training(project: Project, job_content: bytes, output: Path) -> None:
    genome = read_job(job_content).genome
    upload = read_upload(output, largest_result_bytes(genome))
    try:
        read_result(upload, digest_of(job_content), genome)
    except FormatError as error:
        raise RejectionError(str(error)) from None


def _check_round(project: Project, job_content: bytes, output: Path) -> None:
    """Replays the probe curve, which is all that vouches for a private silo's only result."""
    from daemons.boinc.agreed_files import read_agreed
    from exact_core.formats.round import largest_round_result_bytes, read_round_job
    from exact_core.metaopt.round import verify_round_result

    job = read_round_job(job_content)
    common = read_agreed(project, job.agreement)
    upload = read_upload(output, largest_round_result_bytes(job.training))
    try:
        verify_round_result(upload, job_content, common)
    except FormatError as error:
        raise RejectionError(str(error)) from None


_CHECKS: dict[str, Callable[[Project, bytes, Path], None]] = {
    "job": _check_training,
    "round-job": _check_round,
}


def check(project: Project, output: Path) -> None:
    job_content = project.download_path(workunit_name_of(output)).read_bytes()
    if (kind := kind_of(job_content)) not in _CHECKS:
        raise ProjectError(f"this release cannot check the answer to a {kind} file")
    _CHECKS[kind](project, job_content, output)


def main(root: Path, output: Path) -> int:
    try:
        check(Project(root), output)
    except RejectionError as reason:
        print(f"{output.name} is rejected: {reason}", file=sys.stderr)
        return REJECTED
    except (ExactError, OSError) as fault:
        print(f"{output.name} is deferred: {fault}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
