"""Runs the jobs in a folder on every code path, under whatever Python and kernel started it."""

import json
import os
import platform
import struct
import sys
from pathlib import Path

from exact_core import jobs
from exact_core.kernel import cnn
from exact_core.kernel.cpu import usable_paths


def finished(run):
    while not run.done:
        run.advance()
    return run.result()


def main(folder):
    for path in usable_paths():
        os.environ["EXACT_SIMD"] = path
        for case in folder.glob("*/"):
            job, data, checkpoint = (
                (case / name).read_bytes() for name in ("job", "data", "checkpoint")
            )
            run, resumed = jobs.start(job, data), jobs.start(job, data, checkpoint)
            while run.progress < resumed.progress:
                run.advance()
            (case / f"{path}.checkpoint").write_bytes(run.checkpoint())
            (case / f"{path}.whole").write_bytes(finished(run))
            (case / f"{path}.resumed").write_bytes(finished(resumed))
    facts = {
        "paths": usable_paths(),
        "kernel": cnn.__file__,
        "python": platform.python_version(),
        "long_bits": 8 * struct.calcsize("l"),
    }
    (folder / "facts.json").write_text(json.dumps(facts, indent=1))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
