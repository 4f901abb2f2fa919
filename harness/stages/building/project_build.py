"""Building cases with their project's own Makefile or CMakeLists.txt, several in one build where they can share it."""

import dataclasses
import os
import posixpath
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from harness.machine.runners.base import Completed, Sandbox
from harness.machine.toolkits.compiler import short_hash
from harness.machine.toolkits.toolkit import Toolchain
from harness.model.records import Build
from harness.model.settings import Case, ExternalBuild
from harness.stages.building.builder import LOADABLE, Attempt, Builder, Compilation, log_of
from harness.stages.building.dependencies import Call, linked_files, read_calls, read_commands
from harness.stages.building.include_scan import source_text
from harness.stages.building.mirror import BUILD_SCRIPT, ONLY_FOR_COMPILERS
from harness.stages.building.prerequisites import considered_targets
from harness.stages.building.project_copy import ProjectCopy
from harness.text import decode_output, lazy_regex

_INCLUDED_SCRIPT = lazy_regex(r"^\s*(?:[-s]?include\s+|include\s*\(\s*)([^\s$()]+)", re.MULTILINE)
_BYPRODUCT = lazy_regex(r"^(?:\.|CMakeCache.txt$|Makefile$|compile_commands.json$)|\.(?:a|cmake|d|ii|log|o|obj)$")
# A program that links one of these may load or compile its kernels as it runs, or use a library's alone.
_LIBRARIES_WITH_KERNELS = ("libcuda.", "libnvrtc", "libcublas", "libcufft", "libcurand", "libcusolver", "libcusparse")
# How Make's database shows a variable that belongs to a target or a pattern.
_OWN_VARIABLE = lazy_regex(r"^[^#\t\n][^\n]*: \S+ [:+]?= |^# \d+ pattern-specific variable", re.MULTILINE)
_LOOKS_AT_GOALS = lazy_regex(r"MAKECMDGOALS|\$[({]eval")
# Any other command may read or write files that no rule names.
_PLAIN_COMMAND = lazy_regex(r"\s*(?:(?:\S*/)?(?:nvcc|g?cc|[gc]\+\+|ar|ranlib|mkdir|echo|make:)(?:\s[^`$<>|]*)?)?")
_CUSTOM_COMMAND = lazy_regex(r"add_custom_(?:command|target)", re.IGNORECASE)


class ProjectBuilder(Builder):
    """A build system, which is run on a copy of the project."""

    architecture_remedy = "pass {arch} or {cc} in build.args"

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        assert case.build
        self.settings = case.build
        self.tools = (case.build.system,)

    def build(self, compilation: Compilation, sandbox: Sandbox, scratch: Path) -> Attempt:
        return self.build_together([compilation], sandbox, scratch, 1)[compilation.key]

    def shared_build(self, compilation: Compilation) -> str:
        settings = self.settings
        # Another target, such as `debug`, may write the same files with other flags.
        is_apart = settings.target == settings.program or settings.system == "cmake"
        generator = " -G" in " ".join(["", *settings.args]) or "CMAKE_GENERATOR" in self.case.build_env
        kind = "*" if settings.target and is_apart and not generator else settings.target
        case, toolkit = self.case, compilation.toolkit
        asked = (case.folder, replace(settings, program="", target=kind), case.build_env, bool(case.sanitize))
        # A project's build learns of libraries only through the environment.
        return short_hash(toolkit.spec, toolkit.env, compilation.runner.name, compilation.code, asked)

    def build_together(
        self, compilations: Sequence[Compilation], sandbox: Sandbox, scratch: Path, jobs: int
    ) -> dict[str, Attempt]:
        cases = {each.key: ProjectBuilder(each.case) for each in compilations}
        case = replace(self.case, build_timeout=sum(each.case.build_timeout for each in compilations))
        copy = ProjectCopy(dataclasses.replace(compilations[0], case=case), sandbox, scratch)
        return _SharedBuild(copy, cases).attempts(jobs)

    def program_name(self) -> str:
        return Path(self.settings.program).name

    def source_folders(self) -> set[str]:
        return {posixpath.normpath(posixpath.join(self.case.folder, self.settings.folder))}

    def build_settings(self) -> ExternalBuild:
        return self.settings

    def chooses_own_code(self, toolchain: Toolchain) -> bool:
        return True

    def objection_to_no_device_code(self, build: Build, program: Path, root: Path) -> str | None:
        if not self.case.gpu or any(name.startswith(_LIBRARIES_WITH_KERNELS) for name in build.libraries):
            return None
        # A program may only call the runtime, as a device query does. One that fell back left its kernels out.
        has_runtime = any(name in program.read_bytes() for name in (b"libcudart.so", b"libcuda.so"))
        kernels = (path for folder in self.source_folders() for path in (root / folder).rglob("*.cu"))
        if has_runtime and (any(name.endswith(".cu") for name in build.inputs.files) or not any(kernels)):
            return None
        return f"{self.settings.program} holds no device code; see that the build does not fall back to the CPU"


class _SharedBuild:
    """Each case gets the inputs and messages that a build of it alone would give. One that might not is left out."""

    def __init__(self, copy: ProjectCopy, cases: dict[str, ProjectBuilder]) -> None:
        self._copy, self._mirror, self._cases = copy, copy.mirror, cases
        self._targets = list(dict.fromkeys(each.settings.target for each in cases.values()))
        self._scripts = self._find_scripts()

    def attempts(self, jobs: int) -> dict[str, Attempt]:
        copy, mirror, is_make = self._copy, self._mirror, self._copy.settings.system == "make"
        root, is_joint = copy.compilation.root, len(self._targets) > 1
        for stale in (place for each in self._cases.values() for place in self._program_places(each.settings)):
            if stale.is_file():
                stale.unlink()
        copy.add_shims()
        if is_joint and is_make and self._goals_interact():
            return {}
        configured = copy.configure()
        read_to_configure = mirror.read_among(mirror.names)
        # Many Makefiles are not safe to run in parallel.
        parallel = [f"-j{jobs}"] if jobs > 1 and not is_make else []
        whole = copy.make(self._targets, *parallel) if configured.exit == 0 else configured
        compiled = self._compiled(read_calls(copy.shims))
        opened = mirror.opened(compiled)
        # What only a compiler read concerns only the cases that it was compiled for.
        is_plain = not any(_CUSTOM_COMMAND.search(source_text(root / n)) for n in self._scripts | read_to_configure)
        private = mirror.read_among(compiled) - read_to_configure if is_joint and is_plain else set()
        mirror.mark_unread(private)

        endings = {}
        for target in self._targets:
            if is_joint and configured.exit == 0:
                endings[target] = self._part_of(whole, target)
            else:
                endings[target] = whole, log_of(whole), read_calls(copy.shims)
        # A call that belongs to no target, as under a Make that a script starts, may belong to any.
        if is_joint and set(read_calls(copy.shims)).difference(*(calls for _, _, calls in endings.values())):
            return {}
        opened -= private - mirror.read_among(private)
        programs = {key: self._find_program(each.settings) for key, each in self._cases.items()}
        folders = [program.parent for program in programs.values()]
        attempts, written = {}, {path.name for path in copy.written_files()}
        for key, each in self._cases.items():
            attempt = self._attempt(each, programs[key], opened, *endings[each.settings.target])
            attempt.commands = attempt.commands[: None if configured.exit == 0 else 1]
            # A file that none of its rules names may have been made for another program.
            own, is_beside = _considered_names(attempt.log), folders.count(attempt.program.parent) > 1
            others = [path for path in attempt.side_files if path.name not in own]
            borrowed = written.intersection(map(posixpath.basename, linked_files(attempt.log))) - own
            if not (is_joint and (borrowed or any(is_beside or LOADABLE.search(path.name) for path in others))):
                attempts[key] = attempt
        return attempts

    def _goals_interact(self) -> bool:
        """Whether one of Make's goals may change what another builds, or read what only a compiler seems to."""
        done = self._copy.make(self._targets, "--dry-run", "--print-data-base", "--debug=n")
        planned, _, database = decode_output(done.stdout).rpartition("\n# Variables\n")
        variables, _, rules = database.partition("\n# Pattern-specific Variable Values\n")
        commands = re.split(r"[\n;&]", re.sub(r"(?m)^#.*|\\\n", " ", planned))
        makefiles = " ".join(re.findall(r"^MAKEFILE_LIST :=(.*)", variables, re.MULTILINE)).split()
        return bool(
            not (rules and all(map(_PLAIN_COMMAND.fullmatch, commands)))
            or _OWN_VARIABLE.search(rules)
            or any(_LOOKS_AT_GOALS.search(source_text(self._copy.source / name)) for name in makefiles)
        )

    def _part_of(self, whole: Completed, target: str | None) -> tuple[Completed, str, list[Call]]:
        """How one target's build ends, with its log and calls. Make names the rules that belong to it."""
        shims = self._copy.shims
        completed = self._copy.make([target], *(["-n"] if whole.exit == 0 else []))
        own = {"", *considered_targets(log_of(completed))}
        logs = [command.log for command in read_commands(shims) if command.target in own]
        tracing = [f"Considering target file '{name}'" for name in sorted(own) if name]
        log = "\n".join([*tracing, *logs, decode_output(completed.stderr)])
        return completed, log, [call for call in read_calls(shims) if call.target in own]

    def _attempt(
        self, builder: ProjectBuilder, program: Path, opened: set[str], ending: Completed, log: str, calls: list[Call]
    ) -> Attempt:
        copy, mirror, compiled = self._copy, self._mirror, self._compiled(calls)
        considered = _considered_names(log)
        opened = opened | compiled | {name for name in mirror.names if posixpath.basename(name) in considered}
        side_files = self._side_files(program) if builder.case.runs and program.is_file() else []
        # What is copied beside a program is read only when it runs, but it is as much a source.
        copied = filter(None, (mirror.name_of(copy.source / path.name) for path in side_files))
        read = {call.folder / name for call in calls for name in call.files}
        # A relative path is from the folder of whichever call printed it.
        folders = [copy.source, *sorted({call.folder for call in calls})]

        def name_of(spelled: str) -> str | None:
            return next(filter(None, (mirror.name_of(each / spelled) for each in folders)), None)

        needed = set(filter(None, map(name_of, {*considered_targets(log), *copy.configured_from()})))
        helpers = (name for name in needed if _is_script_or_template(copy.compilation.root / name))
        files = {*compiled, *copied, *helpers, *self._scripts, *filter(None, map(name_of, linked_files(log)))}
        libraries = [path for top in (mirror.place, copy.out) for path in sorted(top.rglob("*.so*")) if path.is_file()]
        return Attempt(
            commands=copy.commands([builder.settings.target]),
            completed=ending,
            log=log,
            program=program,
            files=files,
            # A failed build is not cached: it may lack one of this machine's programs, which the cache cannot watch.
            watch=copy.watch(opened, read, log) if ending.exit == 0 else None,
            disturbed=mirror.is_outdated(opened | files),
            name_of=name_of,
            placeholders={mirror.place: "<project>", copy.out: "<build>", copy.shims: "<toolkit>/bin"},
            own_libraries={path.name: path for path in libraries},
            side_files=side_files,
            wanted=builder.settings.program,
            objection=self._objection(program),
        )

    def _compiled(self, calls: list[Call]) -> set[str]:
        return set(filter(None, map(self._mirror.name_of, {each.folder / n for each in calls for n in each.files})))

    def _program_places(self, settings: ExternalBuild) -> list[Path]:
        copy = self._copy
        places = (Path(os.path.normpath(base / settings.program)) for base in (copy.out, copy.source, copy.cwd))
        return [place for place in places if place.is_relative_to(copy.out) or place.is_relative_to(copy.mirror.place)]

    def _find_program(self, settings: ExternalBuild) -> Path:
        """CMake puts a program in a folder like that of its sources, so there a name that is unique is enough."""
        name, out = Path(settings.program).name, self._copy.out
        written = list(self._copy.written_files(name.__eq__)) if out.is_dir() else []
        namesakes = [path for path in written if path.is_relative_to(out)] or written
        places = [*self._program_places(settings), *(namesakes if len(namesakes) == 1 else ())]
        return next((place for place in places if place.is_file()), out / name)

    def _objection(self, program: Path) -> str | None:
        overrides = self._copy.overrides
        if overrides.mark.exists() or not program.is_file() or overrides.device_section not in program.read_bytes():
            return None
        compiler = Path(self._copy.compilation.toolkit.compiler).name
        return f"the build never called this toolkit's {compiler}; have it take {compiler} from PATH"

    def _find_scripts(self) -> set[str]:
        """The build's scripts, and those that they include by a plain name."""
        mirror, root = self._mirror, self._copy.compilation.root
        pending = [name for name in mirror.names if BUILD_SCRIPT.search(name)]
        pending = [name for name in pending if (mirror.place / name).is_relative_to(self._copy.source)]
        scripts = set()
        while pending:
            if (name := mirror.name_of(mirror.place / pending.pop())) and name not in scripts:
                scripts.add(name)
                included = _INCLUDED_SCRIPT.findall(source_text(root / name))
                pending += [str(Path(name).parent / spelled) for spelled in included]
        return scripts

    def _side_files(self, program: Path) -> list[Path]:
        """What the build left beside its program for it to load, such as a fat binary."""
        written = (
            path for path in sorted(program.parent.iterdir()) if path.is_file() and not self._mirror.name_of(path)
        )
        beside = [path for path in written if not _BYPRODUCT.search(path.name) and not path.stat().st_mode & 0o100]
        code = program.read_bytes()
        loadable = (path for path in self._copy.written_files(LOADABLE.search) if path != program)
        return [*beside, *(path for path in loadable if path not in beside and os.fsencode(path.name) in code)]


def _considered_names(log: str) -> set[str]:
    return set(map(posixpath.basename, considered_targets(log)))


def _is_script_or_template(path: Path) -> bool:
    """A source counts only if a compiler read it, and what an earlier build left in the checkout never does."""
    return path.suffix not in {*ONLY_FOR_COMPILERS, ".d"} and "\0" not in source_text(path)
