"""The process that runs a search or a federation on its own machine."""

import os
import socket
import time
from typing import Self

import msgspec
import psutil

# A runner that has given no sign of life for this long is asleep or gone.
SILENCE_SECONDS = 60.0


class Runner(msgspec.Struct, frozen=True):
    host: str
    pid: int
    claimed_at: float

    @classmethod
    def this_process(cls) -> Self:
        return cls(socket.gethostname(), os.getpid(), time.time())

    @classmethod
    def decode(cls, text: str) -> Self:
        return msgspec.json.decode(text, type=cls)

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()

    def __str__(self) -> str:
        return f"process {self.pid} on {self.host}"

    def is_alive(self, heard_at: float | None) -> bool:
        """A process on another machine is judged by its last sign of life."""
        if self.host != socket.gethostname():
            return heard_at is not None and time.time() - heard_at < SILENCE_SECONDS
        try:
            process = psutil.Process(self.pid)
            # A process that started after the claim has only inherited the number. Start times
            # are coarse, hence the slack.
            started_before = process.create_time() < self.claimed_at + 2
            return started_before and process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False
