"""Every exit status, and the errors that lead to one."""

import threading
from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


class ExitStatus(IntEnum):
    OK = 0
    PROBLEM = 1
    USAGE = 2
    INCOMPLETE = 3
    INTERRUPTED = 130


def gravest(statuses: Iterable[ExitStatus]) -> ExitStatus:
    """The most severe of several exit statuses."""
    seen = set(statuses)
    order = (ExitStatus.USAGE, ExitStatus.PROBLEM, ExitStatus.INCOMPLETE)
    return next((status for status in order if status in seen), ExitStatus.OK)


class HarnessError(Exception):
    """A fault that the user can act on: it is shown without a traceback."""

    status = ExitStatus.USAGE

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}; {self.remedy}" if self.remedy else self.cause


class UsageError(HarnessError):
    """A bad command line, project file or input file."""


class Unavailable(HarnessError):
    """Something could not be checked, for example because a tool is missing. Its verdict is `incomplete`."""

    status = ExitStatus.INCOMPLETE


class NotApplicable(HarnessError):
    """Something is left out on purpose. Its verdict is `skipped`."""

    status = ExitStatus.OK


def caught(function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R | HarnessError:
    """A fault as a value, so that it costs only the cells that it concerns."""
    try:
        return function(*args, **kwargs)
    except HarnessError as error:
        return error


def tried_once(function: Callable[P, R]) -> Callable[P, R]:
    """Like `functools.cache`, but a fault is remembered too, so that a hundred cells do not each wait for it."""
    outcomes: dict[object, R | HarnessError] = {}
    lock = threading.Lock()

    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        with lock:
            if (key := (args, *kwargs.items())) not in outcomes:
                outcomes[key] = caught(function, *args, **kwargs)
        if isinstance(outcome := outcomes[key], HarnessError):
            raise outcome.with_traceback(None)
        return outcome

    return call


def perhaps(word: str, known: Iterable[str]) -> str:
    """The remedy for an unknown word: the closest known one, or else a list of them."""
    import difflib

    choices = sorted(known)
    if nearest := difflib.get_close_matches(word.lower(), choices, n=1):
        return f"perhaps you meant {nearest[0]!r}"
    return f"choose from {', '.join(choices[:30])}" if choices else "there is none to choose from"
