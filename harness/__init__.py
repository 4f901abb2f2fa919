"""A reproducibility harness for CUDA lessons, samples and kernels."""

import os

__all__ = ["__version__", "register_sessions"]
__version__ = "0.1.0"


def register_sessions(root: str | os.PathLike[str] = ".") -> None:
    """Add the nox sessions of the project in `root` or above it. Call this from a noxfile."""
    from pathlib import Path

    from harness.sessions import register

    register(Path(root).resolve())
