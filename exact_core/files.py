"""Reading and writing the user's files."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from exact_core.errors import ExactError, FormatError
from exact_core.limits import MAX_DOCUMENT_BYTES


def write_atomically(path: Path, content: bytes) -> None:
    """A crash or a full disk leaves the old file whole."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


_Parsed = TypeVar("_Parsed")


def read_file(path: Path, parse: Callable[[bytes], _Parsed]) -> _Parsed:
    """Errors name the file."""
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise FormatError(f"{path} is over the limit of {MAX_DOCUMENT_BYTES:,} bytes")
    try:
        return parse(path.read_bytes())
    except ExactError as error:
        raise FormatError(f"{path}: {error}") from None
