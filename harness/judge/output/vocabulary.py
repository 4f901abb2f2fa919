"""What the words around a number suggest it is."""

from harness.judge.output.labels import Context
from harness.readers.units import Dimension, Unit
from harness.text import lazy_regex

TIMED = (Dimension.TIME, Dimension.CYCLES, Dimension.RATE)

_SPEED = r"speed[ -]?ups?|slow[ -]?down|bandwidth|throughput|latency|elapsed|duration|runtime|perf(?:ormance)?|bw"
_ENDS_WITH_SPEED = lazy_regex(
    rf"(?i)(?<![a-z])(?:(?:{_SPEED})(?: (?:vs\.?|over|of|for|factor|ratio|gain)\b[^:=]*)?"
    r"|time|timing|took|time (?:taken|spent|for|of|per)\b[^:=]*|per sec(?:ond)?)(?: ?\([^()]*\))?\W*$"
)
_BEGINS_WITH_SPEED = lazy_regex(r"(?i)\s*(?:times |fold )?(?:faster|slower|speed-?up)\b")
_SHARE_OF_SPEED = lazy_regex(
    rf"(?i)\b(?:{_SPEED}|time|efficiency|utili[sz]ation|overhead|improvement|faster|slower|gain|peak|overlap|cublas"
    r"|of (?:the )?theoretical)\b"
)
_SHARE_OF_A_TOTAL = lazy_regex(r"(?i)\bof (?:the )?total\b")
_COMPARES_SPEED = lazy_regex(
    rf"(?i)(?<![a-z])(?:{_SPEED}|time|faster|slower|vs|versus|improve\w*|gain|overhead|penalty|scaling|baseline|relative"
    r"|efficiency|cost|benefit|advantage|acceleration|naive|cpu|gpu)(?![a-z])|^\W*ratio\b"
)
_COUNTS_ROUNDS = lazy_regex(r"(?i)converg|iterat|multigrid|solve|restart|simulat|found|detected|number of")
_NAMES_A_DELAY = lazy_regex(rf"(?i){_SPEED}|tim[ei]|took|clock|per |avg|average|mean|min|max|cost|access")
_OF_THE_MACHINE = lazy_regex(r"(?i)(?:gpu|device|board|card)\W*(?:temp|power)|power (?:draw|usage|consum)|idle|nvml")
_QUALITY = lazy_regex(r"(?i)accura|loss|precision|recall|score|psnr|\bf1\b|\bauc\b|perplexity|correct")
_COMPUTED_SHARE = lazy_regex(r"(?i)occupancy|accuracy|sparsity|warp|branch|coalesc|memory sav")
_NOMINAL = lazy_regex(r"(?i)\b(?:peak|theoretical|nominal|rated|spec|limit)(?![a-z])")
_COMPUTED_RATIO = lazy_regex(r"(?i)theoretical|expected|ideal|compression|memory (?:sav|reduc)")
_HINT_OF_SPEED = lazy_regex(rf"(?i){_SPEED}|tim[ei]|took|faster|slower|hz|watts|[%°×]|[\d( ][xw]\b")
_OBSERVED = lazy_regex(r"(?i)achieved|measured|effective|observed|actual|sustained|current|elapsed|took")
_CONFIGURED = lazy_regex(
    r"(?i)(?:\b(?:time-?out|sleep(?:ing)?|delay|interval|period|budget|deadline|dt|time[ _]?step|step size|maturity"
    r"|simulated time|t)(?: of| for)?[\s:=(]*)$"
)
_ROUGH_FIGURE = lazy_regex(r"(?:[~<>≈]\s?|^[-–]|\b(?:about|typically|up to) )$")
_TIMED_UNIT = lazy_regex(
    r"(?i)(?<![a-z])(?:[mnuµμ]?s|[kmgtp]?flop|mins?)(?![a-z])|sec|ps\b|milli|minute|cycle|cl\w*ks|tick"
)
_DISCREPANCY = lazy_regex(
    r"(?i:(?<![a-z])(?:max|abs|rel|l2)?(?:err(?:or)?s?|diff(?:erence)?s?|resid\w*|delta|rmse?|m[sa]e|mismatch\w*|l_?inf)"
    r"(?![a-z]))|[a-z](?:Err|Diff|Resid)"
)


def sounds_measured(context: Context) -> bool:
    """The unit, the label or the heading is one of speed."""
    if context.unit is None or context.unit.dimension is Dimension.COUNT:
        return names_speed(context)
    if context.unit.dimension is Dimension.PERCENT:
        before = _own_words(context)
        words = f"{before} {_closing_words(context)}"
        named = _SHARE_OF_SPEED.search(words) or _SHARE_OF_A_TOTAL.search(words)
        return bool(named) and not _COMPUTED_SHARE.search(before)
    if context.unit.dimension is Dimension.CYCLES:
        return not _COUNTS_ROUNDS.search(_own_words(context)) or "/" in context.unit.base
    if context.unit.dimension is Dimension.FREQUENCY:
        return bool(_OBSERVED.search(context.label))
    return context.unit.dimension is not Dimension.SIZE


def is_plainly_speed(context: Context) -> bool:
    """Whether a measurement's own words show clearly that it is a time or a rate, or is derived from one."""
    words = f"{_own_words(context)} {_closing_words(context)}"
    dimension, base = (context.unit.dimension, context.unit.base) if context.unit else (None, "")
    match dimension:
        case Dimension.CYCLES:
            return bool(_NAMES_A_DELAY.search(f"{words} {context.caption} {base.replace('/', ' per ')}"))
        case Dimension.PERCENT:
            return bool(_SHARE_OF_SPEED.search(words))
        case Dimension.RATIO:
            return bool(_COMPARES_SPEED.search(f"{words} {context.caption}"))
        case Dimension.SENSOR | Dimension.FREQUENCY:
            return False
    return True


def describes_the_machine(context: Context) -> bool:
    return bool(_OF_THE_MACHINE.search(_own_words(context)))


def names_a_quality(context: Context) -> bool:
    return bool(_QUALITY.search(_own_words(context)))


def _closing_words(context: Context) -> str:
    """What follows a number, unless it is the next one's label."""
    words = context.after.partition(",")[0]
    return "" if words.rstrip().endswith((":", "=")) or words.strip().lower() == "time" else words


def names_speed(context: Context) -> bool:
    named = _ENDS_WITH_SPEED.search(context.label) or _ENDS_WITH_SPEED.search(context.heading)
    return bool(named or _BEGINS_WITH_SPEED.match(context.after))


def sounds_constant(context: Context, whole: bool) -> bool:
    """It is a data-sheet figure or a setting, such as a peak bandwidth, a timeout or `~400 cycles`."""
    words = _own_words(context)
    if _OBSERVED.search(words):
        return False
    if whole and (_ROUGH_FIGURE.search(context.label) or context.after in ("-", "–")):
        return True
    match context.unit:
        case Unit(dimension=Dimension.RATE, name=name) if _NOMINAL.search(words) or _is_work(name, words):
            return True
        case Unit(dimension=Dimension.RATIO) if _COMPUTED_RATIO.search(words):
            return True
    return bool(_CONFIGURED.search(context.label))


def sounds_like_discrepancy(context: Context) -> bool:
    return bool(_DISCREPANCY.search(_own_words(context)))


def _own_words(context: Context) -> str:
    """What precedes a comma may still belong to the number before."""
    return f"{context.label.rpartition(',')[2]} {context.heading}"


def _is_work(unit: str, words: str) -> bool:
    """`FLOPs` may count operations, rather than operations a second."""
    return unit.lower() == "flops" or (unit.endswith("FLOPs") and "total" in words.lower())


def may_be_measured(text: str) -> bool:
    """False where no number in the text can sound measured."""
    return may_be_timed(text) or bool(_HINT_OF_SPEED.search(text))


def may_be_timed(text: str) -> bool:
    """False where the text cannot name a unit of time or rate, which spares reading its labels."""
    return bool(_TIMED_UNIT.search(text))
