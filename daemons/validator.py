"""The validator's first check: is this upload an answer to its own job?

    python -m daemons.validator PROJECT OUTPUT

It runs once for every result, so it reads only files and imports little. Whether two results
agree is a comparison of bytes, which needs no Python (see `daemons.boinc.suite`).
"""

import sys
from functools import partial
from pathlib import Path

from daemons.boinc.files import read_agreed, workunit_name_of
from daemons.boinc.project import Project
from daemons.boinc.suite import REJECTED
from exact_core import jobs
from exact_core.errors import ExactError, FormatError


class RejectionError(Exception):
    """The fault is the upload's. Any other error is the server's, and defers the result."""


def check(project: Project, output: Path) -> None:
    """A missing upload is no verdict: the server's storage may be what failed."""
    content = project.download_path(workunit_name_of(output)).read_bytes()
    kind = jobs.kind_of(content)
    job = kind.read(content)
    if (size := output.stat().st_size) > (largest := kind.largest_result(job)):
        raise RejectionError(f"it has {size:,} bytes, and no honest result has over {largest:,}")
    try:
        kind.check(output.read_bytes(), job, content, partial(read_agreed, project))
    except FormatError as error:
        raise RejectionError(str(error)) from None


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
