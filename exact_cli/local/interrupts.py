"""Puts Ctrl-C off until the store is between transactions."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType


@contextmanager
def deferred_interrupts() -> Iterator[Callable[[], bool]]:
    """Yields whether a signal has come; `KeyboardInterrupt` then follows the block's end.

    Raised at any moment, it can leave a transaction's lock held, or be dropped by a finaliser.
    A second signal does not wait. Those that are ignored or handled otherwise are left alone.
    """
    interrupted = False

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal interrupted
        if interrupted:
            raise KeyboardInterrupt
        interrupted = True

    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGINT, signal.SIGTERM:
                if signal.getsignal(number) is signal.default_int_handler:
                    restore.callback(signal.signal, number, signal.signal(number, interrupt))
        yield lambda: interrupted
    if interrupted:
        raise KeyboardInterrupt
