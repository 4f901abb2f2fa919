"""A reproducibility harness for CUDA lessons, samples and kernels."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas

__all__ = ["__version__", "load_evidence", "register_sessions"]
__version__ = "0.1.0"


def register_sessions(root: str | os.PathLike[str] = ".") -> None:
    """Add the nox sessions of the project in `root` or above it. Call this from a noxfile."""
    from pathlib import Path

    from harness.sessions import register

    register(Path(root).resolve())


def load_evidence(root: str | os.PathLike[str] = ".") -> "pandas.DataFrame":
    """The stored evidence of the project in `root` or above it, with one row for each observed number.

    `kind` is value, measurement, metric, resource or trace. `value` is in the base unit `unit`,
    and `sample` counts its runs.
    """
    from pathlib import Path

    from harness.pipeline.export import data_frame
    from harness.project.load import load_project

    return data_frame(load_project(Path(root).resolve(strict=True)))
