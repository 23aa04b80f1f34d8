"""A Ctrl-C that cannot get lost."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType


@contextmanager
def remembering_interrupts() -> Iterator[Callable[[], None]]:
    """Yields a check that raises `KeyboardInterrupt` again, if a signal has raised it before.

    Python drops an exception that is raised while a finaliser runs, and the store's library has
    many. Signals that are ignored, or that the program handles in its own way, are left alone.
    """
    interrupted = False

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    def check() -> None:
        if interrupted:
            raise KeyboardInterrupt

    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGINT, signal.SIGTERM:
                if signal.getsignal(number) is signal.default_int_handler:
                    restore.callback(signal.signal, number, signal.signal(number, interrupt))
        yield check
