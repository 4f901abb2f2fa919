"""Edits for names and headers that a toolkit lacks."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from harness.release.breaks import Blame, Rename, Rule
from harness.release.diagnosis import Diagnosis
from harness.release.fix.edits import EditSite, Helper, Rewrite, Splice, by_version, include
from harness.release.fix.syntax import Source, ancestors, overlaps

_EXPORTED = ' __attribute__((visibility("default")))'


def rename(source: Source, span: range, diagnosis: Diagnosis) -> Iterator[EditSite]:
    rule, name = _rule(diagnosis), diagnosis.name
    if name.startswith("<"):
        # A compiler stops at the first header that it misses, so those beside it are taken in the same round.
        parents = [directive.parent for directive in source.find("preproc_include", span)]
        for directive in (each for parent in parents if parent for each in parent.children):
            header = source.text_of(directive.child_by_field_name("path"))[1:-1]
            if lost := rule.names.get(f"<{header}>"):
                yield from _rename_header(
                    source, range(directive.start_byte, directive.end_byte), header, lost, rule.guard
                )
        return
    to = rule.names[name]
    for start, end in _mentions(source, span, name):
        portable = Rewrite([Splice(start, end, to.both)], [include(to.header)] if to.header else [])
        yield [*([portable] if to.both else []), *([_guarded(start, end, name, to, rule.guard)] if to.new else [])]


def vector(source: Source, span: range, diagnosis: Diagnosis) -> Iterator[EditSite]:
    """The old and the new type do not convert, so every mention in the file changes, and so does what makes one."""
    kind = diagnosis.name.removeprefix("make_")
    for name in (kind, f"make_{kind}"):
        yield from rename(source, range(len(source.text)), replace(diagnosis, name=name))


def base(source: Source, span: range, diagnosis: Diagnosis) -> Iterator[EditSite]:
    """Deletes a class's only base, or else gives it a stand-in."""
    rule, name = _rule(diagnosis), diagnosis.name
    for start, end in _mentions(source, span, name):
        guarded = _guarded(start, end, name, rule.names[name], rule.guard)
        clause = next(iter(source.find("base_class_clause", range(start, end))), None)
        if clause and clause.prev_sibling and not any(child.type == "," for child in clause.children):
            yield [Rewrite([Splice(clause.prev_sibling.end_byte, clause.end_byte, "")]), guarded]
        else:
            yield [guarded]


def add_include(source: Source, span: range, diagnosis: Diagnosis) -> Iterator[EditSite]:
    rule = _rule(diagnosis)
    header = rule.details[diagnosis.name]
    helper = include(header, "") if rule.blame is Blame.HOST_COMPILER else include(header)
    yield [Rewrite([Splice(span.start, span.start, "")], [helper])]


def nvtx_header(source: Source, span: range, diagnosis: Diagnosis) -> Iterator[EditSite]:
    header = diagnosis.name[1:-1]
    yield from _rename_header(source, span, header, Rename(both=f"<nvtx3/{header}>"), "")


def visibility(source: Source, span: range, diagnosis: Diagnosis) -> Iterator[EditSite]:
    """Exports a kernel, in each of its declarations."""
    for declarator in source.find("function_declarator", span):
        if source.text_of(declarator.child_by_field_name("declarator")).rpartition("::")[2] != diagnosis.name:
            continue
        whole = next(node for node in ancestors(declarator) if not node.type.endswith("_declarator"))
        for specifier in whole.children:
            if (
                source.text_of(specifier) == "__global__"
                and "visibility" not in source.text_of(whole).partition("{")[0]
            ):
                yield [Rewrite([Splice(specifier.end_byte, specifier.end_byte, _EXPORTED)])]


def _rule(diagnosis: Diagnosis) -> Rule:
    assert diagnosis.fixable
    return diagnosis.fixable


def _mentions(source: Source, span: range, name: str) -> Iterator[tuple[int, int]]:
    """Where the name stands with its namespaces, or with none, as it may after `using namespace`."""
    parts, tokens = re.split("(::)", name), source.tokens
    for place, token in enumerate(tokens):
        if not overlaps(token, span) or source.text_of(token) != parts[-1]:
            continue
        first = place + 1 - len(parts)
        if list(map(source.text_of, tokens[max(first, 0) : place + 1])) != parts:
            first = place
        before = [source.text_of(each) for each in tokens[max(first - 2, 0) : first]]
        # A leading `::` may stay before whatever replaces a name that is written in full.
        is_global = first + len(parts) == place + 1 and not source.text[: tokens[first].start_byte - 2][-1:].isalnum()
        if before[-1:] not in (["."], ["->"]) and (before[-1:] != ["::"] or is_global):
            yield tokens[first].start_byte, token.end_byte


def _guarded(start: int, end: int, name: str, to: Rename, guard: str) -> Rewrite:
    """Older toolkits see the very tokens that they saw before."""
    macro = "COMPAT_" + name.replace("::", "_")
    new = [to.new_header and include(to.new_header).text, to.definition, f"#define {macro} {to.new}"]
    text = by_version(guard, new, [f"#define {macro} {name}"])
    return Rewrite([Splice(start, end, macro)], [Helper(f"#ifndef {macro}\n{text}\n#endif" if to.definition else text)])


def _rename_header(source: Source, span: range, header: str, to: Rename, guard: str) -> Iterator[EditSite]:
    for directive in source.find("preproc_include", span):
        path = directive.child_by_field_name("path")
        if path is None or source.text_of(path)[1:-1] != header:
            continue
        site = [Rewrite([Splice(path.start_byte + 1, path.end_byte - 1, to.both[1:-1])])] if to.both else []
        if to.new:
            lines = by_version(guard, [f"#include {to.new}"], [f"#include {source.text_of(path)}"])
            site.append(
                Rewrite([Splice(directive.start_byte, path.end_byte, f"#include <cuda_runtime_api.h>\n{lines}")])
            )
        yield site
