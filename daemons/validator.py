"""The validator's two questions: does an upload answer its own job, and do two uploads agree?

    python -m daemons.validator PROJECT OUTPUT [OTHER_OUTPUT]

It reads only files. `warm_validator` spares the hooks a start of Python for each question.
"""

import sys
from functools import partial
from pathlib import Path

from daemons.boinc.files import read_agreed, read_job_file, workunit_name_of
from daemons.boinc.project import Project
from daemons.boinc.suite import REJECTED
from daemons.boinc.uploads import read_compressed
from daemons.divergence import really_diverges
from exact_core import jobs
from exact_core.errors import ExactError, FormatError
from exact_core.formats.result import Diverged


class RejectionError(Exception):
    """A fault of the upload. Any other error is the server's, and defers the result."""


def check(project: Project, output: Path) -> None:
    """Raises `RejectionError` unless the upload answers its own job.

    A missing upload is no verdict: the server's storage may be what failed.
    """
    workunit = workunit_name_of(output)
    content = read_job_file(project, workunit)
    kind = jobs.kind_of(content)
    job = kind.read(content)
    try:
        upload = read_compressed(output, kind.largest_result(job))
        result = kind.check(upload, job, content, partial(read_agreed, project))
    except FormatError as error:
        raise RejectionError(str(error)) from None
    if isinstance(result, Diverged) and not really_diverges(
        project, workunit, content, result.step, upload
    ):
        raise RejectionError(f"its training does not diverge at step {result.step:,}")


def main(root: Path, output: Path, other: Path | None = None) -> int:
    try:
        if other:
            return 0 if read_compressed(output) == read_compressed(other) else REJECTED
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
