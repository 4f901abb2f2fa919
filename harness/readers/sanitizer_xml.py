"""What `compute-sanitizer --xml --save FILE` writes."""

import re
from xml.etree import ElementTree

from harness.errors import UsageError
from harness.readers.sanitizer import Fault, Frame, SanitizerLog, without_addresses
from harness.text import count, lazy_regex

_ROOT = lazy_regex(r"<ComputeSanitizerOutput\b")


def read_sanitizer_xml(text: str) -> SanitizerLog | None:
    """None where the text is not the sanitizer's XML. It holds no summary, so it never counts as clean."""
    if not (start := _ROOT.search(text)):
        return None
    try:
        # Starting at the root leaves out any DTD, and so any entity that a DTD might declare.
        root = ElementTree.fromstring(text[start.start() :])
    except ElementTree.ParseError as error:
        raise UsageError(f"the sanitizer's XML is damaged or cut short ({error})", "run the sanitizer again") from error
    faults = [_fault(record) for record in root.iter("record")]
    return SanitizerLog(faults=faults, summary=count(len(faults), "record"))


def _fault(record: ElementTree.Element) -> Fault:
    message = record.findtext("what/text") or record.findtext("kind") or "an error with no description"
    if kind := record.findtext("what/type"):
        message += f": {kind}"
    places = [*record.iterfind(".//where"), *record.iterfind("deviceStack/frame")]
    return Fault(without_addresses(message.strip()), tuple(map(_frame, places)))


def _frame(place: ElementTree.Element) -> Frame:
    line = re.fullmatch(r"\d{1,10}", place.findtext("line", "").strip())
    return Frame(place.findtext("func"), place.findtext("path"), int(line[0]) if line else None)
