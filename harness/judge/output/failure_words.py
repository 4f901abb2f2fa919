"""Whether one line reports a failure.

Each word of the line is replaced by a symbol for its roles, which failure_words.toml lists. The rules are regular
expressions in which a role's name stands for any word that has it.
"""

import math
import re
import tomllib
from collections.abc import Sequence
from functools import cache
from importlib import resources

from harness.judge.output.vocabulary import may_be_measured
from harness.text import lazy_regex

_TABLE = tomllib.loads(resources.files("harness.judge.output").joinpath("failure_words.toml").read_text("utf-8"))
_WORDS = {role: re.split(r",\s", words) for group in _TABLE.values() for role, words in group.items()}
_ALARMS = set(_TABLE["alarms"])
# A line that holds none of these reports no failure, so plain searches rule out most text.
_TELLING = {*_ALARMS, "good", "well", "wanted", "gap"}
CLUES = {word[:5] if word.isalpha() else word for role in _TELLING for word in _WORDS[role]}
CLUES |= {"no ", "!=", "_status_", "cufft_", "exception", "not found", "killed", "not set", "make"}

# What these match is harmless, and the rest of the line is still read. `loud` is a word in capitals.
_EXCUSES = (
    # Negated: `did not fail`, `without any errors`, `No tests failed`. `Scan with no checks failed` is not.
    "not (filler|exceeds)* alarm",
    "none ((thing|filler)* (error|errors|noun) | word errors) (joins (errors|noun))? (?! link count | place count)",
    "(?: (?<=stop|link|passed|found) (none | zero of count) | (?:(?<=stop|passed|found)|(?<=plural link)) zero )"
    " (thing|filler|exceeds)* alarm (?! link count | place)",
    # Counted as zero: `with 0 errors`, `0 solves ran and failed`, `Wrong values beyond a tolerance of 0.1: 0`.
    "zero (of count)? thing* errors (?! link count)",
    "(?<=stop) zero (plural|thing) word{0,3} (joins|filler) (?!loud) (verdict|fault)",
    "(?!cross) alarm ((found|thing|topic|plural|exceeds|good) ((?!place) word|real|limit){0,9})? link"
    " (zero (?! of count thing? good) (?= stop|of|unit|passed|alarm|place | word{1,2} (link|zero|count|real))"
    " | clean (?= stop | error | word link))",
    "passed link? count stop? verdict zero (?= stop) | error place zero (?= edge)",
    # The size of an error: `max error 3`, `Error in the norm: 2e-7`.
    "size word? (error|errors|noun) (?! link? (infinite | real? filler? (exceeds|excess)))",
    "error ((place|of) word{1,3} link | link?) real (?! filler? (exceeds|versus) | stop? wanted | real)",
    # A subject: `Error handling`, `Misaligned address: 0.1 ms`, `A failed launch`, `✗ Avoid`.
    "(error|noun) topic | message (errors | link real unit) | rule word* message word* rule",
    "(?<=stop) article verdict thing | cross advice | advice link cross",
    # Supposed, provoked or tolerated: `may fail`, `Testing out of memory`, `failed as expected`.
    "(supposed | (?<=stop) condition) word{0,6} (?!loud|verdict|cross) (alarm | not word{0,2} (good|well))",
    "provoked source? (?!loud) (error link? message? | message | noun)",
    "(alarm|source|link){1,6} stop? intended (stop .{0,8} message)? | deliberately (verdict|fault)",
    "tolerated (?:(?!alarm).){0,12} (unable|invalid) | (unable|invalid) (?:(?!alarm).){0,12} tolerated",
    "differs tolerated",
)
_FAILURES = (
    "verdict | cross | fault | noun | message | (?<!count) assertion",
    # A check is negated or answered with no: `does not match`, `Correct: NO`, `Passed: 0/8`.
    "not (filler|thing)* good | good word{0,2} link+ no (?!word) | passed link? zero of count",
    "zero of count thing? good",
    "unable filler? operation | opens unable (?!filler) word | (stop|link|filler) invalid",
    "edge refusal word | not word{0,2} well",
    "(opens|filler) none word{0,3} hardware word? (found|gerund|link|bang|period|edge)",
    # Values are said to disagree: `Sums differ`, `Difference at index 3`, `Expected a tab but found`.
    "(result|thing|plural|count|real|stop) differs | result filler* unlike | (result|filler) excess",
    "opens (gap|unlike) place word? (position|count) | wanted .{1,12} but got",
    "exceeds filler? limit | gap link? (infinite | real? filler? (exceeds|excess))",
    # Errors are counted or announced.
    "count thing? (error|errors) (?! link? (zero|count|real)) | errors found? link count | found errors",
    "(error|errors) found | (?=loud) (error (?! (?!source) loud) | errors) | error (place | bang | link word)",
    "(source|gerund) error stop | (opens|source) error (link|gerund|unable|comma|period|edge|count)",
)


def _any_of(words: list[str]) -> str:
    return "|".join(map(re.escape, sorted(words, key=len, reverse=True)))


_PHRASES = _any_of([word for words in _WORDS.values() for word in words if not word.isalpha()])
# A token that is not in the vocabulary has the role that its group names.
_TOKEN = lazy_regex(
    r"(?i)(?P<message>(?:cuda|hip)_?error_?(?!not_?ready|peeraccessalready|_?t\b)[a-z]\w+|(?:nvrtc|nvml)_error_\w+"
    r"|(?:cu|hip|roc)[a-z]+_status_(?!success)\w+|(?:cufft|gl)_(?:invalid|alloc|exec|setup|internal)_\w+"
    r"|nccl[a-z]+error)"
    r"|(?P<zero>0++(?![.:]\d|\w))|(?P<real>\d++(?:(?:[.:]\d+)++|(?=e[-+]?\d| ?ulp| ?%))(?:[ed][-+]?\d+)?x?)"
    r"|(?P<count>\d++x?)|(?P<rule>[=#*-]{2,}+)"
    rf"|(?:{_PHRASES})(?!(?<=\w)\w)|nan(?=x|[mun]s)|(?<![\w-])[a-z][\w-]*+(?:/[\w-]+)*+\.[a-z]\w*"
    r"|(?P<plural>[a-z]{3,}+(?<=[^su]s)(?!-))|(?P<gerund>[a-z]++(?<=ing)(?!-))"
    r"|[a-z]{1,2}\d+|[a-z]++(?:-[a-z]++)*|[^\W_]+"
)
_VALUE = r"(-?\d++(?:\.\d+)?+(?:e[-+]?\d+)?+)(?![\w%]| ?[-+*/] ?\d| (?:[kmg]i?b|bytes|elements)\b)"
_LABELLED = rf"(?: value| result| sum)?(?: is| was)?(?:\[\d+\])?[ :=\[]++{_VALUE}"
_WANTED = lazy_regex(rf"(?i)\b(?:{_any_of(_WORDS['wanted'])}){_LABELLED}")
_GOT = lazy_regex(
    rf"(?i)(?<!expected )(?<!reference )\b(?:{_any_of(_WORDS['got'])}){_LABELLED}"
    rf"|(?:[:=?]|sum|value) *{_VALUE}(?= \((?:{_any_of(_WORDS['wanted'])})[ :=]++[-\d.e+]+\))"
)
_UNEQUAL = lazy_regex(rf"(?i)(?:(?<![\w.]){_VALUE}|\d\])(?: ?\(\w+\))? ?!= ?(?:\(\w+\) ?)?{_VALUE}")
# `Result: 0.9999 (expected 1)` is rounding.
_ROUNDING = 0.01
# How a shell or an interpreter says that it had no script to run.
_NO_SCRIPT = lazy_regex(
    r"(?i)(?:sh|python[\d.]*): (?:(?:line )?\d+: )?(?:can't open|cannot open|syntax error)|can't open perl script"
    r"|sh: (?:line \d+: )?\S{1,200}: no such file or directory|make(?:\[\d+\])?: \*\*\* no (?:rule|targets)"
)
_SHELL_OR_EXCEPTION = lazy_regex(
    r"\S: (?:line )?\d+: .{0,200}(?:not found|Killed|cannot execute|parameter not set)|^Killed$"
    r"|(?:^|\s)[\w.]*[a-z](?:Error|Exception): (?![\d.-]|no error|\w*Success)|^[\w.]*[a-z](?:Error|Exception)$"
)


class _Grammar:
    def __init__(self) -> None:
        self._roles: dict[str, set[str]] = {f"<{shape}>": {shape} for shape in (*_TOKEN.groupindex, "word")}
        for role, words in _WORDS.items():
            for word in words:
                self._roles.setdefault(word, set()).add(role)
        for word, roles in self._roles.items():
            if roles & _ALARMS:
                roles.add("alarm")
            elif (word[0].isalpha() and "stop" not in roles) or roles & {"plural", "gerund"}:
                roles.add("word")
        self._roles |= {word.upper(): roles | {"loud"} for word, roles in self._roles.items() if word[0].isalpha()}
        self._roles["<edge>"] = {"edge", "stop", "opens"}
        self._roles["<rule>"] |= {"stop", "opens"}
        self._symbols = {word: chr(0x4E00 + at) for at, word in enumerate(self._roles)}
        self.excuses, self.failures, self.verdicts = map(self._compile, (_EXCUSES, _FAILURES, ["passed | intended"]))

    def _compile(self, rules: Sequence[str]) -> re.Pattern[str]:
        def any_with(role: re.Match[str]) -> str:
            return f"[{''.join(self._symbols[word] for word, roles in self._roles.items() if role[0] in roles)}]"

        return re.compile(re.sub("[a-z]+", any_with, "|".join(rules)), re.VERBOSE)

    def symbols(self, line: str) -> str:
        known, edge = self._symbols.get, self._symbols["<edge>"]
        found = (
            known(token[0]) or known(token[0].lower()) or self._symbols[f"<{token.lastgroup or 'word'}>"]
            for token in _TOKEN.finditer(line)
        )
        return edge + "".join(found) + edge


_grammar = cache(_Grammar)


def reports_failure(line: str) -> bool:
    """By its words alone, so that only whether a number is zero matters."""
    line, grammar = " ".join(line.split()), _grammar()
    unexcused = grammar.excuses.sub("~", grammar.symbols(line))
    return bool(grammar.failures.search(unexcused) or _NO_SCRIPT.search(line) or _SHELL_OR_EXCEPTION.search(line))


def compares_values(line: str) -> bool:
    """It sets a value beside the one that it should have, and gives no verdict of its own."""
    pair = _UNEQUAL.search(line) or (_WANTED.search(line) and _GOT.search(line) and not may_be_measured(line))
    return bool(pair) and not _grammar().verdicts.search(_grammar().symbols(line))


def values_disagree(line: str) -> bool:
    """`Got 41, expected 42` or `41 != 42`, on a line that `compares_values`."""
    wanted, got = _WANTED.findall(line), ["".join(groups) for groups in _GOT.findall(line)]
    margin = _ROUNDING if "." in "".join(wanted + got) else 0
    agree = any(math.isclose(float(a), float(b), rel_tol=margin, abs_tol=margin) for a in wanted for b in got)
    return not agree or bool(_UNEQUAL.search(line))


def says_no_script(line: str) -> bool:
    return bool(_NO_SCRIPT.search(line))
