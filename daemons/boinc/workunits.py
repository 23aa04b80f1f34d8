"""A workunit and its tasks (BOINC calls them results), as they were at one moment."""

import hashlib
import re
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from daemons.boinc.project import Project, ProjectError
from daemons.boinc.tables import (
    AssimilateState,
    ErrorMask,
    FileDeleteState,
    Outcome,
    ServerState,
    ValidateState,
)
from daemons.boinc.uploads import read_compressed
from exact_core.errors import FormatError

TaskState = Literal["unsent", "in_progress", "pending", "valid", "invalid", "failed", "unneeded"]

# How long a result waits for the server to recover before its workunit is abandoned.
PATIENCE_SECONDS = 14 * 86_400

_ABORTED_BY_PROJECT = 202
_OUTPUT_NAME = re.compile(rb"<file_name>([\w.-]+)</file_name>")
_OUT_OF_REPLICAS = ErrorMask.TOO_MANY_DISAGREEING_RESULTS | ErrorMask.TOO_MANY_RESULTS
_STATE_OF_SUCCESS: dict[int, TaskState] = {
    ValidateState.NEW: "pending",
    ValidateState.INCONCLUSIVE: "pending",
    ValidateState.VALID: "valid",
    ValidateState.INVALID: "invalid",
}
_STATE_OF_OUTCOME: dict[int, TaskState] = {
    Outcome.NOT_NEEDED: "unneeded",
    Outcome.VALIDATE_ERROR: "invalid",
}


class Task(NamedTuple):
    """A row of BOINC's `result` table."""

    id: int
    hostid: int
    server_state: int
    outcome: int
    exit_status: int
    validate_state: int
    sent_time: int
    received_time: int
    elapsed_time: float
    granted_credit: float
    xml_doc_in: bytes

    @property
    def state(self) -> TaskState:
        if self.server_state != ServerState.OVER:
            return "in_progress" if self.server_state == ServerState.IN_PROGRESS else "unsent"
        if self.outcome == Outcome.SUCCESS:
            return _STATE_OF_SUCCESS.get(self.validate_state, "unneeded")
        if self.exit_status == _ABORTED_BY_PROJECT:
            return "unneeded"
        return _STATE_OF_OUTCOME.get(self.outcome, "failed")

    @property
    def awaits_verdict(self) -> bool:
        unvalidated = ValidateState.NEW, ValidateState.INCONCLUSIVE, ValidateState.UNCHECKED
        return self.outcome == Outcome.SUCCESS and self.validate_state in unvalidated

    @property
    def is_stale(self) -> bool:
        return time.time() - self.received_time > PATIENCE_SECONDS

    def output(self, project: Project) -> Path:
        if not (name := _OUTPUT_NAME.search(self.xml_doc_in or b"")):
            raise ProjectError(f"result {self.id} names no output file")
        return project.upload_path(name[1].decode())


@dataclass(frozen=True)
class Workunit:
    """A row of BOINC's `workunit` table, with its tasks."""

    id: int
    name: str
    canonical_resultid: int
    error_mask: int
    min_quorum: int
    transitioner_flags: int
    assimilate_state: int
    file_delete_state: int
    tasks: tuple[Task, ...]

    @property
    def canonical(self) -> Task | None:
        """The result that the validator chose; without one, `failure` says why."""
        return next((task for task in self.tasks if task.id == self.canonical_resultid), None)

    @property
    def valid_hosts(self) -> list[int]:
        return [task.hostid for task in self.tasks if task.state == "valid"]

    @property
    def failure(self) -> str:
        return str(ErrorMask(self.error_mask)) or "no canonical result"

    @property
    def is_cancelled(self) -> bool:
        return bool(self.error_mask & ErrorMask.CANCELLED)

    @property
    def is_pinned(self) -> bool:
        return self.transitioner_flags != 0

    @property
    def is_assimilated(self) -> bool:
        return self.assimilate_state == AssimilateState.DONE

    @property
    def is_settled(self) -> bool:
        """Whether it is assimilated, all its tasks are validated, and file_deleter is done."""
        return self.file_delete_state >= FileDeleteState.DONE

    def upload(self, project: Project) -> bytes:
        """Reads the canonical result. `OSError` means try later; `ProjectError` that it is lost."""
        if (canonical := self.canonical) is None:
            raise ProjectError(self.failure)
        output = canonical.output(project)
        try:
            return read_compressed(output)
        except OSError as error:
            # With its folder gone too, it is the storage that is away.
            gone = isinstance(error, FileNotFoundError) and output.parent.is_dir()
            if gone or canonical.is_stale:
                raise ProjectError(f"its result {output.name} is lost: {error.strerror}") from None
            raise

    def deferred(self, project: Project) -> list[Task]:
        """Tasks that lack a verdict although they match enough others: the server's fault."""
        waiting = [task for task in self.tasks if task.awaits_verdict and not task.is_stale]
        if canonical := self.canonical:
            agreed = _fingerprint(project, canonical) if waiting else None
            return [task for task in waiting if _fingerprint(project, task) == agreed]
        if self.error_mask & ~_OUT_OF_REPLICAS.value or len(waiting) < self.min_quorum:
            return []
        fingerprints = {task: _fingerprint(project, task) for task in waiting}
        votes = Counter(fingerprints.values())
        return [task for task in waiting if votes[fingerprints[task]] >= self.min_quorum]

    def remove_uploads(self, project: Project) -> None:
        """Removes a settled workunit's rejected uploads, which file_deleter leaves behind."""
        for task in self.tasks:
            if task.outcome in (Outcome.VALIDATE_ERROR, Outcome.NO_REPLY):
                task.output(project).unlink(missing_ok=True)


def _fingerprint(project: Project, task: Task) -> bytes | None:
    """Hashes a task's output. Unreadable ones count as alike, as they may be once readable."""
    try:
        return hashlib.sha256(read_compressed(task.output(project))).digest()
    except (OSError, ProjectError, FormatError):
        return None
