"""Submissions on their way in. Each is named by its SHA-256, so it can go on where it broke off."""

import hashlib
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from daemons.boinc.project import Project
from exact_boinc.reports.search.estimates import Receipt
from exact_core.errors import FormatError
from exact_core.files import write_atomically

_ABANDONED_AFTER_SECONDS = 86_400
_MOST_UNFINISHED = 8


class Upload:
    """An account's submission. Its receipt stays until the sender has it, for a repeat to find."""

    def __init__(self, project: Project, account: int, digest: str) -> None:
        self._folder, self._account, self._digest = project.submissions, account, digest
        self._path = self._folder / f"{account}-{digest}"
        self._receipt = self._path.with_suffix(".receipt")

    @property
    def received(self) -> int:
        return self._path.stat().st_size if self._path.exists() else 0

    def append(self, offset: int, piece: bytes) -> None:
        """Appends a piece. One for another offset, such as a repeated one, changes nothing."""
        if offset != self.received:
            return
        self._folder.mkdir(mode=0o700, exist_ok=True)
        others = set(self._folder.glob(f"{self._account}-*[0-9a-f]")) - {self._path}
        for other in sorted(others, key=_age)[_MOST_UNFINISHED - 1 :]:
            other.unlink(missing_ok=True)
        with self._path.open("ab") as file:
            file.write(piece)

    def content(self) -> bytes:
        content = self._path.read_bytes() if self._path.exists() else b""
        if hashlib.sha256(content).hexdigest() != self._digest:
            self.remove()
            raise FormatError("the upload is incomplete or damaged; submit it again")
        return content

    def receipt(self) -> Receipt | None:
        with suppress(FileNotFoundError):
            return msgspec.json.decode(self._receipt.read_bytes(), type=Receipt)
        return None

    def settle(self, receipt: Receipt) -> None:
        write_atomically(self._receipt, msgspec.json.encode(receipt))
        self._path.unlink(missing_ok=True)

    def remove(self) -> None:
        for path in self._path, self._receipt:
            path.unlink(missing_ok=True)


def _age(path: Path) -> float:
    with suppress(FileNotFoundError):
        return time.time() - path.stat().st_mtime
    return 0


def remove_abandoned(project: Project) -> None:
    for path in project.submissions.glob("*"):
        if _age(path) > _ABANDONED_AFTER_SECONDS:
            path.unlink(missing_ok=True)
