"""A runner for a stranger's code, which must not lead the harness to files outside its own folder."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from harness.machine.runners.base import Command, Completed, Runner, Sandbox


class ConfinedRunner(Runner):
    """A build asks to mount whatever its sources include, so while `readable` is set, only that and `folder` are."""

    def __init__(self, inner: Runner, folder: Path, readable: Sequence[Path] | None) -> None:
        self.name, self.readable, self._inner, self._folder = inner.name, readable, inner, folder

    def run(self, command: Command, sandbox: Sandbox) -> Completed:
        if self.readable is not None:
            allowed = (self._folder, *self.readable)
            mounts = (mount for mount in sandbox.mounts if any(map(mount.path.is_relative_to, allowed)))
            sandbox = replace(sandbox, mounts=tuple(mounts))
        completed = self._inner.run(command, sandbox)
        self._remove_traps(self._folder)
        return completed

    def _remove_traps(self, folder: Path) -> None:
        """The harness reads what a command left. A link could lead it to the solution, and a pipe would block it."""
        for path in folder.iterdir():
            if path.is_dir() and not path.is_symlink():
                self._remove_traps(path)
            elif not (Path(os.path.realpath(path)).is_relative_to(self._folder) and (path.is_file() or path.is_dir())):
                path.unlink()

    def __eq__(self, other: object) -> bool:
        """A tool that worked for the solution is not probed again, nor replaced because a submission made it fail."""
        return other is self or other is self._inner

    def __hash__(self) -> int:
        return hash(self._inner)

    def image_id(self, image: str | None, /) -> str | None:
        return self._inner.image_id(image)

    def close(self) -> None:
        self._inner.close()
