"""Progress on standard error: bars on a terminal, plain lines when piped."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from harness.progress import Progress
from harness.reports.ci_log import inert
from harness.text import visible

if TYPE_CHECKING:
    import rich.progress

_SECONDS_BETWEEN_LINES = 10


def wants_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def terminal_progress() -> Progress:
    return _Bars() if sys.stderr.isatty() and os.environ.get("TERM") != "dumb" else _Lines()


def _amount(done: float, total: float, in_bytes: bool) -> str:
    return f"{done / 1e6:,.0f} of {total / 1e6:,.0f} MB" if in_bytes else f"{done:,.0f} of {total:,.0f}"


class _Lines(Progress):
    def note(self, message: str) -> None:
        print(inert(visible(message)), file=sys.stderr, flush=True)

    @contextmanager
    def task(self, title: str, total: int, *, in_bytes: bool = False) -> Iterator[Callable[[int], None]]:
        done, due, lock = 0, time.monotonic() + (0 if in_bytes else _SECONDS_BETWEEN_LINES), threading.Lock()

        def advance(amount: int) -> None:
            nonlocal done, due
            with lock:
                done += amount
                if time.monotonic() >= due:
                    due = time.monotonic() + _SECONDS_BETWEEN_LINES
                    self.note(f"{title}: {_amount(done, total, in_bytes)}")

        yield advance


class _Bars(Progress):
    """Tasks of several threads share one display, which is gone when the last ends."""

    def __init__(self) -> None:
        self._display: rich.progress.Progress | None = None
        self._lock = threading.Lock()

    def note(self, message: str) -> None:
        # While a display is live, rich has taken over standard error and prints above the bars.
        print(visible(message), file=sys.stderr, flush=True)

    @contextmanager
    def task(self, title: str, total: int, *, in_bytes: bool = False) -> Iterator[Callable[[int], None]]:
        with self._lock:
            display = self._display = self._display or _start_display()
            task = display.add_task(visible(title), total=total, amount=_amount(0, total, in_bytes))
        done = 0

        def advance(amount: int) -> None:
            nonlocal done
            with self._lock:
                done += amount
                display.update(task, completed=done, amount=_amount(done, total, in_bytes))

        try:
            yield advance
        finally:
            with self._lock:
                display.remove_task(task)
                if not display.tasks:
                    display.stop()
                    self._display = None


def _start_display() -> "rich.progress.Progress":
    from rich import console, progress

    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[amount]}"),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True, markup=False, emoji=False, highlight=False),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )
    display.start()
    return display
