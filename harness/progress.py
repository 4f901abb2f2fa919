"""How long work tells the user what it is doing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """Says nothing. The terminal's own kind overrides both methods; either may be called from any thread."""

    def note(self, message: str) -> None:
        """One line that stays on the screen."""

    @contextmanager
    def task(self, title: str, total: int, *, in_bytes: bool = False) -> Iterator[Callable[[int], None]]:
        """A bar for the length of the block, which calls what it is given with each amount done."""
        yield lambda amount: None
