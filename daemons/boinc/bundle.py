"""A built volunteer app: a folder with a launcher, a zipped runtime and bundle.json."""

import hashlib
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from daemons.boinc.project import ProjectError
from exact_core.formats.preamble import ARITHMETIC_VERSION

MANIFEST = "bundle.json"

_Name = Annotated[str, msgspec.Meta(pattern=r"^\w[\w.-]*\Z")]


class Bundle(msgspec.Struct, frozen=True, kw_only=True):
    """The file names hold a hash of the content, as BOINC never lets a name change its meaning.

    Format 2 runs under BOINC's wrapper, which reads the job description. Windows has no `glibc`.
    """

    format: Literal[1, 2] = 1
    arithmetic: int
    platform: _Name
    plan_class: _Name
    glibc: tuple[int, int] | None
    cpu_features: tuple[_Name, ...] = ()
    api_version: _Name
    launcher: _Name
    runtime: _Name
    job_description: _Name | None = None

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(filter(None, [self.launcher, self.runtime, self.job_description]))


def write_bundle(folder: Path, bundle: Bundle) -> None:
    (folder / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(bundle)) + b"\n")


def read_bundle(folder: Path) -> Bundle:
    try:
        bundle = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=Bundle)
    except (FileNotFoundError, NotADirectoryError):
        raise ProjectError(f"{folder} holds no app bundle; `make app` builds one") from None
    except msgspec.DecodeError as error:
        raise ProjectError(f"{folder / MANIFEST} is damaged: {error}") from None
    if bundle.arithmetic != ARITHMETIC_VERSION:
        raise ProjectError(f"the app in {folder} is another release's; build it again: `make app`")
    for name in bundle.files:
        if content_tag((folder / name).read_bytes()) not in name:
            raise ProjectError(f"{folder / name} has changed since it was built; copy it again")
    return bundle


def content_tag(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
