"""The Test Anything Protocol."""

from harness.judge.output.formats.document import Document
from harness.text import lazy_regex

_PLAN = lazy_regex(r"( *)1\.\.(\d{1,9})(?: *#.*)?$")
_TEST = lazy_regex(r"( *)(not )?ok\b(?: (\d+))?(?: -)?(?: (.*))?$")
_DIRECTIVE = lazy_regex(r"(?i)(?<!\\)# *(?:(skip)|(todo)|time=)")
_BOILERPLATE = lazy_regex(r" *#|TAP version \d|pragma [-+]")


def read_tap(document: Document) -> bool:
    lines = document.lines
    tests = [(at, match) for at, line in enumerate(lines) if (match := _TEST.match(line))]
    plans = [match for line in lines if (match := _PLAN.match(line)) and not match[1]]
    announced = any(line.startswith("TAP version ") for line in lines)
    if not (announced or (plans and tests) or any(match[2] and match[3] for _, match in tests)):
        return False
    for at, match in tests:
        text = match[4] or ""
        directive = _DIRECTIVE.search(text)
        name = text[: directive.start() if directive else None].strip() or f"test {match[3] or ''}".strip()
        outcome = "failed" if match[2] else "passed"
        if directive and directive.lastindex:
            outcome = "skipped" if directive[1] else f"{outcome}, as a TODO"
        document.add_test(name, outcome, at)
        if outcome == "failed":
            document.failures.append(match[0])
    document.failures += [line for line in lines if line.lstrip().startswith("Bail out!")]
    ran = sum(not match[1] for _, match in tests)
    if not plans or sum(int(plan[2]) for plan in plans) != ran:
        document.failures.append(f"{ran:,} tests for the plan {plans[0][0]}" if plans else "tests with no plan")
    _take_protocol(lines)
    return True


def _take_protocol(lines: list[str]) -> None:
    in_yaml = False
    for at, line in enumerate(lines):
        in_yaml = line.startswith(" ") and (in_yaml or line.strip() == "---") if line else in_yaml
        if in_yaml or _TEST.match(line) or _PLAN.match(line) or _BOILERPLATE.match(line):
            lines[at] = ""
        in_yaml = in_yaml and line.strip() != "..."
