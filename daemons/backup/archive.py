"""A backup: a gzipped tar file of both databases' dumps and the project's lasting files."""

import gzip
import os
import re
import tarfile
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path

from daemons.backup import dumps
from daemons.boinc import files
from daemons.boinc.project import Project, ProjectError
from exact_boinc.store.engines import locate
from exact_core.files import replace

STORE, BOINC, FOLDER, ORIGIN = "store.sql", "boinc.sql", "project", "origin"
STORE_PREFIX = "exact_"

# The folders themselves are kept, for their rights.
_PASSING = re.compile(r"(log_[^/]*|pid_[^/]*|exact_submissions|exact_set_aside)/|.*\.backup$")


def write_backup(project: Project, path: Path) -> None:
    """Works while the project runs. The file holds its keys and passwords, and has mode 0600."""
    with tempfile.TemporaryDirectory(prefix=".exact-backup-", dir=path.parent) as name:
        folder = Path(name).resolve()
        # In this order, BOINC knows every account, host and workunit that the store names.
        dumps.dump(locate(project.store_url), folder / STORE, STORE_PREFIX)
        dumps.dump(locate(project.database_url), folder / BOINC)
        (folder / ORIGIN).write_bytes(os.fsencode(project.root))
        (partial := folder / "backup").touch(mode=0o600)
        with tarfile.open(partial, "w:gz", compresslevel=1) as archive:
            for part in ORIGIN, STORE, BOINC:
                archive.add(folder / part, part)
            for file in project.root, *sorted(project.root.rglob("*")):
                if (
                    _lasts(project, file)
                    and file != path.resolve()
                    and folder not in (file, *file.parents)
                ):
                    with suppress(FileNotFoundError):
                        place = Path(FOLDER, file.relative_to(project.root))
                        archive.add(file, place, recursive=False)
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        replace(partial, path)


def unpack(path: Path, folder: Path) -> None:
    """Unpacks a backup, and refuses it unless every byte is as it was written."""
    try:
        with gzip.open(path) as stream:
            with tarfile.open(fileobj=stream, mode="r|") as archive:
                # Its programs will run here anyway, and its folders need their groups' rights.
                archive.extraction_filter = lambda member, _: member
                archive.extractall(folder)
            stream.read()  # Its checksum comes last.
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ProjectError(f"{path} is damaged or cut short: {error}") from None
    if not all((folder / part).exists() for part in (ORIGIN, STORE, BOINC, FOLDER)):
        raise ProjectError(f"{path} is not a backup that exact project backup has written")


def _lasts(project: Project, file: Path) -> bool:
    """The daemons write the files of workunits and data sets anew."""
    name = file.relative_to(project.root).as_posix()
    return not (
        _PASSING.match(name) or files.OWN_NAME.search(file.name) or file == project.stop_file
    )
