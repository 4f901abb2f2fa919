"""An author's statement of where a program was run, such as "Verified 2026-03-04 on a Tesla T4, driver 595.84"."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from harness.text import lazy_regex

_OPENING = lazy_regex(r"(?i)(?<!not )(?<!never )(?<!not yet )\b(?:verified|tested)\b|^\W*(?:GPU|device)\W*:")
# What `docs` writes for an observed run is no statement of the author's.
_OBSERVED = lazy_regex(r"Verified on \d{4}-\d\d-\d\d: .* \((?:compute capability [\d.]+|gfx\w+)\), driver ")
_MARKUP = lazy_regex(r"^[\s/#*>!<-]+|[*`]|-->|\*/")
_BRAND = r"(?:(?i:NVIDIA|Tesla|GeForce|Quadro|AMD|Instinct|Radeon) )"
_GPU = lazy_regex(
    rf"\b{_BRAND}*(?:(?i:RTX|GTX|RX)(?i: PRO)?[ -]?A?\d{{3,4}}(?i:Ti)?|(?i:TITAN) \w+"
    r"|(?:[AKLMP]\d\d|[ABHPV][1-8]00|G[BH]\d{2,3}|MI\d{2,3}|[LPT]4)[A-Z]?\b)"
    r"(?:[- ](?:D|(?i:Ti|Super|XTX?|SXM\d?|PCIe|NVL|HBM\de?|\d+ ?GB|SFF|Ada|Generation|Blackwell|Mobile|Laptop(?: GPU)?"
    r"|(?:with )?Max-Q(?: Design)?|(?:Workstation|Server) Edition))\b)*"
)
_DRIVER = lazy_regex(r"(?i)\bdriver(?: version)?\W{1,3}[rv]?(\d{3}(?:\.\d+){0,2})\b|\b(\d{3}\.\d+(?:\.\d+)?) driver")
_CUDA = lazy_regex(r"(?i)\b(?:CUDA(?: toolkit)?|nvcc)\W{1,3}v?(\d{1,2}\.\d)\b")
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = lazy_regex(
    rf"(?<![\w.])(?:20\d\d[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]20\d\d|\d\d?/\d\d?/\d\d|20\d\d-\d\d"
    rf"|(?:{_DAY}[ -])?{_MONTH},?[ -](?:{_DAY},? )?20\d\d)(?!\d)",
    re.IGNORECASE,
)
_LONGEST = 6


class RunStatement(NamedTuple):
    """`line` counts from 1. `date` is as it was written."""

    line: int
    gpu: str
    driver: str | None
    cuda: str | None
    date: str | None


def read_statements(lines: Sequence[str]) -> list[RunStatement]:
    """Each runs to the end of its paragraph or comment, and names a GPU."""
    found = []
    for index, line in enumerate(lines):
        if not _OPENING.search(line) or _OBSERVED.search(line):
            continue
        words = [_MARKUP.sub("", line)]
        for later in () if "by the author:" in line else lines[index + 1 : index + _LONGEST]:
            text = _MARKUP.sub("", later)
            if (
                not text.strip()
                or _leader(later) != _leader(line)
                or (_OPENING.search(later) and _GPU.search(words[0]))
            ):
                break
            words.append(text)
        text = " ".join(" ".join(words).split())
        if gpu := _GPU.search(text):
            driver, cuda, date = (pattern.search(text) for pattern in (_DRIVER, _CUDA, _DATE))
            found.append(
                RunStatement(index + 1, gpu[0], driver and (driver[1] or driver[2]), cuda and cuda[1], date and date[0])
            )
    return found


def _leader(line: str) -> str:
    """Equal for the lines of one comment, and for none of the code after it."""
    text = line.strip()
    return "//" if text.startswith("//") else "#" if text.startswith("# ") else "code" if text[:1] == "#" else ""
