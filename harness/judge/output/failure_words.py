"""Whether one line reports a failure.

Each word of the line is replaced by a symbol for its roles, which failure_words.toml lists. The rules are regular
expressions in which a role's name stands for any word that has it.
"""

import math
import re
import tomllib
from functools import cache
from pathlib import Path

from harness.judge.output.vocabulary import may_be_measured
from harness.text import lazy_regex

_TABLE = tomllib.loads(Path(__file__).with_name("failure_words.toml").read_text("utf-8"))
_WORDS = {role: re.split(r",\s", words) for group in _TABLE.values() for role, words in group.items()}
_WORDS["phrase"] = [word for words in _WORDS.values() for word in words if not (word.isascii() and word.isalpha())]
ANY = {role: "|".join(map(re.escape, sorted(words, key=len, reverse=True))) for role, words in _WORDS.items()}
# A line that holds none of these reports no failure, so plain searches rule out most text.
_TELLING = {*_TABLE["alarms"], "good", "well", "alike", "spoilt", "wanted", "gap", "trouble"}
CLUES = {word[:5] if word.isalpha() else word for role in _TELLING for word in _WORDS[role]}
CLUES |= {"no ", "!=", "≠", "cpu", "host", "check", "test:", "_status_", "cufft_", "except", "not ", "killed", "make"}

# What these match is harmless, and the rest of the line is still read. `loud` is a word in capitals.
_EXCUSES = (
    # Negated: `did not fail`, `without any errors`, `No tests failed`. `Scan with no checks failed` is not.
    "not (filler|exceeds)* alarm",
    "none ((thing|filler)* (error|errors|noun) | word errors) (joins (errors|noun))? (?! link count | place count)",
    "(?: (?<=stop|link|passed|found) (none | zero of count) | (?:(?<=stop|passed|found)|(?<=tally link)) zero )"
    " (thing|filler|exceeds)* alarm (?! link count | place)",
    # Counted as zero: `with 0 errors`, `0 solves ran and failed`, `Wrong values beyond a tolerance of 0.1: 0`.
    "zero (of count)? thing* errors (?! link count)",
    "(?<=stop) zero (plural|thing) word{0,3} (joins|filler) (?!loud) (verdict|fault)",
    "(?<!alike) (?!cross) alarm ((found|thing|topic|plural|exceeds|good) ((?!place) word|real|limit){0,9})? link"
    " (zero (?! of count thing? good) (?= stop|of|unit|passed|alarm|place | word{1,2} (link|zero|count|real))"
    " | clean (?= stop | error | word link))",
    "passed link? count stop? verdict zero (?= stop) | error status link? (zero|clean) (?= stop|error)",
    # The size of an error: `max error 3`, `Error in the norm: 2e-7`.
    "size word? (error|errors|noun) (?! link? (infinite | real? filler? (exceeds|excess)))",
    "error ((place|of) word{1,3} link | link?) real (?! filler? (exceeds|versus) | stop? wanted | real)",
    # A subject: `Error handling`, `Misaligned address: 0.1 ms`, `A failed launch`, `✗ Avoid`.
    "(error|noun) topic | message (errors | link real unit) | rule word* message word* rule",
    "(?<=stop) article verdict thing | cross advice (?!result) | advice link? cross",
    # Supposed, provoked or tolerated: `may fail`, `Testing out of memory`, `failed as expected`.
    "(supposed | (?<=stop) condition) word{0,6} (?!loud|verdict|cross) (alarm | not word{0,2} (good|well))",
    "provoked source? (?!loud) (error link? message? | message | noun) | condition word{1,3} (?!loud) habit",
    "(alarm|source|link){1,6} stop? intended (stop .{0,8} message)? | deliberately (verdict|fault) | differs tolerated",
    "tolerated (?:(?!alarm|semicolon).){0,12} (unable|invalid|missing)",
    "(unable|invalid|missing) (?:(?!alarm).){0,12} tolerated",
)
_FAILURES = (
    "verdict | cross | fault | noun | message | missing | (?<!count) assertion | (result|filler) excess (?!purpose)",
    # A check is negated or answered with no: `does not match`, `Correct: NO`, `Passed: 0/8`.
    "not (filler|thing)* good | not filler* alike (stop|limit) | not word{0,2} well | zero of count thing? good",
    "(good word{0,2} | (truth | result good) (word|bracket){3,6} | (opens | result filler+) alike (result|limit)?"
    " | opens check result?) link+ no (?!word) | truth link zero (stop | word link) | edge refusal word",
    "unable filler? operation | opens unable (?!filler) word | (stop|link|filler|result) invalid | invalid result",
    "(opens|filler) none word{0,3} hardware word? (found|gerund|link|bang|period|edge) | edge (terse|unlike) bang",
    # Values are said to disagree: `Sums differ`, `Difference at index 3`, `Expected a tab but found`.
    "(result|thing|plural|number|stop) differs | result filler* (unlike | filler spoilt) | opens large gap",
    "opens (large|thing)* (trouble|unlike) (detected (?! link? (real|zero) | link clean) | at .? number"
    " | place word? position)",
    "(opens (unlike|bad) result | (check|result) link+ (terse|unlike|differs)) (bang|edge|semicolon | at number)",
    "exceeds (filler|error)? limit | gap link? (infinite | real? filler? (exceeds|excess)) | count differences",
    "(^|semicolon) (?! (?:(?!semicolon).)* (passed|intended))"
    " (?:(?!semicolon).)* number stop? (word stop)? unequal (stop? word stop?)? number | wanted .{1,12} but got",
    # Errors are counted or announced.
    "count thing? (error|errors) (?! link? (zero|count|real)) | errors (found | stop exceeds real stop)? link? count",
    "(error|errors) found | (?=loud) (error (?! (?!source) loud) | errors) | error (place|bang|position | link word)",
    "(source|gerund) error stop | (opens|source) error (link|gerund|unable|comma|period|edge|count)",
    "(found|present) errors | error word{0,6} link? word link? number stop? (check|wanted) link? number",
)
_RULES = {
    "excuse": "|".join(_EXCUSES),
    "failure": "|".join(_FAILURES),
    "success": "passed | (?<!not) intended | opens result filler* truth",
    "advice": "lesson .{0,6} (link|rule) edge",
    "refusal": "^(?!.*instead).(.*(needs|(?<!link)absent(?!purpose)|only.*supported)|bad|usage link(?!real))",
}
# Each branch of "refusal" has one of these roles.
REFUSAL_CLUES = {word.split()[-1] for role in ("needs", "absent", "only", "bad", "usage") for word in _WORDS[role]}

# A token that is not in the vocabulary has the role that its group names.
_TOKEN = lazy_regex(
    r"(?i)(?P<message>(?:cuda|hip)_?error_?(?!not_?ready|peeraccessalready|_?t\b)[a-z]\w+|(?:nvrtc|nvml)_error_\w+"
    r"|(?:cu|hip|roc)[a-z]+_status_(?!success)\w+|(?:cufft|gl)_(?:invalid|alloc|exec|setup|internal)_\w+"
    r"|nccl[a-z]+error)"
    r"|(?P<zero>0++(?![.:]\d|\w))|(?P<real>\d++(?:(?:[.:]\d+)++|(?=e[-+]?\d| ?ulp| ?%))(?:[ed][-+]?\d+)?x?)"
    r"|(?P<count>\d++x?)|(?P<rule>[=#*-]{2,}+)"
    rf"|(?:{ANY['phrase']})(?!(?<=[a-z\d])\w)|nan(?=x|[mun]s)|(?<![\w-])[a-z][\w-]*+(?:/[\w-]+)*+\.[a-z]\w*"
    r"|(?P<plural>[a-z]{3,}+(?<=[^su]s)(?!-))|(?P<gerund>[a-z]++(?<=ing)(?!-))"
    r"|[a-z]{1,2}\d+|[a-z]++(?:-[a-z]++)*|[一-힣]|[^\W_]+"
)
_VALUE = r"(-?\d++(?:\.\d+)?+(?:e[-+]?\d+)?+)(?![\w%]| ?[-+*/] ?\d| (?:[kmg]i?b|bytes|elements)\b)"
_LABELLED = rf"(?:[ _](?:value|result|sum))?(?: is| was)?(?:\[\d+\])?[ :=\[]++{_VALUE}"
_WANTED = lazy_regex(rf"(?i)\b(?:{ANY['wanted']}){_LABELLED}")
_GOT = lazy_regex(
    rf"(?i)(?<!expected )(?<!reference )\b(?:{ANY['got']}){_LABELLED}"
    rf"|(?:[:=?]|sum|value) *{_VALUE}(?= \((?:{ANY['wanted']})[ :=]++[-\d.e+]+\))"
    rf"|(?:\w\] ?[:=]| is) *{_VALUE}(?=,? (?:but )?(?:{ANY['wanted']}))"
)
REFERENCE_ALONE = lazy_regex(rf"(?i)\W*(?:{ANY['wanted']}|(?:cpu|host)(?= result| sum)){_LABELLED}\s*")
# `9/10 passed`, but not the progress in `Test 9/10 passed`, nor the accuracy in `92/100 correct (92%)`.
SHARE = lazy_regex(
    r"(?i)(?:(passed|matched|correct(?!.{0,30}%)):? +|^\W*|[:,(=] *)(\d{1,12}+) ?(?:/|of|out of) ?(\d{1,12}+)"
    r"(?(1)(?= tests| *[(,]|\W*$)|(?: \w+s)? (?:passed|match|correct(?!.{0,9}%)))"
)
# How a shell or an interpreter says that it had no script to run.
NO_SCRIPT = lazy_regex(
    r"(?i)(?:sh|python[\d.]*): (?:(?:line )?\d+: )?(?:can't open|cannot open|syntax error)|can't open perl script"
    r"|sh: (?:line \d+: )?\S{1,200}: no such file or directory|make(?:\[\d+\])?: \*\*\* no (?:rule|targets)"
)
_THROWN = lazy_regex(
    r"\S: (?:line )?\d+: .{0,200}(?:not found|Killed|cannot execute|parameter not set)|^Killed$"
    r"|(?:^|\s)[\w.]*[a-z](?:Error|Exception): (?![\d.-]|no error|\w*Success)|^[\w.]*[a-z](?:Error|Exception)$"
)


@cache
def _symbols() -> dict[str, tuple[str, set[str]]]:
    """Each word's symbol and roles."""
    roles = {f"<{shape}>": {shape} for shape in (*_TOKEN.groupindex, "word")}
    for role, words in _WORDS.items():
        for word in words:
            roles.setdefault(word, set()).update([role, "alarm"] if role in _TABLE["alarms"] else [role])
    for word, held in roles.items():
        if (word[0].isalpha() or held & {"plural", "gerund"}) and not held & {"stop", "alarm"}:
            held.add("word")
    roles |= {word.upper(): held | {"loud"} for word, held in roles.items() if word[0].islower()}
    return {word: (chr(0x4E00 + at), held) for at, (word, held) in enumerate(roles.items())}


@cache
def _rule(name: str) -> re.Pattern[str]:
    def any_with(role: re.Match[str]) -> str:
        return f"[{''.join(symbol for symbol, roles in _symbols().values() if role[0] in roles)}]"

    return re.compile(re.sub("[a-z]+", any_with, _RULES[name]), re.VERBOSE)


def says(rule: str, line: str) -> bool:
    """By its words alone, so that only whether a number is zero matters."""
    line, known = " ".join(line.replace("’", "'").split()), _symbols()
    shapes = ((token[0], f"<{token.lastgroup or 'word'}>") for token in _TOKEN.finditer(line))
    tokens = (known.get(word) or known.get(word.lower()) or known[shape] for word, shape in shapes)
    text = "".join(symbol for symbol, _ in (known["<edge>"], *tokens, known["<edge>"]))
    if rule != "failure":
        return bool(_rule(rule).search(text))
    return bool(_rule(rule).search(_rule("excuse").sub("~", text)) or NO_SCRIPT.search(line) or _THROWN.search(line))


def pairs_in(line: str) -> list[tuple[str, str]]:
    """Each value on the line with one that it should equal."""
    # The CPU's value is the reference only where a result is named: `CPU: 12, GPU: 3` may be times.
    if "gpu" in line.lower() and re.search(r"(?i)result|sum\b|diff|\w\[\d+\]|\b(?:i|idx|index|element)\W+\d", line):
        line = re.sub(r"(?i)\b(?:(gpu)|cpu|host)", lambda side: "got" if side[1] else "expected", line)
    return [("".join(got), wanted) for wanted in _WANTED.findall(line)[:20] for got in _GOT.findall(line)]


def values_disagree(line: str) -> bool:
    """`Got 41, expected 42`, unless the line gives its own verdict. `Result: 0.9999 (expected 1)` is rounding."""
    if share := SHARE.search(line):
        return int(share[2]) < int(share[3]) and not re.search("(?i)accura|predict|epoch|classif", line)
    pairs = pairs_in(line)
    margin = 0.01 if "." in str(pairs) else 0
    agree = any(math.isclose(float(a), float(b), rel_tol=margin, abs_tol=margin) for a, b in pairs)
    return bool(pairs) and not (agree or may_be_measured(line) or says("success", line))
