"""The lines of source that a record's errors point to. A new comment moves them, and changes no fingerprint."""

import hashlib
import posixpath
from pathlib import Path

from harness.model.records import Build, Run, Sanitize, StageRecord
from harness.project.load import source_reader
from harness.readers.source import normalised_code
from harness.text import lazy_regex

_PLACE = lazy_regex(r"(?<![\w.+-])([\w.+-]+\.\w+(?::cell \d+)?)(?::|\(|,? line )(\d{1,9})")


def error_lines(root: Path, record: StageRecord) -> str:
    """A hash of the code that is on those lines today. It is empty for a record with no errors."""
    texts: list[str] = []
    if isinstance(record, Build):
        texts = list(map(str, record.errors))
    elif isinstance(record, Sanitize):
        texts = [f"{each.file}:{each.line} {each.message}" for tool in record.reports.values() for each in tool.errors]
    elif isinstance(record, Run) and record.expected:
        texts = [line for sample in record.samples for line in (*sample.stdout, *sample.stderr)]
    read, lines = source_reader(root), []
    for name, number in sorted({place for text in texts for place in _PLACE.findall(text)}):
        file, colon, cell = name.partition(":")
        # A program may print a path from any folder.
        for path in sorted({each.partition(":")[0] for each in record.inputs.files}):
            if posixpath.basename(path).endswith(file):
                lines.append(f"{name}:{number} {normalised_code(read(path + colon + cell, int(number)) or '')}")
    return hashlib.sha256("\n".join(lines).encode(errors="replace")).hexdigest()[:16] if lines else ""
