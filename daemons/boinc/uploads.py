"""Reading what travels compressed: jobs, and what a volunteer has uploaded."""

import io
import zlib
from gzip import BadGzipFile, GzipFile
from pathlib import Path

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
    try:
        content = GzipFile(fileobj=io.BytesIO(content)).read(largest + 1)
    except (BadGzipFile, EOFError, zlib.error) as error:
        raise FormatError(f"it cannot be decompressed: {error}") from None
    if len(content) > largest:
        raise FormatError(f"it unpacks to over {largest:,} bytes, which no honest result does")
    return content
