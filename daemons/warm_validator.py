"""Runs BOINC's script_validator beside a Python process that answers its hooks through pipes.

    python -m daemons.warm_validator --project DIR [script_validator's options]

script_validator takes this process's place, so BOINC's signals and pid file reach it. The other
ends when its pipe closes. A hook that finds none starts a Python of its own.
"""

import os
import sys
import traceback
from pathlib import Path

from daemons import validator
from daemons.boinc.suite import ANSWERS, QUESTIONS, STOCK_VALIDATOR


def answer(root: Path, questions: int, answers: int) -> None:
    """A question is a hook's process id and its paths. The answer has that id and a status."""
    with os.fdopen(questions, "rb") as lines:
        for line in lines:
            asker, *paths = os.fsdecode(line).split()
            try:
                status = validator.main(root, *map(Path, paths))
            except Exception:
                traceback.print_exc()
                status = 1
            os.write(answers, f"{asker} {status}\n".encode())


def main(root: Path, options: list[str]) -> None:
    (questions, ask), (hear, answers) = os.pipe(), os.pipe()
    if not os.fork():
        os.close(ask)
        os.close(hear)
        answer(root, questions, answers)
        return
    for name, end in (QUESTIONS, ask), (ANSWERS, hear):
        os.set_inheritable(end, True)
        os.environ[name] = f"/dev/fd/{end}"
    os.execv(root / "bin" / STOCK_VALIDATOR, [STOCK_VALIDATOR, *options])


if __name__ == "__main__":
    main(Path(sys.argv[2]), sys.argv[3:])
