"""Results as a file: the last check's, or those of another machine."""

import hashlib
from pathlib import Path

import msgspec

from harness.errors import UsageError
from harness.files import STATE_FOLDER, read_text, state_folder, write_atomically
from harness.model.records import FORMAT
from harness.model.results import Results

_KIND = "cuda-evidence results"
_LAST = "last.json"


class _Envelope(msgspec.Struct):
    kind: str
    format: int
    sha256: str
    results: msgspec.Raw


def write_results(path: Path, results: Results) -> None:
    body = msgspec.json.encode(results)
    envelope = _Envelope(_KIND, FORMAT, hashlib.sha256(body).hexdigest(), msgspec.Raw(body))
    data = bytearray()
    msgspec.json.Encoder().encode_into(envelope, data)
    data += b"\n"
    write_atomically(path, data)


def read_results(path: Path) -> Results:
    remedy = "give the file that --results wrote, copied whole"
    try:
        envelope = msgspec.json.decode(read_text(path), type=_Envelope)
        if envelope.format > FORMAT:
            raise UsageError(f"{path} is in the newer format {envelope.format}", "upgrade cuda-evidence")
        if envelope.kind != _KIND or hashlib.sha256(envelope.results).hexdigest() != envelope.sha256:
            raise UsageError(f"{path} does not match its own hash, so it was edited or damaged", remedy)
        return msgspec.json.decode(envelope.results, type=Results)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not a whole results file ({error})", remedy) from error


def save_last(root: Path, results: Results) -> None:
    write_results(state_folder(root) / _LAST, results)


def forget_last(root: Path) -> None:
    """A check that is cut short must not leave an older one to be accepted in its place."""
    (root / STATE_FOLDER / _LAST).unlink(missing_ok=True)


def read_last(root: Path) -> Results:
    path = root / STATE_FOLDER / _LAST
    if not path.is_file():
        raise UsageError("no finished check is pending in this checkout", "run `cuda-evidence verify` first")
    return read_results(path)
