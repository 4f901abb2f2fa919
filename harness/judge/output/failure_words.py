"""Whether one line reports a failure.

A verdict word counts unless the words that touch it negate it, count it as zero or make it the name of something.
Each harmless phrase therefore covers one word and its neighbours, and the rest of the line is still read.
"""

import re

from harness.text import lazy_regex

# Every rule needs one of these, so plain searches rule out most text and no rule is compiled.
CLUES = (
    *("fail", "err", "match", "correct", "wrong", "valid", "verif", "pass", "success", "sorted", "assert", "fatal"),
    *("abort", "fault", "_status_", "differ", "discrepanc", "illegal", "memory", "misaligned", "kernel image"),
    *("capable", "insufficient", "terminat", "traceback", "exception", "expected", "resources", "timed out", "ok"),
    *("unsupported", "equal", "cufft_", "nan", "#ind", "tol", "exceed", "found", "no such", "denied", "open"),
    *("killed", "dumped", "execute", "unbound", "not set", "substitution", "no rule", "converge", "diverge"),
    *"✗✘❌✖❎",
)

_CROSS = "[✗✘❌✖❎]"
_NOUNS = r"(?:errors?|failures?|mismatch(?:es)?|discrepanc(?:y|ies)|nans?)(?:\(s\)|\b)"
_FAULTS = rf"(?:{_NOUNS}|(?:fail(?:s|ed|ing)?|mismatched|incorrect|wrong)\b)"
_CHECKS = (
    r"(?:correct(?:ness)?|match(?:es|ed)?|valid(?:ated)?|verified|verification|validation|pass(?:ed)?|success|sorted"
    r"|ok|allclose)"
)
_RESULTS = r"(?:results?|outputs?|answers?|values?|sums?|arrays?|checksums?)"
# What may stand between `no` or `0` and the verdict: the things that are counted, and no other word.
_COUNTED = (
    r"(?:(?:of|the|them|any|total|tests?|checks?|cases?|kernels?|launch(?:es)?|elements?|values?|results?|runs?|cuda"
    r"|hip|gpu|api|memory|runtime|data|numerical|assertions?|verification|validation|ha(?:ve|s)|w(?:ere|as)|are) ){0,3}"
)
_CLAUSE = r"(?:^\W*|(?<=[,;:(\[|=>.!*✓✔✅-] )|(?<=[(\[]))"
_OUT_OF = r"(?: ?/ ?\d+| (?:out )?of \d+)?"
_IS = r"[\"']? ?[:=?] ?[\"']?"
_REAL = r"[-+]?(?:\d+\.\d+(?:[ed][-+]?\d+)?|\d+e[-+]?\d+|\d+(?= ?(?:ulps?\b|%)))"
# A count is not the start of a sentence, and is not set against another number.
_ENDS = r"(?! ?(?:!=|>|vs)| (?!(?:ulps?|ok|pass(?:ed)?|of|out|in|[mun]?s)\b)[a-z_]++(?! ?[:=]| [-+]?\d| [a-z]+ ?[:=]))"
_STATUS = (
    r"\b(?:(?:cuda|hip)error(?!notready|peeraccessalreadyenabled|_t\b)[a-z]\w+|(?:cuda|nvrtc|nvml)_error_(?!not_ready)\w+"
    r"|(?:cu|hip|roc)[a-z]{2,9}_status_(?!success)\w+|cufft_(?:invalid|alloc|exec|setup|internal)_\w+"
    r"|nccl(?:unhandledcuda|system|internal)error)"
)
_MESSAGE = (
    r"(?:(?:an )?illegal (?:memory access|instruction)(?: was encountered)?|unspecified launch failure|no kernel image"
    r"|device-side assert|too many resources requested(?: for launch)?|no (?:cuda|rocm)-capable device|launch timed out"
    r"|invalid (?:configuration argument|device (?:function|ordinal|symbol|pointer)|resource handle|argument\b)"
    r"|driver version is insufficient|unsupported toolchain|segmentation fault|floating point exception)"
)
_CAUSE = rf"(?:{_STATUS}|{_MESSAGE}|out of memory|misaligned address)"
_REPORTED = rf"(?:(?:cuda )?(?:error|fail(?:ed|ure))(?: with| caught| code)?\W{{1,3}}){{0,2}}{_CAUSE}"

_HARMLESS_PHRASES = (
    # Negated, or counted as zero. `GPU 0 failed` and `scan with no checks failed` are neither.
    rf"{_CLAUSE}(?:0{_OUT_OF}|no|none|nothing|zero(?! \w+[^s] fail)) {_COUNTED}{_FAULTS}"
    rf"(?! ?[:=] ?[1-9]| (?:at|with|to)\b)(?: or {_FAULTS})?",
    rf"(?:\b(?:no|zero|without) {_COUNTED}|\b(?:no|without) [a-z]+ (?=\w+s\b)){_NOUNS}(?: or {_NOUNS})?(?! at \d)",
    rf"(?<![\w.])0{_OUT_OF} {_COUNTED}(?:errors|failures|mismatches|nans)\b(?! ?[:=] ?[1-9])",
    rf"\b(?:passed|with|found|of|and|has|had|detected|were|got|total) 0{_OUT_OF} {_COUNTED}{_FAULTS}"
    r"(?! (?:at|with|to)\b)",
    r"(?:\bnot|n't|\bnever) (?:fail(?:ed)?|wrong|incorrect|nan|(?:an? )?(?:error|failure))\b",
    rf"(?<![a-z]){_FAULTS}(?:[ _](?:tests?|checks?|cases?|count|found|detected|occurred|elements|values|results|code))?"
    rf"{_IS}(?:0+(?![\w.])|(?:none|no|false|null|n/a)\b|\[\]|\"\"?(?=[,}}])){_ENDS}",
    rf"(?:error|failure)(?:\(\))?(?: code)?{_IS}(?:(?:cuda_?|hip)?success\b|no error)|\berror code 0\b(?![.x])",
    rf"\bpassed:? \d+,? failed 0\b(?![.x])|\bnan(?:s|/inf)?{_IS}0\b(?!\.)",
    # The size of an error.
    rf"\b(?:error|mismatch|failure)(?: rate| ratio| (?:in|of)(?: [a-z]\w*){{1,3}}(?= ?[:=]))?"
    rf"[\"']? ?[:=]? ?(?>{_REAL})(?! ?(?:!=|>|vs|instead|is\b|was\b|should|does|exceed))",
    r"\b(?:max(?:imum)?|min|mean|avg|average|rms|abs(?:olute)?|rel(?:ative)?|l[12]|linf|squared?|standard|numerical"
    r"|round(?:ing|-?off)|approximation|estimated)\.?[ _-](?:err(?:or)?s?|mismatch)\b(?!\W{0,4}inf\b)",
    r"\bdiffers? by (?:at most|less than|no more than|only|under|<|0(?:\.0+)?(?![\d.]))",
    # The name of something, or what might happen.
    r"\bpass(?:ed)? ?(?:/|or) ?fail(?:ed)?|\bfail-?(?:safe|fast|over)\b",
    r"\b(?:may|might|can|could|will|would|should|must|to) fail\b|\b(?:on|upon) (?:failure|error)\b(?! ?[:\d])",
    r"\berror[ -](?:handling|checking|checks?|correction|recovery|analysis|detection|bounds?|tolerance|threshold)\b",
    rf"(?:{_CLAUSE}|\b(?:of|after|for|from) )(?:a|any|each|every) failed "
    r"(?!(?:to|with|at|on|in|verif|valid|the)\w*)(?=[a-z])",
    rf"\b(?:causes?|causing|leads? to|produce|give|avoids?|prevents?|means) "
    rf"(?:(?:incorrect|wrong) {_RESULTS}|nan\b|{_CAUSE})",
    rf"\b(?:testing|demonstrating|checking(?: for)?|check for) (?:{_CAUSE}|nan\b)|\b(?:using|use|supports?) nan\b",
    r"\bnan(?=(?:(?:/| or | and )inf)?[ -](?:check|count|handling|test|propagation|safe|free|aware|support|input)\w*)",
    r"\bnan(?:(?:/| or | and )inf)?(?: values)?[:?] (?:no|none|false)\b",
    # Provoked on purpose.
    rf"(?:{_REPORTED}|\b(?:fail(?:ed|s)?|error))\W{{0,3}}(?:as expected|\(expected\)|as intended|on purpose)",
    rf"(?<!not )(?<!not the )(?<!as )\b(?:expected|intentional(?:ly)?|deliberate(?:ly)?):? "
    rf"(?:{_REPORTED}|(?:cuda )?(?:error|failure)\b(?: caught| occurred| detected)?)",
    r"\b(?:intentionally|deliberately) fail(?:ed|s)?\b",
    # A cross before advice, or beside a feature that is absent.
    rf"^\W*{_CROSS}\W{{0,3}}(?=(?:avoid|don't|do not|never|bad(?: \w+)?:|anti-?pattern)"
    r"|(?:strided|random|scattered|(?:un|non-)coalesced) (?:memory )?access\w*(?: patterns?)?$)",
    rf"{_CROSS}\W{{0,3}}(?=not (?:supported|available)|unsupported|disabled)",
    rf"\b(?:support(?:ed)?|available|enabled): {_CROSS}",
)

# How a shell or an interpreter says that it had no script to run.
_NO_SCRIPT = (
    r"(?:sh|python[\d.]*): (?:(?:line )?\d+: )?(?:can't open|cannot open|syntax error)|can't open perl script"
    r"|sh: (?:line \d+: )?\S{1,200}: no such file or directory|make(?:\[\d+\])?: \*\*\* no (?:rule|targets)"
)
_VERDICTS = (
    _CROSS,
    _STATUS,
    _NO_SCRIPT,
    r"(?<![a-z/.-])failed\b(?![/.]\w)|\bfail(?:ure)?[ !.)\]]{0,8}$",
    r"(?:[:=] ?|\.\.\. ?|^\W*+)[\"']?fail(?:ure)?\b(?![ -]modes?)",
    r"(?:[:=] ?|\.\.\. ?|^\W*+)[\"']?(?:incorrect|wrong|mismatch|error)"
    r"(?:[ !.)\]\"']{0,8}$|[\"',;!]|(?<!error) \(| (?:on|for|with\w*|after)\b)",
    r"\b(?:test|check|verification|validation|assert(?:ion)?|cuda|launch|allocation) (?:failure|fail|fails(?=\W*$))\b",
    r"(?:^\W*+|[:;.)\]] )(?:fatal|err(?:or)?) ?:|\b(?:fatal|error) ?!|^\W*+error, [a-z]+ ",
    r"\berror: (?:c(?:ould|an)|unable|invalid|no\b|not\b|bad|missing|unknown|unexpected|an?\b|the\b)",
    r"\bfailure at\b|\bnot (?:all (?:\w+ )?)?passed\b(?! (?:to|as|in|by)\b)",
    r"\bunsuccessful\b|\bpassed:? 0 ?/ ?[1-9]|(?:^|[:;] )not ok\b",
    r"(?:^\W*+|[:.)] )error (?:at|in|on|while|during|code|unable|\d+|[a-z]+ing)\b|\berror at (?:\w+ )?[\[(]?\d",
    r"\b(?:cuda|hip|cu(?:blas|fft|dnn|rand|sparse|solver)|nccl|kernel|launch|runtime|api|fatal|data|verification"
    r"|validation|sync|allocation|compilation|load|last)[ _]error(?: ?[:!@(]| (?:at|in|on|code|\d+)\b)",
    r"gpuassert|\b(?:returned|with) error(?: code)? \d|\bassert(?:ion)? (?:in|at|violat\w+)\b",
    r"\bmismatch(?:es)?(?: ?[:!@(\[]|, (?:got|expected)| (?:at|in|on|for|found|detected|seen|between)\b| \w+ ?=)",
    r"\bmismatch\W{0,4}$",
    # 3 errors
    rf"(?<![\w.])[1-9]\d*+{_OUT_OF} (?:(?:total|tests?|elements?|values?) )?{_FAULTS}(?! ?[:=] ?[\d~])",
    r"(?<![a-z])(?:errors|failures|fails?|mismatches|(?:error|mismatch|failure|nan)[ _]count)(?: found| detected)?"
    rf"{_IS}[1-9]\d*+(?![.e]\d)",
    r"\b(?:errors?|nans?) (?:was |were )?(?:found|detected|occurred)\b(?!:? ?(?:0|no|false)\b)",
    rf"\b(?:do(?:es)?|did)(?: not|n't) (?:match|pass)|\b{_RESULTS} differs?\b",
    rf"\b{_RESULTS} (?:is |are |was )?(?:incorrect|wrong|invalid|not (?:correct|equal|sorted))",
    rf"\b(?:incorrect|wrong) {_RESULTS}\b|\binvalid {_RESULTS}(?: (?:at|when|in|for|found)\b|!)",
    rf"(?<![a-z]){_CHECKS}(?:{_IS}){{1,2}}(?:no\b(?! ?[a-z])|false\b)",
    r"(?<![\w/.-])[-+]?nan(?:x|[mun]?s)?(?![\w/-]|\.\w)",
    r"#(?:ind|qnan)|\b(?:error|diff(?:erence)?)\W{1,4}inf\b",
    r"(?<!not )\b(?:exceeds?|exceeded|above|beyond|outside|out of) (?:the )?tol(?:erance)?\b"
    r"(?! ?[:=?] ?(?:0(?![.\d])|no\b|false\b))",
    r"\bexpected\b.{1,60}\bbut (?:got|found|was)\b|\berror\b.{0,30}\btoo (?:large|high|big)",
    r"(?:^|[:(] ?|cuda )(?:out of memory|misaligned address)(?!:? ?[\d.]+ ?[mu]s)|terminate called",
    r"\btraceback \(most recent|^aborted\b|\(core dumped\)|^(?:killed|bus error)$",
    r": (?:command not found|no such file or directory|permission denied|unbound variable|bad substitution)",
    r"\S: (?:line )?\d+: .{0,200}(?:not found|killed|cannot execute|parameter not set|bus error)",
)

_HARMLESS = lazy_regex("|".join(_HARMLESS_PHRASES))
_VERDICT = lazy_regex("|".join(_VERDICTS))
_RUNTIME_MESSAGE = lazy_regex(_MESSAGE)
_TITLE = lazy_regex(r"([=#*-]{2,}) [^:]* \1")
# The patterns above read lower case; this one reads the line as it was printed.
_CAPITALISED_VERDICT = lazy_regex(
    r"(?<![\w-])(?:FAIL(?:ED|URE|S)?|MISMATCH|INCORRECT|WRONG|FATAL|NOT OK)(?!\w)|\bERROR\b(?! [A-Z]{2,})"
    r"|(?:^|\s)[\w.]*[a-z](?:Error|Exception): [^\d.~-]|^[\w.]*[a-z](?:Error|Exception)$"
)


def reports_failure(line: str) -> bool:
    printed = " ".join(line.split())
    # Lowering other alphabets may change a text's length, and positions must hold.
    lower = re.sub("[A-Z]+", lambda letters: letters[0].lower(), printed)
    lower = _HARMLESS.sub(lambda match: "~" * len(match[0]), lower)
    printed = "".join("~" if new == "~" else old for old, new in zip(printed, lower, strict=True))
    if _CAPITALISED_VERDICT.search(printed) or _VERDICT.search(lower):
        return True
    return bool(_RUNTIME_MESSAGE.search(lower)) and not _TITLE.fullmatch(lower)


def says_no_script(line: str) -> bool:
    return re.search(_NO_SCRIPT, line.lower()) is not None
