"""Keeping the evidence of a result that could not be assimilated."""

import shutil
from contextlib import suppress

from daemons.boinc import files
from daemons.boinc.project import Project, ProjectError
from daemons.boinc.workunits import Workunit
from exact_core.errors import FormatError

_MOST_QUARANTINED, _MOST_QUARANTINED_BYTES = 200, 2_000_000_000


def quarantine(project: Project, workunit: Workunit, reason: str) -> None:
    """Keeps the reason, the job and the result, before BOINC deletes the files."""
    folder = project.quarantine / str(workunit.id)
    folder.mkdir(parents=True, exist_ok=True)
    hosts = ", ".join(map(str, workunit.valid_hosts))
    note = f"{workunit.name}: {reason}\nHosts that returned the result: {hosts or 'none'}\n"
    (folder / "reason").write_text(note, encoding="utf-8", errors="replace")
    with suppress(OSError, FormatError):
        (folder / "job").write_bytes(files.read_job_file(project, workunit.name))
    with suppress(OSError, ProjectError):
        (folder / "result").write_bytes(workunit.upload(project))
    by_age = sorted(folder.parent.glob("[0-9]*"), key=lambda kept: kept.stat().st_mtime)
    size = 0
    for count, kept in enumerate(reversed(by_age), 1):
        size += sum(file.stat().st_size for file in kept.iterdir())
        if count > _MOST_QUARANTINED or size > _MOST_QUARANTINED_BYTES:
            shutil.rmtree(kept, ignore_errors=True)
