"""What a failed task writes to stderr, which the client sends to the project's server."""

import errno
import traceback

from exact_core.errors import ExactError


def passing_shortage(error: Exception) -> str | None:
    """What to tell the volunteer, if the task could well succeed later."""
    if isinstance(error, MemoryError):
        return "Waiting for free memory"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "Waiting for free disk space"
    return None


def describe(error: Exception, *, private: bool) -> str:
    """A message may quote data or a path, so a private task gives only the kind and the place."""
    if private:
        cause = f" ({errno.errorcode.get(error.errno or 0)})" if isinstance(error, OSError) else ""
        frames = traceback.extract_tb(error.__traceback__)
        places = "".join(f"\n  in {frame.name}, line {frame.lineno}" for frame in frames)
        return (
            f"{type(error).__name__}{cause}; details are withheld, as the data is private{places}"
        )
    if isinstance(error, ExactError):
        return f"Error: {error}"
    return "".join(traceback.format_exception(error))
