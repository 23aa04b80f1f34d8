"""What workunits and their files are called, and where the daemons put those files.

Agreed files lie where the validator finds them and the web server does not.
"""

import gzip
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import imagecodecs

from daemons.boinc.project import Project, ProjectError
from daemons.boinc.uploads import read_compressed
from exact_core.errors import FormatError
from exact_core.federated.silo_file import agreement_of, read_silo
from exact_core.files import write_atomically

# Level 6 would save a tenth more of a job's bytes, and take most of the time to make it.
_JOB_GZIP_LEVEL = 2

OWN_NAME = re.compile(r"exact-(?:data-[0-9a-f]{32}|[a-z]\d+-[a-z0-9-]+-[0-9a-f]{12})")


def workunit_prefix(*parts: str | int) -> str:
    """Returns the prefix of every workunit name that is made from these first parts."""
    return "-".join(["exact", *map(str, parts), ""])


def new_workunit_name(*parts: str | int) -> str:
    """Returns a name that BOINC has never seen, even from an earlier store.

    `parts` are numbers or plain words, because names pass unquoted through a shell. With no
    underscore in it, the name can be read back from any output file's.
    """
    return workunit_prefix(*parts) + os.urandom(6).hex()


def tag_of(workunit: str) -> str:
    return workunit.split("-")[1]


def workunit_name_of(output: Path) -> str:
    return output.name.partition("_")[0]


def data_file_name(digest: str) -> str:
    return f"exact-data-{digest[:32]}"


def stage(path: Path, content: bytes) -> None:
    """Writes a file that the web server can read, whatever the daemon's umask."""
    if not path.parent.is_dir():
        _make_folder(path.parent)
    write_atomically(path, content)
    path.chmod(0o644)


def _make_folder(folder: Path) -> None:
    if not folder.parent.is_dir():
        _make_folder(folder.parent)
    folder.mkdir(exist_ok=True)
    folder.chmod(folder.parent.stat().st_mode)


def has_job(project: Project, name: str) -> bool:
    return project.download_path(name).exists()


def keep_app_files(project: Project) -> None:
    """Keeps a spare of each of the app's files, and puts back any that download/ loses."""
    download = project.root / project.setting("download_dir")
    offered, spare = (
        {it.name for it in folder.glob("exact_*")} for folder in (download, project.spare_app)
    )
    for name in spare - offered:
        stage(download / name, (project.spare_app / name).read_bytes())
    for name in offered - spare:
        stage(project.spare_app / name, (download / name).read_bytes())


def stage_job(project: Project, name: str, content: bytes) -> None:
    stage(project.download_path(name), bytes(imagecodecs.gzip_encode(content, _JOB_GZIP_LEVEL)))


def read_job_file(project: Project, name: str) -> bytes:
    """Raises `FormatError` for a damaged file. An earlier release's is not compressed."""
    return read_compressed(project.download_path(name))


def stage_data(project: Project, digest: str, load: Callable[[], bytes]) -> str:
    """Stages a shared data file unless it is there already, and returns its name."""
    name = data_file_name(digest)
    if not (path := project.download_path(name)).exists():
        stage(path, gzip.compress(load(), compresslevel=6, mtime=0))
    return name


def unstage(project: Project, name: str) -> None:
    """Removes a file, what has been derived from it, and what a killed write left."""
    path = project.download_path(name)
    derived = path.with_name(f"{name}.md5"), path.with_name(f"{name}.gz")
    for leftover in path, *derived, *path.parent.glob(f".{name}.*.partial"):
        leftover.unlink(missing_ok=True)
    replay_file(project, name).unlink(missing_ok=True)


def unstage_all(project: Project, prefix: str) -> None:
    """Removes what is left of the job files whose names have this prefix."""
    for leftover in list((project.root / project.setting("download_dir")).rglob(f"*{prefix}*")):
        leftover.unlink(missing_ok=True)


def replay_file(project: Project, workunit: str) -> Path:
    return project.root / "exact_replays" / workunit


def agreed_file(project: Project, tag: str) -> Path:
    return project.root / "exact_agreed" / tag


def stage_agreed(project: Project, tag: str, load: Callable[[], bytes]) -> None:
    path = agreed_file(project, tag)
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, load())


def read_agreed(project: Project, tag: str) -> bytes:
    """Reads and checks an agreed file, so that damage is not later taken for a false result."""
    path = agreed_file(project, tag)
    content = path.read_bytes()
    with suppress(FormatError):
        if agreement_of(read_silo(content)).tag == tag:
            return content
    raise ProjectError(f"{path} is damaged; delete it, and it is written anew")


def lying_about(project: Project) -> dict[Path, str]:
    """Lists the files of all workunits, data sets and agreements, each with its owner's name."""
    folders = (project.root / project.setting(f"{way}_dir") for way in ("download", "upload"))
    paths = [path for folder in folders for path in folder.rglob("*exact-*")]
    paths += replay_file(project, "any").parent.glob("*exact-*")
    found = {path: match[0] for path in paths if (match := OWN_NAME.search(path.name))}
    return found | {path: path.name for path in agreed_file(project, "any").parent.glob("[!.]*")}
