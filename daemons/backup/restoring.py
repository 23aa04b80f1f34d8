"""Putting a backup, or one plain dump, in the place of what a project has."""

import fcntl
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from daemons.backup import archive, dumps
from daemons.boinc import files, suite
from daemons.boinc.project import Project, ProjectError
from daemons.boinc.queue import UNSETTLED, AppQueue
from daemons.install.installation import connect, file_changes
from daemons.install.versions import register_again
from exact_boinc.store.database import Store
from exact_boinc.store.engines import locate
from exact_core.files import GZIP_START, begins_with

# The versions in BOINC's database are signed with the backup's keys.
_ALWAYS_RESTORED = "keys"


def restore(root: Path, path: Path) -> Iterator[str]:
    """Yields each step once it is done. Nothing changes until the whole file has been checked."""
    root = root.resolve()
    with tempfile.TemporaryDirectory(
        prefix=".exact-restore-", dir=root if root.is_dir() else root.parent
    ) as name:
        folder, had_project = Path(name), (root / "config.xml").exists()
        if is_whole := begins_with(path, GZIP_START):
            archive.unpack(path, folder)
            origin = Path(os.fsdecode((folder / archive.ORIGIN).read_bytes()))
            if not had_project and origin != root:
                raise ProjectError(
                    f"the backup's config.xml has paths in {origin}; restore it there"
                )
            sources = [folder / archive.BOINC, folder / archive.STORE]
        else:
            sources = [path]
        of_boinc = [dumps.is_boincs(source) for source in sources]
        if had_project or not is_whole:
            yield from _put_aside(Project(root))
        if is_whole:
            _copy_missing(folder / archive.FOLDER, root)
            yield "restored the keys, and every file that the project lacked"
        yield from _load(project := Project(root), sources, of_boinc)
    Store.open(project.store_url).close()  # This migrates it.
    for change in file_changes(project):
        change.apply()
    if any(of_boinc):
        _forget_work(project)
    files.keep_app_files(project)
    with connect(locate(project.database_url)) as connection:
        is_current = register_again(project, connection)
    if not is_current:
        yield "the project's app is an earlier release's: run exact project install, and bin/start"
    elif _run(project, "start"):
        yield "started the daemons"


def _put_aside(project: Project) -> Iterator[str]:
    """Stops the project, and backs it up as it is, if it still can be."""
    if _run(project, "stop"):
        yield "stopped the daemons"
    for lock in project.root.glob("pid_*/*.lock*"):
        with lock.open("a") as file:
            fcntl.lockf(file, fcntl.LOCK_EX)
    kept = project.root / f"before-restore-{time.strftime('%Y%m%d-%H%M%S')}.backup"
    try:
        archive.write_backup(project, kept)
        yield f"kept the project as it was in {kept}; delete that once all is well"
    except ProjectError as error:
        yield f"could not keep the project as it was: {error}"


def _copy_missing(source: Path, root: Path) -> None:
    for file in source, *sorted(source.rglob("*")):
        place = file.relative_to(source)
        is_key = place.parts[:1] == (_ALWAYS_RESTORED,) and file.is_file()
        if os.path.lexists(target := root / place) and not is_key:
            continue
        if file.is_dir() and not file.is_symlink():
            target.mkdir()
        else:
            target.unlink(missing_ok=True)
            shutil.copyfile(file, target, follow_symlinks=False)
        if os.geteuid() == 0 or file.lstat().st_gid in os.getgroups():
            os.chown(target, file.lstat().st_uid, file.lstat().st_gid, follow_symlinks=False)
        shutil.copystat(file, target, follow_symlinks=False)


def _load(project: Project, sources: Sequence[Path], of_boinc: Sequence[bool]) -> Iterator[str]:
    for source, is_boincs in zip(sources, of_boinc, strict=True):
        url = locate(project.database_url if is_boincs else project.store_url)
        dumps.load(url, source, "" if is_boincs else archive.STORE_PREFIX)
        yield f"restored the database {url.database}"


def _forget_work(project: Project) -> None:
    """Drops the workunits that were under way, whose uploads are gone. Their jobs are replaced."""
    for app in suite.APPS:
        with closing(AppQueue(project, app.name)) as queue:
            queue.purge(UNSETTLED)


def _run(project: Project, command: str) -> bool:
    if not (program := project.bin / command).exists():
        return False
    # The daemons inherit these streams, so a pipe would never close.
    quiet = subprocess.DEVNULL
    if subprocess.run(
        [program], cwd=project.root, stdin=quiet, stdout=quiet, check=False
    ).returncode:
        raise ProjectError(f"bin/{command} failed; run it to see why")
    return True
