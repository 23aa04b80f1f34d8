"""Reading and writing the user's files."""

import os
import re
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from exact_core.errors import ExactError, FormatError
from exact_core.limits import MAX_DOCUMENT_BYTES

GZIP_START = b"\x1f\x8b"

_SQLITE_MARK = b"SQLite format 3\0"
_LOCK_PAUSES = 0.01, 0.05, 0.2, 0.5, 1, 1, 2


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuses a path whose file must not be replaced, however either is spelled or linked."""
    if not path.name:
        raise ExactError("the name of the file to write is empty")
    if _is_store(Path(re.sub("-(wal|shm|journal)$", "", str(path)))) or _is_store(path):
        raise ExactError(f"{path} belongs to a store, and would be lost; choose another name")
    if not path.exists():
        return
    if not path.is_file():
        raise ExactError(f"{path} is not an ordinary file; choose another name")
    for source in inputs:
        if source.is_file() and path.samefile(source):
            raise ExactError(
                f"{path} is the input {source}, and would be lost; choose another name"
            )


def begins_with(path: Path, start: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(start)) == start


def _is_store(path: Path) -> bool:
    return path.is_file() and begins_with(path, _SQLITE_MARK)


def write_atomically(path: Path, content: bytes) -> None:
    """Writes a file so that a crash or a full disk leaves the old one whole."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        replace(partial, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        remove(partial)


def replace(source: Path, target: Path) -> None:
    _once_unlocked(lambda: source.replace(target))


def remove(path: Path) -> None:
    """Removes a file if it is there."""
    if os.path.lexists(path):
        _once_unlocked(lambda: path.unlink(missing_ok=True))


def _once_unlocked(action: Callable[[], object]) -> None:
    """Does `action`, and retries while a virus scanner or an indexer on Windows holds the file."""
    for pause in _LOCK_PAUSES:
        try:
            action()
            return
        except PermissionError:
            time.sleep(pause)
    action()


_Parsed = TypeVar("_Parsed")


def read_file(path: Path, parse: Callable[[bytes], _Parsed]) -> _Parsed:
    """Reads and parses a file, and names it in any error."""
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise FormatError(f"{path} is over the limit of {MAX_DOCUMENT_BYTES:,} bytes")
    try:
        return parse(path.read_bytes())
    except ExactError as error:
        raise FormatError(f"{path}: {error}") from None
