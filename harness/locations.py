"""Where the harness keeps things."""

import os
from pathlib import Path

from harness.errors import UsageError

PROJECT_FILE = "harness.toml"
EVIDENCE_FOLDER = "evidence"
STATE_FOLDER = ".cuda-evidence"


def cache_folder() -> Path:
    """Toolkits and builds, shared by all of a user's projects."""
    if chosen := os.environ.get("CUDA_EVIDENCE_CACHE"):
        try:
            return Path(chosen).expanduser().resolve()
        except RuntimeError as error:  # an unknown ~user, or a loop of links
            raise UsageError(f"CUDA_EVIDENCE_CACHE is {chosen!r}, which leads nowhere", "fix or unset it") from error
    import platformdirs

    return platformdirs.user_cache_path("cuda-evidence").resolve()


def containers_folder() -> Path:
    """Image recipes and toolkit locks: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).resolve().parent
    beside = package.parent / "containers"
    return beside if (package.parent / "pyproject.toml").is_file() and beside.is_dir() else package / "containers"


def state_folder(root: Path) -> Path:
    """What a project keeps out of git: the last results, profiler reports, drafts."""
    folder = root / STATE_FOLDER
    ignore = folder / ".gitignore"
    if not ignore.is_file() or not ignore.stat().st_size:
        folder.mkdir(exist_ok=True)
        ignore.write_bytes(b"*\n")
    return folder
