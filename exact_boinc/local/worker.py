"""A worker process. It is sent (job, data) and answers (result, reason for failure).

Its arguments are the threads for a job, the choice of device, and its turn among equal devices.
Empty data means the same as before. It ends the moment its input closes, so it cannot outlive its
runner, however that dies.
"""

import os
import struct
import sys
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from threading import Thread
from typing import IO, cast

from exact_core.errors import ExactError
from exact_core.jobs import run_job
from exact_core.training.accelerator import Accelerator
from exact_core.training.devices import DeviceChoice, find_accelerator

_SIZES = struct.Struct("<QQ")


def send(pipe: IO[bytes], first: bytes, second: bytes) -> None:
    """Writes a message, which in either direction is two byte strings."""
    pipe.writelines([_SIZES.pack(len(first), len(second)), first, second])
    pipe.flush()


def receive(pipe: IO[bytes]) -> tuple[bytes, bytes]:
    first, second = _SIZES.unpack(_read(pipe, _SIZES.size))
    return _read(pipe, first), _read(pipe, second)


def _read(pipe: IO[bytes], size: int) -> bytes:
    content = pipe.read(size)
    if len(content) < size:
        raise BrokenPipeError
    return content


def _listen(requests: SimpleQueue[tuple[bytes, bytes]]) -> None:
    # Not sys.stdin: Python aborts if it shuts down while a thread holds that file's lock.
    with suppress(OSError), open(sys.stdin.fileno(), "rb", closefd=False) as pipe:
        while True:
            requests.put(receive(pipe))
    os._exit(0)


@cache
def own_accelerator(choice: DeviceChoice, turn: int) -> Accelerator | None:
    return find_accelerator(choice, lambda text: print(f"note: {text}", file=sys.stderr), turn)


def _answer(job: bytes, data: bytes) -> tuple[bytes, bytes]:
    threads, choice, turn = sys.argv[1:]
    try:
        accelerator = own_accelerator(cast(DeviceChoice, choice), int(turn))
        return run_job(job, data, threads=int(threads), accelerator=accelerator), b""
    except ExactError as error:
        return b"", str(error).encode()
    except MemoryError:
        return b"", b"the worker ran out of memory"


def main() -> None:
    requests: SimpleQueue[tuple[bytes, bytes]] = SimpleQueue()
    listener = Thread(target=_listen, args=[requests], daemon=True)
    listener.start()
    data = b""
    # A driver that prints must not spoil the answers.
    answers = os.dup(sys.stdout.fileno())
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    with suppress(BrokenPipeError), os.fdopen(answers, "wb") as pipe:
        while True:
            job, new_data = requests.get()
            data = new_data or data
            send(pipe, *_answer(job, data))
    listener.join()


if __name__ == "__main__":
    main()
