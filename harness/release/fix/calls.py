"""Edits to calls whose arguments changed."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from harness.release.breaks import version_guard
from harness.release.diagnosis import Diagnosis
from harness.release.fix.edits import RUNTIME_VERSION, EditSite, Helper, Rewrite, Splice, by_version, once
from harness.release.fix.syntax import Source


class _Api(NamedTuple):
    """How the runtime or the driver spells a memory location."""

    version: str
    type: str
    cpu: str
    host: str
    device: str
    helper: str
    # What the driver's newer function is called in every version. The runtime has C++ overloads instead.
    suffix: str


_RUNTIME = _Api(
    RUNTIME_VERSION,
    *("cudaMemLocation", "cudaCpuDeviceId", "cudaMemLocationTypeHost", "cudaMemLocationTypeDevice"),
    *("memLocationOf", ""),
)
_DRIVER = _Api(
    "CUDA_VERSION",
    *("CUmemLocation", "CU_DEVICE_CPU", "CU_MEM_LOCATION_TYPE_HOST", "CU_MEM_LOCATION_TYPE_DEVICE"),
    *("driverLocationOf", "_v2"),
)
# The position of the device among the arguments, and what follows a location there.
_DEVICE_ARGUMENT = {"MemPrefetchAsync": (2, ", 0"), "MemAdvise": (3, "")}
# The position of the new argument, how many arguments the old call has at most, and the driver's suffix for the new.
_NEW_ARGUMENT = {
    "GraphAddNode": (3, 5, "_v2"),
    "GraphAddDependencies": (3, 4, "_v2"),
    "GraphRemoveDependencies": (3, 4, "_v2"),
    "GraphGetEdges": (3, 4, "_v2"),
    "GraphNodeGetDependencies": (2, 3, "_v2"),
    "GraphNodeGetDependentNodes": (2, 3, "_v2"),
    "StreamGetCaptureInfo": (5, 6, "_v3"),
    "StreamUpdateCaptureDependencies": (2, 4, "_v2"),
    "CtxCreate": (1, 3, "_v4"),
}


def location(source: Source, span: range, diagnosis: Diagnosis) -> Iterator[EditSite]:
    for name, call, arguments in source.calls(span):
        api, function = _split(name)
        if function not in _DEVICE_ARGUMENT or diagnosis.name not in ("", name):
            continue
        position, flags = _DEVICE_ARGUMENT[function]
        if not position < len(arguments) <= 4 or api.type in source.text_of(arguments[position]):
            continue
        device = arguments[position]
        portable = _as_location(source, device, api, flags)
        macro = f"COMPAT_{name}_DEVICE"
        definitions = by_version(
            version_guard("13.0", api.version),
            [_converter(api).text, f"#define {macro}(device) {api.helper}(device){flags}"],
            [f"#define {macro}(device) (device)"],
        )
        yield [
            Rewrite([*portable.splices, _suffix(call, api.suffix)], portable.helpers),
            Rewrite(_around(device, f"{macro}((", "))"), [Helper(definitions, api.version)]),
        ]


def _as_location(source: Source, device: Node, api: _Api, flags: str) -> Rewrite:
    written = source.text_of(device)
    if written == api.cpu:
        return Rewrite([Splice(device.start_byte, device.end_byte, f"{api.type}{{{api.host}, 0}}{flags}")])
    if written.isdigit():
        return Rewrite(_around(device, f"{api.type}{{{api.device}, ", f"}}{flags}"))
    return Rewrite(_around(device, f"{api.helper}(", f"){flags}"), [_converter(api)])


def _converter(api: _Api) -> Helper:
    """A helper that makes a location of a device number. It evaluates the number once, and handles the CPU's."""
    declared = f"struct {api.type}" if api is _RUNTIME else api.type
    return once(
        f"COMPAT_{api.helper}",
        f"static inline {declared} {api.helper}(int device) {{",
        f"    {declared} location;",
        f"    location.type = device == {api.cpu} ? {api.host} : {api.device};",
        f"    location.id = device == {api.cpu} ? 0 : device;",
        "    return location;",
        "}",
        needs=api.version,
    )


def argument(source: Source, span: range, diagnosis: Diagnosis) -> Iterator[EditSite]:
    """A null pointer for the argument that CUDA 13 added."""
    for name, call, arguments in source.calls(span):
        api, function = _split(name.removesuffix("_v2"))
        if name != diagnosis.name or function not in _NEW_ARGUMENT:
            continue
        position, most, suffix = _NEW_ARGUMENT[function]
        end = _suffix(call, "").start
        plain = [Splice(end - len("_v2"), end, "")] if name.endswith("_v2") else []
        if not position < len(arguments) <= most:
            yield from [[Rewrite(plain)]] if plain else []
            continue
        at = arguments[position].start_byte
        macro = "COMPAT_NO_PARAMETERS" if function == "CtxCreate" else "COMPAT_NO_EDGE_DATA"
        definitions = by_version(version_guard("13.0", api.version), [f"#define {macro} NULL,"], [f"#define {macro}"])
        guarded = Rewrite([Splice(at, at, f"{macro} "), *plain], [Helper(definitions, api.version)])
        yield [Rewrite([Splice(at, at, "NULL, "), _suffix(call, suffix)]), guarded] if api is _DRIVER else [guarded]


def no_call(source: Source, span: range, diagnosis: Diagnosis) -> Iterator[EditSite]:
    """Removes a call to a function that does nothing, if its arguments have no side effects."""
    for name, call, arguments in source.calls(span):
        if name == diagnosis.name and all(re.fullmatch(r"&?\s*[\w.]+", source.text_of(each)) for each in arguments):
            stands_alone = call.parent is not None and call.parent.type == "expression_statement"
            yield [Rewrite([Splice(call.start_byte, call.end_byte, "(void)0" if stands_alone else "cudaSuccess")])]


def _split(name: str) -> tuple[_Api, str]:
    if name.startswith("cuda"):
        return _RUNTIME, name.removeprefix("cuda")
    return _DRIVER, name.removeprefix("cu") if name.startswith("cu") else ""


def _suffix(call: Node, suffix: str) -> Splice:
    end = call.children[0].end_byte
    return Splice(end, end, suffix)


def _around(node: Node, before: str, after: str) -> list[Splice]:
    """Two insertions, which leave room for other edits in between."""
    return [Splice(node.start_byte, node.start_byte, before), Splice(node.end_byte, node.end_byte, after)]
