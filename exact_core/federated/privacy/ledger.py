"""A site's own record of its limit, of the queries that its rows have answered, and of their cost.

The record is one for all the site's silos. It has a copy beside each, and one beside their folder,
so that no single loss forgets anything.
"""

import math
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec.structs import astuple

from exact_core.errors import ExactError
from exact_core.federated.privacy.terms import Limit

_NUMBER = rb"(0x[01]\.[0-9a-f]+p[-+]\d{1,3})"
_ENTRY = re.compile(rb"([0-9a-f]{64}) %s \." % _NUMBER)
_LIMIT = re.compile(rb"limit %s %s %s \." % (_NUMBER, _NUMBER, _NUMBER))
# A line that a crash cut short lacks its full stop. Its job had not begun.
_TEXT = re.compile(rb"[\n0-9a-filmtpx.+ -]*")
_SUFFIX = ".ledger"


class LimitError(ExactError):
    """What the site's limit forbids. The message holds nothing private."""


class Ledger:
    """Append-only files of privacy costs. `path` is the one of this silo file."""

    def __init__(self, silo_file: Path) -> None:
        self.path = silo_file.with_suffix(_SUFFIX)
        folder = silo_file.resolve().parent
        self.spare = folder.with_name(folder.name + _SUFFIX) if folder.name else self.path

    @property
    def copies(self) -> list[Path]:
        return [it for it in (*self.path.parent.glob(f"*{_SUFFIX}"), self.spare) if it.exists()]

    def check_is_whole(self, *, has_limit_line: bool) -> None:
        if not self.path.exists() or (has_limit_line and not _LIMIT.search(_read(self.path))):
            raise LimitError("the site's ledger is gone or emptied, so what was spent is unknown")

    def limit(self) -> Limit | None:
        """Return the limit that was recorded last. The first ledgers recorded none."""
        found = {path: _LIMIT.findall(_read(path)) for path in self.copies}
        if self.spare in found and not found[self.spare]:
            raise LimitError("the site's spare ledger is emptied, so what was spent is unknown")
        limits = (Limit(*map(_number, lines[-1])) for lines in found.values() if lines)
        return min(limits, key=lambda limit: limit.budget, default=None)

    def entries(self) -> dict[str, float]:
        found = (entry for path in self.copies for entry in _ENTRY.findall(_read(path)))
        return {name.decode(): _number(cost) for name, cost in found}

    def spent(self) -> float:
        return math.fsum(self.entries().values())

    def begin(self, limit: Limit, inherited: Mapping[str, float]) -> None:
        """Record the limit, and all that is known to be spent, in every copy."""
        entries = {**inherited, **self.entries()}
        line = " ".join(["\nlimit", *(float(it).hex() for it in astuple(limit)), "."])
        for path in {self.spare, self.path.resolve(), *map(Path.resolve, self.copies)}:
            known = _read(path) if path.exists() else b""
            _append(
                path, [line, *(_line(*it) for it in entries.items() if it[0].encode() not in known)]
            )

    def charge(self, costs: Mapping[str, float], budget: float) -> None:
        """Record the costs before any answer is computed. A repeated query costs nothing."""
        known = self.entries()
        _check(known | dict(costs), budget)
        if new := [_line(name, cost) for name, cost in costs.items() if name not in known]:
            for path in self.copies:
                _append(path, new)
            # Another task may have been charged in the same moment.
            _check(self.entries(), budget)


def _line(name: str, cost: float) -> str:
    return f"\n{name} {cost.hex()} ."


def _number(text: bytes) -> float:
    return float.fromhex(text.decode())


def _read(path: Path) -> bytes:
    if not _TEXT.fullmatch(content := path.read_bytes()):
        raise LimitError("a ledger of the site is damaged, so what was spent is unknown")
    return content


def _append(path: Path, lines: Iterable[str]) -> None:
    with path.open("ab") as file:
        file.write("".join(lines).encode())
        file.flush()
        os.fsync(file.fileno())


def _check(entries: Mapping[str, float], budget: float) -> None:
    if math.fsum(entries.values()) > budget:
        raise LimitError("this job would pass the site's privacy limit")
