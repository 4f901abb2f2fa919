"""Run by context.c in the user's Python once that has started CUDA. That Python may be old, and lacks the harness."""

from __future__ import annotations

import atexit
import ctypes
import os
import sys
from _thread import get_native_id
from collections import OrderedDict
from typing import Any

_FRAMEWORKS = ("torch", "triton", "cupy", "numba", "numba_cuda", "jax")


class _Hook:
    """It finds no module. As an importer, it gets to look again whenever the program imports one."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"])
        # What to do to a module once it has defined a name.
        self._waiting: dict[tuple[str, str], Any] = {("triton.runtime.autotuner", "Autotuner"): self._mark_searches}
        # From another thread, the pool would end at a different array in each run.
        if "PYTORCH_NO_CUDA_MEMORY_CACHING" in os.environ and get_native_id() == os.getpid():
            self._waiting["cupy", "get_default_memory_pool"] = self._leave_the_pool
        self._searches = 0

    def find_spec(self, *_: object) -> None:
        for module, name in list(self._waiting):
            if name in getattr(sys.modules.get(module), "__dict__", ()) and (
                adapt := self._waiting.pop((module, name), None)
            ):
                adapt(sys.modules[module])

    def note_versions(self) -> None:
        for name in _FRAMEWORKS:
            if version := getattr(sys.modules.get(name), "__version__", None):
                self._library.cuda_evidence_note_framework(name.encode(), str(version).encode())

    def exit(self, status: int, leave: Any = os._exit) -> None:
        """A worker that multiprocessing forked ends without running exit handlers."""
        self._library.cuda_evidence_finish()
        leave(status)

    def _leave_the_pool(self, cupy: Any) -> None:
        if getattr(cupy.cuda.get_allocator(), "__self__", None) is cupy.get_default_memory_pool():
            cupy.cuda.set_allocator(None)

    def _mark_searches(self, module: Any) -> None:
        bench = module.Autotuner._bench

        def marked(tuner: Any, *args: object, **kwargs: object) -> object:
            # Triton makes a plain dict for each call of the kernel, so another type marks a search that has begun.
            if not isinstance(tuner.nargs, OrderedDict):
                self._searches, tuner.nargs = self._searches + 1, OrderedDict(tuner.nargs)
            self._library.cuda_evidence_set_tuning(self._searches)
            try:
                return bench(tuner, *args, **kwargs)
            finally:
                self._library.cuda_evidence_set_tuning(0)

        module.Autotuner._bench = marked
        # A choice that was kept on disk would hide the other variants.
        module.Autotuner.check_disk_cache = lambda tuner, key, configs, run_search: run_search()


if __name__ == "cuda_evidence_hook":
    hook = _Hook()
    hook.find_spec()
    sys.meta_path.insert(0, hook)
    atexit.register(hook.note_versions)
    vars(os)["_exit"] = hook.exit
