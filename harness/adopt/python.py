"""Kernels that Python launches: the tests and scripts that reach them, and how their files are compiled."""

import ast
import warnings
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from harness.adopt.settings import Settings
from harness.adopt.tree import Tree
from harness.text import lazy_regex

_HAS_KERNELS = lazy_regex(
    r"\b(?:triton|cuda)\.jit\b|\bjit\.rawkernel\b|\b(?:Raw(?:Kernel|Module)|(?:Elementwise|Reduction)Kernel)\("
    r"|\bfrom triton import .*\bjit\b|\bcpp_extension\b(?s:.*)\bload(?:_inline)?\("
)
_TEST_FILE = lazy_regex(r"test_.*\.py|.*_test\.py")
_STARTS_WORK = lazy_regex(r"(?m)^(?:if __name__|for |with |assert |print\(|[\w.]+\[.*\]\(|\w+(?:\.run)?\()")
_RAW_CALLS = ("RawKernel", "RawModule")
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

    def commands(self) -> Iterator[tuple[Path, Settings]]:
        """Each test file or script that has kernels or imports them. A script that imports a package is its user."""
        tree = self._tree
        for path in self._files if self._with_kernels or self._builds else ():
            is_test = bool(_TEST_FILE.fullmatch(path.name) and "def test" in tree.text(path))
            is_module = path.name in ("setup.py", "conftest.py") or path.with_name("__init__.py").exists()
            if not is_test and (is_module or not _STARTS_WORK.search(tree.text(path))):
                continue
            used = dict(self._imported(path))
            builds = [each for each in self._builds if is_test and path.is_relative_to(each.parent)]
            reached = [each for each in self._with_kernels if each in used or (is_test and used.keys() & each.parents)]
            if builds or reached or path in self._with_kernels:
                # Python itself looks beside a script, and pytest is started in the root.
                known = (path.parent, tree.root if is_test else None)
                search = ":".join(dict.fromkeys(tree.name(base) for base in used.values() if base not in known))
                settings: Settings = {
                    "command": ["python3", *_PYTEST * is_test, tree.name(path)],
                    "setup": [[*_INSTALL, f"{tree.name(each.parent)}/"] for each in builds[-1:]],
                    "pass_env": ["CUDA_HOME"] * bool(builds),
                    "env": {"PYTHONPATH": search} if search else {},
                    "data": [pattern for each in used for pattern in self._patterns(each)],
                }
                yield path, {key: value for key, value in settings.items() if value} | _RUNNING

    def _imported(self, path: Path) -> Iterator[tuple[Path, Path]]:
        """The repository's modules and packages that a file imports, each with the folder in which it is found."""
        bases = [*self._tree.folders_above(path), self._tree.root / "src", self._tree.root / "python"]
        for node in ast.walk(_parsed(self._tree.text(path))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for name in [module] if (module := getattr(node, "module", "")) else [each.name for each in node.names]:
                    top = name.partition(".")[0]
                    places = ((base / each, base) for base in bases for each in (f"{top}.py", top))
                    yield from [each for each in places if self._patterns(each[0])][:1]

    def _patterns(self, path: Path) -> list[str]:
        if not path.is_dir():
            return [self._tree.name(path)] * (path in self._files)
        suffixes = [each for each in (".py", ".cu", ".cuh", ".cpp", ".h") if any(path.rglob(f"*{each}"))]
        return [f"{self._tree.name(path)}/**/*{each}" for each in suffixes if ".py" in suffixes]

    def compiled_as(self, source: Path, *, needs_torch: bool = False) -> Settings:
        """The settings with which Python has a kernel file compiled, if it does."""
        if needs_torch:
            scripts = [self._tree.text(each) for each in self._builds if source.is_relative_to(each.parent)]
            flags = [flag for text in scripts[-1:] for flag in _nvcc_flags(_parsed(text))]
            return {"flags": flags if any("std=" in flag for flag in flags) else ["-std=c++17", *flags]}
        calls = self._calls_compiling(source)
        if not calls or "nvcc" in _given(calls, "backend"):
            return {}
        names = [f"--name-expression={name}" for name in _given(calls, "name_expressions")]
        return {"compiler": "nvrtc", "flags": [*_given(calls, "options"), *names, *_CUPY_OPTIONS]}

    def _calls_compiling(self, source: Path) -> list[ast.Call]:
        """The RawModule or RawKernel that is given a file, and the call of any helper that it lies in."""
        modules = [_parsed(self._tree.text(path)) for path in self._with_kernels]
        functions = (node for each in modules for node in ast.walk(each) if isinstance(node, ast.FunctionDef))
        helpers = {each.name: raw[0] for each in functions if (raw := _calls(each, _RAW_CALLS))}
        nearest_first = sorted(self._files, key=lambda path: path.parent != source.parent)
        for text in (text for text in map(self._tree.text, nearest_first) if modules and source.stem in text):
            for call in _calls(_parsed(text), [*_RAW_CALLS, *helpers]):
                if {source.name, source.stem} & {Path(each).name for each in _strings(call)}:
                    return [*filter(None, [helpers.get(_called(call))]), call]
            if source.name in text and (raw := _calls(_parsed(text), _RAW_CALLS)):
                return raw[:1]
        return []


@lru_cache(maxsize=256)
def _parsed(text: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return ast.parse("")


def _called(call: ast.Call) -> str:
    return ast.unparse(call.func).rpartition(".")[2]


def _calls(node: ast.AST, names: Sequence[str]) -> list[ast.Call]:
    return [each for each in ast.walk(node) if isinstance(each, ast.Call) and _called(each) in names]


def _strings(node: ast.AST) -> list[str]:
    return [each.value for each in ast.walk(node) if isinstance(each, ast.Constant) and isinstance(each.value, str)]


def _literals(node: ast.expr) -> list[str]:
    """The strings that are spelled out. Of a choice, it is the one for a switch that is off."""
    if isinstance(node, ast.List | ast.Tuple):
        return [text for each in node.elts for text in _literals(each)]
    if isinstance(node, ast.BinOp) and isinstance(node.left, ast.List | ast.Tuple):
        return _literals(node.left) + _literals(node.right)
    if isinstance(node, ast.IfExp):
        return _literals(node.body if ast.unparse(node.test).startswith("not ") else node.orelse)
    return _strings(node) if isinstance(node, ast.Constant) else []


def _given(calls: Sequence[ast.Call], keyword: str) -> list[str]:
    return [text for call in calls for each in call.keywords if each.arg == keyword for text in _literals(each.value)]


def _nvcc_flags(script: ast.Module) -> list[str]:
    """A cell chooses its own architecture."""
    tables = (node for node in ast.walk(script) if isinstance(node, ast.Dict))
    pairs = (pair for table in tables for pair in zip(table.keys, table.values, strict=True))
    flags = next((_literals(value) for key, value in pairs if key and _strings(key) == ["nvcc"]), [])
    return [flag for flag in flags if not flag.lstrip("-").startswith(("gencode", "arch", "code"))]
