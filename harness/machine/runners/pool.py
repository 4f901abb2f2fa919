"""Running containers, kept for the next command that needs the same one."""

import os
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

from harness.machine.runners.base import RunnerClosed
from harness.machine.runners.engine import Connection

MOST_IDLE = max(6, os.cpu_count() or 1)


class ContainerPool:
    def __init__(self) -> None:
        self.closed = False
        self._changed = threading.Condition()
        self._borrowers = 0
        self._busy: set[Connection] = set()
        # Both are oldest first. Containers that are leaving were told to exit, and nobody waits for them.
        self._idle: dict[Connection, Hashable] = {}
        self._leaving: list[Connection] = []

    @contextmanager
    def lend(self, key: Hashable, start: Callable[[], Connection]) -> Iterator[Connection]:
        """A container whose block raises is never lent again."""
        connection = self._borrow(key)
        try:
            connection = connection or start()
            with self._changed:
                self._refuse_if_closed()
                self._busy.add(connection)
            yield connection
            with self._changed:
                self._refuse_if_closed()
                self._busy.remove(connection)
                self._idle[connection] = key
                connection = self._retire_surplus()
        finally:
            self._finish(connection)

    def close(self) -> None:
        with self._changed:
            self.closed = True
            unused = [*self._idle, *self._leaving]
            self._idle, self._leaving = {}, []
            for connection in (*self._busy, *unused):
                connection.hang_up()
            # Each borrower closes its own. One that is still pulling an image has none, and is not waited for long.
            self._changed.wait_for(lambda: not self._borrowers, timeout=10)
        for connection in unused:
            connection.close()

    def _borrow(self, key: Hashable) -> Connection | None:
        with self._changed:
            self._refuse_if_closed()
            self._borrowers += 1
            connection = next((each for each in reversed(self._idle) if self._idle[each] == key), None)
            if connection:
                del self._idle[connection]
            return connection

    def _retire_surplus(self) -> Connection | None:
        """Tells the oldest idle container to exit if there are too many. Returns one that has had time to do so."""
        if len(self._idle) > MOST_IDLE:
            oldest = next(iter(self._idle))
            del self._idle[oldest]
            oldest.hang_up()
            self._leaving.append(oldest)
        return self._leaving.pop(0) if len(self._leaving) > MOST_IDLE else None

    def _finish(self, unwanted: Connection | None) -> None:
        try:
            if unwanted:
                with self._changed:
                    self._busy.discard(unwanted)
                unwanted.close()
        finally:
            with self._changed:
                self._borrowers -= 1
                self._changed.notify_all()

    def _refuse_if_closed(self) -> None:
        if self.closed:
            raise RunnerClosed
