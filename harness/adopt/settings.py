"""The keys of harness.toml that build and run one program."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from harness.adopt.notebooks import CellProgram
from harness.adopt.obstacles import expected_gap, uses_gpu
from harness.adopt.programs import Program
from harness.adopt.recipe import Recipe
from harness.adopt.run_lines import Invocation
from harness.adopt.tree import Tree, is_file, joined
from harness.model.settings import DEFAULT_FLAGS
from harness.project.libraries import library_of
from harness.project.packages import link_flags_of, package_of
from harness.readers.source import without_literals
from harness.text import lazy_regex

Value = str | int | list[str] | list[list[str]] | list[dict[str, str]] | Mapping[str, "Value"]
Settings = dict[str, Value]

# cuda.h is often included out of habit, and cuComplex.h's functions only look like the driver's.
_DRIVER_CALL = lazy_regex(
    r"\bcu(?!C(?:add|sub|mul|div|abs|real|imag|fma|onj|omplex)|(?:Float|Double)Comp)[A-Z]\w+\s*\("
)
_OPENMP = lazy_regex(r"#\s*pragma\s+omp\b")
_DEVICE_LAMBDA = lazy_regex(r"\]\s*(__host__\s+)?__device__")
# That of the T4, the older of the two targets that `init` names.
_OLDEST_TARGET = 75
# The oldest compute capability that compiles each, newest first.
_CAPABILITIES = {
    "9.0": lazy_regex(r"\b(__cluster_dims__|this_cluster|wgmma\.|cp\.async\.bulk)"),
    "8.0": lazy_regex(r"\b(cp\.async|mbarrier\.|__reduce_\w+_sync|precision::tf32|mma\.sync\.aligned\.m16n8k16)"),
}
# A name that is followed by a mode for writing is the program's output.
_FILE_NAME = lazy_regex(r'"([\w./ -]+\.\w+)"(?!\s*,\s*"[wa])')
_NEEDS_ARGUMENTS = lazy_regex(r"\bif\s*\(\s*argc\s*(!=\s*[2-9]|<\s*[2-9]|<=\s*[1-9])\s*\)[^}]*\b(exit|return)\b")


def build_settings(tree: Tree, program: Program) -> Settings:
    settings: Settings
    if target := program.build:
        own = target.settings
        build = {key: getattr(own, key) for key in ("system", "folder", "target", "program")} | {"args": list(own.args)}
        settings = {"build": _set_in(build)}
    else:
        folders = dict.fromkeys(folder for unit in program.units for folder in unit.include_dirs)
        settings = {
            "sources": [tree.name(unit.source) for unit in program.units],
            "toolchain": "hip" if program.toolchain == "hip" else "",
            "flags": _flags(program),
            "include_dirs": [tree.name(folder) for folder in folders],
        }
    if program.toolchain == "cuda":
        settings |= {
            "libraries": _libraries(program),
            "code": [] if target else list(program.recipe.code),
            "needs": _needs(program),
        }
    settings |= {"packages": packages_of(program), "expect": expected_gap(program.units)}
    settings = _set_in(settings)
    if not program.runs:
        return settings | {"run": False}
    if not uses_gpu(program.units):
        settings["gpu"] = False
    if (waived := program.units[0].macros.get("EXIT_WAIVED") or "").isdecimal():
        settings["waived"] = int(waived)
    return settings


def notebook_settings(tree: Tree, found: CellProgram, run_line: int) -> Settings:
    """The settings of a notebook's case, without those that are read from the notebook itself."""
    named = {"file": tree.name(found.notebook), "program": found.program.name}
    counts = {key: value for key, value in (("nth", found.program.nth), ("run_line", run_line)) if value > 1}
    program = Program(found.units, "cuda", Recipe())
    folders = [folder for unit in found.units for folder in unit.include_dirs if folder != found.notebook.parent]
    settings: Settings = {
        "notebook": {**named, **counts},
        "include_dirs": [tree.name(folder) for folder in dict.fromkeys(folders) if folder.is_relative_to(tree.root)],
        "libraries": [name for name in _libraries(program) if name != "openmp"],
        "packages": packages_of(program),
        "needs": _needs(program),
        "expect": expected_gap(found.units),
    }
    settings = _set_in(settings)
    return settings if uses_gpu(found.units) else settings | {"gpu": False}


def _set_in(settings: Settings) -> Settings:
    return {key: value for key, value in settings.items() if value}


def packages_of(program: Program) -> list[str]:
    named = (package_of(header) for unit in program.units for header in unit.missing)
    return sorted({*filter(None, named), *(program.build.packages if program.build else ())})


def needs_arguments(program: Program) -> bool:
    return bool(_NEEDS_ARGUMENTS.search(program.units[0].code[program.source]))


def _flags(program: Program) -> list[str]:
    flags = list(program.recipe.flags or DEFAULT_FLAGS)
    if any(unit.needs_cpp20 for unit in program.units) and not any("std=c++2" in flag for flag in flags):
        flags = ["-std=c++20", *(flag for flag in flags if "std=" not in flag)]
    spelled = " ".join(flags)
    flags += [flag for flag, sign in _implied_flags(program) if sign not in spelled]
    # Of the libraries that the repository links, only a package's are sure to be there.
    packages = packages_of(program)
    families = tuple(f"-l{name.removeprefix('lib').removesuffix('-devel')}" for name in packages)
    links = [flag for flag in program.recipe.links if flag.startswith(families) and flag not in link_flags_of(packages)]
    return flags + links


def _implied_flags(program: Program) -> Iterator[tuple[str, str]]:
    """Each flag that the code cannot do without, and a piece that all its spellings share."""
    is_cuda = program.toolchain == "cuda"
    if program.needs_device_linking:
        yield "-rdc=true" if is_cuda else "-fgpu-rdc", "rdc"
    if not is_cuda:
        if _uses_openmp(program):
            yield "-fopenmp", "fopenmp"
        return
    if any(_DEVICE_LAMBDA.search(unit.text) for unit in program.units):
        yield "--extended-lambda", "extended-lambda"
    if any(unit.source.suffix != ".cu" and "<<<" in without_literals(unit.text) for unit in program.units):
        yield "-x=cu", "-x=cu"


def _headers(program: Program) -> set[str]:
    return {header for unit in program.units for header in unit.headers}


def _uses_openmp(program: Program) -> bool:
    return "omp.h" in _headers(program) or any(_OPENMP.search(unit.text) for unit in program.units)


def _libraries(program: Program) -> list[str]:
    headers = _headers(program)
    libraries = set(filter(None, map(library_of, headers))) - {"driver"}
    if "cuda.h" in headers and any(_DRIVER_CALL.search(without_literals(unit.text)) for unit in program.units):
        libraries.add("driver")
    if _uses_openmp(program):
        libraries.add("openmp")
    return sorted(libraries.union(program.build.libraries if program.build else ()))


def _needs(program: Program) -> list[str]:
    """What the architecture that was dropped from the repository's command stood for."""
    code = "\n".join(code for unit in program.units for code in unit.code.values())
    needed = [float(capability) for capability, sign in _CAPABILITIES.items() if sign.search(code)]
    if program.build and program.build.oldest > _OLDEST_TARGET:
        needed.append(program.build.oldest / 10)
    return [f"cc>={max(needed)}"] if needed else []


def run_settings(tree: Tree, program: Program, run: Invocation) -> Settings:
    """The program starts in the root, unless it or its run line names files from its own folder."""
    folder = program.source.parent
    code = "\n".join(unit.code[unit.source] for unit in program.units)
    names = sorted({*_FILE_NAME.findall(code), *(word.rpartition("=")[2] for word in run.args)})

    def files_in(*folders: Path) -> list[Path]:
        paths = (joined(each, name) for each in folders for name in names)
        return [path for path in paths if path.is_relative_to(tree.root) and is_file(path)]

    beside = files_in(folder, folder / "data")
    settings: Settings = {
        "args": list(run.args),
        "env": run.env,
        "stdin": tree.name(run.stdin) if run.stdin else "",
        "workdir": tree.name(folder) if beside and folder != tree.root else "",
        "data": [tree.name(path) for path in dict.fromkeys(beside or files_in(tree.root))],
    }
    return _set_in(settings)
