"""Evidence as a git revision has it."""

import subprocess
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from harness.errors import UsageError
from harness.evidence.codec import STAGE_FILES, decode_cell
from harness.evidence.records import Evidence
from harness.locations import EVIDENCE_FOLDER
from harness.text import decode_output


def git(root: Path, *args: str, stdin: bytes = b"") -> bytes:
    try:
        done = subprocess.run(["git", "-C", str(root), *args], input=stdin, capture_output=True, check=False)
    except FileNotFoundError as error:
        raise UsageError("git is not installed", "install it to read earlier evidence") from error
    if done.returncode:
        raise UsageError(f"git: {decode_output(done.stderr).strip()}", "name a revision of the project's repository")
    return done.stdout


def evidence_at(root: Path, revision: str, keys: Collection[str]) -> dict[str, Evidence]:
    """Those of these cells that the revision holds."""
    listing = git(root, "ls-tree", "-r", "-z", "--end-of-options", revision, f"{EVIDENCE_FOLDER}/")
    blobs = {}
    for entry in filter(None, decode_output(listing).split("\0")):
        description, _, path = entry.partition("\t")
        key, _, name = path.removeprefix(f"{EVIDENCE_FOLDER}/").rpartition("/")
        if key in keys and name in STAGE_FILES:
            blobs[key, name] = description.split()[2]
    stream = git(root, "cat-file", "--batch", stdin="".join(f"{blob}\n" for blob in blobs.values()).encode())
    cells: dict[str, dict[str, bytes]] = defaultdict(dict)
    position = 0
    for key, name in blobs:
        start = stream.index(b"\n", position) + 1
        end = start + int(stream[position:start].split()[2])
        cells[key][name], position = stream[start:end], end + 1
    return {key: decode_cell(files, f"{revision}:{EVIDENCE_FOLDER}/{key}") for key, files in cells.items()}
