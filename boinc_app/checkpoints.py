"""A task's two newest checkpoints, kept in its slot."""

import sys
from functools import partial
from pathlib import Path

from exact_core import jobs
from exact_core.errors import FormatError
from exact_core.files import remove, replace, write_atomically
from exact_core.job_kind import Run
from exact_core.training.accelerator import Accelerator


class Checkpoints:
    def __init__(self, slot: Path) -> None:
        self._slot = slot
        self._newest = slot / "checkpoint"
        self._previous = slot / "checkpoint.previous"

    def resume(
        self, job: bytes, data: bytes, threads: int = 1, gpu: Accelerator | None = None
    ) -> Run:
        """Starts the job from its newest whole checkpoint, or from the beginning if it has none."""
        start = partial(jobs.start, job, data, threads=threads, accelerator=gpu)
        for unfinished in self._slot.glob(".*.partial"):
            remove(unfinished)
        for path in self._newest, self._previous:
            if not path.exists():
                continue
            try:
                run = start(path.read_bytes())
            except FormatError:
                print(f"Passing over {path.name}: it is damaged or another job's.", file=sys.stderr)
                remove(path)  # Or the next save would keep it in place of the good one.
            else:
                print(f"Resuming from {path.name} at {run.progress:.1%}.", file=sys.stderr)
                return run
        return start()

    def save(self, run: Run) -> None:
        content = run.checkpoint()
        if self._newest.exists():
            replace(self._newest, self._previous)
        write_atomically(self._newest, content)
