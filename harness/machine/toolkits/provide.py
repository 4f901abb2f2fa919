"""From a toolkit's name to one that is ready to use: locked, in a container image, or installed on this machine."""

import functools
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

from harness.errors import NotApplicable, Unavailable
from harness.files import sha256_file
from harness.machine.runners.base import Runner, Sandbox
from harness.machine.toolkits.compiler import SYSTEM_PATH, CompilerDescription, CompilerShell, remembered, short_hash
from harness.machine.toolkits.cuda.toolchain import Cuda
from harness.machine.toolkits.extras import with_packages, with_prefix
from harness.machine.toolkits.hip.toolchain import Hip
from harness.machine.toolkits.locked import install_build_tool, locked_toolkit, require_platform, with_build_tool
from harness.machine.toolkits.python_packages import with_python_package
from harness.machine.toolkits.toolkit import Toolchain, Toolkit
from harness.model.cell import ToolkitSpec
from harness.progress import Progress
from harness.project.libraries import BUILD_TOOLS, Library, libraries_named

_TOOLCHAINS: Mapping[str, Toolchain] = {"cuda": Cuda(), "hip": Hip()}


def toolchain_named(name: str) -> Toolchain:
    return _TOOLCHAINS[name]


def provide(
    spec: ToolkitSpec,
    libraries: Sequence[str],
    runner: Runner,
    root: Path,
    progress: Progress,
    packages: Sequence[str] = (),
) -> Toolkit:
    """Installs what is missing, and checks what is there: call it once for each toolkit and set of libraries."""
    wanted = libraries_named(libraries)
    of_cuda = {name: library for name, library in wanted.items() if not (library.standalone or library.package_folders)}
    if spec.kind == "locked":
        toolkit = locked_toolkit(spec, of_cuda, runner, root, progress)
    else:
        toolkit = _probed_toolkit(spec, of_cuda, runner, root)
    if wanted:
        toolkit = replace(
            toolkit,
            identity=f"{toolkit.identity}+{short_hash(list(wanted))}",
            compile_flags=tuple(flag for library in wanted.values() for flag in library.compile_flags),
            link_flags=tuple(dict.fromkeys(flag for each in wanted.values() for flag in each.links(toolkit.version))),
        )
    for name in sorted(wanted.keys() - of_cuda.keys()):
        if wanted[name].package_folders:
            toolkit = with_python_package(toolkit, name, wanted[name], root)
        else:
            require_platform()
            toolkit = with_prefix(toolkit, install_build_tool(name, progress))
    if packages:
        toolkit = with_packages(toolkit, packages, root, progress)
    for tool in BUILD_TOOLS:
        if tool in libraries:
            toolkit = with_build_tool(toolkit, tool, progress)
    return toolkit


class _Compiler(NamedTuple):
    path: str
    shell: CompilerShell
    # A hash of all that decides its answers.
    contents: str
    runtime_dirs: tuple[Path, ...] = ()


def _probed_toolkit(spec: ToolkitSpec, libraries: Mapping[str, Library], runner: Runner, root: Path) -> Toolkit:
    vendor = toolchain_named(spec.toolchain)
    found = _in_image(spec, vendor, runner) if spec.kind == "image" else _on_this_machine(spec, vendor, runner, root)
    compiler, shell, contents, runtime_dirs = found

    def require(name: str, header: str) -> bool:
        """An absence is raised and so never remembered: the library may be installed by the next run."""
        if shell.refuses(header, compiler, *vendor.asking, "-M", "-x", "c++", "-include", header, "/dev/null"):
            raise Unavailable(f"the toolkit {spec.name} has no {name}", "install it there, or use a locked version")
        return True

    key = (contents, compiler, dict(shell.env))
    description = remembered(key, CompilerDescription, functools.partial(vendor.describe, compiler, shell))
    for name, library in libraries.items():
        remembered((key, name), bool, functools.partial(require, name, library.headers[0]))
    return Toolkit(
        spec=spec,
        identity=short_hash(contents, description),
        compiler=compiler,
        **asdict(description),
        env=shell.env,
        image=shell.sandbox.image,
        runtime_dirs=runtime_dirs,
    )


def _in_image(spec: ToolkitSpec, vendor: Toolchain, runner: Runner) -> _Compiler:
    image_id = runner.image_id(spec.image)
    if image_id is None:
        raise Unavailable(
            f"the toolkit {spec.name} is the image {spec.image}, which the {runner.name} runner cannot use",
            "start Docker or Podman and pass --runner docker, podman or apptainer, or name a locked version",
        )
    sandbox = Sandbox(image=spec.image)
    own_path = remembered(
        (image_id, "PATH"), str, lambda: CompilerShell(runner, sandbox).output("printenv", "PATH").strip()
    )
    compiler = spec.compiler or vendor.program
    beside = [str(Path(compiler).parent)] if "/" in compiler else []
    shell = CompilerShell(runner, sandbox, {"PATH": ":".join([*beside, own_path, f"{vendor.usual_home}/bin"])})
    return _Compiler(compiler, shell, short_hash(image_id, compiler))


def _on_this_machine(spec: ToolkitSpec, vendor: Toolchain, runner: Runner, root: Path) -> _Compiler:
    compiler = _find_compiler(spec, vendor, root)
    home = compiler.parent.parent
    # Of the caller's PATH only the host compiler's folder is kept: on a cluster it comes from a module.
    host_folders = [str(Path(found).absolute().parent) for found in map(shutil.which, vendor.host_programs) if found]
    path = ":".join(dict.fromkeys([str(compiler.parent), *host_folders, *SYSTEM_PATH.split(":")]))
    hosts = [Path(found) for name in vendor.host_programs if (found := shutil.which(name, path=path))]
    shell = CompilerShell(runner, Sandbox(), {"PATH": path, **vendor.environment(home)})
    parts = [part for pattern in vendor.parts for part in sorted(home.glob(pattern)) if part.is_file()]
    contents = short_hash([_content_hash(program) for program in (compiler, *hosts, *parts)])
    runtime_dirs = tuple(
        folder for folder in (home / "lib64", home / "lib") if folder.is_dir() and home != Path("/usr")
    )
    return _Compiler(str(compiler), shell, contents, runtime_dirs)


def _find_compiler(spec: ToolkitSpec, vendor: Toolchain, root: Path) -> Path:
    if spec.compiler:
        candidates = [str(root / Path(spec.compiler).expanduser()) if "/" in spec.compiler else spec.compiler]
    else:
        homes = [*filter(None, map(os.environ.get, vendor.home_variables)), vendor.usual_home]
        candidates = [vendor.program, *(f"{home}/bin/{vendor.program}" for home in homes)]
    for found in filter(None, map(shutil.which, candidates)):
        # A compiler looks for its parts beside itself, but a link to a wrapper like ccache must keep its name.
        real = Path(found).resolve()
        return real if real.name == Path(found).name else Path(found).absolute()
    if spec.compiler:
        raise Unavailable(f"cannot find {spec.compiler}, the compiler of the toolkit {spec.name}", "check its path")
    if spec.toolchain != "cuda":
        raise NotApplicable(f"{vendor.program} is not installed")
    raise Unavailable(
        f"there is no {vendor.program} on PATH or under {vendor.home_variables[0]}",
        "install it, or name a locked version, which needs nothing installed",
    )


def _content_hash(program: Path) -> str:
    status = program.stat()
    stamp = (str(program.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return remembered(stamp, str, functools.partial(sha256_file, program))
