"""Messages between a runner and its worker processes: two byte strings each."""

import struct
from typing import IO

_SIZES = struct.Struct("<QQ")


def send(pipe: IO[bytes], first: bytes, second: bytes) -> None:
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
