"""Lines in which a program says that it failed, whatever its exit status."""

import re
from collections.abc import Collection, Iterable

from harness.model.settings import CompareSettings
from harness.readers.transcript import without_colour
from harness.text import lazy_regex

# Every rule below needs one of these, so most lines cost one search and the rules are compiled only when needed.
_SUSPECT = lazy_regex(
    r"fail|err|match|correct|wrong|valid|verif|pass|success|sorted|assert|fatal|abort|fault|_status_|differ"
    r"|discrepanc|illegal|memory|misaligned|kernel image|capable|insufficient|terminat|traceback|exception|expected"
    r"|resources|timed out|unsupported|equal|cufft_|nan|(?<!o)ok\b|[✗✘❌]"
)

_FAULTS = r"(?:errors?|failures?|fail(?:s|ed)?|mismatch(?:es|ed)?|incorrect|wrong|discrepancies)(?:\(s\)|\b)"
_CHECKS = r"(?:correct(?:ness)?|match(?:es|ed)?|valid|verified|verification|validation|pass(?:ed)?|success|sorted|ok)"
_RESULTS = r"(?:results?|outputs?|answers?|values?|sums?|arrays?)"
_OUT_OF = r"(?: ?/ ?\d+| (?:out )?of \d+)?"
_REAL = r"[-+]?(?:\d+\.\d+(?:e[-+]?\d+)?|\d+e[-+]?\d+)"

# Wording that only looks like failure. It is blanked out, and the rest of its line is still read.
_HARMLESS = (
    # 0 failed, but not "GPU 0 failed"
    rf"(?:^|(?<=[,;:(\[|=>.*-] )|(?<=[(\[])|\b(?:with|found|of|and|has|had|detected|were|got|total) )"
    rf"0{_OUT_OF} (?:[a-z]+ ){{0,2}}{_FAULTS}(?! ?[:=] ?[1-9]| at\b| with\b| to\b)",
    r"(?<![\w.])0 (?:errors|failures|mismatches)\b(?! ?[:=] ?[1-9])|(?<=passed )0 failed",
    rf"\b(?:no|zero|without|none|never|not|nothing)(?: [a-z]+){{0,2}}? {_FAULTS}(?: or {_FAULTS})?",
    rf"\b{_FAULTS}(?: [a-z]+){{0,2}} ?[:=] ?(?:0+(?![\w.])|(?:none|no|false|n/a)\b)(?! ?(?:!=|vs|[a-z]++\b(?! ?[:=]))"
    r"(?<! of)(?<! out))",
    rf"\b{_FAULTS}(?: code)? ?[:=] ?(?:(?:cuda_?|hip)?success\b|no error)|\berror code 0\b",
    # The size of an error, unless it is being set against another number.
    rf"\b(?:error|mismatch|failure)(?: rate| ratio)? ?[:=]? ?(?>{_REAL})(?! ?(?:!=|vs|>|instead))",
    r"\b(?:max(?:imum)?|min|mean|avg|average|rms|abs(?:olute)?|rel(?:ative)?|l[12]|linf|squared?|standard|numerical"
    r"|round(?:ing|-?off)|approximation|estimated)\.?[ _-](?:err(?:or)?s?|mismatch)\b(?!\W{0,4}(?:nan|inf)\b)",
    r"\bpass(?:ed)? ?(?:/|or) ?fail(?:ed)?|\bfail-?(?:safe|fast|over)\b|\b(?:cuda|hip)error_t\b",
    r"\b(?:if|when|unless|may|might|can|could|will|would|should|to|on|upon)(?: [a-z]+){0,3}? fail(?:s|ures?)?\b",
    r"\berror[ -](?:handling|checking|checks?|correction|recovery|analysis|detection|bounds?|tolerance|threshold)\b",
)
_DELIBERATE = r"\bas expected\b|\(expected\)|(?<![\w])expected (?:[a-z]+ ){0,3}(?:error|failure)|\bintentional"
_NEGATED = r"\bnot\b|n't\b|\bbut\b"
_ADVICE = r"(?:[-*•✓]|\d+[.)]|(?:tip|hint|note|usage):) "
_VERDICT_IN_A_LIST = r"failed(?:\W{0,4}$| ?[:(])|: (?:fail|no|false)\W{0,4}$|\d ?(?:!=|vs)|error: |mismatch at"
_HEADING = r"[=#*-]{2,}|(?:test(?:ing)?|demonstrating|checking|example|demo)\b"

# The patterns above and _VERDICTS read lower case; these two read the line as it was printed.
_LOUD = r"(?<![\w-])(?:FAIL(?:ED|URE)?|MISMATCH|INCORRECT|WRONG|FATAL|NOT OK)(?!\w)|\bERROR\b(?! [A-Z]{2,})"
_STATUS_NAMES = (
    r"\b(?:cuda|hip)Error(?!NotReady|PeerAccessAlreadyEnabled)[A-Z]\w+|\b(?:CUDA|NVRTC|NVML)_ERROR_(?!NOT_READY)[A-Z]",
    r"\b(?:CU|HIP|ROC)[A-Z]{2,9}_STATUS_(?!SUCCESS)[A-Z]|\bCUFFT_(?:INVALID|ALLOC|EXEC|SETUP|INTERNAL)_",
    r"\bnccl(?:UnhandledCuda|System|Internal)Error|^[\w.]*[a-z](?:Error|Exception)(?:: [^\d.-]|$)",
)
_RUNTIME_MESSAGES = (
    r"illegal memory access|illegal instruction|unspecified launch failure|no kernel image|device-side assert",
    r"invalid (?:configuration argument|device (?:function|ordinal|symbol|pointer)|resource handle|argument\b)",
    r"too many resources requested|no (?:cuda|rocm)-capable device|driver version is insufficient|launch timed out",
    r"unsupported toolchain|(?:^|[:(] ?|cuda )(?:out of memory|misaligned address)(?!:? ?[\d.]+ ?[mu]s)",
    r"segmentation fault|terminate called|^traceback \(most recent|^aborted\b|floating point exception",
)
_VERDICTS = (
    r"\bfailed\b|(?:[:=] ?|\.\.\. ?|^\W*+)(?:fail|failure|incorrect|wrong|mismatch|error)[ !.)\]]{0,8}$",
    r"\b(?:test|check|verification|validation|assert(?:ion)?|cuda|launch|allocation) (?:failure|fail)\b",
    r"(?:^\W*+|[:\]] )(?:fatal|err(?:or)?) ?[:!]|^\W*+error, [a-z]+ |^\W*+fail(?:ure)?(?:[:!]| at\b)",
    r"(?:^\W*+|: )error (?:at|in|on|while|during|code|unable|\d+|[a-z]+ing)\b",
    r"\b(?:cuda|hip|cu(?:blas|fft|dnn|rand|sparse|solver)|nccl|kernel|launch|runtime|api|fatal|data|verification"
    r"|validation|sync|allocation|compilation|load|last)[ _]error(?: ?[:!@(]| (?:at|in|on|code|\d+)\b)",
    r"gpuassert|\b(?:returned|with) error(?: code)? \d|\bgpu error: [a-z]",
    r"\bmismatch(?:es)?(?: ?[:!@(\[]| (?:at|in|on|for|found|detected|seen|between)\b| \w+ ?=)|\bmismatch\W{0,4}$",
    # 3 errors
    rf"(?<![\w.])[1-9]\d*+{_OUT_OF} (?:(?:total|tests?|elements?|values?) )?{_FAULTS}(?! ?[:=] ?[\d~])",
    r"\b(?:errors|failures|fails?|mismatches|(?:error|mismatch|failure)[ _]count)(?: found| detected)? ?[:=] ?"
    r"[1-9]\d*+(?![.e]\d)",
    r"\b(?:errors?|nans?) (?:was |were )?(?:found|detected|occurred)\b(?!:? ?(?:0|no|false)\b)",
    rf"\b(?:do(?:es)?|did)(?: not|n't) (?:match|pass)|\b{_RESULTS} differs?\b",
    rf"\b{_RESULTS} (?:is |are |was )?(?:incorrect|wrong|not (?:correct|equal|sorted))",
    rf"(?:^\W*+|: )(?:incorrect|wrong) {_RESULTS}\b",
    rf"\b{_CHECKS}(?: ?[:=?]){{1,2}} ?(?:no\b|false|[✗✘❌])(?! ?[a-z])",
    r"\b(?:error|diff(?:erence)?)\W{1,4}(?:nan|inf)\b",
    # A cross that opens a line of advice, or stands for a missing feature, is no verdict.
    r"[\d)\]] ?[✗✘❌]\W{0,4}$|(?:test|check|result|verif|valid|correct|status)[^✗✘❌]{0,60}[✗✘❌]",
    r"^[✗✘❌].{0,60}\b(?:expected|got|test|check|results?)\b",
)


def failure_lines(lines: Collection[str], settings: CompareSettings) -> list[str]:
    """The lines that report a failure. `not_failures` has the last word."""
    failing = {
        line
        for line in set(lines)
        if (_any(settings.failures, line) or _reports_failure(line)) and not _any(settings.not_failures, line)
    }
    return [line for line in lines if line in failing]


def _any(patterns: Iterable[str], text: str) -> bool:
    return any(re.search(pattern, text) for pattern in patterns)


def _reports_failure(line: str) -> bool:
    if not _SUSPECT.search(line.lower()):
        return False
    printed = " ".join(without_colour(line).split())
    # Lowering other alphabets may change a text's length, and positions must hold.
    lower = re.sub("[A-Z]+", lambda letters: letters[0].lower(), printed)
    if re.search(_DELIBERATE, lower) and not re.search(_NEGATED, lower) and "FAIL" not in printed:
        return False
    lower = re.sub("|".join(_HARMLESS), lambda match: "~" * len(match[0]), lower)
    printed = "".join("~" if new == "~" else old for old, new in zip(printed, lower, strict=True))
    if re.search(_LOUD, printed):
        return True
    if re.match(_ADVICE, lower) and not re.search(_VERDICT_IN_A_LIST, lower):
        return False
    if _any(_STATUS_NAMES, printed) or _any(_VERDICTS, lower):
        return True
    return _any(_RUNTIME_MESSAGES, lower) and (": " in lower or not re.match(_HEADING, lower))
