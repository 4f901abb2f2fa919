"""Edits for the fields that cudaDeviceProp lost."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from harness.release.breaks import version_guard
from harness.release.diagnosis import Diagnosis
from harness.release.fix.edits import EditSite, Helper, Rewrite, Splice, by_version, once
from harness.release.fix.syntax import Source, ancestors
from harness.text import lazy_regex

_BY_NUMBER = once(
    "COMPAT_deviceAttribute",
    "static inline int deviceAttribute(enum cudaDeviceAttr attribute, int device) {",
    "    int value = 0;",
    "    cudaDeviceGetAttribute(&value, attribute, device);",
    "    return value;",
    "}",
)
_BY_PROPERTIES = once(
    "COMPAT_deviceNumberOf",
    "#include <string.h>",
    "static inline int deviceNumberOf(const struct cudaDeviceProp *properties) {",
    "    struct cudaDeviceProp each;",
    "    int device, count = 0;",
    "    cudaGetDeviceCount(&count);",
    "    for (device = 0; device < count; device++)",
    "        if (cudaGetDeviceProperties(&each, device) == cudaSuccess &&",
    "            memcmp(&each.uuid, &properties->uuid, sizeof each.uuid) == 0)",
    "            return device;",
    "    return cudaInvalidDeviceId;",
    "}",
)
_GONE = "COMPAT_MULTI_DEVICE_LAUNCH"
_GONE_HELPER = Helper(
    by_version(
        version_guard("13.0"),
        [f"#define {_GONE}(properties) ((void)(properties), 0)"],
        [f"#define {_GONE}(properties) ((properties)->cooperativeMultiDeviceLaunch)"],
    )
)
# Functions that take their arguments by value.
_ONLY_READS = lazy_regex(r"cuda[A-Z]\w*|(?:std::)?(?:f|s|sn)?printf")
_READING_PARENTS = ("binary_expression", "subscript_argument_list")


def device_property(source: Source, span: range, diagnosis: Diagnosis) -> Iterator[EditSite]:
    field = diagnosis.name.rpartition("::")[2]
    attribute = re.search(r"cudaDevAttr\w+", diagnosis.replacement)
    for use in source.find("field_expression", span):
        holder, member = use.child_by_field_name("argument"), use.child_by_field_name("field")
        if not holder or not member or source.text_of(member) != field or member.start_byte not in span:
            continue
        address = "" if source.text_of(use.child_by_field_name("operator")) == "->" else "&"
        start, end = use.start_byte, use.end_byte
        if attribute is None:
            yield [
                Rewrite([Splice(start, start, f"{_GONE}({address}"), Splice(holder.end_byte, end, ")")], [_GONE_HELPER])
            ]
            continue
        opening = f"deviceAttribute({attribute[0]}, "
        searching = Rewrite(
            [Splice(start, start, f"{opening}deviceNumberOf({address}"), Splice(holder.end_byte, end, "))")],
            [_BY_NUMBER, _BY_PROPERTIES],
        )
        device = _device_of(source, holder) if address else None
        yield (
            [Rewrite([Splice(start, end, f"{opening}{device})")], [_BY_NUMBER]), searching] if device else [searching]
        )


def _device_of(source: Source, holder: Node) -> str | None:
    """The device whose properties these are, where the code around leaves no doubt of it."""
    function = next((node for node in ancestors(holder) if node.type == "function_definition"), None)
    if function is None or function.has_error or holder.type != "identifier":
        return None
    name, whole = source.text_of(holder), range(function.start_byte, function.end_byte)
    for called, call, arguments in source.calls(range(function.start_byte, holder.start_byte)):
        if called != "cudaGetDeviceProperties" or len(arguments) != 2 or source.text_of(arguments[0]) != f"&{name}":
            continue
        block, device = _block_that_always_runs(call), source.text_of(arguments[1])
        if block is None or block not in ancestors(holder):
            continue
        after = range(call.end_byte, block.end_byte)
        is_fixed = device.isdigit() or (_is_local(source, device, whole) and _only_read(source, device, after))
        if is_fixed and _only_read(source, name, after):
            return device
    return None


def _block_that_always_runs(call: Node) -> Node | None:
    """The block of a statement that is the call, perhaps inside a check or an assignment."""
    wrappers = ("argument_list", "call_expression", "expression_statement", "assignment_expression")
    outer = next(node for node in ancestors(call) if node.type not in (*wrappers, "init_declarator", "declaration"))
    return outer if outer.type == "compound_statement" else None


def _mentions(source: Source, name: str, span: range) -> list[Node]:
    return [node.parent for node in source.find("identifier", span) if source.text_of(node) == name and node.parent]


def _is_local(source: Source, name: str, function: range) -> bool:
    """Declared in the function, with no pointer or reference through which it could change."""
    parents = _mentions(source, name, function)
    declared = any(parent.type in ("declaration", "parameter_declaration") for parent in parents)
    for parent in parents:
        if parent.type == "init_declarator":
            declarator = parent.child_by_field_name("declarator")
            if declarator and declarator.type == "reference_declarator":
                return False
            declared |= source.text_of(declarator) == name
        elif parent.type == "pointer_expression" and not _is_plain_argument(source, parent.parent):
            return False
    return declared


def _only_read(source: Source, name: str, span: range) -> bool:
    parents = _mentions(source, name, span)
    return all(
        parent.type == "field_expression"
        or (parent.type in _READING_PARENTS and source.text_of(parent.child_by_field_name("operator")) != ">>")
        or _is_plain_argument(source, parent)
        for parent in parents
    )


def _is_plain_argument(source: Source, parent: Node | None) -> bool:
    call = parent.parent if parent and parent.type == "argument_list" else None
    return bool(call and _ONLY_READS.fullmatch(source.text_of(call.child_by_field_name("function"))))
