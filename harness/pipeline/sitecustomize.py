"""Loaded by a Python that a case starts in a copy of the checkout, so that an editable install leads into the copy.

It runs in the user's interpreter, which may be older than ours and lacks the harness.
"""

from __future__ import annotations

import os
import site
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any


def _moved(path: str) -> str:
    """A virtual environment may lie in the checkout too, and stays where it is."""
    real, top = Path(path).resolve(), Path(os.environ["CUDA_EVIDENCE_CHECKOUT"])
    copy = Path(os.environ["CUDA_EVIDENCE_COPY"])
    if top not in (real, *real.parents) or copy in (real, *real.parents):
        return path
    moved = copy / real.relative_to(top)
    return path if moved.resolve() == real else str(moved)


class _Finder:
    """An editable install may map its packages by a finder of its own, and not by `sys.path`."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        finders = (each for each in sys.meta_path[sys.meta_path.index(cls) + 1 :] if hasattr(each, "find_spec"))
        spec = next(filter(None, (each.find_spec(name, path, target) for each in finders)), None)
        if spec and spec.has_location and spec.origin and (moved := _moved(spec.origin)) != spec.origin:
            if not Path(moved).exists():
                raise ModuleNotFoundError(f"No module named {name!r}", name=name)
            return spec_from_file_location(name, moved)
        return spec


if __name__ == "sitecustomize":
    if installed := os.environ.get("CUDA_EVIDENCE_SITE"):
        # What `setup` installed comes before what the interpreter has.
        known = list(sys.path)
        site.addsitedir(installed)
        sys.path.sort(key=known.__contains__)
    sys.path[:] = [_moved(path) for path in sys.path if path != str(Path(__file__).parent)]
    sys.meta_path.insert(0, _Finder)
    if (hidden := PathFinder.find_spec(__name__)) and hidden.loader:
        hidden.loader.exec_module(module_from_spec(hidden))
