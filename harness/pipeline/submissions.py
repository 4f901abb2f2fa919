"""Lays a submission out as a project of its own, which holds nothing of the solution."""

import os
import posixpath
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.errors import Unavailable, UsageError
from harness.files import EVIDENCE_FOLDER, STATE_FOLDER
from harness.model.verdicts import Stage
from harness.pipeline.job import Job
from harness.readers.shell import SOURCE_SUFFIXES
from harness.readers.source import SOURCE_AND_HEADER_SUFFIXES
from harness.stages.building.builders import builder_for
from harness.stages.building.include_scan import source_text
from harness.text import decode_file

_CODE = SOURCE_AND_HEADER_SUFFIXES | {".py", ".ipynb", ".sh", ".ptx"}
_LARGEST_COPY = 1 << 22


class Exercise:
    """Files are named from the project's root. A submission replaces `answer`, and finds `given` beside it."""

    def __init__(self, root: Path, solution: Job, submissions: Sequence[Path]) -> None:
        self._root, self._case = root, (case := solution.cell.case)
        read = [name for name in solution.inputs[Stage.RUN].files if name[0] != "/" and (root / name).is_file()]
        own = [name for name in builder_for(case).source_files() if name in read]
        # A command's script, and not the input that follows it.
        own = [name for name in own if Path(name).suffix in _CODE] or own[:1]
        self._code = _CODE | {Path(name).suffix for name in (*own, *case.answer)} - {""}
        code = [
            name for name in read if Path(name).suffix in self._code or (case.sources and name not in solution.data)
        ]
        # Nothing tells a helper from a part of the solution, so without `answer` no code is given.
        named = [posixpath.normpath(f"{case.folder}/{name}") for name in case.answer]
        self.answer = named or list(dict.fromkeys([*own, *code]))
        self.has_driver = any(name not in self.answer for name in read if name in own or name.endswith(SOURCE_SUFFIXES))
        if not self.answer or not set(self.answer) <= set(read):
            cause = f"{case.file}: case {case.name}: `answer` must name files that the case reads"
            raise UsageError(cause, f"choose from {', '.join(read[:10])}")
        self._copies = [name for name in solution.data if name not in (*own, *self.answer) and self._is_copy(name)]
        hidden = [root / name for name in (*self.answer, *self._copies, EVIDENCE_FOLDER, STATE_FOLDER)]
        hidden = [path.resolve() for path in (*hidden, *(path for path in submissions if not path.is_symlink()))]
        self.given = [name for name in read if not any(map((root / name).resolve().is_relative_to, hidden))]
        # A build sees these folders whole.
        self.outside = [Path(name) for name in case.include_dirs if name.startswith("/")]
        for folder in self.outside:
            if any(path.is_relative_to(folder.resolve()) for path in hidden):
                cause = f"{case.file}: case {case.name}: include_dirs would show {folder} to every submission"
                raise UsageError(f"{cause}, with the solution or other submissions", "name it by a relative path")

    def _is_copy(self, name: str) -> bool:
        """A folder in `data` may hold a backup of the solution, or another student's answer."""
        path = self._root / name
        text = source_text(path) if path.stat().st_size < _LARGEST_COPY else ""
        for each in self.answer:
            lines = set(re.findall(r"\S.{7,}\S", source_text(self._root / each)))
            if path.name == Path(each).name or 2 * sum(line in text for line in lines) > len(lines):
                return True
        return path.suffix in self._code and "solution" in name.lower()

    def lay_out(self, submission: Path, root: Path) -> list[Path]:
        """Gives its files in `root`. Only code is taken, so no stale binary, output file or build script counts."""
        placed = {root / name: path for name, path in self._placed(submission).items()}
        for name in (self._case.folder, self._case.start_folder):
            (root / name).mkdir(parents=True, exist_ok=True)
        locks = [str(path.relative_to(self._root)) for path in self._root.glob("containers/locks/**/*.toml")]
        for copy, original in (placed | {root / name: self._root / name for name in (*self.given, *locks)}).items():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(original, copy)
            copy.chmod(0o755)
        for copy in placed:
            if "\0" in (text := decode_file(copy.read_bytes(), "surrogateescape")):
                raise Unavailable(f"{placed[copy].name} is not text", "if it is an archive, unpack it")
            copy.write_bytes(text.encode(errors="surrogateescape"))
        return list(placed)

    def _placed(self, submission: Path) -> dict[str, Path]:
        """Its files, by where they go. Raises Unavailable where that cannot be told."""
        if submission.parent.resolve() != submission.parent:
            raise Unavailable("it lies behind a symbolic link, which is not followed")
        if not (files := list(_plain_files(submission))):
            raise UsageError("it has no file", "symbolic links are not followed")
        given = {Path(name).name for name in self.given} - {Path(name).name for name in self.answer}
        files = [path for path in files if path.name not in given or path == submission]
        found = {name: path for name in self.answer if (path := self._namesake(name, files))}
        # A file with another name stands in for a missing one, if no other of its kind could.
        for name in (name for name in self.answer if name not in found and (self._case.answer or not found)):
            alike = [path for path in files if path.suffix.lower() == Path(name).suffix and path not in found.values()]
            found |= {name: alike[0]} if len(alike) == 1 else {}
        if not found and len(files) == 1:
            found = {self.answer[0]: files[0]}
        code = [path for path in files if path.suffix in self._code and path not in found.values()]
        if not found and not (code and self._case.sources):
            raise Unavailable(f"it has no {Path(self.answer[0]).name}, nor just one file that could stand for it")
        # The others keep their places relative to the first, if those are in the project and not among its locks.
        name, first = next(iter(found.items()), None) or (self.answer[0], code[0])
        others = {os.path.normpath(Path(name).parent / os.path.relpath(path, first.parent)): path for path in code}
        return {name: path for name, path in others.items() if not name.startswith(("../", "containers/"))} | found

    def _namesake(self, name: str, files: Sequence[Path]) -> Path | None:
        is_unique = [Path(each).name for each in self.answer].count(Path(name).name) == 1
        ending = "/".join(Path(name).parts[-1 if is_unique else -2 :]).lower()
        versions = {source_text(path): path for path in files if str(path).lower().endswith(f"/{ending}")}
        if len(versions) > 1:
            raise Unavailable(f"it has {len(versions)} different files named {ending}", "keep the one that is meant")
        return next(iter(versions.values()), None)

    def doubt(self, submission: Path, root: Path, errors: str) -> str | None:
        """Why a failure may be due to how it was laid out."""
        files = list(_plain_files(submission))
        kept_back = [
            name for name in self._copies + self.answer * (not self._case.answer) if not (root / name).exists()
        ]
        missing = "\n".join(re.findall(r".*(?:No such file|No module|No rule|annot find source|annot open).*", errors))
        for name in kept_back:
            is_linked = name.endswith(SOURCE_SUFFIXES) and "undefined reference" in errors
            if is_linked or Path(name).name in missing or f"'{Path(name).stem}'" in missing:
                return f"it may need {name}, which is kept back as a part of the solution; see `answer`"
        if own := [path for path in files if re.search(rf"(?i)\b{re.escape(path.name)}(?!:\d|: line|\w)", missing)]:
            return f"it needs its own {own[0].name}, which is not code or lies elsewhere"
        if "multiple definition" in errors and sum(path.name.endswith(SOURCE_SUFFIXES) for path in files) > 1:
            return "its sources define one thing twice; if one is a backup or a test, remove it"
        return None


def _plain_files(path: Path) -> Iterator[Path]:
    """No link is followed. Hidden files are left out, such as .git and the ._ files of macOS, and so are CMake's."""
    if path.is_dir() and not path.is_symlink():
        for each in sorted(path.iterdir()):
            yield from () if each.name.startswith((".", "CMakeFiles")) else _plain_files(each)
    elif path.is_file() and not path.is_symlink():
        yield path
