"""What the BOINC client tells a task, read without BOINC's library."""

import re
import time
from pathlib import Path

from exact_core.files import write_atomically
from exact_core.limits import USEFUL_THREADS

_DEFAULT_CHECKPOINT_SECONDS = 60
_CPU_TIME_FILE = "cpu_time.xml"


def checkpoint_seconds(slot: Path) -> float:
    asked = value_in(slot / "init_data.xml", "checkpoint_period")
    return float(asked or _DEFAULT_CHECKPOINT_SECONDS)


def threads_granted(slot: Path) -> int:
    """Returns how many threads to use, from the possibly fractional CPUs that the task has."""
    cpus = float(value_in(slot / "init_data.xml", "ncpus") or 1)
    return min(max(int(cpus), 1), USEFUL_THREADS)


def keep_cpu_time(slot: Path) -> None:
    """Notes the task's CPU time before a quit. A client that is closing reads no last report."""
    seconds = _cpu_seconds(slot / "init_data.xml") + time.process_time()
    write_atomically(slot / _CPU_TIME_FILE, b"<wu_cpu_time>%f</wu_cpu_time>" % seconds)


def restore_cpu_time(slot: Path) -> None:
    """Puts the kept time where BOINC's library will count on from."""
    told, kept = slot / "init_data.xml", slot / _CPU_TIME_FILE
    if told.exists() and _cpu_seconds(kept) > _cpu_seconds(told):
        pattern = b"<wu_cpu_time>.*?</wu_cpu_time>"
        told.write_bytes(re.sub(pattern, kept.read_bytes(), told.read_bytes()))


def _cpu_seconds(path: Path) -> float:
    return float(value_in(path, "wu_cpu_time") or 0)


def value_in(path: Path, tag: str, first_bytes: int = -1) -> str | None:
    """Returns a tag's text, or None.

    It matches a pattern, as BOINC does, since the client's files need not be well-formed XML.
    """
    if not path.exists():
        return None
    with path.open("rb") as file:
        found = re.search(f"<{tag}>(.*?)</{tag}>".encode(), file.read(first_bytes))
    return found[1].decode() if found else None
