"""Output for a terminal or a log: progress on standard error, and plain tables."""

import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

_REDRAW_SECONDS = 0.2
_LOG_SECONDS = 10.0
_SLOW_SECONDS = 2.0
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[..., None]]:
    """Shows a live bar on a terminal, and a line now and then in a log.

    Yields `show(fraction, details, seconds_left=None)`; the time left is otherwise guessed.
    """
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    text = TextColumn("{task.description}", markup=False)
    bar = Progress(BarColumn(12), text, console=console, disable=not console.is_terminal)
    task = bar.add_task(title, total=1)
    interval = _REDRAW_SECONDS if console.is_terminal else _LOG_SECONDS
    first: tuple[float, float] | None = None
    shown_at, line = -interval, ""

    def show(fraction: float, details: str = "", seconds_left: float | None = None) -> None:
        nonlocal first, shown_at, line
        now = time.monotonic()
        first = first or (now, fraction)
        if now - shown_at < interval and fraction < 1:
            return
        if seconds_left is None and fraction > first[1]:
            seconds_left = (now - first[0]) * (1 - fraction) / (fraction - first[1])
        left = "" if seconds_left is None else f"{timedelta(seconds=round(seconds_left))} left"
        previous, line = line, f"{title}: {', '.join(filter(None, [details, left])) or 'started'}"
        bar.update(task, completed=fraction, description=line)
        if not console.is_terminal and line != previous:
            console.print(line)
        shown_at = now

    with bar:
        yield show


@contextmanager
def slow_progress(title: str) -> Iterator[Callable[[int, int], None]]:
    """Yields `show(done, total)`. A bar appears only once a step proves slow, and ends with it."""
    began: float | None = None
    bar: Callable[..., None] | None = None

    def show(done: int, total: int) -> None:
        nonlocal began, bar
        began = began or time.monotonic()
        if not bar and done < total and time.monotonic() - began > _SLOW_SECONDS:
            bar = shown.enter_context(progress_bar(title))
        if bar:
            bar(done / total, f"{done:,} of {total:,}")
        if done >= total:
            shown.close()
            began = bar = None

    with ExitStack() as shown:
        yield show


def text_table(rows: Sequence[Mapping[str, str]]) -> str:
    """Lays out rows that map the same headings to their cells, without any empty column."""
    columns = [[heading, *(_harmless(row[heading]) for row in rows)] for heading in rows[0]]
    padded = [_padded(column) for column in columns if any(column[1:])]
    return "\n".join("  ".join(line).rstrip() for line in zip(*padded, strict=True))


def _padded(column: list[str]) -> list[str]:
    width = max(map(len, column))
    return [cell.ljust(width) for cell in column]


def status_text(status: Mapping[str, Any], lines: Mapping[str, str]) -> str:
    """Returns a study's name and state, over a line for each heading and for any trouble."""
    trouble = {"failed": status["failure"], "diagnosis": status.get("diagnosis")}
    lines = {**lines, **{heading: text for heading, text in trouble.items() if text}}
    title = f"{status['kind'].capitalize()} {status['name']}: {status['state']}"
    shown = [title, *(f"  {heading:<11}{text}" for heading, text in lines.items())]
    return "\n".join(map(_harmless, shown))


def _harmless(text: str) -> str:
    """Spells out control characters, with which a submitter's text could command the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)
