"""The `snippet` region: marked lines of a source."""

import posixpath
import re
import textwrap
from pathlib import PurePosixPath

from harness.errors import UsageError, perhaps
from harness.files import read_text
from harness.model.verdicts import Stage
from harness.pages.markup import fenced
from harness.pages.reference import Reference
from harness.stages.building.builders import builder_for
from harness.stages.registry import stages_of
from harness.text import split_lines

_MARKER = re.compile(r"\s*(?://|#)\s*(?:snippet\s*:\s*(?P<opens>\S.*?)|end\s+snippet(?:\s*:\s*(?P<closes>\S.*?))?)\s*")
_LANGUAGES = {".cu": "cuda", ".cuh": "cuda", ".c": "c", ".py": "python", ".sh": "sh", ".toml": "toml"}
_LANGUAGES |= dict.fromkeys((".cc", ".cpp", ".cxx", ".h", ".hip", ".hpp"), "cpp")


def snippet(reference: Reference) -> list[str]:
    if "name" not in reference.options:
        raise UsageError("a snippet needs name=", "give the NAME of a `// snippet: NAME` line")
    name, file = reference.options["name"], _source(reference)
    root = reference.stored.project.root
    if not (root / file).resolve().is_relative_to(root):
        raise UsageError(f"{file} is outside the project", "a page shows only the project's own files")
    if not (root / file).is_file():
        raise UsageError(f"there is no file {file}", "name it from the page's folder")
    snippets = read_snippets(read_text(root / file), file)
    if name not in snippets:
        raise UsageError(f"{file} has no snippet {name!r}", perhaps(name, snippets))
    return fenced(snippets[name], _LANGUAGES.get(PurePosixPath(file).suffix.lower(), "text"))


def _source(reference: Reference) -> str:
    if "file" in reference.options:
        return posixpath.normpath(posixpath.join(posixpath.dirname(reference.page), reference.options["file"]))
    sources = {
        name
        for case in reference.nearby_cases()
        if Stage.BUILD in stages_of(case)
        for name in builder_for(case).source_files()
    }
    if len(sources) != 1:
        raise UsageError("it is not clear which file holds the snippet", "add file=")
    return sources.pop()


def read_snippets(text: str, file: str) -> dict[str, list[str]]:
    """Snippets may nest, and overlap where their ends are named. No marker is part of one."""
    snippets: dict[str, list[str]] = {}
    open_since: dict[str, int] = {}
    for number, line in enumerate(split_lines(text), 1):
        marker = _MARKER.fullmatch(line)
        if marker is None:
            for name in open_since:
                snippets[name].append(line)
        elif name := marker["opens"]:
            if name in snippets:
                raise UsageError(f"{file}:{number}: there is a snippet {name!r} already", "rename one of them")
            snippets[name], open_since[name] = [], number
        elif (name := marker["closes"] or next(reversed(open_since), "")) in open_since:
            del open_since[name]
        else:
            raise UsageError(f"{file}:{number}: this closes no open snippet", "remove it, or fix its name")
    for name, number in open_since.items():
        raise UsageError(f"{file}:{number}: the snippet {name!r} is not closed", "end it with `// end snippet`")
    return {name: textwrap.dedent("\n".join(lines)).strip("\n").split("\n") for name, lines in snippets.items()}
