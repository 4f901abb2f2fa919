"""Edits to calls whose arguments changed. The new forms need a newer toolkit or driver, so each is under a guard."""

import re
from collections.abc import Iterator

from harness.release.breaks import version_guard
from harness.release.diagnosis import Diagnosis
from harness.release.fix.edits import RUNTIME_VERSION, EditSite, Helper, Rewrite, Splice, by_version, once
from harness.release.fix.syntax import Source, overlaps

_DRIVER_VERSION = "CUDA_VERSION"
# A function that makes a location of a device number, the type, the CPU's number, and the two kinds of location.
_LOCATIONS = {
    RUNTIME_VERSION: (
        *("memLocationOf", "struct cudaMemLocation", "cudaCpuDeviceId"),
        *("cudaMemLocationTypeHost", "cudaMemLocationTypeDevice"),
    ),
    _DRIVER_VERSION: (
        *("driverLocationOf", "CUmemLocation", "CU_DEVICE_CPU"),
        *("CU_MEM_LOCATION_TYPE_HOST", "CU_MEM_LOCATION_TYPE_DEVICE"),
    ),
}
# The position of the device among the arguments, and what follows a location there.
_DEVICE_ARGUMENT = {"MemPrefetchAsync": (2, ", 0"), "MemAdvise": (3, "")}
# The position of the new argument, and how many arguments the old call has at most.
_NEW_ARGUMENT = {
    "GraphAddNode": (3, 5),
    "GraphAddDependencies": (3, 4),
    "GraphRemoveDependencies": (3, 4),
    "GraphGetEdges": (3, 4),
    "GraphNodeGetDependencies": (2, 3),
    "GraphNodeGetDependentNodes": (2, 3),
    "StreamGetCaptureInfo": (5, 6),
    "StreamUpdateCaptureDependencies": (2, 4),
    "CtxCreate": (1, 3),
}


def location(source: Source, span: range, diagnosis: Diagnosis) -> Iterator[EditSite]:
    for name in [diagnosis.name] if diagnosis.name else [f"cuda{function}" for function in _DEVICE_ARGUMENT]:
        version, function = _split(name)
        (position, flags), (helper, converter) = _DEVICE_ARGUMENT[function], _converter(version)
        macro, new = f"COMPAT_{name}_DEVICE", f"{helper}(device){flags}"
        definitions = _guarded(version, f"{macro}(device)", new, "(device)", converter)
        for called, _, arguments in source.calls(span):
            if called == name and position < len(arguments) <= 4:
                start, end = arguments[position].start_byte, arguments[position].end_byte
                # Two insertions leave room for other edits in between.
                if not re.search("(cudaM|CUm)emLocation", source.text[start:end]):
                    yield [Rewrite([Splice(start, start, f"{macro}(("), Splice(end, end, "))")], [definitions])]
        yield from _passed_to_macros(source, span, name, position, new, converter)


def argument(source: Source, span: range, diagnosis: Diagnosis) -> Iterator[EditSite]:
    """A null pointer for the argument that CUDA 13 added."""
    name = diagnosis.name
    version, function = _split(name.removesuffix("_v2"))
    position, most = _NEW_ARGUMENT[function]
    macro = "COMPAT_NO_PARAMETERS" if function == "CtxCreate" else "COMPAT_NO_EDGE_DATA"
    for called, call, arguments in source.calls(span):
        end = call.children[0].end_byte
        plain = [Splice(end - len("_v2"), end, "")] if name.endswith("_v2") else []
        if called == name and position < len(arguments) <= most:
            at = arguments[position].start_byte
            yield [Rewrite([Splice(at, at, f"{macro} "), *plain], [_guarded(version, macro, "NULL,", "")])]
        elif called == name and plain:
            yield [Rewrite(plain)]
    yield from _passed_to_macros(source, span, name, position, "NULL, device")


def no_call(source: Source, span: range, diagnosis: Diagnosis) -> Iterator[EditSite]:
    """Removes a call to a function that does nothing, if its arguments have no side effects."""
    for name, call, arguments in source.calls(span):
        if name == diagnosis.name and all(re.fullmatch(r"&?\s*[\w.]+", source.text_of(each)) for each in arguments):
            stands_alone = call.parent is not None and call.parent.type == "expression_statement"
            yield [Rewrite([Splice(call.start_byte, call.end_byte, "(void)0" if stands_alone else "cudaSuccess")])]


def _passed_to_macros(
    source: Source, span: range, name: str, position: int, new: str, before: str = ""
) -> Iterator[EditSite]:
    """As in `CHECK(cuCtxCreate, &c, 0, d)`. The name becomes a macro, which writes `new` for the argument `device`."""
    first, version = "".join(f"a{place}, " for place in range(position)), _split(name)[0]
    call = f"#define COMPAT_{name}({first}device, ...) {name}({first}{new}, ##__VA_ARGS__)"
    helper = Helper(
        by_version(version_guard("13.0", version), [before, call], [f"#define COMPAT_{name} {name}"]), version
    )
    for token, following in zip(source.tokens, source.tokens[1:], strict=False):
        if overlaps(token, span) and source.text_of(token) == name and source.text_of(following) in (",", ")"):
            yield [Rewrite([Splice(token.start_byte, token.start_byte, "COMPAT_")], [helper])]


def _guarded(version: str, macro: str, new: str, old: str, before: str = "") -> Helper:
    guard = version_guard("13.0", version)
    return Helper(by_version(guard, [before, f"#define {macro} {new}"], [f"#define {macro} {old}".strip()]), version)


def _converter(version: str) -> tuple[str, str]:
    """Its name and text. It evaluates the device number once, and handles the CPU's."""
    name, kind, cpu, host, device = _LOCATIONS[version]
    return name, once(
        f"COMPAT_{name}",
        f"static inline {kind} {name}(int device) {{",
        f"    {kind} location;",
        f"    location.type = device == {cpu} ? {host} : {device};",
        f"    location.id = device == {cpu} ? 0 : device;",
        "    return location;",
        "}",
    ).text


def _split(name: str) -> tuple[str, str]:
    """The macro that has its API's version, and the name less its prefix."""
    return (RUNTIME_VERSION, name[4:]) if name.startswith("cuda") else (_DRIVER_VERSION, name[2:])
