"""A cell's evidence as files, and back."""

import json
import posixpath
import shlex
from collections.abc import Mapping

import msgspec

from harness.errors import UsageError
from harness.model.records import FORMAT, RECORD_TYPES, Buffers, Evidence, Run, Sample, StageRecord, Versioned
from harness.model.verdicts import Stage
from harness.text import decode_file, has_conflict_markers, lazy_regex, visible

TRANSCRIPT = "transcript.txt"
STAGE_FILES = {f"{stage}.json": stage for stage in Stage}
FILE_NAMES = frozenset({*STAGE_FILES, TRANSCRIPT})

# Nobody reviews more lines than this, and indenting short ones would triple the file and the memory that reads it.
_MOST_INDENTED = 500_000
_LARGE_RUN = 16 << 20
_RESTORE = "restore it with git, or delete its folder and record the cell again"
_LIST_ITEM = lazy_regex(rb"(?ms)^    \{$.*?^    \}")
_NUMBER_LIST = lazy_regex(rb"\[\n((?: +[-+.\deE]+,?\n)+) *\]")


def encode_record(record: StageRecord) -> bytes:
    if isinstance(record, Run) and any(len(each.stdout) + len(each.stderr) > _MOST_INDENTED for each in record.samples):
        return b"".join((b'{"format":%d,' % FORMAT, memoryview(msgspec.json.encode(record))[1:], b"\n"))
    document = {"format": FORMAT, **msgspec.to_builtins(record)}
    text = msgspec.json.format(msgspec.json.encode(document), indent=2)
    if isinstance(record, Buffers):
        # Nobody reads a digest, so each result and each launch takes one line.
        return _LIST_ITEM.sub(lambda match: b"    " + msgspec.json.format(match[0], indent=-1), text) + b"\n"
    return _NUMBER_LIST.sub(lambda match: b"[" + b" ".join(match[1].split()) + b"]", text) + b"\n"


def transcript_of(run: Run) -> str:
    """The first run, for people."""
    sample = run.samples[0]
    lines = [*sample.stdout, *(["--- stderr ---", *sample.stderr] if sample.stderr else [])]
    return visible("\n".join([*lines, ""]))


class _Unmerged(UsageError):
    """A stage's files are a mixture of two recordings, as a merge leaves them."""

    def __init__(self, cause: str, folder: str) -> None:
        super().__init__(
            cause,
            "record the cell again, or take its whole folder from your side (for the other, write MERGE_HEAD). "
            f"In the project's root, run: git restore --source=HEAD --staged --worktree {shlex.quote(folder)}",
        )


def decode_cell(files: Mapping[str, bytes], folder: str, *, unmerged_ok: bool = False) -> Evidence:
    """`files` are a cell's by name; `folder` names the cell in errors. `unmerged_ok` leaves out mixed-up stages."""
    evidence = Evidence()
    for name, stage in STAGE_FILES.items():
        if name not in files:
            continue
        try:
            record = _decode_record(decode_file(files[name]), stage, f"{folder}/{name}")
            if isinstance(record, Run) and TRANSCRIPT in files:
                _check_transcript(decode_file(files[TRANSCRIPT]), record, f"{folder}/{TRANSCRIPT}")
            setattr(evidence, stage, record)
        except _Unmerged:
            if not unmerged_ok:
                raise
    return evidence


def _decode_record(text: str, stage: Stage, name: str) -> StageRecord:
    try:
        version = msgspec.json.decode(text, type=Versioned).format
        if version > FORMAT:
            raise UsageError(
                f"{name} is in evidence format {version}, which is newer than the {FORMAT} that this version reads",
                "upgrade cuda-evidence",
            )
        is_large = stage is Stage.RUN and len(text) > _LARGE_RUN
        record = _decode_large_run(text) if is_large else msgspec.json.decode(text, type=RECORD_TYPES[stage])
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        _refuse_conflict(text, name)
        raise UsageError(f"{name} is damaged: {error}", _RESTORE) from error
    if gap := record.missing_part():
        raise UsageError(f"{name} is damaged: {gap}", _RESTORE)
    return record


def _decode_large_run(text: str) -> Run:
    """A sample at a time, so that equal output is held once. Unlike msgspec, `json` shares one-letter strings."""
    members = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
    samples = msgspec.json.decode(members.pop("samples", b"[]"), type=list[msgspec.Raw])
    run = msgspec.json.decode(msgspec.json.encode(members), type=Run)
    for raw in samples:
        run.samples.append(msgspec.convert(json.loads(bytes(raw)), Sample))
        run.samples[-1].share_lines(run.samples[0])
    return run


def _check_transcript(text: str, run: Run, name: str) -> None:
    # Editors and hooks trim white space, which is harmless. A program may print byte order marks of its own.
    expected = transcript_of(run)
    if text != expected and text.lstrip("\ufeff").split() != expected.lstrip("\ufeff").split():
        _refuse_conflict(text, name)
        cause = f"{name} is not what run.json recorded, so one of them was edited or merged"
        raise _Unmerged(cause, posixpath.dirname(name))


def _refuse_conflict(text: str, name: str) -> None:
    if has_conflict_markers(text):
        raise _Unmerged(f"{name} holds merge-conflict markers", posixpath.dirname(name))
