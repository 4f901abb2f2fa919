"""Lines in which a program says that it failed, whatever its exit status."""

import re
from collections.abc import Iterable

from harness.project.compare import CompareSettings
from harness.readers.transcript import without_colour

_FAULTS = r"(?:errors?|failures?|fails|failed|mismatch(?:es|ed)?|incorrect|wrong|differences|discrepancies)(?:\(s\))?"
_CHECKS = r"(?:correct(?:ness)?|match(?:es|ed)?|valid|verified|verification|validation|pass(?:ed)?|success|sorted|ok)"
_ZERO = r"(?:0+(?:\.0+)?(?![\w.]*\d|x)|none|no|false|n/a)\b"
_REAL = r"[-+]?(?:\d+\.\d|\d+e[-+]?\d)"

# Most lines hold none of these, and cost one search.
_SUSPECT = re.compile(
    r"fail|err|match|correct|wrong|valid|verif|pass|success|sorted|ok\b|assert|fatal|abort|fault|_status_|differ"
    r"|discrepanc|illegal|memory|misaligned|kernel image|capable|insufficient|terminat|traceback|exception|expected"
    r"|resources|timed out|unsupported|equal|[✗✘❌]"
)

# Wording that only looks like failure. It is blanked out, and the rest of its line is still read.
_HARMLESS = re.compile(
    "|".join(
        (
            rf"(?<![\w.:=#])(?<![:=] )0(?:/\d+| (?:out )?of \d+)? (?:[a-z]+ ){{0,2}}{_FAULTS}(?! ?[:=(]| at\b| with\b| to\b)",
            rf"\b(?:no|zero|without|none|never|not|nothing)(?: [a-z]+){{0,2}}? {_FAULTS}(?: or {_FAULTS})?",
            rf"\b{_FAULTS}(?: [a-z]+){{0,2}} ?[:=]\s*(?:{_ZERO}(?! ?[a-z!])|(?:cuda_?|hip)?success\b|no error)",
            rf"\b(?:error|mismatch|failure)(?: rate| ratio)? ?[:=]?\s*{_REAL}[\d.e+-]*(?![\d.e+-]| ?(?:!=|vs|>))",
            r"\b(?:max(?:imum)?|min|mean|avg|average|rms|abs(?:olute)?|rel(?:ative)?|l[12]|linf|squared?|standard"
            r"|numerical|round(?:ing|-?off)|approximation|estimated)\.?[ _-]err(?:or)?s?\b(?!\W*-?(?:nan|inf)\b)",
            r"\bpass(?:ed)? ?(?:/|or) ?fail(?:ed)?|\bfail-?(?:safe|fast|over)\b|\bpage[ -]faults?",
            r"\b(?:if|when|unless|may|might|can|could|will|would|should|to|on|upon)(?: [a-z]+){0,3}? fail(?:s|ures?)?\b",
            r"\b(?:cuda|hip)error_t\b",
        )
    )
)
_DELIBERATE = re.compile(r"\bas expected\b|\(expected\)|\bexpected (?:[a-z]+ ){0,3}(?:error|failure)|\bintentional")
_ADVICE = re.compile(r"\s*(?:[-*•]|\d+[.)]|(?:tip|hint|note|usage):)\s")
_HEADING = re.compile(r"\s*(?:[=#*-]{2,}|(?:test(?:ing)?|demonstrating|checking|example|demo)\b)")

_LOUD = re.compile(
    r"(?<![A-Za-z_-])(?:FAIL(?:ED|URE)?|MISMATCH|INCORRECT|WRONG|FATAL|NOT OK)(?![A-Za-z_]| [A-Z]{4,}ING)"
    r"|\bERROR\b(?! [A-Z]{2,})"
)
_STATUS_NAME = re.compile(
    r"\b(?:cuda|hip)Error(?!NotReady|PeerAccessAlreadyEnabled)[A-Z]\w+|\b(?:CUDA|NVRTC|NVML)_ERROR_(?!NOT_READY)[A-Z]"
    r"|\b(?:CU|HIP|ROC)[A-Z]+_STATUS_(?!SUCCESS)[A-Z]|\bCUFFT_(?:INVALID|ALLOC|EXEC|SETUP|INTERNAL)_"
    r"|\bnccl(?:UnhandledCuda|System|Internal)Error|^[\w.]*[a-z](?:Error|Exception): \D"
)
_RUNTIME_MESSAGE = re.compile(
    r"illegal memory access|illegal instruction|unspecified launch failure|no kernel image|device-side assert"
    r"|invalid (?:configuration argument|device (?:function|ordinal|symbol|pointer)|resource handle|argument\b)"
    r"|too many resources requested|no (?:cuda|rocm)-capable device|driver version is insufficient|launch timed out"
    r"|unsupported toolchain|[:(] ?(?:out of memory|misaligned address)|^out of memory|cuda out of memory"
    r"|segmentation fault|terminate called|^traceback \(most recent|^aborted\b|floating point exception"
)
_VERDICT = re.compile(
    "|".join(
        (
            r"\bfailed\b|(?:[:=] ?|\.\.\. ?|^\W*)(?:fail|failure|incorrect|wrong|mismatch|error)[\s!.)\]]*$",
            r"\b(?:test|check|verification|validation|assert(?:ion)?|cuda|launch|allocation) (?:failure|fails?)\b(?!s)",
            r"(?:^\W*|[:\]] )(?:fatal|err(?:or)?) ?[:!,]|^\W*error (?:at|in|on|while|during|code|\d+|[a-z]+ing (?!demo))\b(?<!handling )(?<!checking )",
            r"\b(?:cuda|hip|cu[a-z]{3,6}|nccl|gpu|kernel|launch|runtime|api|fatal|data|verification|validation|sync"
            r"|allocation|last)[ _]error(?: ?[:!@(]| (?:at|in|on|code|\d+)\b)|gpuassert|\b(?:returned|with) error(?: code)? \d",
            r"\bmismatch(?:es)?(?: ?[:!@(\[]| (?:at|in|on|for|found|detected|seen|between)\b| \w+ ?=|\W*$)",
            rf"(?<![\w.])[1-9]\d*(?:/\d+| (?:out )?of \d+)? (?:(?:total|tests?|elements?|values?) )?{_FAULTS}(?![a-z]| ?[:=] ?\d)",
            r"\b(?:errors|failures|mismatches|(?:error|mismatch|failure)[ _]count)(?: found| detected)? ?[:=]\s*[1-9]\d*(?![\d.e])",
            r"\b(?:errors?|mismatch(?:es)?) (?:was |were )?(?:found|detected|occurred)\b",
            r"\b(?:do(?:es)?|did)(?: not|n't) (?:match|pass)|\b(?:results?|outputs?|arrays?|values?) differs?\b",
            r"\b(?:results?|outputs?|answers?|values?|sum|arrays?) (?:is |are |was )?(?:incorrect|wrong|not (?:correct|equal|sorted))",
            r"(?:^\W*|: )(?:incorrect|wrong) (?:results?|outputs?|answers?|values?|sum)\b",
            rf"\b{_CHECKS}(?: ?[:=?]){{1,2}}\s*(?:no|false|✗|✘|❌)(?! ?[a-z])",
            r"\b(?:error|diff(?:erence)?)\W{1,4}-?(?:nan|inf)\b",
        )
    )
)
# A cross that opens a line of advice, or stands for a missing feature, is no verdict.
_CROSS = re.compile(
    r"[\d)\]]\s*[✗✘❌]\W*$|(?:test|check|result|verif|valid|correct|status)[^✗✘❌]{0,60}[✗✘❌]|^\W*[✗✘❌].{0,60}(?:expected|got)\b"
)


def failure_lines(lines: Iterable[str], settings: CompareSettings) -> list[str]:
    """The lines that report a failure. `not_failures` has the last word."""
    return [
        line
        for line in lines
        if (any(re.search(pattern, line) for pattern in settings.failures) or _reports_failure(line))
        and not any(re.search(pattern, line) for pattern in settings.not_failures)
    ]


def _reports_failure(line: str) -> bool:
    if not _SUSPECT.search(line.lower()):
        return False
    text = " ".join(without_colour(line).split())
    # Lowering may change the length of other alphabets, and positions must hold.
    lower = re.sub("[A-Z]+", lambda word: word[0].lower(), text)
    if _DELIBERATE.search(lower) and not re.search(r"\bnot\b|n't\b|\bbut\b", lower):
        return False
    blanked = _HARMLESS.sub(lambda match: "~" * len(match[0]), lower)
    cased = "".join(new if new == "~" else old for old, new in zip(text, blanked, strict=True))
    if _LOUD.search(cased):
        return True
    if _ADVICE.match(lower) and not re.search(r"failed\W*$|: (?:fail|no|false)\W*$|\d ?(?:!=|vs)", blanked):
        return False
    if _STATUS_NAME.search(cased) or _VERDICT.search(blanked) or _CROSS.search(blanked):
        return True
    return bool(_RUNTIME_MESSAGE.search(blanked)) and (": " in lower or not _HEADING.match(lower))
