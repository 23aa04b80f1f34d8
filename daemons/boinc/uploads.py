"""Reading what travels compressed: jobs, and what a volunteer has uploaded."""

from pathlib import Path

import imagecodecs

from exact_core.errors import FormatError
from exact_core.files import GZIP_START

# The output templates' `max_nbytes`, which a client applies before it compresses.
_LARGEST_UPLOAD = 300_000_000


def read_compressed(path: Path, largest: int = _LARGEST_UPLOAD) -> bytes:
    """Reads a file that is gzipped, unless its task's template did not say so."""
    if (size := path.stat().st_size) > largest:
        raise FormatError(f"it has {size:,} bytes, and no honest result has over {largest:,}")
    if not (content := path.read_bytes()).startswith(GZIP_START):
        return content
    size = int.from_bytes(content[-4:], "little")  # By its own word, to which it is then held.
    if size > largest:
        raise FormatError(f"it is damaged, or unpacks to over {largest:,} bytes")
    try:
        return bytes(imagecodecs.gzip_decode(content, out=max(size, 1)))
    except imagecodecs.GzipError as error:
        raise FormatError(f"it is damaged: {error}") from None
