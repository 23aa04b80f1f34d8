"""Keeping the evidence of a workunit that could not be used, before BOINC deletes its files."""

import shutil
from contextlib import suppress

from daemons.boinc.project import Project, ProjectError
from daemons.boinc.workunits import Workunit

FOLDER = "exact_set_aside"
_MOST_KEPT = 200


def set_aside(project: Project, workunit: Workunit, reason: str) -> None:
    """Writes the reason, the job and the result to a folder named by the workunit's id."""
    folder = project.root / FOLDER / str(workunit.id)
    folder.mkdir(parents=True, exist_ok=True)
    hosts = ", ".join(str(task.hostid) for task in workunit.tasks if task.state == "valid")
    note = f"{workunit.name}: {reason}\nHosts that returned the result: {hosts or 'none'}\n"
    (folder / "reason").write_text(note, encoding="utf-8", errors="replace")
    with suppress(OSError):
        shutil.copyfile(project.download_path(workunit.name), folder / "job")
    with suppress(OSError, ProjectError):
        (folder / "result").write_bytes(workunit.upload(project))
    by_age = sorted(folder.parent.glob("[0-9]*"), key=lambda kept: kept.stat().st_mtime)
    for oldest in by_age[:-_MOST_KEPT]:
        shutil.rmtree(oldest, ignore_errors=True)
