"""Kernels that Python launches: the tests and scripts that reach them, and how their files are compiled."""

import ast
from collections.abc import Collection, Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import cast

from harness.adopt.settings import Settings
from harness.adopt.tree import Tree, joined
from harness.readers.python_source import (
    called,
    calls_of,
    imports_in,
    items_of,
    parse_python,
    spelled_in,
    strings_of,
    value_of,
)
from harness.readers.source import kernel_templates
from harness.text import lazy_regex

_HAS_KERNELS = lazy_regex(
    r"\b(?:triton|cuda)\.jit\b|\bjit\.rawkernel\b|\b(?:Raw(?:Kernel|Module)|(?:Elementwise|Reduction)Kernel)\("
    r"|\bfrom (?:triton|numba\.cuda) import .*\bjit\b|\bcpp_extension\b(?s:.*)\bload(?:_inline)?\("
)
_TEST_FILE = lazy_regex(r"test_.*\.py|.*_test\.py")
_HAS_TESTS = lazy_regex(r"(?m)def test|^class (?:Test\w*\(|.*TestCase)")  # a class may inherit all of its tests
_PYTEST_FILES = ("conftest.py", "__init__.py", "pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini")
_PYTEST_TABLE = lazy_regex(r"(?m)^\[(?:tool.)?pytest")
_SOURCES = ("", "src", "python")
_STARTS_WORK = lazy_regex(r"(?m)^(?:if __name__|for |with (?!.*open\()|assert |print\(|[\w.]+\[.*\]\(|\w+(?:\.run)?\()")
# CUDAExtension often goes by another name, so these tell its calls too.
_EXTENSION_KEYWORDS = {"define_macros", "extra_compile_args", "include_dirs"}
_INSTANCE = lazy_regex(r"(?:\w+::)*(\w+)<[\w\s:,<>*-]+>")
_ARCHITECTURE = lazy_regex(r"-*(?:gen(?:erate-)?code|(?:gpu-)?(?:arch|code)|sm_|compute_|native$|all(?:-major)?$)")
_WITH_VALUE = {"-I", "-D", "-L", "-isystem", "-include", "-ccbin", "-t", "--threads", "-maxrregcount"}
_RAW_CALLS = ("RawKernel", "RawModule")
# The keywords that say how a file is compiled, with their positions in a call of RawKernel.
_KEYWORDS = {"options": 2, "backend": 3, "name_expressions": None}
# What CuPy adds to every compilation.
_CUPY_OPTIONS = ("-ftz=true", "--device-as-default-execution-space")
_PYTEST = ("-m", "pytest", "-q", "-p", "no:cacheprovider")
_INSTALL = ("python3", "-m", "pip", "install", "--no-build-isolation", "--no-deps", "-e")
# The first run compiles the kernels, and few Python programs fix their seeds.
_RUNNING: Settings = {"timeout": 600, "samples": 3, "seeds": "pinned"}


class PythonFiles:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._files = [path for path in tree.with_suffix(".py") if not tree.vendored_folder(path)]
        self._builds = [path for path in self._files if path.name == "setup.py" and "CUDAExtension" in tree.text(path)]
        self._with_kernels = [path for path in self._files if _HAS_KERNELS.search(tree.text(path))]
        self._known = {*self._files, *(folder for path in self._files for folder in path.parents)}
        self._imported, self._resolved = cache(self._find_imports), cache(self._resolve)
        self.tests = [path for path in self._files if _TEST_FILE.fullmatch(path.name) and self._with_kernels]

    def commands(self) -> Iterator[tuple[Path, Settings]]:
        """Each test file or script that has kernels or imports them. A script that imports a package is its user."""
        tree = self._tree
        for path in self._files if self._with_kernels or self._builds else ():
            is_test = bool(_TEST_FILE.fullmatch(path.name) and _HAS_TESTS.search(tree.text(path)))
            is_module = path.name in ("setup.py", "conftest.py") or path.with_name("__init__.py").exists()
            if not is_test and (is_module or not _STARTS_WORK.search(tree.text(path))):
                continue
            used = self._used(path, is_test=is_test)
            builds = [each for each in self._builds if is_test and path.is_relative_to(each.parent)]
            reached = [each for each in self._with_kernels if each in used or (is_test and used.keys() & each.parents)]
            if builds or reached or path in self._with_kernels:
                # Python itself looks beside a script, and pytest is started in the root.
                known = (path.parent, tree.root if is_test else None)
                search = ":".join(dict.fromkeys(tree.name(b) for b in used.values() if b and b not in known))
                settings: Settings = {
                    "command": ["python3", *_PYTEST * is_test, tree.name(path)],
                    "setup": [[*_INSTALL, f"{tree.name(each.parent)}/"] for each in builds[-1:]],
                    "pass_env": ["CUDA_HOME"] * bool(builds),
                    "env": {"PYTHONPATH": search} if search else {},
                    "data": self._data(path, used, builds[-1:]),
                }
                yield path, {key: value for key, value in settings.items() if value} | _RUNNING

    def _data(self, path: Path, used: Collection[Path], builds: list[Path]) -> list[str]:
        """What a file imports, the kernel files that are named in either, and the sources of its extension."""
        tree = self._tree
        texts = " ".join(map(tree.text, [path, *used]))
        code = [*tree.sources, *tree.with_suffix(".cuh"), *tree.with_suffix(".h"), *tree.with_suffix(".hpp")]
        sources = [each for each in code if not (tree.vendored_folder(each) or set(used) & set(each.parents))]
        built = (each for each in sources for script in builds if each.is_relative_to(script.parent))
        patterns = [pattern for each in used if set(used).isdisjoint(each.parents) for pattern in self._patterns(each)]
        patterns += [tree.name(each) for each in sources if each.name in texts]
        patterns += [tree.name(each.with_name(f"*{each.suffix}")) for each in built]
        return list(dict.fromkeys(patterns))

    def _used(self, path: Path, *, is_test: bool) -> dict[Path, Path | None]:
        """What pytest loads with a file, and all that is then imported, each with the search path that it takes."""
        above = (folder / name for folder in self._tree.folders_above(path) for name in _PYTEST_FILES if is_test)
        used = dict.fromkeys(f for f in above if f in self._known or _PYTEST_TABLE.search(self._tree.text(f)))
        pending = [*used, path]
        while pending:
            new = {each: base for each, base in self._imported(pending.pop()) if each not in used and each != path}
            used |= new
            pending += new
        return used

    def _find_imports(self, path: Path) -> list[tuple[Path, Path | None]]:
        files = [each for each in self._files if each.is_relative_to(path)] if path.is_dir() else [path]
        names = ((name, each.parent) for each in files for name in imports_in(parse_python(self._tree.text(each))))
        found = dict.fromkeys(place for name, folder in names for place in self._resolved(name, folder))
        return [(each, base) for each, base in found if not each.is_relative_to(path)]

    def _resolve(self, name: str, folder: Path) -> list[tuple[Path, Path | None]]:
        """As in Python, a module or a package comes before any folders with no __init__.py, of which all count."""
        tree, known, (top, inner, *_) = self._tree, self._known, [*name.lstrip(".").split("."), "__init__"]
        above, level = tree.folders_above(folder / "_"), name.index(top)
        projects = [each.parent for file in ("pyproject.toml", "setup.py") for each in tree.ending_in(file)]
        # On the search path, a package's inside or another project's unbuilt extension would hide what is installed.
        packages = above[level - 1 : level] if level else [each for each in above[:-1] if each / "__init__.py" in known]
        near, far = ([b / s for s in _SOURCES for b in each if b / s not in packages] for each in (above, projects))
        for bases in [packages] if level else [near, far, packages]:
            places = [base / each for base in bases for each in (top, f"{top}.py") if top and base / each in known]
            whole = [each for each in places if each.is_file() or each / "__init__.py" in known]
            if found := whole[:1] or [each for each in places if known & {each / inner, each / f"{inner}.py"}]:
                is_built = any("ext_modules" in tree.text(each / "setup.py") for each in found[0].parents[:2])
                return [(f, f.parent if bases is near or (bases is far and not is_built) else None) for f in found]
        return []

    def _patterns(self, path: Path) -> list[str]:
        suffixes = [each for each in (".py", ".cu", ".cuh", ".cpp", ".h") if any(path.rglob(f"*{each}"))]
        return [f"{self._tree.name(path)}/**/*{each}" for each in suffixes] or [self._tree.name(path)]

    def compiled_as(self, source: Path, found: Settings | None = None) -> Settings:
        """The settings with which Python has a kernel file compiled, if it does. Its includes showed those `found`."""
        found = found or {}
        needs_torch = "torch" in str(found.get("libraries"))
        for script in (each for each in reversed(self._builds) if source.is_relative_to(each.parent)):
            if needs_torch or source.name in self._tree.text(script):
                return self._as_extension(source, script, cast(list[str], found.get("include_dirs", [])))
        if needs_torch:
            return {"flags": ["-std=c++17"]}
        calls = self._calls_compiling(source)
        given = {key: [text for each in calls for text in _given(*each, key)] for key in _KEYWORDS}
        if not calls or "nvcc" in given["backend"]:
            return {}
        # Names that are chosen at run time are often spelled out elsewhere, as in a table or for get_function.
        templates = {name for name, *_ in kernel_templates(self._tree.text(source))}
        texts = (each.value for each in ast.walk(calls[-1][1]) if isinstance(each, ast.Constant))
        spelled = [each[0] for text in texts if (each := _INSTANCE.fullmatch(str(text))) and each[1] in templates]
        names = [f"--name-expression={name}" for name in dict.fromkeys([*given["name_expressions"], *spelled])]
        return {"compiler": "nvrtc", "flags": [*given["options"], *names, *_CUPY_OPTIONS]}

    def _as_extension(self, source: Path, script: Path, found: list[str]) -> Settings:
        """Of several extensions, it is the one that names the source."""
        module = parse_python(self._tree.text(script))
        calls = [each for each in ast.walk(module) if isinstance(each, ast.Call)]
        calls = [c for c in calls if called(c) == "CUDAExtension" or _EXTENSION_KEYWORDS & {k.arg for k in c.keywords}]
        calls.sort(key=lambda call: (source.name not in " ".join(spelled_in(call, module)), "Cpp" in called(call)))
        given = {each.arg: items_of(each.value, module) for call in calls[:1] for each in call.keywords}
        pairs = (value_of(each, module) for each in given.get("define_macros", ()))
        macros = ("=".join(str(part) for part in pair if part is not None) for pair in pairs if isinstance(pair, tuple))
        flags = [f"-D{each}" for each in macros]
        flags += [f"-U{name}" for each in given.get("undef_macros", ()) for name in strings_of(each, module)]
        flags += _nvcc_flags(given.get("extra_compile_args") or given.get(None, []), module)
        paths = ("/".join(spelled_in(each, module)) for each in given.get("include_dirs", ()))
        folders = filter(Path.is_dir, (joined(script.parent, f"./{path}") for path in paths if path))
        flags = flags if any("std=" in flag for flag in flags) else ["-std=c++17", *flags]
        names = list(dict.fromkeys([*map(self._tree.name, folders), *found]))
        return {"flags": flags, "include_dirs": names} if names else {"flags": flags}

    def _calls_compiling(self, source: Path) -> list[tuple[ast.Call, ast.Module]]:
        """The RawModule or RawKernel that is given a file, and the call of any helper that it lies in."""
        modules = [parse_python(self._tree.text(path)) for path in self._with_kernels]
        helpers = {
            node.name: (raw[0], module)
            for module in modules
            for node in ast.walk(module)
            if isinstance(node, ast.FunctionDef) and (raw := calls_of(node, _RAW_CALLS))
        }
        nearest_first = sorted(self._files, key=lambda path: path.parent != source.parent)
        for text in (text for text in map(self._tree.text, nearest_first) if modules and source.stem in text):
            module = parse_python(text)
            for call in calls_of(module, [*_RAW_CALLS, *helpers]):
                if {source.name, source.stem} & {Path(each).name for each in spelled_in(call, module)}:
                    return [*filter(None, [helpers.get(called(call))]), (call, module)]
            if source.name in text and (raw := calls_of(module, _RAW_CALLS)):
                # The file is read before it is compiled, as in a `with` block.
                line = text.count("\n", 0, text.index(source.name))
                return [(min(raw, key=lambda call: (call.lineno <= line, call.lineno)), module)]
        return []


def _given(call: ast.Call, module: ast.Module, keyword: str) -> list[str]:
    nodes = [each.value for each in call.keywords if each.arg == keyword]
    if called(call) == "RawKernel" and (position := _KEYWORDS[keyword]):
        nodes += call.args[position : position + 1]
    return [text for node in nodes for text in strings_of(node, module)]


def _nvcc_flags(given: list[ast.expr], script: ast.Module) -> Iterator[str]:
    """A plain list, or those under the key "nvcc". A cell chooses its own architecture."""
    values: list[ast.expr] = [ast.List(given)] if any(strings_of(ast.List(given), script)) else []
    for node in (*given, *ast.walk(script)) if given else ():
        match node:
            case ast.Dict(keys, items):
                values += [item for key, item in zip(keys, items, strict=True) if getattr(key, "value", "") == "nvcc"]
            case ast.Assign([ast.Subscript(slice=ast.Constant("nvcc"))], item):
                values.append(item)
    flags = [flag for value in values[:1] for flag in strings_of(value, script) if not _ARCHITECTURE.match(flag)]
    # An option whose value takes a run to compute would take the next flag for it.
    return (flag for flag, value in pairwise([*flags, "-"]) if not (flag in _WITH_VALUE and value.startswith("-")))
