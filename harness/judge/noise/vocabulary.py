"""What the words around a number suggest it is."""

import re

from harness.readers.labels import Context
from harness.readers.units import Dimension

TIMED = (Dimension.TIME, Dimension.CYCLES, Dimension.RATE)

_SPEED = r"speed[ -]?ups?|slow[ -]?down|bandwidth|throughput|latency|elapsed|duration|runtime|perf(?:ormance)?|bw"
_ENDS_WITH_SPEED = re.compile(
    rf"(?i)(?<![a-z])(?:(?:{_SPEED})(?: (?:vs\.?|over|of|for|factor|ratio|gain)\b[^:=]*)?"
    r"|time|timing|took|time (?:taken|spent|for|of|per)\b[^:=]*|per sec(?:ond)?)(?: ?\([^()]*\))?\W*$"
)
_BEGINS_WITH_SPEED = re.compile(r"(?i)\s*(?:times |fold )?(?:faster|slower|speed-?up)\b")
_SHARE_OF_SPEED = re.compile(
    rf"(?i)\b(?:{_SPEED}|time|efficiency|utili[sz]ation|overhead|improvement|faster|slower|gain|peak|overlap|cublas"
    r"|of (?:the )?(?:theoretical|total))\b"
)
_COMPUTED_SHARE = re.compile(r"(?i)occupancy|accuracy|sparsity|warp|branch|coalesc|memory sav")
_NOMINAL = re.compile(r"(?i)\b(?:peak|theoretical|nominal|rated|spec|limit)(?![a-z])")
_OBSERVED = re.compile(r"(?i)achieved|measured|effective|observed|actual|sustained|current|elapsed|took")
_CONFIGURED = re.compile(
    r"(?i)(?:\b(?:time-?out|sleep(?:ing)?|delay|interval|period|budget|deadline|dt|time[ _]?step|step size|maturity"
    r"|simulated time|t)(?: of| for)?[\s:=(]*)$"
)
_ROUGH_FIGURE = re.compile(r"(?:[~<>≈]\s?|^[-–]|\b(?:about|typically|up to) )$")
_TIMED_UNIT = re.compile(
    r"(?i)(?<![a-z])(?:[mnuµμ]?s|[kmgtp]?flop|mins?)(?![a-z])|sec|ps\b|milli|minute|cycle|cl\w*ks|tick"
)
_DISCREPANCY = re.compile(r"(?i)(?<![a-z])(?:err(?:or)?|diff(?:erence)?|residual|delta|rmse?|mse)(?![a-z])")


def sounds_measured(context: Context) -> bool:
    """The unit or the label is one of speed."""
    if context.unit is None:
        return bool(_ENDS_WITH_SPEED.search(context.label) or _BEGINS_WITH_SPEED.match(context.after))
    if context.unit.dimension is Dimension.PERCENT:
        words = f"{context.label} {context.after.partition(',')[0]}"
        return bool(_SHARE_OF_SPEED.search(words)) and not _COMPUTED_SHARE.search(context.label)
    if context.unit.dimension is Dimension.FREQUENCY:
        return bool(_OBSERVED.search(context.label))
    return context.unit.dimension is not Dimension.SIZE


def sounds_constant(context: Context, whole: bool) -> bool:
    """It is a data-sheet figure or a setting, such as a peak bandwidth, a timeout or `~400 cycles`."""
    if _OBSERVED.search(context.label):
        return False
    if whole and (_ROUGH_FIGURE.search(context.label) or context.after in ("-", "–")):
        return True
    is_rate = context.unit is not None and context.unit.dimension is Dimension.RATE
    return bool(_CONFIGURED.search(context.label) or (is_rate and _NOMINAL.search(context.label)))


def sounds_like_discrepancy(context: Context) -> bool:
    return bool(_DISCREPANCY.search(context.label))


def may_be_timed(text: str) -> bool:
    """False where the text cannot name a unit of time or rate, which spares reading its labels."""
    return bool(_TIMED_UNIT.search(text))
