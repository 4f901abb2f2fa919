"""Progress on standard error: bars on a terminal, plain lines when piped. A quick task shows neither."""

import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from harness.progress import Advance, Progress
from harness.reports.ci_log import inert
from harness.text import visible

_SECONDS_BETWEEN_LINES, _SECONDS_BETWEEN_BARS = 10, 0.25
_BAR = "{desc} |{bar:10}| "
# Held for each write, by tqdm too.
_SCREEN = threading.RLock()


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def wants_colour(stream: TextIO) -> bool:
    return _is_terminal(stream) and not os.environ.get("NO_COLOR")


def terminal_progress() -> Progress:
    return _Bars() if _is_terminal(sys.stderr) else _Lines()


def _status(done: int) -> str:
    return "{n_fmt}{unit} of {total_fmt}{unit} ({elapsed} spent" + ", {remaining} left" * bool(done) + "){postfix}"


class _Lines(Progress):
    _erase = ""

    def note(self, message: str) -> None:
        with _SCREEN:
            print(self._erase + inert(visible(message)), file=sys.stderr, flush=True)

    @contextmanager
    def task(self, title: str, total: int, *, in_bytes: bool = False) -> Iterator[Advance]:
        """A thread shows it by the clock, so that a long run is named while it lasts, and a quick one loads no tqdm."""
        meter: dict[str, Any] = {"n": 0, "total": total, "unit": "B" * in_bytes, "unit_scale": in_bytes, "postfix": ""}
        counting, ended = threading.Lock(), threading.Event()

        def advance(amount: int, starting: str = "") -> None:
            with counting:
                meter["n"] += amount
                meter["postfix"] = f"now {visible(starting)}" if starting else meter["postfix"]

        thread = threading.Thread(target=self._show, args=(visible(title), meter, ended), daemon=True)
        thread.start()
        try:
            yield advance
        finally:
            ended.set()
            thread.join()

    def _show(self, title: str, meter: dict[str, Any], ended: threading.Event) -> None:
        began = time.monotonic()
        if meter["unit"]:
            self.note(f"{title}: {meter['total'] / 1e6:,.0f} MB")
        while not ended.wait(_SECONDS_BETWEEN_LINES):
            from tqdm import tqdm

            status = tqdm.format_meter(**meter, elapsed=time.monotonic() - began, bar_format=_status(meter["n"]))
            self.note(f"{title}: {status}")


class _Bars(_Lines):
    # The bars come back at their next turn. tqdm.write would miss one that is opening or closing.
    _erase = "\r\x1b[J"

    def _show(self, title: str, meter: dict[str, Any], ended: threading.Event) -> None:
        if ended.wait(_SECONDS_BETWEEN_BARS):
            return
        from tqdm import tqdm

        # tqdm would draw nothing on a terminal that gives its size as 0.
        width, height = shutil.get_terminal_size()
        tqdm.set_lock(_SCREEN)
        options: dict[str, Any] = meter | {"desc": title, "bar_format": _BAR + _status(0)}
        with tqdm(initial=options.pop("n"), ncols=width - 1, nrows=height, leave=False, **options) as bar:
            while not ended.wait(_SECONDS_BETWEEN_BARS):
                bar.n, bar.bar_format = meter["n"], _BAR + _status(meter["n"] - bar.initial)
                bar.set_postfix_str(meter["postfix"])
