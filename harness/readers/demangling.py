"""LLVM's demangler, which recurses with no limit: a deeply nested name would overflow the stack and end the process."""

import threading

# Names up to this length fit any stack. Longer ones get a thread with room for a level of nesting at each character.
_SHORT = 2048
_STACK_PER_CHARACTER = 2048
_LONGEST = 1 << 17
_STACK_SIZE_LOCK = threading.Lock()


def demangle(symbol: str) -> str | None:
    """None for what is no mangled name."""
    if not symbol.startswith("_Z") or len(symbol) > _LONGEST:
        return None
    if len(symbol) <= _SHORT:
        return _demangle(symbol)
    from concurrent.futures import ThreadPoolExecutor  # slow to import, and seldom needed

    with _STACK_SIZE_LOCK, ThreadPoolExecutor(1) as pool:
        usual = threading.stack_size(_LONGEST * _STACK_PER_CHARACTER)
        try:
            answer = pool.submit(_demangle, symbol)
        finally:
            threading.stack_size(usual)
    return answer.result()


def _demangle(symbol: str) -> str | None:
    import pycxxfilt

    try:
        return pycxxfilt.itanium_demangle(symbol)
    except ValueError:
        return None
