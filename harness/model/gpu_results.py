"""What a result of the GPU is called in messages and tables."""

from harness.model.elements import ELEMENT_TYPES
from harness.model.records import Buffers, Contents, GpuResult
from harness.model.sums import varies_widely
from harness.text import count

_ORIGINS = {"copied": "copied to the host", "mapped": "in memory that the host can read", "held": "left on the GPU"}


def name_of(result: GpuResult, record: Buffers) -> str:
    """Such as `1,024 floats copied to the host`, with its number if it is one of several."""
    element = ELEMENT_TYPES[result.contents.type]
    words = f"{count(result.bytes // element.size, element.noun)} {_ORIGINS[result.origin]}".replace("halfs", "halves")
    noun = "copy" if result.origin == "copied" else "buffer"
    more = f" and {result.parts - 1:,} more" if result.parts > 1 else ""
    return f"{words} ({noun} {result.number:,}{more})" if len(record.results) > 1 or more else words


def steadiness(contents: Contents) -> str:
    if varies_widely(contents):
        return "the order varies" if contents.bag else "varies, and is not checked"
    return "varies by rounding" if contents.others else "equal"
