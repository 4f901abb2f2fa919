"""Runs git, and reads the evidence of earlier revisions."""

import os
import subprocess
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from harness.errors import UsageError
from harness.evidence.codec import STAGE_FILES, decode_cell
from harness.files import EVIDENCE_FOLDER
from harness.model.history import Commit
from harness.model.records import Evidence
from harness.text import decode_output, split_lines

# Git sets these for a hook. They would override -C, and so mislead it in a subfolder or a submodule.
_OF_ONE_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")


def git(root: Path, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
    argv = ["git", "-C", str(root), "--literal-pathspecs", *args]
    inherited = {name: value for name, value in os.environ.items() if name not in _OF_ONE_REPOSITORY}
    try:
        done = subprocess.run(argv, input=stdin, env={**inherited, **(env or {})}, capture_output=True, check=False)
    except FileNotFoundError as error:
        raise UsageError("git is not installed", "install it to read earlier revisions") from error
    if done.returncode:
        raise UsageError(
            f"git: {decode_output(done.stderr).strip()}",
            "check that the project is in a git repository, and that the revision exists",
        )
    return done.stdout


def is_shallow(root: Path) -> bool:
    return git(root, "rev-parse", "--is-shallow-repository").strip() == b"true"


def commits_of(root: Path, case: str) -> list[Commit]:
    """The commits that changed a case's evidence on this branch, oldest first. A merged branch counts as its merge."""
    options = ("--ignore-missing", "--first-parent", "--reverse", "--encoding=UTF-8", "--format=%H%x00%h%x00%s")
    listing = decode_output(git(root, "rev-list", *options, "HEAD", "--", f"{EVIDENCE_FOLDER}/{case}"))
    return [Commit(*line.split("\0", 2)) for line in split_lines(listing) if "\0" in line]


def commits_changing(root: Path, commit: str, files: Collection[str]) -> list[str]:
    """The last few that changed any of the files, newest first."""
    return git(root, "rev-list", "--first-parent", "--max-count=10", commit, "--", *files).decode().split()


def evidence_at(root: Path, revision: str, keys: Collection[str] | None = None, case: str = "") -> dict[str, Evidence]:
    """The cells that the revision holds, of these keys or of this case."""
    folder = Path(EVIDENCE_FOLDER, case).as_posix()
    listing = git(root, "ls-tree", "-r", "-z", "--end-of-options", revision, f"{folder}/")
    blobs = {}
    for entry in filter(None, decode_output(listing).split("\0")):
        description, _, path = entry.partition("\t")
        key, _, name = path.removeprefix(f"{EVIDENCE_FOLDER}/").rpartition("/")
        if name in STAGE_FILES and (key.count("/") == 2 if keys is None else key in keys):
            blobs[key, name] = description.split()[2]
    stream = git(root, "cat-file", "--batch", stdin="".join(f"{blob}\n" for blob in blobs.values()).encode())
    cells: dict[str, dict[str, bytes]] = defaultdict(dict)
    position = 0
    for key, name in blobs:
        start = stream.index(b"\n", position) + 1
        end = start + int(stream[position:start].split()[2])
        cells[key][name], position = stream[start:end], end + 1
    return {key: decode_cell(files, f"{revision}:{EVIDENCE_FOLDER}/{key}") for key, files in cells.items()}
