"""Lays a submission out as a project of its own, which holds nothing of the solution."""

import os
import posixpath
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from harness.errors import Unavailable, UsageError
from harness.files import EVIDENCE_FOLDER, STATE_FOLDER
from harness.model.settings import Case
from harness.model.verdicts import Stage
from harness.pipeline.job import Job
from harness.readers.shell import SOURCE_SUFFIXES
from harness.readers.source import SOURCE_AND_HEADER_SUFFIXES, without_comments
from harness.stages.building.builders import builder_for
from harness.stages.building.include_scan import source_text
from harness.stages.building.mirror import BUILD_SCRIPT


class Exercise:
    """Files are named from the project's root. A submission replaces `answer`, and finds `given` beside it."""

    def __init__(self, root: Path, solution: Job, submissions: Sequence[Path]) -> None:
        self.root, self.case = root, solution.cell.case
        read = [name for name in solution.inputs[Stage.RUN].files if name[0] != "/" and (root / name).is_file()]
        self.answer = [posixpath.normpath(f"{self.case.folder}/{name}") for name in self.case.answer]
        own = [name for name in builder_for(self.case).source_files() if name in read]
        own += [name for name in read if name.endswith(SOURCE_SUFFIXES) and name not in own]
        # With no `answer`, a header may be the solution as well as a helper.
        self._withheld = [] if self.answer else [name for name in read if name not in own and self._may_solve(name)]
        self.answer = self.answer or own
        self.has_driver = not set(own) <= set(self.answer)
        if not self.answer or not set(self.answer) <= set(read):
            cause = f"{self.case.file}: case {self.case.name}: `answer` must name files that the case reads"
            raise UsageError(cause, f"choose from {', '.join(read[:10])}")
        hidden = [root / name for name in (*self.answer, *self._withheld, EVIDENCE_FOLDER, STATE_FOLDER)]
        hidden = [path.resolve() for path in (*hidden, *(path for path in submissions if not path.is_symlink()))]
        self.given = [name for name in read if not any(map((root / name).resolve().is_relative_to, hidden))]
        # Without `answer`, a student may bring another version of a header.
        self._fixed = [name for name in self.given if self.case.answer or name in solution.data]
        self._locks = [str(path.relative_to(root)) for path in root.glob("containers/locks/**/*.toml")]

    def _may_solve(self, name: str) -> bool:
        is_header = Path(name).suffix in SOURCE_AND_HEADER_SUFFIXES
        return is_header and bool(re.search("(?i)solution", Path(name).name) or self._has(name, "__(global|device)__"))

    def _has(self, path: str | Path, pattern: str) -> bool:
        return bool(re.search(pattern, without_comments(source_text(self.root / path))))

    def lay_out(self, submission: Path, root: Path) -> Case:
        """Gives the case as it is in `root`. Raises UsageError where a file of the answer is missing."""
        answer = [Path(os.path.normpath(root / name)) for name in self.answer]
        files = {
            copy: original
            for copy, original in _placed(submission, answer).items()
            # Locks say what the host downloads, and another build script would replace the teacher's.
            if copy in answer or not (BUILD_SCRIPT.search(copy.name) or copy.is_relative_to(root / "containers"))
            if copy not in {root / name for name in self._fixed}
        }
        for copy, original in ({root / name: self.root / name for name in self.given + self._locks} | files).items():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(original, copy)
            copy.chmod(0o755)
        for name in (self.case.folder, self.case.start_folder):
            (root / name).mkdir(parents=True, exist_ok=True)
        lacking = [path for path in answer if not path.is_file()]
        alike = [path for path in files if lacking and path.suffix == lacking[0].suffix and path not in answer]
        if len(lacking) == len(alike) == 1 and lacking[0].name not in map(posixpath.basename, self.case.sources):
            files[alike[0].rename(lacking.pop())] = files.pop(alike[0])
        sources = self._sources(root / self.case.folder, list(files)) if self.case.sources else ()
        if not files or (lacking and not sources):
            raise UsageError(f"it has no {(lacking or answer)[0].name}", "symbolic links are not followed")
        return replace(self.case, sources=sources)

    def withheld_from(self, job: Job) -> str:
        """What a failed build lacked that the teacher may have meant to give."""
        errors = job.built.build.errors if job.built.build else []
        said, sources = " ".join(map(str, errors)), job.cell.case.sources
        lacks_source = len(sources) < len(self.case.sources) and "undefined reference" in said and not self.case.answer
        missing = [name for name in self.case.sources if lacks_source and name not in sources]
        return next((name for name in self._withheld if f"{Path(name).name}: No such" in said), ", ".join(missing))

    def _sources(self, folder: Path, files: Sequence[Path]) -> tuple[str, ...]:
        """The case's that are there, and the submission's others, unless one is included or is a second program."""
        found, main = [name for name in self.case.sources if (folder / name).is_file()], r"\bmain\s*\("
        for path in (path for path in files if path.name.endswith(SOURCE_SUFFIXES)):
            name, included = os.path.relpath(path, folder), rf"#\s*include.*\b{re.escape(path.name)}"
            is_second = self._has(path, main) and any(self._has(folder / each, main) for each in found)
            is_known = name in map(posixpath.normpath, found)
            if not (is_known or is_second or any(self._has(each, included) for each in files)):
                found.append(f"./{name}")
        return tuple(found)


def _placed(submission: Path, answer: Sequence[Path]) -> dict[Path, Path]:
    """Its files, by where they go."""
    if submission.parent.resolve() != submission.parent:
        raise Unavailable("it lies behind a symbolic link, which is not followed")
    if submission.is_symlink() or not (submission.is_dir() or submission.is_file()):
        return {}
    if submission.is_file():
        return {next((path for path in answer if path.name == submission.name), answer[0]): submission}
    top = Path(os.path.commonpath([path.parent for path in answer]))
    return {top / path.relative_to(submission): path for path in _plain_files(submission)}


def _plain_files(folder: Path) -> Iterator[Path]:
    """No link is followed. Hidden files are left out, such as .git and the ._ files of macOS."""
    for path in sorted(folder.iterdir()):
        if not path.is_symlink() and not path.name.startswith("."):
            yield from _plain_files(path) if path.is_dir() else [path] * path.is_file()
